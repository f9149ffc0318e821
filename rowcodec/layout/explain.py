"""A layout in words."""

from collections.abc import Iterator
from typing import Any

from rowcodec.layout.frames import ArrayFrame, Layout, MapFrame, RowFrame
from rowcodec.schema.tree import Field, List, Map, Match, Scalar, Struct, child_paths
from rowcodec.schema.values import describe

_HEADINGS = "offset", "width", "null bit", "field", "type"


def explain_layout(field: Field, layout: Layout, path: str = "$") -> Iterator[str]:
    """A paragraph for each struct, list and map. Offsets count from the start of that value."""
    children = list(zip(child_paths(field, path), layout.children, strict=True))
    match layout.frame:
        case RowFrame() as frame:
            yield f"{path}: a struct of {frame.size} bytes" + ", then targets" * (
                layout.width is None
            )
            yield from _table([_HEADINGS, *_row_parts(field, layout, frame)])
        case ArrayFrame() as frame:
            yield f"{path}: {_array(frame, field.children[0], layout.children[0])}"
        case MapFrame(keys, values):
            yield f"{path}: a map; the 8-byte size of its keys, then two arrays"
            for name, array, child, inner in zip(
                ("keys", "values"), (keys, values), field.children, layout.children, strict=True
            ):
                yield f"  {name}: {_array(array, child, inner)}"
    for (child, child_path), inner in children:
        if inner.frame is not None:
            yield ""
            yield from explain_layout(child, inner, child_path)


def _stored_as(field: Field, layout: Layout) -> str:
    kind = field.type
    name = (
        describe(kind)
        if isinstance(kind, Scalar)
        else {Struct: "struct", List: "list", Map: "map"}[type(kind)]
    )
    return f"pointer to {name}" if layout.width is None else name


def _row_parts(field: Field, layout: Layout, frame: RowFrame) -> list[tuple[Any, ...]]:
    parts: list[tuple[Any, ...]] = []
    for index in frame.order:
        child, slot = field.children[index], frame.slots[index]
        bit = (
            slot.null_bit - 8 * frame.bitmap.start
            if child.nullable and slot.null_bit is not None
            else "-"
        )
        parts.append(
            (slot.offset, slot.width, bit, child.name, _stored_as(child, layout.children[index]))
        )
    if frame.bitmap:
        parts.append((frame.bitmap.start, len(frame.bitmap), "-", "(null bitmap)", ""))
    end = max((offset + width for offset, width, *_ in parts), default=0)
    if frame.size > end:
        parts.append((end, frame.size - end, "-", "(padding)", ""))
    return sorted(parts, key=lambda part: part[0])


def _array(frame: ArrayFrame, element: Field, layout: Layout) -> str:
    slots = f"slots of {frame.stride} bytes ({_stored_as(element, layout)})"
    if not frame.count_width:
        return f"{frame.length} {slots}" + ", then a null bitmap" * bool(frame.bitmap_unit)
    bitmap, padding = (
        ", a null bitmap" * bool(frame.bitmap_unit),
        ", padding" * (frame.header_unit > 1),
    )
    return f"a count of {frame.count_width} bytes{bitmap}{padding}, then {slots}, padded to 8"


def _table(rows: list[tuple[object, ...]]) -> Iterator[str]:
    name_width = max(len(str(row[3])) for row in rows)
    for offset, width, bit, name, kind in rows:
        yield f"  {offset:>6}  {width:>5}  {bit:>8}  {name:<{name_width}}  {kind}".rstrip()


def explain_changes(match: Match, path: str = "$") -> Iterator[str]:
    """What reading an earlier version skips, fills and renames."""
    if match.stored is None:
        yield f"  fills {path} with {'null' if match.wanted.default is None else 'its default'}"
        return
    read = {child.position for child in match.children if child.stored is not None}
    for position, (_, stored_path) in enumerate(child_paths(match.stored, path)):
        if position not in read:
            yield f"  skips {stored_path}"
    for child, (_, child_path) in zip(match.children, child_paths(match.wanted, path), strict=True):
        if (
            isinstance(match.wanted.type, Struct)
            and child.stored
            and child.stored.name != child.wanted.name
        ):
            yield f"  reads {child_path} from {child.stored.name}"
        yield from explain_changes(child, child_path)
