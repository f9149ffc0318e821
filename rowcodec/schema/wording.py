"""How types and values are named in messages."""

import reprlib

from rowcodec.errors import Refusal
from rowcodec.schema.primitives import NANOS_PER_UNIT, Kind, Primitive

UNIT_OF_TICK = {nanos: unit for unit, nanos in NANOS_PER_UNIT.items()}
_LONGEST = 80


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 2
        self.maxstring = self.maxother = _LONGEST

    def repr_int(self, x: int, level: int) -> str:
        return repr(x) if x.bit_length() <= 256 else f"an integer of {x.bit_length():,} bits"

    def repr_bytes(self, x: bytes, level: int) -> str:
        return repr(x[:16]) + ("..." if len(x) > 16 else "")

    repr_bytearray = repr_bytes


def shown(value: object) -> str:
    """A short repr of any value."""
    try:
        text = _Brief().repr(value)
    except Exception:  # reprlib goes by class name, which a user's class may share.
        text = f"a {type(value).__name__}"
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "..."


def describe_primitive(primitive: Primitive) -> str:
    kind, bits = primitive.kind, 8 * primitive.width
    match kind:
        case Kind.INT | Kind.FLOAT | Kind.DATE:
            return f"{'' if primitive.signed else 'u'}{kind}{bits}"
        case Kind.DECIMAL:
            return f"decimal{bits}({primitive.precision}, {primitive.scale})"
        case Kind.TIME:
            return f"time{bits}[{UNIT_OF_TICK[primitive.tick]}]"
        case Kind.TIMESTAMP | Kind.DURATION:
            return f"{kind}[{UNIT_OF_TICK[primitive.tick]}{', zoned' if primitive.zoned else ''}]"
        case Kind.FIXED_BINARY:
            return f"fixed_size_binary[{primitive.width}]"
        case Kind.INTERVAL:
            return "month_day_nano_interval"
    return str(kind)


def mismatch(expected: Primitive | str, value: object, remedy: str = "") -> Refusal:
    """The refusal of a value that is not what its field holds."""
    if value is None:
        remedy = "give a value, or make the field nullable"
    name = expected if isinstance(expected, str) else describe_primitive(expected)
    return Refusal(f"expected {name}, got {shown(value)}" + (f"; {remedy}" if remedy else ""))
