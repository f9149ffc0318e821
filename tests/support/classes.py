"""Hypothesis strategies for record classes, each with what the reference codec needs to know."""

import dataclasses
import datetime as dt
import decimal
import enum
import functools
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, NewType, TypedDict

import attrs
import numpy as np
import pyarrow as pa
from hypothesis import strategies as st
from numpy.typing import NDArray

from tests.support.strategies import FLOATS, INTEGERS, plain_values, weighted
from tests.support.values import to_python


@attrs.frozen
class Shape:
    """An annotation, how it is stored, and how a plain value becomes a value of it."""

    annotation: object
    stored: pa.DataType = attrs.field(repr=str)
    plain: st.SearchStrategy = attrs.field(repr=False)
    make: Callable = attrs.field(repr=False)
    nullable: bool = False

    def field(self, name):
        return pa.field(name, self.stored, self.nullable)


class Colour(enum.Enum):
    RED = 1
    GREEN = "g"
    BLUE = 3.0


def scalar(annotation, arrow):
    return Shape(annotation, arrow, plain_values(arrow), functools.partial(to_python, arrow))


def annotated(cls, arrow):
    return scalar(Annotated[cls, arrow], arrow)


def coded(annotation, values):
    return Shape(annotation, pa.uint8(), st.integers(0, len(values) - 1), values.__getitem__)


def optional(shape):
    return Shape(
        shape.annotation | None,
        shape.stored,
        shape.plain | st.none(),
        lambda plain: None if plain is None else shape.make(plain),
        nullable=True,
    )


def collection(cls, element):
    annotation = tuple[element.annotation, ...] if cls is tuple else cls[element.annotation]
    concrete = list if cls is Sequence else cls
    return Shape(
        annotation,
        pa.list_(element.field("item")),
        st.lists(element.plain, max_size=4),
        lambda plain: concrete(map(element.make, plain)),
    )


def mapping(cls, key, item):
    return Shape(
        cls[key.annotation, item.annotation],
        pa.map_(key.field("key"), item.field("value")),
        st.lists(st.tuples(key.plain, item.plain), max_size=3),
        lambda plain: {key.make(k): item.make(v) for k, v in plain},
    )


def ndarray(dtype, size=None):
    element = pa.field("item", pa.from_numpy_dtype(dtype), nullable=False)
    arrow = pa.list_(element, size or -1)
    annotation = Annotated[np.ndarray, pa.list_(element.type, size)] if size else NDArray[dtype]
    return Shape(annotation, arrow, plain_values(arrow), lambda plain: np.array(plain, dtype))


def _attrs_class(hints, **options):
    members = {name: attrs.field(type=hint) for name, hint in hints.items()}
    return attrs.make_class("Record", members, **options)


RECORD_KINDS = {
    "slotted attrs": functools.partial(_attrs_class, slots=True),
    "frozen attrs": functools.partial(_attrs_class, frozen=True, slots=False),
    "dataclass": lambda hints: dataclasses.make_dataclass("Record", hints.items()),
    "slotted dataclass": lambda hints: dataclasses.make_dataclass(
        "Record", hints.items(), slots=True, frozen=True
    ),
    "NamedTuple": lambda hints: NamedTuple("Record", list(hints.items())),
    "TypedDict": lambda hints: TypedDict("Record", hints),
}


def record(kind, shapes):
    """A record of one of `RECORD_KINDS`, or a plain tuple, with a field for each shape."""
    named = {f"f{i * 7 % 11}_{i}": shape for i, shape in enumerate(shapes)}
    hints = {name: shape.annotation for name, shape in named.items()}
    cls = tuple[tuple(hints.values())] if kind == "tuple" else RECORD_KINDS[kind](hints)

    def make(plain):
        values = {name: shape.make(plain[name]) for name, shape in named.items()}
        return tuple(values.values()) if kind == "tuple" else cls(**values)

    stored = pa.struct([shape.field(name) for name, shape in named.items()])
    plain = st.fixed_dictionaries({name: shape.plain for name, shape in named.items()})
    return Shape(cls, stored, plain, make)


KEY_SHAPES = [
    scalar(int, pa.int64()),
    scalar(str, pa.string()),
    scalar(bool, pa.bool_()),
    scalar(bytes, pa.binary()),
    scalar(dt.date, pa.date32()),
    scalar(dt.time, pa.time64("us")),
    scalar(dt.timedelta, pa.duration("us")),
    scalar(dt.datetime, pa.timestamp("us", "UTC")),
    scalar(decimal.Decimal, pa.decimal128(38, 18)),
    scalar(uuid.UUID, pa.uuid()),
    scalar(NewType("Name", str), pa.string()),
    coded(Colour, [Colour.BLUE, Colour.GREEN, Colour.RED]),
    coded(Literal["sell", "buy", "hold"], ["buy", "hold", "sell"]),
    coded(Literal[30, 4, -1], [-1, 4, 30]),
    annotated(dt.datetime, pa.timestamp("ms")),
    annotated(decimal.Decimal, pa.decimal64(12, 2)),
    annotated(bytes, pa.binary(3)),
    *(annotated(int, arrow) for arrow in INTEGERS),
]
LEAF_SHAPES = [
    scalar(float, pa.float64()),
    *KEY_SHAPES,
    *(annotated(float, arrow) for arrow in FLOATS),
    ndarray(np.float32),
    ndarray(np.int64),
    ndarray(np.bool_),
    ndarray(np.int16, 3),
]


@functools.cache
def shapes(depth=2):
    """Any annotation that a field can have, with at most `depth` levels of nesting."""
    required = leaves = st.sampled_from(LEAF_SHAPES)
    if depth:
        inner, keys = shapes(depth - 1), st.sampled_from(KEY_SHAPES)
        kinds = st.sampled_from([*RECORD_KINDS, "tuple"])
        pairs = st.builds(record, st.sampled_from(["frozen attrs", "tuple"]), st.tuples(keys, keys))
        options = [
            *[leaves] * 4,
            st.builds(collection, st.sampled_from([list, tuple, Sequence]), inner),
            st.builds(collection, st.sampled_from([set, frozenset]), keys | pairs),
            st.builds(mapping, st.sampled_from([dict, Mapping]), keys | pairs, inner),
            st.builds(record, kinds, st.lists(inner, min_size=1, max_size=3)),
        ]
        required = weighted(options)
    return required | required.map(optional)


def records(depth=2):
    members = st.lists(shapes(depth), min_size=2, max_size=7)
    return st.builds(record, st.sampled_from(list(RECORD_KINDS)), members)


@st.composite
def wide_records(draw):
    """Records wide enough that the generated code loops over the fields."""
    palette = st.sampled_from(draw(st.lists(shapes(1), min_size=3, max_size=6)))
    members = draw(st.lists(palette, min_size=33, max_size=70))
    return record(draw(st.sampled_from(list(RECORD_KINDS))), members)


def with_values(shape_strategy):
    """A shape, and a few values of its annotation."""
    return shape_strategy.flatmap(
        lambda shape: st.tuples(
            st.just(shape), st.lists(shape.plain.map(shape.make), min_size=2, max_size=4)
        )
    )
