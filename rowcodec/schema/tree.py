"""The type tree: each field's Arrow type, its storage hints, and the Python form of its values."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, Literal

import attrs
import pyarrow as pa

from rowcodec.schema.primitives import Kind, Primitive

MAX_DEPTH = 64
MAX_FIELDS = 65_535
MAX_ROW_SIZE = 2**31 - 1

LayoutName = Literal["compact", "standard"]


@attrs.frozen(eq=False)
class Scalar:
    primitive: Primitive
    narrowed: Primitive | None = None
    """A hint: the integer or float that holds the value, or its count of ticks or units."""
    known: tuple[bytes, ...] | None = None
    """Every allowed value as the bytes of `primitive`. A row holds a position in this tuple."""
    closed: bool = False
    """Whether `known` is the Python type (an Enum or a Literal) and not just a hint."""
    members: tuple[enum.Enum, ...] | None = None
    """The Enum member for each of `known`."""
    flags: tuple[tuple[str, int], ...] | None = None
    """The name and value of each bit of a Flag."""
    zone: str | None = None
    """The time zone in which a zoned timestamp comes back."""

    @property
    def stored(self) -> Primitive:
        """What a row holds for this scalar."""
        if self.known is None:
            return self.narrowed or self.primitive
        count = len(self.known)
        return Primitive(Kind.INT, 1 if count <= 2**8 else 2 if count <= 2**16 else 4, signed=False)


@attrs.frozen(eq=False)
class Struct:
    fields: tuple[Field, ...]
    cls: type = dict
    """`dict` (for a TypedDict too), `tuple`, a NamedTuple, an attrs class or a dataclass."""
    finish: Callable[[Any], object] | None = None
    """Gives a decoded instance its undeclared attributes, and leaves its fields as they are."""


@attrs.frozen(eq=False)
class List:
    element: Field
    size: int | None = None
    cls: type = list
    """`list`, `tuple`, `set`, `frozenset` or `numpy.ndarray`."""


@attrs.frozen(eq=False)
class Map:
    key: Field
    value: Field
    cls: type = dict
    """`dict`, or `list` for a list of pairs."""


Type = Scalar | Struct | List | Map


@attrs.frozen(eq=False)
class Converter:
    """Stands between the user's value and the value of the field's type. Neither side sees None."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    flag: type[enum.Flag] | None = None
    """A class whose own instances `encode` just takes the value of."""


@attrs.frozen(eq=False)
class Default:
    """Makes the value of a field that an earlier version lacks."""

    make: Callable[..., Any]
    takes_record: bool = False


@attrs.frozen(eq=False)
class Field:
    """A struct's field, a list's element, a map's key or value, or the root."""

    name: str
    type: Type
    nullable: bool
    arrow: pa.Field
    """As declared (dictionary, extension, large and view forms kept), with hints at every depth."""
    converter: Converter | None = None
    default: Default | None = None
    null_is_absent: bool = False
    """Whether this is a key that a TypedDict may lack, but that may not be None."""

    @property
    def children(self) -> tuple[Field, ...]:
        match self.type:
            case Struct(fields):
                return fields
            case List(element):
                return (element,)
            case Map(key, value):
                return key, value
        return ()


@attrs.frozen(eq=False)
class Match:
    """A wanted field, and the stored field that supplies it."""

    wanted: Field
    stored: Field | None
    """None where the stored version lacks the field: it takes its default, or else null."""
    position: int = 0
    """The index of `stored` among its parent's children."""
    children: tuple[Match, ...] = ()
    """One for each child of `wanted`; empty where `stored` is None."""
    picks: bool = False
    """Whether `stored` is a struct on the way to `wanted`, which its one child here supplies."""
    constant: bytes | None = None
    """A row of the struct `stored` to pick from, in place of any part of the row being read."""


def child_paths(field: Field, path: str) -> list[tuple[Field, str]]:
    """Each child of the field at `path`, with its own path as messages spell it."""
    match field.type:
        case Struct(fields):
            return [(child, f"{path}.{child.name}") for child in fields]
        case Map(key, value):
            return [(key, f"{path}[key]"), (value, f"{path}[]")]
    return [(child, f"{path}[]") for child in field.children]


def as_nullable(field: Field) -> Field:
    return attrs.evolve(field, nullable=True, arrow=field.arrow.with_nullable(True))


def identity(field: Field, position: int = 0) -> Match:
    children = tuple([identity(child, index) for index, child in enumerate(field.children)])
    return Match(field, field, position, children)


def holder_of(*fields: Field) -> Field:
    """A root that has just these fields, and whose values are tuples."""
    arrow = pa.field("", pa.struct([field.arrow for field in fields]), nullable=False)
    return Field("", Struct(fields, tuple), False, arrow)
