"""Copying bytes and checking that they are text, in one pass.

The bytes that are checked are the ones that were stored, even if the source changes meanwhile.
"""

import operator
from functools import reduce

from rowcodec.jit.flow import Label, Variable, block, call, cell, diverted, for_range, loop
from rowcodec.jit.memory import BLOCK, CHUNK, Span, Vector, copy, lane_bits, prefetch
from rowcodec.jit.short import LONGEST, copy_short, load_in_place, load_short
from rowcodec.jit.values import Address, Int, lift

SPARE_BYTES = BLOCK
"""How far past the end of its target `copy_padded` may write."""
_PADDING = 16
_BYTES_AHEAD = 1024
_SHORTEST_STREAMED = 1024


def copy_padded(target: Address, data: Span, not_utf8: Label | None, streams: Address) -> None:
    """Copy `data`, and write zeros after it up to a multiple of 16. With a label, check it.

    If the word at `streams` is not zero, a long value goes past the cache.
    """

    def copy_in_full() -> None:
        arguments = target, data.start, data.size, streams[0]
        if not_utf8 is None:
            call(_copy_binary, _copy_binary, *arguments)
        else:
            not_utf8.jump_if(call(_copy_utf8, _copy_utf8, *arguments, data.buffer_end) != 0)

    def require_ascii(high_bits: Int) -> None:
        if not_utf8 is not None:
            long_or_not_ascii.jump_if(high_bits != 0)

    def copy_in_pieces() -> None:
        long_or_not_ascii.jump_if(lift(data.size) > LONGEST)
        Vector.zeros(_PADDING).store(target + data.size)
        require_ascii(copy_short(target, data))

    def copy_as_vector(width: int) -> None:
        vector = load_in_place(data, width, cramped)
        vector.store(target)
        require_ascii(vector.high_bits())

    def copy_as_block() -> None:
        long_or_not_ascii.jump_if(lift(data.size) > BLOCK)
        copy_as_vector(BLOCK)

    with diverted(copy_in_full) as long_or_not_ascii:
        if data.limit is None:
            copy_in_pieces()
            return
        with diverted(copy_in_pieces) as cramped, diverted(copy_as_block, rare=False) as longer:
            longer.jump_if(lift(data.size) > _PADDING)
            copy_as_vector(_PADDING)


def copy_ascii(target: Address, data: Span, not_ascii: Label) -> None:
    """Copy `data`, and write no other bytes."""
    done = _copy_blocks(target, data, lift(0), only_ascii=True)
    not_ascii.jump_if(data.size - done >= BLOCK)
    not_ascii.jump_if(copy_short(target + done, data.part(done, data.size - done)) != 0)


def _copy_blocks(
    target: Address, data: Span, first: Int, only_ascii: bool, stream: bool = False
) -> Int:
    """Copy whole blocks from an offset on, and return the offset of the first that was not."""
    offset = Variable(first)
    with loop() as done:
        done.jump_if(offset.get() + BLOCK > data.size)
        vector = Vector.load(data.start + offset.get(), BLOCK)
        if only_ascii:
            done.jump_if(vector.high_bits() != 0)
        if stream:
            vector.stream(target + offset.get())
        else:
            vector.store(target + offset.get())
            prefetch(target + offset.get() + _BYTES_AHEAD, 0)
        offset.set(offset.get() + BLOCK)
    return offset.get()


def _stream_blocks(target: Address, data: Span, streams: Int, only_ascii: bool) -> Int:
    """Copy as much as is worth taking past the cache, and return how much that was."""
    done = Variable(0)
    with block() as end:
        end.jump_if((streams == 0) | (lift(data.size) < _SHORTEST_STREAMED))
        end.jump_if(_copy_blocks(target, data.part(0, BLOCK), lift(0), only_ascii) == 0)
        done.set(_copy_blocks(target, data, -target & BLOCK - 1, only_ascii, stream=True))
    return done.get()


def _copy_binary(target: Address, start: Address, size: Int, streams: Int) -> int:
    done = _stream_blocks(target, Span(start, size), streams, only_ascii=False)
    copy(target + done, Span(start + done, size - done))
    Vector.zeros(_PADDING).store(target + size)
    return 0


def _copy_utf8(target: Address, start: Address, size: Int, streams: Int, limit: Address) -> Int:
    """Return zero if the bytes are valid."""
    data, errors = Span(start, size, limit), Variable(0)
    previous = cell(Vector.zeros(CHUNK).llvm.type)
    previous.set(Vector.zeros(CHUNK).llvm)

    def take(vector: Vector, offset: Int) -> None:
        vector.store(target + offset)
        errors.set(errors.get() | _utf8_errors(vector, Vector(previous.get())))
        previous.set(vector.llvm)

    streamed = _stream_blocks(target, data, streams, only_ascii=True)
    done = _copy_blocks(target, data, streamed, only_ascii=True)
    rest = size - done & CHUNK - 1
    with for_range(done, size - rest, CHUNK) as offset:
        take(Vector.load(start + offset), offset)
    # The tail always ends in a zero, which exposes a character that is cut short.
    take(load_short(data.part(size - rest, rest)), size - rest)
    Vector.zeros(_PADDING).store(target + size)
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
