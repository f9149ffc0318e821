"""Reading and making Python's numbers and UUIDs.

A reader takes exactly its built-in type, and jumps to `other` for all else. A maker returns an
owned object, or 0 with an exception set.
"""

from __future__ import annotations

import uuid
from decimal import Decimal
from functools import partial

import numpy as np

from rowcodec.jit import cpython, floats
from rowcodec.jit.cpython import readable
from rowcodec.jit.flow import (
    Label,
    Variable,
    call,
    call_library,
    constant_words,
    either,
    for_range,
    leave,
    scratch,
    when,
)
from rowcodec.jit.memory import Span
from rowcodec.jit.pyobjects import Object, has_type, new_reference, release, size_of
from rowcodec.jit.values import WORD, Address, Int

DOUBLE_WORD = 2 * WORD
DECIMAL_DIGITS = 38
"""The most digits that `read_decimal` and `make_decimal` handle."""
UUID_SIZE = 16


def require_type(value: Object, cls: type, is_readable: bool, other: Label) -> None:
    if not is_readable:
        other.jump()
    other.jump_unless(has_type(value, cls))


def read_bool(value: Object, other: Label) -> Int:
    other.jump_unless(has_type(value, bool))
    return (value == id(True)).as_int()


def make_bool(value: Int) -> Object:
    return new_reference((value != 0).select(id(True), id(False)))


def _sign_and_digit_count(value: Object) -> tuple[Int, Int]:
    size = size_of(value)
    if cpython.HAS_TAGGED_INTS:
        return 1 - (size & 3), size >> 3
    return (size < 0).select(-1, 1), (size < 0).select(-size, size)


def _digit(value: Object, index: Int | int) -> Int:
    return (value + cpython.INT_DIGITS + index * 4).load(4, signed=False)


def read_int(value: Object, signed: bool, other: Label) -> Int:
    """An int that fits in int64, or in uint64."""
    require_type(value, int, readable().ints, other)
    size = size_of(value)
    if cpython.HAS_TAGGED_INTS:
        is_small, factor = size.below(2 << 3), 1 - (size & 3)
    else:
        is_small, factor = size.within(-1, 1), size

    def small() -> Int:
        if not signed:
            other.jump_if(factor < 0)
        return factor * _digit(value, 0)

    def large() -> Int:
        word = call((_large_int, signed), partial(_large_int, signed), value)
        other.jump_if(word == 0)
        return word

    word = either(is_small, small, large, rare=True)
    return word if signed else word.resize(DOUBLE_WORD, signed=False)


def _wide_int(value: Object, width: int, other: Label) -> Int:
    sign, count = _sign_and_digit_count(value)
    other.jump_if(count > (8 * width - 1) // cpython.DIGIT_BITS)
    magnitude = Variable(0, width)
    with for_range(1, count + 1) as index:
        magnitude.set(magnitude.get() << cpython.DIGIT_BITS | _digit(value, count - index))
    return (sign < 0).select(-magnitude.get(), magnitude.get())


def _large_int(signed: bool, value: Object) -> int:
    """The value of an int of several digits, or 0 if it doesn't fit in a word."""
    too_large = Label()
    number = _wide_int(value, DOUBLE_WORD, too_large)
    too_large.jump_unless(number.within(-(2**63), 2**63 - 1) if signed else number.below(2**64))
    leave(number.resize(WORD))
    too_large.place()
    return 0


def make_int(value: Int) -> Object:
    """An int from an int64, or from a wider value that fits in uint64."""
    name = "PyLong_FromLongLong" if value.width == WORD else "PyLong_FromUnsignedLongLong"
    return call_library(name, value.resize(WORD))


def read_float(value: Object, other: Label) -> Int:
    require_type(value, float, readable().floats, other)
    return value[cpython.FLOAT_VALUE]


def make_float(double: Int) -> Object:
    return call_library("PyFloat_FromDouble", floats.as_float(double))


def _power_of_ten(exponent: Int) -> Int:
    powers = b"".join((10**n).to_bytes(DOUBLE_WORD, "little") for n in range(DECIMAL_DIGITS + 1))
    table = constant_words(np.frombuffer(powers, np.int64))
    return (table + exponent * DOUBLE_WORD).load(DOUBLE_WORD)


def read_decimal(value: Object, precision: int, scale: int, other: Label) -> Int:
    """A Decimal that needs no rounding, times 10**scale."""
    require_type(value, Decimal, readable().decimals, other)
    result = scratch(DOUBLE_WORD)
    digits = min(precision, DECIMAL_DIGITS)
    other.jump_if(call(_read_decimal, _read_decimal, value, digits, scale, result) == 0)
    return result.load(DOUBLE_WORD)


def _read_decimal(value: Object, precision: Int, scale: Int, result: Address) -> int:
    flags, shift = (value + cpython.DECIMAL_FLAGS).load(1), value[cpython.DECIMAL_EXPONENT] + scale
    spare_digits = precision - value[cpython.DECIMAL_DIGITS]
    with when((flags & cpython.DECIMAL_SPECIAL != 0) | (shift < 0) | (shift > spare_digits), True):
        leave(0)
    limbs = value[cpython.DECIMAL_LIMBS]
    high = either(value[cpython.DECIMAL_LENGTH] == 1, lambda: 0, lambda: limbs[WORD])
    magnitude = high.resize(DOUBLE_WORD, False) * cpython.DECIMAL_RADIX + limbs.load(signed=False)
    magnitude *= _power_of_ten(shift)
    is_negative = flags & cpython.DECIMAL_NEGATIVE != 0
    result.store(is_negative.select(-magnitude, magnitude), DOUBLE_WORD)
    return 1


def make_decimal(unscaled: Int, scale: int) -> Object:
    unscaled = unscaled.resize(DOUBLE_WORD)
    halves = unscaled.resize(WORD), (unscaled >> 64).resize(WORD)
    return call(_make_decimal, _make_decimal, *halves, scale)


def _make_decimal(low: Int, high: Int, scale: Int) -> Object:
    unscaled = high.resize(DOUBLE_WORD) << 64 | low.resize(DOUBLE_WORD, signed=False)
    magnitude = (high < 0).select(-unscaled, unscaled)
    value = call_library("PyType_GenericAlloc", id(Decimal), 0)
    with when(value != 0):
        # Division by the radix, 2**19 * 5**19, as a multiplication that is exact below 2**127.
        upper = ((magnitude >> 19).resize(4 * WORD, False) * (2**153 // 5**19 + 1) >> 153).resize(
            WORD
        )
        estimate = (magnitude | 1).bit_length() * 1233 >> 12  # 1233 / 4096 is log10(2)
        value[cpython.CACHED_HASH] = -1
        value[cpython.DECIMAL_FLAGS] = (high < 0).as_int() | cpython.DECIMAL_IN_PLACE
        value[cpython.DECIMAL_EXPONENT] = -scale
        value[cpython.DECIMAL_DIGITS] = (
            estimate + (magnitude | 1 >= _power_of_ten(estimate)).as_int()
        )
        value[cpython.DECIMAL_LENGTH] = (upper != 0).as_int() + 1
        value[cpython.DECIMAL_CAPACITY] = cpython.DECIMAL_OWN_CAPACITY
        value[cpython.DECIMAL_LIMBS] = limbs = value + cpython.DECIMAL_OWN_LIMBS
        limbs[0], limbs[WORD] = magnitude.resize(WORD) - upper * cpython.DECIMAL_RADIX, upper
    return value


def _uuid_slot(name: str) -> int:
    return cpython.slot_offset(vars(uuid.UUID)[name])


def read_uuid(value: Object, other: Label) -> Span:
    other.jump_unless(has_type(value, uuid.UUID))
    number = value[_uuid_slot("int")]
    other.jump_if(number == 0)
    require_type(number, int, readable().ints, other)
    bits, result = _wide_int(number, 3 * WORD, other), scratch(UUID_SIZE)
    other.jump_unless(bits.below(2**128))
    result.store(bits.resize(UUID_SIZE).swap_bytes(), UUID_SIZE)
    return Span(result, UUID_SIZE)


def make_uuid(start: Address) -> Object:
    return call(_make_uuid, _make_uuid, start)


def _make_uuid(start: Address) -> Object:
    value = call_library("PyType_GenericAlloc", id(uuid.UUID), 0)
    with when(value != 0):
        value[_uuid_slot("is_safe")] = new_reference(id(uuid.SafeUUID.unknown))
        value[_uuid_slot("int")] = number = call_library(
            "_PyLong_FromByteArray", start, UUID_SIZE, 0, 0
        )
        with when(number == 0, rare=True):
            release(value)
            leave(0)
    return value
