"""What `inspect` and `get --hex` show: where a row file's bytes go."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from rowcodec.cli.terminal import say, show_table
from rowcodec.files.format import FORMAT_VERSION, Integers
from rowcodec.files.reading.part import Part
from rowcodec.layout.explain import explain_layout
from rowcodec.layout.frames import POINTER_WIDTH, Layout, RowFrame
from rowcodec.layout.rules import lay_out
from rowcodec.schema.tree import Field, Scalar, Struct
from rowcodec.views.spans import Cell

_LISTED_PAGES = 10
_MEASURED_PAGES = 256
_BYTES_PER_LINE = 16
_POINTER = np.dtype([("size", "<u4"), ("offset", "<u4")])


def show_schema(schema: pa.Schema) -> None:
    rows = [(f.name, f"{f.type}{'' if f.nullable else ' not null'}") for f in schema]
    show_table(["column", "type"], rows)


def show_file(file: Part, all_pages: bool) -> None:
    index, trailer = file.index, file.trailer
    say(f"{trailer.rows:,} rows in {trailer.pages:,} pages, {int(index.sizes.sum()):,} bytes")
    say(f"format version {FORMAT_VERSION}, compression {file.compression or 'none'}")
    say()
    show_schema(pa.schema(field.arrow for field in file.root.children))
    for number in range(len(file.footer.layouts)):
        _show_layout(file, number)
    listed = range(trailer.pages if all_pages else min(trailer.pages, _LISTED_PAGES))
    columns = index.first_rows, index.rows, index.offsets, index.sizes, index.raw_sizes
    say()
    show_table(
        ["page", "first row", "rows", "offset", "bytes", "uncompressed", "layout"],
        [(page, *(column.item(page) for column in (*columns, index.layouts))) for page in listed],
    )
    if len(listed) < trailer.pages:
        say(f"and {trailer.pages - len(listed):,} more; --pages lists them all")


def _laid_out(stored: Field) -> tuple[Layout, RowFrame]:
    layout = lay_out(stored, "compact")
    assert isinstance(layout.frame, RowFrame)
    return layout, layout.frame


def _show_layout(file: Part, number: int) -> None:
    stored, pages = file.layout(number), np.flatnonzero(file.index.layouts == number)
    layout, frame = _laid_out(stored)
    rows, total = _rows(file, pages), int(file.index.raw_sizes[pages].sum())
    sample = pages[:: len(pages) // _MEASURED_PAGES + 1]
    targets, scale = _target_sizes(file, sample, layout, frame), rows / max(_rows(file, sample), 1)
    table = []
    for index, (field, slot) in enumerate(zip(stored.children, frame.slots, strict=True)):
        size = rows * slot.width + round(targets[index] * scale)
        table.append((field.name, size, f"{size / max(total, 1):.1%}"))
    rest = total - sum(size for _, size, _ in table)
    table.append(("(null bits, padding, row offsets)", rest, f"{rest / max(total, 1):.1%}"))
    say()
    say(f"layout {number}: compact, {rows:,} rows")
    for line in explain_layout(stored, layout):
        say(line)
    say()
    show_table(["column", "bytes (estimated)" if scale > 1 else "bytes", "share"], table)


def _rows(file: Part, pages: Integers) -> int:
    return int(file.index.rows[pages].sum())


def _target_sizes(file: Part, pages: Integers, layout: Layout, frame: RowFrame) -> Counter[int]:
    """For each field that has a pointer, the bytes that it points at in these pages."""
    sizes: Counter[int] = Counter()
    pointers = [index for index, child in enumerate(layout.children) if child.width is None]
    for page in pages if pointers else ():
        memory, starts, _ = file.locate_pages(np.array([page]))
        for index in pointers:
            places = starts[:, None] + frame.slots[index].offset + np.arange(POINTER_WIDTH)
            sizes[index] += int(memory.take(places, mode="clip").view(_POINTER)["size"].sum())
    return sizes


def show_bytes(file: Part, position: int) -> None:
    number, data = file.row(position)
    row, stored = bytes(data), file.layout(number)
    spans = sorted(span for span in _spans(row, 0, stored, _laid_out(stored)[0], "") if span[1])
    lines, done = [], 0
    for start, size, label in [*spans, (len(row), 0, "")]:
        lines += _hex_lines(row, done, start, "(padding)")
        lines += _hex_lines(row, start, start + size, label)
        done = start + size
    say(f"row {position}: {len(row):,} bytes, layout {number}")
    show_table(["offset", "bytes", "field"], lines)


def _hex_lines(row: bytes, start: int, end: int, label: str) -> list[tuple[int, str, str]]:
    return [
        (at, row[at : min(at + _BYTES_PER_LINE, end)].hex(" "), label if at == start else "")
        for at in range(start, min(end, len(row)), _BYTES_PER_LINE)
    ]


def _spans(
    row: bytes, base: int, field: Field, layout: Layout, path: str
) -> Iterator[tuple[int, int, str]]:
    """The start, size and label of each part of the struct that begins at `base`."""
    frame = layout.frame
    assert isinstance(frame, RowFrame)
    yield base + frame.bitmap.start, len(frame.bitmap), f"{path[:-1]} (null bits)".lstrip()
    for child, inner, slot in zip(field.children, layout.children, frame.slots, strict=True):
        name, start, size = path + child.name, base + slot.offset, slot.width
        cell = Cell(memoryview(row)[base:], slot)
        if child.nullable and cell.is_null:
            yield start, size, f"{name} (null)"
            continue
        if inner.width is None:
            target = cell.target
            yield start, size, f"{name} (pointer to {len(target)} bytes at {base + target.start})"
            start, size = base + target.start, len(target)
        if isinstance(child.type, Struct):
            yield from _spans(row, start, child, inner, f"{name}.")
        else:
            is_code = isinstance(child.type, Scalar) and child.type.known is not None
            yield start, size, f"{name} (code)" if is_code else name
