"""Telling from a block of JSON whether a parser may have rounded any of its numbers."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import FAILED, Variable, failure, for_range, loop
from rowcodec.jit.memory import BLOCK, Span, lane_bits
from rowcodec.jit.records import address_of
from rowcodec.jit.short import load_short
from rowcodec.jit.values import Address, Int, minimum

_TOO_MANY_DIGITS = 18
"""More than any float64 needs."""
_LARGE = 1e13


def may_be_rounded(table: pa.Table, data: bytearray) -> bool:
    floats = [
        each for column in table.columns for chunk in column.chunks for each in _floats(chunk)
    ]
    if any((pc.max(pc.abs(array)).as_py() or 0) >= _LARGE for array in floats):
        return True
    text = np.frombuffer(data, np.uint8)
    return bool(floats) and compiled(_find_long_fraction, 2)(address_of(text), len(text)) == FAILED


def _floats(array: pa.Array) -> Iterator[pa.Array]:
    if array.type == pa.float64():
        yield array
    elif pa.types.is_list(array.type):
        yield from _floats(array.values)
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _floats(child)


def _runs(bits: Int, length: int) -> Int:
    """The bits at which `length` set ones begin, for a length from 17 to 32."""
    for distance in 1, 2, 4, 8, length - 16:
        bits &= bits >> distance
    return bits


def _find_long_fraction(start: Address, size: Int) -> int:
    """Fail at too many significant digits with a point among or before them, in a string or not."""
    with for_range(0, size, BLOCK - _TOO_MANY_DIGITS) as offset:
        window = Span(start + offset, minimum(size - offset, BLOCK), start + size)
        vector = load_short(window, BLOCK)
        digits = lane_bits(vector.at_least(ord("0")) & ~vector.at_least(ord("9") + 1))
        significant = digits ^ lane_bits(vector.equals(ord("0")))
        numeric = _runs(digits | lane_bits(vector.equals(ord("."))), _TOO_MANY_DIGITS + 1)
        failure().jump_if(significant & (numeric ^ _runs(digits, _TOO_MANY_DIGITS + 1)) != 0)
        firsts = Variable(significant & _runs(digits, _TOO_MANY_DIGITS))
        with loop() as done:
            done.jump_if(firsts.get() == 0)
            _refuse_point_before(start, window.start + firsts.get().trailing_zeros())
            firsts.set(firsts.get() & firsts.get() - 1)
    return 0


def _refuse_point_before(start: Address, digit: Address) -> None:
    place = Variable(digit)
    with loop() as done:
        done.jump_if(place.get() == start)
        place.set(place.get() - 1)
        character = place.get().load(1)
        failure().jump_if(character == ord("."))
        done.jump_if(character != ord("0"))
