"""The rules of the compact and the standard layout."""

from collections.abc import Sequence

from rowcodec.errors import SchemaError
from rowcodec.layout.frames import (
    POINTER_WIDTH,
    WORD,
    ArrayFrame,
    Layout,
    MapFrame,
    RowFrame,
    Slot,
    bitmap_size,
    round_up,
)
from rowcodec.schema.primitives import VARIABLE, Kind, Primitive
from rowcodec.schema.tree import MAX_ROW_SIZE, Field, LayoutName, List, Map, Scalar, Struct

_JAVA_DECIMAL_WIDTH = 32


def lay_out(field: Field, name: LayoutName) -> Layout:
    compact = name == "compact"
    if isinstance(field.type, Scalar):
        return Layout(_scalar_width(field.type.stored, compact))
    children = tuple([lay_out(child, name) for child in field.children])
    array = _compact_array if compact else _standard_array
    match field.type:
        case Struct(fields):
            layout = _compact_row(fields, children) if compact else _standard_row(children)
        case List(element, size) if compact and size is not None and children[0].width is not None:
            frame = ArrayFrame(children[0].width, 0, int(element.nullable), length=size)
            layout = Layout(frame.size(size), frame, children)
        case List(element, size):
            layout = Layout(None, array(element, children[0], size), children)
        case Map(key, value):
            frames = MapFrame(array(key, children[0], None), array(value, children[1], None))
            layout = Layout(None, frames, children)
    if (
        layout.frame.size if isinstance(layout.frame, RowFrame) else layout.slot_width
    ) > MAX_ROW_SIZE:
        raise SchemaError(
            f"row too large: the fixed part of {field.name or 'the root'!r} is 2 GiB or more"
        )
    return layout


def _is_fixed_binary(stored: Primitive) -> bool:
    if stored.kind is Kind.DECIMAL:
        return WORD < stored.width < _JAVA_DECIMAL_WIDTH
    return stored.kind in (Kind.FIXED_BINARY, Kind.UUID, Kind.INTERVAL)


def _scalar_width(stored: Primitive, compact: bool) -> int | None:
    if _is_fixed_binary(stored):
        return stored.width if compact else None
    return None if stored.kind in VARIABLE or stored.width > WORD else stored.width


def _standard_row(children: tuple[Layout, ...]) -> Layout:
    count = len(children)
    start = bitmap_size(count, WORD)
    slots = tuple(Slot(start + WORD * index, WORD, index) for index in range(count))
    frame = RowFrame(slots, tuple(range(count)), range(start), start + WORD * count)
    return Layout(None, frame, children)


def _alignment_rank(width: int) -> tuple[bool, int]:
    return not (width in (2, 4) or width % WORD == 0), -width


def _compact_row(fields: Sequence[Field], children: tuple[Layout, ...]) -> Layout:
    widths = [child.slot_width for child in children]
    order = sorted(range(len(fields)), key=lambda index: _alignment_rank(widths[index]))
    start = sum(widths)
    has_nulls = any(field.nullable for field in fields)
    bitmap = range(start, start + (bitmap_size(len(fields)) if has_nulls else 0))
    slots, offset = {}, 0
    for rank, index in enumerate(order):
        slots[index] = Slot(offset, widths[index], 8 * start + rank if has_nulls else None)
        offset += widths[index]
    inline = all(child.width is not None for child in children)
    size = bitmap.stop if inline else round_up(bitmap.stop)
    frame = RowFrame(tuple(slots[i] for i in range(len(fields))), tuple(order), bitmap, size)
    return Layout(size if inline else None, frame, children)


def _standard_array(element: Field, layout: Layout, length: int | None) -> ArrayFrame:
    stride = layout.slot_width
    if isinstance(element.type, Scalar) and _is_fixed_binary(element.type.stored):
        # Java gives these their own width as the stride, though each slot holds a pointer.
        stride = max(element.type.stored.width, POINTER_WIDTH)
    return ArrayFrame(stride, count_width=WORD, bitmap_unit=WORD, length=length)


def _compact_array(element: Field, layout: Layout, length: int | None) -> ArrayFrame:
    aligned = layout.width is not None and layout.width % WORD == 0
    return ArrayFrame(layout.slot_width, 4, int(element.nullable), WORD if aligned else 1, length)
