"""Copying bytes and checking that they are text, in one pass.

The bytes that are checked are the ones that were stored, even if the source changes meanwhile.
"""

import operator
from functools import reduce

from rowcodec.jit.flow import (
    Label,
    Variable,
    call,
    diverted,
    for_range,
    loop,
    scratch,
)
from rowcodec.jit.memory import (
    BLOCK,
    Span,
    Vector,
    copy,
    copy_short,
    has_masked_moves,
    lane_bits,
    prefetch,
)
from rowcodec.jit.values import Address, Int, lift

SPARE_BYTES = BLOCK
"""How far past the end of its target `copy_padded` may write."""
_PADDING = 16
_BYTES_AHEAD = 2048


def copy_padded(target: Address, data: Span, not_utf8: Label | None = None) -> None:
    """Copy `data`, and write zeros after it up to a multiple of 16. With a label, check it."""

    def copy_in_full() -> None:
        if not_utf8 is None:
            copy(target, data)
            Vector.zeros(_PADDING).store(target + data.size)
        else:
            not_utf8.jump_if(call(_copy_utf8, _copy_utf8, target, *data) != 0)

    with diverted(copy_in_full) as long_or_not_ascii:
        long_or_not_ascii.jump_if(lift(data.size) > BLOCK)
        if has_masked_moves():
            vector = Vector.load_short(data, BLOCK)
            vector.store(target)
            high_bits = vector.high_bits()
        else:
            high_bits = copy_short(target, data)
            Vector.zeros(_PADDING).store(target + data.size)
        if not_utf8 is not None:
            long_or_not_ascii.jump_if(high_bits != 0)


def copy_ascii(target: Address, data: Span, not_ascii: Label) -> None:
    """Copy `data`, and write no other bytes."""
    whole = lift(data.size) - 1 & -BLOCK
    not_ascii.jump_if(_copy_ascii_blocks(target, data.start, whole) != whole)
    not_ascii.jump_if(copy_short(target + whole, Span(data.start + whole, data.size - whole)) != 0)


def _copy_ascii_blocks(target: Address, start: Address, size: Int) -> Int:
    """Return the offset of the first block that is not ASCII, or else `size`."""
    offset = Variable(0)
    with loop() as done:
        done.jump_if(offset.get() >= size)
        vector = Vector.load(start + offset.get(), BLOCK)
        done.jump_if(vector.high_bits() != 0)
        vector.store(target + offset.get())
        for stream in start, target:
            prefetch(stream + offset.get() + _BYTES_AHEAD, 0)
        offset.set(offset.get() + BLOCK)
    return offset.get()


def _copy_utf8(target: Address, start: Address, size: Int) -> Int:
    """Return zero if the bytes are valid."""
    errors, previous, whole = Variable(0), scratch(BLOCK), size & -BLOCK
    Vector.zeros(BLOCK).store(previous)

    def take(vector: Vector, offset: Int) -> None:
        vector.store(target + offset)
        errors.set(errors.get() | _utf8_errors(vector, Vector.load(previous, BLOCK)))
        vector.store(previous)

    with for_range(_copy_ascii_blocks(target, start, whole), whole, BLOCK) as offset:
        take(Vector.load(start + offset, BLOCK), offset)
    # The tail always ends in a zero, which exposes a character that is cut short.
    take(Vector.load_short(Span(start + whole, size - whole), BLOCK), whole)
    return errors.get()


def _utf8_errors(vector: Vector, previous: Vector) -> Int:
    one, two, three = (vector.delayed(previous, count) for count in (1, 2, 3))
    must_continue = one.at_least(0xC0) | two.at_least(0xE0) | three.at_least(0xF0)
    wrong = [
        must_continue ^ (vector.at_least(0x80) ^ vector.at_least(0xC0)),
        vector.equals(0xC0) | vector.equals(0xC1) | vector.at_least(0xF5),
        one.equals(0xE0) & ~vector.at_least(0xA0),  # overlong
        one.equals(0xED) & vector.at_least(0xA0),  # a surrogate
        one.equals(0xF0) & ~vector.at_least(0x90),  # overlong
        one.equals(0xF4) & vector.at_least(0x90),  # past U+10FFFF
    ]
    return lane_bits(reduce(operator.or_, wrong))
