"""One Python scalar to its bytes and back: the rare values and the errors of generated code."""

import enum
import math
import struct
import sys
import uuid
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np
import pyarrow as pa

from rowcodec.errors import Refusal
from rowcodec.schema import temporal
from rowcodec.schema.primitives import INTEGRAL, TEMPORAL, Kind, Primitive
from rowcodec.schema.tree import MAX_ROW_SIZE, Scalar
from rowcodec.schema.wording import describe_primitive, mismatch, shown

Packer = Callable[[object], bytes | None]
Unpacker = Callable[[bytes], object]

_FLOATS = {2: struct.Struct("<e"), 4: struct.Struct("<f"), 8: struct.Struct("<d")}
_INTERVAL = struct.Struct("<iiq")
_VALUES_SHOWN = 8


def packer(scalar: Scalar) -> Packer:
    """A function from a value to the bytes of `scalar.primitive`, which raises `Refusal`.

    It returns None for the missing-value markers of NumPy and pandas.
    """
    if scalar.members is None:
        return _packer(scalar.primitive)
    return partial(_pack_member, scalar, type(scalar.members[0]))


def unpacker(scalar: Scalar) -> Unpacker:
    """A function from the bytes of `scalar.primitive` to a value, which raises `Refusal`."""
    return _unpacker(scalar.primitive, scalar.zone)


def describe(scalar: Scalar) -> str:
    """What a scalar holds, for a message."""
    if scalar.known is not None:
        if scalar.members is None:
            names = [_show_known(raw, scalar) for raw in scalar.known[:_VALUES_SHOWN]]
        else:
            names = [f"{type(m).__name__}.{m.name}" for m in scalar.members[:_VALUES_SHOWN]]
        more = len(scalar.known) - len(names)
        return f"one of {', '.join(names)}" + (f" and {more:,} more" if more else "")
    if scalar.flags is not None:
        return f"a union of the bits {shown(dict(scalar.flags))}"
    name = describe_primitive(scalar.primitive)
    return f"{name} stored as {describe_primitive(scalar.narrowed)}" if scalar.narrowed else name


def _show_known(raw: bytes, scalar: Scalar) -> str:
    try:
        return shown(unpacker(scalar)(raw))
    except Refusal:
        return f"0x{raw[::-1].hex()}"


def is_missing(value: object) -> bool:
    """Whether this is NaT, `pd.NA` or a masked element."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    # A marker cannot exist before its module is imported, and both are slow to import.
    markers = ("pandas", "NA"), ("pandas", "NaT"), ("numpy.ma", "masked")
    return value is not None and any(
        value is getattr(sys.modules.get(module), name, None) for module, name in markers
    )


def _pack_member(scalar: Scalar, cls: type[enum.Enum], value: object) -> bytes | None:
    if isinstance(value, cls) and isinstance(value._name_, str):
        return value._name_.encode()
    if is_missing(value):
        return None
    raise Refusal(f"expected {describe(scalar)}, got {shown(value)}")


@lru_cache(maxsize=1024)
def _packer(primitive: Primitive) -> Packer:
    convert = _CONVERTERS[primitive.kind]
    if primitive.kind in INTEGRAL:
        convert = partial(_integral_bytes, convert, *primitive.bounds)

    def pack(value: object) -> bytes | None:
        try:
            return cast(bytes, convert(value, primitive))
        except Refusal:
            if is_missing(value):
                return None
            raise

    return pack


def _integral_bytes(
    convert: Callable[[Any, Primitive], int],
    least: int,
    greatest: int,
    value: object,
    primitive: Primitive,
) -> bytes:
    number = convert(value, primitive)
    if not least <= number <= greatest:
        span = f" ({least} to {greatest})" if primitive.kind is Kind.INT else ""
        raise mismatch(primitive, value, f"it is out of range{span}, so declare a wider type")
    return number.to_bytes(primitive.width, "little", signed=primitive.signed)


def _is_integer(value: object) -> bool:
    # Each of the excluded types is a subclass of one of the included.
    return isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)


def _null(value: object, primitive: Primitive) -> bytes:
    if value is not None:
        raise mismatch(primitive, value)
    return b""


def _bool(value: object, primitive: Primitive) -> int:
    if not isinstance(value, bool | np.bool_):
        raise mismatch(primitive, value)
    return int(value)


def _int(value: Any, primitive: Primitive) -> int:
    if not _is_integer(value):
        is_float = isinstance(value, float | np.floating)
        raise mismatch(primitive, value, "round it, or declare a float" if is_float else "")
    return int.__index__(value) if isinstance(value, int) else int(value)


def _float(value: Any, primitive: Primitive) -> bytes:
    number: float
    if isinstance(value, float):
        number = float.__float__(value)
    elif isinstance(value, np.floating):
        number = float(value)
        if number != value and not math.isnan(number):
            raise mismatch(primitive, value, "it has more digits than a float64, so round it")
    elif _is_integer(value):
        number = _int(value, primitive)
    else:
        raise mismatch(primitive, value)
    form = _FLOATS[primitive.width]
    try:
        raw = form.pack(float(number))
    except OverflowError:
        raise mismatch(primitive, value, "it would become infinite; declare a wider type") from None
    if isinstance(number, int) and form.unpack(raw)[0] != number:
        raise mismatch(primitive, value, "it would be rounded; pass a float, or declare an int")
    return raw


def _decimal(value: object, primitive: Primitive) -> int:
    """The unscaled value, found from the digits so that no decimal context applies."""
    too_large = "it has too many digits before the point, so declare a greater precision"
    if _is_integer(value):
        whole = _int(value, primitive)
        if whole.bit_length() > 4 * (primitive.precision + abs(primitive.scale)):
            raise mismatch(primitive, value, too_large)
        number = Decimal(whole)
    elif isinstance(value, Decimal):
        number = value
    else:
        raise mismatch(primitive, value, "" if value is None else "pass a Decimal")
    sign, digits, exponent = Decimal.as_tuple(number)
    if not isinstance(exponent, int):
        raise mismatch(primitive, value, "only finite decimals can be stored")
    significant = bytes(digits).rstrip(b"\0")
    if not significant:
        return 0
    zeros = exponent + primitive.scale + len(digits) - len(significant)
    if zeros < 0:
        raise mismatch(primitive, value, "it would be rounded; quantize it, or raise the scale")
    if len(significant) + zeros > primitive.precision:
        raise mismatch(primitive, value, too_large)
    return int(Decimal((sign, tuple(significant), zeros)))


def _interval(value: object, primitive: Primitive) -> bytes:
    if not (isinstance(value, tuple) and len(value) == 3 and all(map(_is_integer, value))):
        raise mismatch(primitive, value, "pass a pa.MonthDayNano")
    try:
        return _INTERVAL.pack(*value)
    except struct.error:
        raise mismatch(primitive, value, "it is out of range") from None


def _uuid(value: object, primitive: Primitive) -> bytes:
    if not isinstance(value, uuid.UUID):
        raise mismatch(primitive, value, "pass a uuid.UUID")
    return int.to_bytes(value.int, 16, "big")


def _string(value: object, primitive: Primitive) -> bytes:
    if not isinstance(value, str):
        raise mismatch(primitive, value)
    try:
        return str.encode(value)
    except UnicodeEncodeError as error:
        problem = f"UTF-8 cannot hold the lone surrogate at index {error.start}; store bytes"
        raise mismatch(primitive, value, problem) from None


def _binary(value: object, primitive: Primitive) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise mismatch(primitive, value)
    try:
        view = memoryview(value)
    except ValueError as error:
        raise mismatch(primitive, value, str(error)) from None
    with view:
        if primitive.kind is Kind.FIXED_BINARY and view.nbytes != primitive.width:
            raise mismatch(primitive, value, f"its length is {view.nbytes:,}")
        if view.nbytes > MAX_ROW_SIZE:
            raise Refusal(f"row too large: {view.nbytes:,} bytes in one value; the limit is 2 GiB")
        return view.tobytes()


_CONVERTERS: dict[Kind, Callable[[Any, Primitive], Any]] = {
    **dict.fromkeys(TEMPORAL, temporal.ticks_of),
    Kind.NULL: _null,
    Kind.BOOL: _bool,
    Kind.INT: _int,
    Kind.FLOAT: _float,
    Kind.DECIMAL: _decimal,
    Kind.INTERVAL: _interval,
    Kind.UUID: _uuid,
    Kind.FIXED_BINARY: _binary,
    Kind.STRING: _string,
    Kind.BINARY: _binary,
}


@lru_cache(maxsize=1024)
def _unpacker(primitive: Primitive, zone: str | None) -> Unpacker:
    match primitive.kind:
        case Kind.NULL:
            return lambda raw: None
        case Kind.FLOAT:
            return lambda raw: _FLOATS[primitive.width].unpack(raw)[0]
        case Kind.INTERVAL:
            return lambda raw: pa.MonthDayNano(_INTERVAL.unpack(raw))
        case Kind.UUID:
            return lambda raw: uuid.UUID(bytes=raw)
        case Kind.STRING:
            return bytes.decode
        case Kind.BINARY | Kind.FIXED_BINARY:
            return bytes
    least, greatest = primitive.bounds
    convert = _from_integer(primitive, zone)

    def unpack(raw: bytes) -> object:
        number = int.from_bytes(raw, "little", signed=primitive.signed)
        if not least <= number <= greatest:
            raise mismatch(primitive, number, "it is out of range, so the row is damaged")
        return convert(number)

    return unpack


def _from_integer(primitive: Primitive, zone: str | None) -> Callable[[int], object]:
    if primitive.kind in TEMPORAL:
        return partial(temporal.value_of, primitive, zone)
    if primitive.kind is Kind.DECIMAL:
        exponent = f"E{-primitive.scale}"
        return lambda unscaled: Decimal(f"{unscaled}{exponent}")
    return bool if primitive.kind is Kind.BOOL else int
