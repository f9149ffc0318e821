"""Fields for Python's scalar types, enums, flags and literals."""

import enum
import types
import uuid
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from rowcodec.errors import Refusal, SchemaError
from rowcodec.schema.arrow_types import plain_type, type_name
from rowcodec.schema.from_arrow import field_from_arrow
from rowcodec.schema.hints import with_hints
from rowcodec.schema.limits import Limits
from rowcodec.schema.primitives import Kind, primitive_of
from rowcodec.schema.temporal import python_value_of
from rowcodec.schema.tree import Converter, Field, Scalar
from rowcodec.schema.values import describe, is_missing, packer, unpacker
from rowcodec.schema.wording import mismatch, shown

DEFAULT_TYPES: dict[type, pa.DataType] = {
    types.NoneType: pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
    datetime: pa.timestamp("us", "UTC"),
    Decimal: pa.decimal128(38, 18),
    uuid.UUID: pa.uuid(),
    np.datetime64: pa.timestamp("ns"),
    np.timedelta64: pa.duration("ns"),
    pa.MonthDayNano: pa.month_day_nano_interval(),
}
_KINDS = {cls: p.kind for cls, arrow in DEFAULT_TYPES.items() if (p := primitive_of(arrow))}


def wrong_arrow_type(what: str, arrow: pa.DataType, path: str) -> SchemaError:
    return SchemaError(
        f"{path}: {what} cannot be stored as {type_name(arrow)} and come back the same; "
        "pick an Arrow type of its own kind, or use convert(...)"
    )


def scalar_field(cls: type, arrow: pa.Field, path: str) -> tuple[Field, Scalar]:
    """The field that stores values of `cls`, one of `DEFAULT_TYPES`, as `arrow`."""
    if plain_type(arrow.type).num_fields:
        raise wrong_arrow_type(cls.__name__, arrow.type, path)
    field = field_from_arrow(arrow, path, 0, Limits())
    scalar = field.type
    if not isinstance(scalar, Scalar) or not _gives(cls, scalar, field.converter is not None):
        raise wrong_arrow_type(cls.__name__, arrow.type, path)
    if scalar.primitive.tick == 1 and cls in (datetime, timedelta):
        field = attrs.evolve(field, converter=_from_numpy_scalar(scalar))
    return field, scalar


def _gives(cls: type, scalar: Scalar, is_bool8: bool) -> bool:
    kind = Kind.BOOL if is_bool8 else scalar.primitive.kind
    if cls in (np.datetime64, np.timedelta64) and scalar.primitive.tick != 1:
        return False
    return kind is _KINDS[cls] or (cls is bytes and kind is Kind.FIXED_BINARY)


def _from_numpy_scalar(scalar: Scalar) -> Converter:
    def decode(value: Any) -> object:
        return python_value_of(scalar.primitive, scalar.zone, int(value.view(np.int64)))

    return Converter(lambda value: value, decode)


def choice_class(values: Sequence[Any], path: str) -> type:
    """The type in which the values of an Enum or a Literal are spelt."""
    classes = {type(value) for value in values}
    if len(classes) == 1:
        (cls,) = classes
        if issubclass(cls, enum.Enum):
            return str
        if cls in (str, int, bool, bytes):
            return cls
    raise SchemaError(
        f"{path}: expected choices that are all str, int, bool, bytes or members of one Enum, "
        f"got {shown(values)}; use an Enum that has members"
    )


def choice_field(values: Sequence[Any], arrow: pa.Field, path: str, fory: bool) -> Field:
    """The field of an Enum or a Literal, whose choices do not include None."""
    field, plain = scalar_field(choice_class(values, path), arrow, path)
    if field.converter is not None:
        raise wrong_arrow_type("a Literal", arrow.type, path)
    members = None
    if isinstance(values[0], enum.Enum):
        members = tuple(sorted(set(values), key=lambda member: str(member._name_)))
        spelt = [member._name_ for member in members]
    else:
        spelt = sorted(set(values))
    try:
        known = tuple(packer(plain)(value) or b"" for value in spelt)
    except Refusal as refusal:
        raise SchemaError(f"{path}: {refusal}") from None
    closed = Scalar(plain.primitive, known=known, closed=True, members=members)
    if fory:
        return attrs.evolve(field, converter=_checking_converter(closed))
    return attrs.evolve(field, type=closed, arrow=with_hints(arrow, closed))


def _checking_converter(closed: Scalar) -> Converter:
    """Lets only the known values into and out of a plain field."""
    pack, pack_plain, unpack = packer(closed), packer(Scalar(closed.primitive)), unpacker(closed)
    plain = {raw: unpack(raw) for raw in closed.known or ()}
    choices = dict(zip(plain, closed.members or plain.values(), strict=True))

    def look_up(table: dict[bytes, Any], raw: bytes | None, value: object) -> object:
        if raw is not None and raw not in table:
            raise mismatch(describe(closed), value)
        return None if raw is None else table[raw]

    return Converter(
        lambda value: look_up(plain, pack(value), value),
        lambda value: look_up(choices, pack_plain(value), value),
    )


def flag_field(cls: type[enum.Flag], arrow: pa.Field, path: str) -> Field:
    """The field of a Flag, which is stored as its integer."""
    field, plain = scalar_field(int, arrow, path)
    single = sum(member.value for member in cls)
    # A member that only combines others adds no meaning.
    bits = {str(m.name): m.value for m in [*cls, *cls.__members__.values()] if m.value > 0}
    bits = {name: bit for name, bit in bits.items() if bit.bit_count() == 1 or bit & ~single}
    if max(bits.values(), default=0) > plain.primitive.bounds[1]:
        raise SchemaError(
            f"{path}: the bits of {cls.__name__} do not fit {describe(plain)}; "
            f"declare a wider type, as in Annotated[{cls.__name__}, pa.uint64()]"
        )
    scalar = attrs.evolve(plain, flags=tuple(sorted(bits.items())))

    def encode(value: object) -> int | None:
        if isinstance(value, cls):
            return value.value
        if is_missing(value):
            return None
        raise mismatch(cls.__name__, value)

    def decode(number: int) -> enum.Flag:
        try:
            flag = cls(number)
        except ValueError:
            flag = None
        if not isinstance(flag, cls) or flag.value != number:
            raise mismatch(f"bits of {cls.__name__}", number)
        return flag

    converter = Converter(encode, decode, cls)
    return attrs.evolve(field, type=scalar, arrow=with_hints(arrow, scalar), converter=converter)
