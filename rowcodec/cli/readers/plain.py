"""Reading text that is plainly an integer, a float or a date, in one pass with its checks.

Arrow's casts take 007 for 7 and round long fractions, and to rule that out afterwards costs more
than the cast. Whatever is not plain here is left to `readings`, which gives the same values.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from rowcodec.jit import floats
from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import (
    FAILED,
    Variable,
    block,
    constant_words,
    either,
    failure,
    for_range,
    loop,
    scratch,
    when,
)
from rowcodec.jit.memory import ANY_ADDRESS, CHUNK, Span, lane_bits
from rowcodec.jit.pycalendar import day_before_month
from rowcodec.jit.short import copy_short, load_short
from rowcodec.jit.values import WORD, Address, Bool, Int, Operand, lift, minimum

FLOAT_DIGITS = 15
"""Any number with this many digits survives a float64."""
_MOST_DIGITS = 18
_MOST_DECIMALS = 22
"""The last power of ten that a float64 holds exactly."""
_ONES = 0x0101010101010101
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1075
_OFFSET = 4
_ROOM = 2 * CHUNK
"""This many bytes can be read from the start of a value, whatever its size."""


def read_plain(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The values of a valid array of strings, if they are all plain."""
    if kind not in _READERS or text.type != pa.string() or text.offset or not len(text):
        return None
    validity, offsets, data = text.buffers()
    if data is None:
        return None
    values = pa.allocate_buffer(len(text) * kind.byte_width)
    kernel = compiled(_read_all, 6, _READERS[kind], kind.byte_width)
    bitmap = validity.address if text.null_count else 0
    cells = bitmap, offsets.address, data.address, data.address + data.size, len(text)
    if kernel(*cells, values.address) == FAILED:
        return None
    return pa.Array.from_buffers(kind, len(text), [validity, values], text.null_count)


def _read_all(
    read: Callable[[Span], Int],
    width: int,
    validity: Address,
    offsets: Address,
    data: Address,
    limit: Address,
    count: Int,
    values: Address,
) -> int:
    staging = scratch(_ROOM)
    with for_range(0, count) as row:
        value = Variable(0)
        with block() as null:
            with when(validity != 0):
                null.jump_if(validity.bit(row) == 0)
            start, end = ((offsets + (row + step) * _OFFSET).load(_OFFSET) for step in (0, 1))
            text, size = Variable(data + start), end - start
            _require(size.within(1, CHUNK))
            with when(text.get() > limit - _ROOM, rare=True):
                copy_short(staging, Span(text.get(), size))
                text.set(staging)
            value.set(read(Span(text.get(), size, ANY_ADDRESS)))
        (values + row * width).store(value.get(), width)
    return 0


def _require(condition: Bool) -> None:
    failure().jump_unless(condition)


def _power(base: int, exponent: Operand, largest: int) -> Int:
    return constant_words([base**each for each in range(largest + 1)])[exponent * WORD]


def _pairs_in(characters: Int, count: Operand) -> Int:
    """The one to eight digits at the start of a word, as four numbers below 100."""
    digits = (characters ^ ord("0") * _ONES) << 8 * (WORD - count)
    _require((digits + (0x7F - 9) * _ONES | digits) & 0x80 * _ONES == 0)
    return digits * 10 + (digits >> 8) & 0x00FF00FF00FF00FF


def _number_in(characters: Int, count: Operand) -> Int:
    fours = _pairs_in(characters, count) * (100 << 16 | 1) >> 16 & 0x0000FFFF0000FFFF
    return fours * (10_000 << 32 | 1) >> 32


def _unsigned(text: Span) -> tuple[Int, Span, Int]:
    """The sign, the rest, and its first word. The rest starts with a digit that is no padding."""
    sign = (text.start.load(1) == ord("-")).as_int()
    rest = text.part(sign, text.size - sign)
    head = rest.start.load()
    first, second = head & 0xFF, head >> 8 & 0xFF
    _require((first - ord("0")).below(10) & (lift(rest.size) > 0))
    is_padded = (first == ord("0")) & (second - ord("0")).below(10) & (lift(rest.size) > 1)
    failure().jump_if(is_padded)
    return sign, rest, head


def _followed_by(number: Operand, digits: Span) -> Int:
    total, done = Variable(number), Variable(0)
    with loop() as end:
        count = minimum(digits.size - done.get(), WORD)
        more = _number_in((digits.start + done.get()).load(), count)
        _require(total.get() < _power(10, _MOST_DIGITS - count, _MOST_DIGITS))
        total.set(total.get() * _power(10, count, WORD) + more)
        done.set(done.get() + count)
        end.jump_if(done.get() == digits.size)
    return total.get()


def _integer(text: Span) -> Int:
    sign, rest, head = _unsigned(text)
    is_short = lift(rest.size) <= WORD
    magnitude = either(is_short, lambda: _number_in(head, rest.size), lambda: _followed_by(0, rest))
    return (magnitude ^ -sign) + sign


def _point_in(word: Int) -> Int:
    """Every digit has this bit, and a point has not."""
    return (word & 0x10 * _ONES ^ 0x10 * _ONES).trailing_zeros() >> 3


def _point_of(text: Span) -> Int:
    return (lane_bits(load_short(text).equals(ord("."))) | 1 << lift(text.size)).trailing_zeros()


def _float(text: Span) -> Int:
    sign, rest, head = _unsigned(text)
    size = lift(rest.size)
    early_point = minimum(_point_in(head), size)
    fits_word = size <= (early_point < WORD).as_int() + WORD
    point = either(fits_word, lambda: early_point, lambda: _point_of(rest))
    has_point = (point < size).as_int()
    decimals = size - point - has_point
    _require((decimals >= has_point) & (decimals <= _MOST_DECIMALS))

    def short() -> Int:
        _require(((rest.start + point).load(1) == ord(".")) | (has_point == 0))
        after = -1 << point * 4 << point * 4  # One shift cannot clear a whole word.
        return _number_in(head & (after ^ -1) | (rest.start + 1).load() & after, size - has_point)

    def long() -> Int:
        whole, fraction = _followed_by(0, rest.part(0, point)), rest.part(point + 1, decimals)
        return either(has_point == 0, lambda: whole, lambda: _followed_by(whole, fraction))

    digits = either(fits_word, short, long)
    powers = np.array([float(10**each) for each in range(_MOST_DECIMALS + 1)])
    divisor = constant_words(powers.view(np.int64))[decimals * WORD]
    # Both are exact for a short number, so this rounds just once.
    close = floats.divide(floats.from_integer(digits), divisor)
    is_short = digits < 10**FLOAT_DIGITS
    bits = either(is_short, lambda: close, lambda: _nearest_float(close, digits, decimals))
    return bits | sign << 63


def _nearest_float(close: Int, digits: Int, decimals: Int) -> Int:
    """Mend a float that is at most two steps off, and require that it prints as these digits."""
    one, step = 1 << _FRACTION_BITS, _power(5, decimals, _MOST_DECIMALS)
    significand, shift = (
        close & one - 1 | one,
        _EXPONENT_BIAS - (close >> _FRACTION_BITS) - decimals,
    )
    _require(shift.within(0, 62))
    # Twice the float less the text, in units where the next float is `step` away and the last digit
    # is 2**shift. The products overflow, but their difference is small.
    error, steps = (significand * step - (digits << shift)) * 2, lift(0)
    for _ in range(2):
        move = (error < -step).as_int() - (error > step).as_int()
        error, steps = error + move * step * 2, steps + move
    distance = (error < 0).select(-error, error)
    _require((distance < step) & (distance < 1 << shift))
    # At a power of two the steps change size.
    _require((significand + steps).within(one + 1, 2 * one - 1) | (distance | steps == 0))
    return close + steps


def _date(text: Span) -> Int:
    _require(lift(text.size) == len("2024-01-31"))
    head, day_digits = text.start.load(), (text.start + WORD).load(2, signed=False)
    _require(head & 0xFF0000FF << 32 == int.from_bytes(b"-\0\0-") << 32)
    pairs = _pairs_in(head & 0xFFFFFFFF | (head >> 40 & 0xFFFF) << 32 | day_digits << 48, WORD)
    year, month, day = (pairs & 0xFF) * 100 + (pairs >> 16 & 0xFF), pairs >> 32 & 0xFF, pairs >> 48
    _require(month.within(1, 12) & (year > 0) & (day > 0))
    before, last = (day_before_month(year * 12 + month + step, failure()) for step in (0, 1))
    _require(before + day <= last)
    return before + day


_READERS = {pa.int64(): _integer, pa.float64(): _float, pa.date32(): _date}
