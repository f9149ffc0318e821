"""What the bytes of one scalar mean, apart from how Arrow or Python spell its type."""

import enum

import attrs
import pyarrow as pa

NANOS_PER_DAY = 86_400 * 10**9
SIGNIFICAND_BITS = {2: 11, 4: 24, 8: 53}
"""By a float's width. It holds every integer up to 2 to this power."""
NANOS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Kind(enum.StrEnum):
    NULL = "null"
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    DECIMAL = "decimal"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    DURATION = "duration"
    INTERVAL = "interval"
    UUID = "uuid"
    FIXED_BINARY = "fixed_binary"
    STRING = "string"
    BINARY = "binary"


TEMPORAL = frozenset({Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.DURATION})
INTEGRAL = TEMPORAL | {Kind.BOOL, Kind.INT, Kind.DECIMAL}
VARIABLE = frozenset({Kind.STRING, Kind.BINARY})


@attrs.frozen(cache_hash=True)
class Primitive:
    kind: Kind
    width: int = 0
    """Bytes in one value; 0 for string, binary and null."""
    signed: bool = True
    tick: int = 0
    """Nanoseconds in one unit of a temporal kind."""
    zoned: bool = False
    precision: int = 0
    scale: int = 0

    @property
    def is_number(self) -> bool:
        """Whether a value is one integer or float, as opposed to a run of bytes."""
        return self.kind in INTEGRAL or self.kind is Kind.FLOAT

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest valid value of an integral kind."""
        if self.kind is Kind.BOOL:
            return 0, 1
        if self.kind is Kind.DECIMAL:
            return 1 - 10**self.precision, 10**self.precision - 1
        if self.kind is Kind.TIME:
            return 0, NANOS_PER_DAY // self.tick - 1
        return integer_bounds(self.width, self.signed)


def integer_bounds(width: int, signed: bool) -> tuple[int, int]:
    count = 1 << 8 * width
    return (-count // 2, count // 2 - 1) if signed else (0, count - 1)


_BY_ARROW_TYPE = {
    pa.null(): Primitive(Kind.NULL),
    pa.bool_(): Primitive(Kind.BOOL, 1, signed=False),
    pa.date32(): Primitive(Kind.DATE, 4, tick=NANOS_PER_DAY),
    pa.date64(): Primitive(Kind.DATE, 8, tick=NANOS_PER_UNIT["ms"]),
    pa.month_day_nano_interval(): Primitive(Kind.INTERVAL, 16),
    **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], Primitive(Kind.STRING)),
    **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary_view()], Primitive(Kind.BINARY)),
}


def primitive_of(arrow: pa.DataType) -> Primitive | None:
    """The meaning of a scalar Arrow type; None for nested, encoded and other extension types."""
    types = pa.types
    if isinstance(arrow, pa.BaseExtensionType):
        return Primitive(Kind.UUID, 16) if isinstance(arrow, pa.UuidType) else None
    if types.is_integer(arrow):
        return Primitive(Kind.INT, arrow.byte_width, types.is_signed_integer(arrow))
    if types.is_floating(arrow):
        return Primitive(Kind.FLOAT, arrow.byte_width)
    if types.is_decimal(arrow):
        return Primitive(
            Kind.DECIMAL, arrow.byte_width, precision=arrow.precision, scale=arrow.scale
        )
    if types.is_fixed_size_binary(arrow):
        return Primitive(Kind.FIXED_BINARY, arrow.byte_width)
    if types.is_timestamp(arrow):
        return Primitive(Kind.TIMESTAMP, 8, tick=NANOS_PER_UNIT[arrow.unit], zoned=bool(arrow.tz))
    if types.is_time(arrow):
        return Primitive(Kind.TIME, arrow.byte_width, tick=NANOS_PER_UNIT[arrow.unit])
    if types.is_duration(arrow):
        return Primitive(Kind.DURATION, 8, tick=NANOS_PER_UNIT[arrow.unit])
    return None if arrow.num_fields else _BY_ARROW_TYPE.get(arrow)
