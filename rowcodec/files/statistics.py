"""The entries that hold each page's least value, greatest value and null count.

A value is recorded as a key. Keys never order two values the other way round, so a page whose
keys rule a value out cannot hold it.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from rowcodec.jit.memory import CHUNK
from rowcodec.jit.values import WORD
from rowcodec.schema.primitives import Kind, Primitive
from rowcodec.schema.tree import Field, Scalar

Key = int | bytes

LONG_KEY = CHUNK
PREFIX = LONG_KEY - 1
"""The bytes of a string that its key keeps. The last byte of the key is the length."""

NULL_COUNT = np.dtype("<u4")
_DIGITS_IN_A_WORD = 18
INFINITY = {2: 0x1F << 10, 4: 0xFF << 23, 8: 0x7FF << 52}
LONG_SIGN = -(1 << 8 * LONG_KEY - 1)


def key_width(field: Field) -> int:
    """The bytes in a key of this column; 0 if its values have no order."""
    if not isinstance(field.type, Scalar):
        return 0
    primitive = field.type.primitive
    if primitive.kind in (Kind.NULL, Kind.INTERVAL):
        return 0
    return WORD if _has_short_key(primitive) else LONG_KEY


def _has_short_key(primitive: Primitive) -> bool:
    return primitive.is_number and primitive.precision <= _DIGITS_IN_A_WORD


@cache
def entry_type(width: int) -> np.dtype[np.void]:
    """One page's statistics for a column whose keys have this width."""
    key = "<i8" if width == WORD else f"S{width}"
    return np.dtype([("nulls", NULL_COUNT)] + [("low", key), ("high", key)] * bool(width))


def bias_of(primitive: Primitive) -> int:
    """What is added to an integer to make its key."""
    return -(2**63) if primitive.width == WORD and not primitive.signed else 0


def key_of(primitive: Primitive, value: bytes) -> Key:
    """The key of a value that is given as Arrow stores it."""
    if not primitive.is_number:
        return value[:PREFIX].ljust(PREFIX, b"\0") + bytes([min(len(value), LONG_KEY)])
    number = int.from_bytes(value, "little", signed=primitive.signed)
    if primitive.kind is Kind.FLOAT:
        return number if number >= 0 else -(number + (1 << 8 * primitive.width - 1))
    if _has_short_key(primitive):
        return number + bias_of(primitive)
    return (number - LONG_SIGN).to_bytes(LONG_KEY, "big")


def is_nan(primitive: Primitive, key: Key) -> bool:
    if primitive.kind is not Kind.FLOAT or isinstance(key, bytes):
        return False
    return abs(key) > INFINITY[primitive.width]
