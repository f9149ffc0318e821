"""The schema hash that Apache Fory writes before a struct."""

from collections.abc import Iterator

from rowcodec.layout.frames import Layout, RowFrame
from rowcodec.schema.primitives import Kind, Primitive
from rowcodec.schema.tree import Field, List, Map, Scalar, Struct

_NESTED_IDS = {List: 22, Map: 24, Struct: 27}
_NUMBER_IDS = {Kind.INT: {1: 2, 2: 3, 4: 4, 8: 6}, Kind.FLOAT: {4: 19, 8: 20}}
_SCALAR_IDS = {
    Kind.BOOL: 1,
    Kind.STRING: 21,
    Kind.DURATION: 37,
    Kind.TIMESTAMP: 38,
    Kind.DATE: 39,
    Kind.DECIMAL: 40,
    Kind.BINARY: 41,
    Kind.FIXED_BINARY: 41,
}


def fory_hash(root: Field, layout: Layout) -> int:
    result = 17
    for type_id in _type_ids(root, layout, in_stored_order=True):
        while result * 31 + type_id >= 2**63:
            result >>= 2
        result = result * 31 + type_id
    return result


def _type_ids(parent: Field, layout: Layout, in_stored_order: bool) -> Iterator[int]:
    fields = parent.children
    order: tuple[int, ...] | range = range(len(fields))
    if not isinstance(layout.frame, RowFrame):
        in_stored_order = False  # Java sorts nothing below a list or a map
    elif in_stored_order:
        order = layout.frame.order
    for index in order:
        field, child = fields[index], layout.children[index]
        if isinstance(field.type, Scalar):
            yield _scalar_id(field.type.stored)
        else:
            yield _NESTED_IDS[type(field.type)]
            yield from _type_ids(field, child, in_stored_order)


def _scalar_id(stored: Primitive) -> int:
    """Fory's id for a type that it has, and otherwise for the type that one is stored as."""
    kind = stored.kind
    is_forys = {
        Kind.DURATION: stored.tick == 1000,
        Kind.TIMESTAMP: stored.tick == 1000,
        Kind.DATE: stored.width == 4,
        Kind.DECIMAL: stored.width == 32,
    }.get(kind, True)
    if kind in _SCALAR_IDS and is_forys:
        return _SCALAR_IDS[kind]
    as_integer = _NUMBER_IDS[Kind.INT].get(stored.width, _SCALAR_IDS[Kind.FIXED_BINARY])
    return _NUMBER_IDS.get(kind, {}).get(stored.width, as_integer)
