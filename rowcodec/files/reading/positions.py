"""Row numbers and masks, in whatever form callers have them."""

from __future__ import annotations

import array
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.errors import BadOption
from rowcodec.files.format import Integers
from rowcodec.files.reading.snapshot import Snapshot
from rowcodec.schema.wording import shown


def _as_array(rows: Any) -> NDArray[Any]:
    """Integers or booleans. A null in a mask is false, as it is to `Table.filter`."""
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step)
    if isinstance(rows, pa.Array | pa.ChunkedArray) and pa.types.is_boolean(rows.type):
        rows = rows.fill_null(False)
    elif hasattr(rows, "filled"):  # a masked array, whose masked row numbers are refused below
        rows = rows.filled(False) if rows.dtype.kind == "b" else rows.tolist()
    elif isinstance(rows, Iterable) and not hasattr(rows, "__array__"):
        rows = list(rows)
    values = np.asarray(rows)
    if values.ndim != 1 or (len(values) and values.dtype.kind not in "iub"):
        raise TypeError(f"expected a sequence of row numbers with no nulls, got {shown(rows)}")
    return values


def row_numbers(rows: Any) -> Integers:
    """`rows` as a contiguous array."""
    if type(rows) is list and rows and type(rows[0]) is int:
        try:
            return np.frombuffer(array.array("q", rows), np.int64)
        except OverflowError:
            raise IndexError(f"there is no row {max(rows, key=abs)}") from None
    values = (
        rows
        if type(rows) is np.ndarray and rows.dtype.kind == "i" and rows.ndim == 1
        else _as_array(rows)
    )
    if values.dtype.kind == "b":
        raise TypeError("expected row numbers, got a mask; pass a mask to scan(rows=...)")
    if values.dtype == np.uint64 and values.max(initial=0) >= 2**63:
        raise IndexError(f"there is no row {values.max()}")
    return np.ascontiguousarray(values, np.int64)


class Selection:
    """The rows that a scan starts from: each once, in order. A range is never spelt out whole."""

    def __init__(self, rows: Any, snapshot: Snapshot) -> None:
        self._rows: range | Integers
        if rows is None:
            self._rows = range(snapshot.length)
        elif isinstance(rows, range):
            self._rows = rows if rows.step > 0 else rows[::-1]
            snapshot.require_rows(np.array([*rows[:1], *rows[-1:]]))
        elif (values := _as_array(rows)).dtype.kind == "b":
            if len(values) != snapshot.length:
                raise BadOption(f"expected a mask of {snapshot.length} rows, got {len(values)}")
            self._rows = np.flatnonzero(values)
        else:
            snapshot.require_rows(values)
            ordered = np.sort(values.astype(np.int64))
            self._rows = ordered[np.diff(ordered, prepend=-1) > 0]

    def is_empty_in(self, first: int, stop: int) -> bool:
        return bisect_left(self._rows, first) == bisect_left(self._rows, stop)

    def count_before(self, rows: Integers) -> Integers:
        """How many selected rows come before each of `rows`."""
        if isinstance(self._rows, range):
            counts: Integers = -((self._rows.start - rows) // self._rows.step)
            return np.minimum(np.maximum(counts, 0), len(self._rows))
        return self._rows.searchsorted(rows)

    def between(self, first: int, stop: int) -> Integers:
        """The selected rows from the `first` of them up to the `stop`th."""
        rows = self._rows[first:stop]
        return _as_array(rows) if isinstance(rows, range) else rows
