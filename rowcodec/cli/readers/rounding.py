"""Telling from a block of JSON whether a parser may have rounded any of its numbers."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import FAILED, Variable, block, failure, for_range, loop
from rowcodec.jit.memory import BLOCK, Span, lane_bits
from rowcodec.jit.records import address_of
from rowcodec.jit.short import load_block
from rowcodec.jit.values import Address, Int

_TOO_MANY_DIGITS = 18
"""More than any float64 needs."""
_LARGE = 1e13


class Digits(NamedTuple):
    """What one pass over a block found."""

    has_long_fraction: bool
    is_ascii: bool
    """False too if the pass ended early."""

    @classmethod
    def of(cls, data: bytearray) -> Self:
        text = np.frombuffer(data, np.uint8)
        status = compiled(_find_long_fraction, 2)(address_of(text), len(text))
        return cls(status == FAILED, status == 0)

    def may_be_rounded(self, table: pa.Table) -> bool:
        arrays = (chunk for column in table.columns for chunk in column.chunks)
        floats = (each for array in arrays for each in _floats(array))
        return any(self.has_long_fraction or (np.abs(each) >= _LARGE).any() for each in floats)


def _floats(array: pa.Array) -> Iterator[NDArray[np.float64]]:
    if isinstance(array, pa.DoubleArray):
        yield array.to_numpy(zero_copy_only=False)
    elif isinstance(array, pa.ListArray):
        yield from _floats(array.values)
    elif isinstance(array, pa.StructArray):
        for child in array.flatten():
            yield from _floats(child)


def _runs(bits: Int, length: int) -> Int:
    """The bits at which `length` set ones begin, for a length from 17 to 32."""
    for distance in 1, 2, 4, 8, length - 16:
        bits &= bits >> distance
    return bits


def _find_long_fraction(start: Address, size: Int) -> Int:
    """Fail at too many significant digits with a point among or before them, in a string or not.

    Otherwise return zero if all is ASCII.
    """
    high_bits = Variable(0)
    with for_range(0, size, BLOCK - _TOO_MANY_DIGITS) as offset, block() as done:
        vector = load_block(Span(start + offset, size - offset))
        high_bits.set(high_bits.get() | vector.high_bits())
        done.jump_if(_runs(lane_bits(vector.between(ord("."), ord("9"))), _TOO_MANY_DIGITS) == 0)
        digits = lane_bits(vector.between(ord("0"), ord("9")))
        significant = digits ^ lane_bits(vector.equals(ord("0")))
        numeric = _runs(digits | lane_bits(vector.equals(ord("."))), _TOO_MANY_DIGITS + 1)
        failure().jump_if(significant & (numeric ^ _runs(digits, _TOO_MANY_DIGITS + 1)) != 0)
        firsts = Variable(significant & _runs(digits, _TOO_MANY_DIGITS))
        with loop():
            done.jump_if(firsts.get() == 0)
            _refuse_point_before(start, start + offset + firsts.get().trailing_zeros())
            firsts.set(firsts.get() & firsts.get() - 1)
    return (high_bits.get() != 0).as_int()


def _refuse_point_before(start: Address, digit: Address) -> None:
    place = Variable(digit)
    with loop() as done:
        done.jump_if(place.get() == start)
        place.set(place.get() - 1)
        character = place.get().load(1)
        failure().jump_if(character == ord("."))
        done.jump_if(character != ord("0"))
