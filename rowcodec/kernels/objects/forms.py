"""How Python holds each value: what the code depends on, and where it finds the rest."""

from __future__ import annotations

import enum
import inspect
import types
from collections.abc import Sequence

import attrs
import numpy as np

from rowcodec.jit import cpython
from rowcodec.jit.records import Record, Word
from rowcodec.jit.values import WORD
from rowcodec.kernels.plan import ENTRY_SIZE, Node
from rowcodec.schema.primitives import Kind, Primitive
from rowcodec.schema.tree import Field, List, Map, Scalar, Struct

LARGEST_INSTANCE = 2**20
"""The slots of a larger one are left to the attribute protocol."""
FLAGS_KEPT = 251


class Shape(enum.Enum):
    SCALAR = enum.auto()
    ENUM = enum.auto()
    INSTANCE = enum.auto()
    DICT = enum.auto()
    TUPLE = enum.auto()
    """A struct as a tuple or a NamedTuple."""
    LIST = enum.auto()
    TUPLE_LIST = enum.auto()
    SET = enum.auto()
    FROZENSET = enum.auto()
    NDARRAY = enum.auto()
    MAP = enum.auto()
    PAIRS = enum.auto()


KEYED_SHAPES = frozenset({Shape.SET, Shape.FROZENSET, Shape.MAP, Shape.PAIRS})


class Holder(enum.Enum):
    """Where a value's parent keeps it."""

    ELSEWHERE = enum.auto()
    SLOT = enum.auto()
    ITEM = enum.auto()
    KEY = enum.auto()
    INSTANCE_DICT = enum.auto()
    DESCRIPTOR = enum.auto()
    BUFFER = enum.auto()
    """An ndarray's element, which is not an object."""


@attrs.frozen(cache_hash=True)
class Form:
    shape: Shape
    holder: Holder
    primitive: Primitive | None
    plain_kind: Kind | None
    has_converter: bool
    has_finish: bool
    has_other_zone: bool
    is_flag: bool
    null_is_absent: bool
    bytes_decide: bool
    """For a set or a map, whether its keys collide only if their stored bytes are the same."""


class Entry(Record, size=ENTRY_SIZE):
    name = Word()
    where = Word()
    """The byte offset in the parent for a slot or an item, and otherwise the field's position."""
    cls = Word()
    """A class, an array's dtype, a time zone, an Enum's `Dictionary`, or each kept Flag's bits."""
    fallback = Word()
    """The Python function for the values that generated code leaves alone."""
    converter = Word()
    template = Word()
    """A dict with the struct's keys, to copy; or a list of the Flags that are kept."""
    finish = Word()
    default = Word()


_LIST_SHAPES = {
    list: Shape.LIST,
    tuple: Shape.TUPLE_LIST,
    set: Shape.SET,
    frozenset: Shape.FROZENSET,
    np.ndarray: Shape.NDARRAY,
}


def shape_of(field: Field) -> Shape:
    match field.type:
        case Scalar(members=members):
            return Shape.SCALAR if members is None else Shape.ENUM
        case List(cls=cls):
            return _LIST_SHAPES[cls]
        case Map(cls=cls):
            return Shape.MAP if cls is dict else Shape.PAIRS
        case Struct(cls=cls):
            if cls is dict:
                return Shape.DICT
            return Shape.TUPLE if issubclass(cls, tuple) else Shape.INSTANCE


def _class_attribute(cls: type, name: str) -> object:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def _slot_of(cls: type, name: str) -> int | None:
    found = _class_attribute(cls, name)
    if not isinstance(found, types.MemberDescriptorType) or cls.__basicsize__ > LARGEST_INSTANCE:
        return None
    owner = found.__objclass__
    return (
        cpython.slot_offset(found) if owner in cls.__mro__ and "__slots__" in vars(owner) else None
    )


def _places(field: Field) -> list[tuple[Holder, int]]:
    """The holder of each child, and its `Entry.where`."""
    shape, count = shape_of(field), len(field.children)
    if shape is Shape.TUPLE:
        return [(Holder.ITEM, cpython.TUPLE_ITEMS + WORD * index) for index in range(count)]
    if not isinstance(field.type, Struct):
        return [(Holder.BUFFER if shape is Shape.NDARRAY else Holder.ELSEWHERE, 0)] * count
    if shape is Shape.DICT:
        return [(Holder.KEY, index) for index in range(count)]

    cls = field.type.cls
    slots = {child.name: _slot_of(cls, child.name) for child in field.children}
    others = {name: index for index, name in enumerate(n for n in slots if slots[n] is None)}
    # A descriptor's code may use the instance's dict, so beside one the dict is left alone.
    has_dict = isinstance(_class_attribute(cls, "__dict__"), types.GetSetDescriptorType)
    is_plain = has_dict and not any(
        inspect.isdatadescriptor(_class_attribute(cls, name)) for name in others
    )
    holder = Holder.INSTANCE_DICT if is_plain else Holder.DESCRIPTOR
    return [
        (holder, others[name]) if offset is None else (Holder.SLOT, offset)
        for name, offset in slots.items()
    ]


def late_defaults(field: Field) -> list[Field]:
    """The fields whose default is made from the rest of the record."""
    return [child for child in field.children if child.default and child.default.takes_record]


def forms_of(nodes: Sequence[Node]) -> tuple[list[Form], list[int]]:
    """Each node's form, and its `Entry.where`."""
    places = {-1: [(Holder.ELSEWHERE, 0)]}
    forms, wheres = [], []
    for number, (field, parent, position) in enumerate(nodes):
        holder, where = places[parent][position]
        if not isinstance(field.type, Scalar):
            places[number] = _places(field)
        forms.append(_form_of(field, holder))
        wheres.append(where)
    return forms, wheres


def bytes_decide(field: Field) -> bool:
    """False where unequal values with unequal bytes can still be equal once decoded."""
    if isinstance(field.type, Scalar):
        primitive = field.type.primitive
        rounds = primitive.kind is Kind.FLOAT and primitive.width < WORD  # to 0.0 and to -0.0
        return not rounds and (field.converter is None or field.converter.flag is not None)
    is_by_value = not isinstance(field.type, Struct) or issubclass(field.type.cls, tuple)
    return is_by_value and field.converter is None and all(map(bytes_decide, field.children))


def _form_of(field: Field, holder: Holder) -> Form:
    kind = field.type
    scalar = kind if isinstance(kind, Scalar) else None
    return Form(
        shape_of(field),
        holder,
        primitive=scalar.primitive if scalar else None,
        plain_kind=plain_kind(field),
        has_converter=field.converter is not None,
        has_finish=isinstance(kind, Struct) and kind.finish is not None,
        is_flag=bool(field.converter and field.converter.flag),
        null_is_absent=field.null_is_absent,
        bytes_decide=shape_of(field) in KEYED_SHAPES and bytes_decide(field.children[0]),
        # A count of nanoseconds comes back as a NumPy scalar, which has no zone.
        has_other_zone=bool(
            scalar and scalar.zone not in (None, "UTC") and scalar.primitive.tick > 1
        ),
    )


def plain_kind(field: Field) -> Kind | None:
    """The kind of a scalar that Python holds as it is stored."""
    is_plain = shape_of(field) is Shape.SCALAR and field.converter is None
    return field.type.primitive.kind if is_plain and isinstance(field.type, Scalar) else None
