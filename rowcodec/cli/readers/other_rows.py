"""Finds the rows of a CSV file that are not data: repeated headers, empty rows and totals."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_TOTALS = r"(?i)^\s*((grand |sub)?totals?|sum):?\s*$"


def starts_with_numbers(cells: pa.RecordBatch, name: str) -> bool:
    """Whether every row starts with a number or a date, and so is no header, total or gap."""
    first = cells.column(0)
    _, offsets, data = first.buffers()
    if name[:1] <= "9" or first.null_count or not data:
        return False
    starts = np.frombuffer(offsets, np.int32, len(first), first.offset * 4)
    initials = np.frombuffer(data, np.uint8).take(starts, mode="clip")
    return bool(((initials > ord(" ")) & (initials <= ord("9"))).all())


def without_headers(cells: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    """Drops the header where it comes again, as in files that were joined end to end."""
    is_header = np.full(len(cells), len(names) > 1)
    for name, text in zip(names, cells.columns, strict=True):
        is_header &= _as_mask(pc.equal(text, name))
        if not is_header.any():
            return cells
    return cells.filter(~is_header)


def empty_rows(cells: pa.RecordBatch) -> NDArray[np.bool]:
    """The rows of bare delimiters."""
    empty = np.ones(len(cells), bool)
    for text in cells.columns:
        empty &= _as_mask(text.is_null())
        if not empty.any():
            break
    return empty


def total_rows(cells: pa.RecordBatch) -> NDArray[np.bool]:
    """The rows that start with a label such as Total and go on with a number."""
    rows = _as_mask(pc.match_substring_regex(cells.column(0), _TOTALS))
    if rows.any():
        numbers = (pc.match_substring_regex(text, r"^\W*\d") for text in cells.columns)
        rows &= reduce(np.logical_or, map(_as_mask, numbers))
    return rows


def _as_mask(flags: pa.Array) -> NDArray[np.bool]:
    return np.asarray(flags.fill_null(False), bool)
