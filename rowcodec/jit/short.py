"""Moving short runs of bytes with few branches, and without a read outside their buffer.

Where the buffer is known to go on, a run is one vector, cut to size. Elsewhere it is four pieces
that overlap as much as they must, so one width of piece serves a fourfold range of sizes.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

from rowcodec.jit.flow import (
    Label,
    Variable,
    block,
    call,
    cell,
    diverted,
    either,
    leave,
    scratch,
    when,
)
from rowcodec.jit.memory import ANY_ADDRESS, BLOCK, CHUNK, Span, Vector
from rowcodec.jit.values import WORD, Address, Int, Operand, lift, minimum

LONGEST = 4 * CHUNK
_HIGH_BITS = 0x8080808080808080


class Pieces(NamedTuple):
    width: int
    offsets: list[Operand]
    values: list[Any]
    """Each an `Int`, or a `Vector` if it is wider than a word."""

    @classmethod
    def load(cls, data: Span, width: int) -> Pieces:
        """For a run of `width` to four times `width` bytes."""
        last = lift(data.size) - width
        offsets: list[Operand] = [0, minimum(last, width), minimum(last, 2 * width), last]
        if width > WORD:
            return cls(width, offsets, [Vector.load(data.start + at, width) for at in offsets])
        words = [(data.start + at).load(width, signed=width == WORD) for at in offsets]
        return cls(width, offsets, words)

    def high_bits(self) -> Int:
        """Zero if every byte is ASCII."""
        merged: Int | Vector = reduce(or_, self.values)
        return merged.high_bits() if isinstance(merged, Vector) else merged & _HIGH_BITS

    def words(self, size: Int) -> list[Int]:
        """The run, followed by zeros. The pieces are no wider than a word."""
        placed: list[Any] = list(zip(map(lift, self.offsets), self.values, strict=True))
        if self.width < WORD:
            return [reduce(or_, (value << at * 8 for at, value in placed))]
        return [
            (size <= home).zeroes(value >> ((home - at) * 8 & 63))
            for home, (at, value) in zip(range(0, CHUNK, WORD), placed, strict=True)
        ]

    def store(self, target: Address) -> None:
        for offset, value in zip(self.offsets, self.values, strict=True):
            if isinstance(value, Vector):
                value.store(target + offset)
            else:
                (target + offset).store(value, self.width)


def in_pieces(data: Span, longest: int = LONGEST) -> Iterator[Pieces]:
    """Iterate over the ranges of size from 2 bytes up. The loop's body runs for that of `data`."""
    with block() as done:
        for width in (each for each in (2, WORD, CHUNK) if each < longest):
            with when(lift(data.size).within(width, 4 * width)):
                yield Pieces.load(data, width)
                done.jump()


def copy_short(target: Address, data: Span) -> Int:
    """Copy at most LONGEST bytes, and write no others. Return zero if all are ASCII."""
    return call(_copy_short, _copy_short, target, data.start, data.size)


def _copy_short(target: Address, start: Address, size: Int) -> int:
    with when(size == 1):
        target.store(byte := start.load(1), 1)
        leave(byte & _HIGH_BITS)
    for pieces in in_pieces(Span(start, size)):
        pieces.store(target)
        leave(pieces.high_bits())
    return 0


def _require_room(data: Span, width: int, cramped: Label) -> None:
    if data.limit is None:
        cramped.jump()
    elif isinstance(data.limit, Int) or data.limit != ANY_ADDRESS:
        cramped.jump_if(data.start + width > data.limit)


def load_in_place(data: Span, width: int, cramped: Label) -> Vector:
    """At most `width` bytes and then zeros, unless the buffer may end too soon."""
    _require_room(data, width, cramped)
    return Vector.load(data.start, width).first(data.size)


def load_short(data: Span, width: int = CHUNK) -> Vector:
    """At most `width` bytes, followed by zeros."""
    result = cell(Vector.zeros(width).llvm.type)

    def gather() -> None:
        staging = scratch(width)
        call((_gather, width), partial(_gather, width), staging, data.start, data.size)
        result.set(Vector.load(staging, width).llvm)

    with diverted(gather, rare=data.limit is not None) as cramped:
        result.set(load_in_place(data, width, cramped).llvm)
    return Vector(result.get())


def load_block(data: Span) -> Vector:
    """The first BLOCK of any number of bytes, followed by zeros."""
    result = cell(Vector.zeros(BLOCK).llvm.type)
    with diverted(lambda: result.set(load_short(data, BLOCK).llvm)) as short:
        short.jump_if(lift(data.size) < BLOCK)
        result.set(Vector.load(data.start, BLOCK).llvm)
    return Vector(result.get())


def load_word(data: Span) -> Int:
    """Fewer bytes than a word has, followed by zeros."""
    word = Variable()
    with diverted(
        lambda: word.set(call(_gather_word, _gather_word, data.start, data.size)),
        rare=data.limit is not None,
    ) as cramped:
        _require_room(data, WORD, cramped)
        word.set(data.start.load() & (1 << lift(data.size) * 8) - 1)
    return word.get()


def _gather_word(start: Address, size: Int) -> Int:
    for pieces in in_pieces(Span(start, size), WORD):
        leave(pieces.words(size)[0])
    return either(size == 0, lambda: 0, lambda: start.load(1, signed=False))


def _gather(width: int, target: Address, start: Address, size: Int) -> int:
    """One store writes the result where it can: to load it after several would stall."""
    for pieces in in_pieces(Span(start, size), CHUNK):
        words = pieces.words(size)
        Vector.of_words(words + [lift(0)] * (width // WORD - len(words))).store(target)
        leave(0)
    Vector.zeros(width).store(target)
    copy_short(target, Span(start, size))
    return 0
