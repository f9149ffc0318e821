"""Runs of bytes: filling, copying and checking them a vector at a time, and never past the end."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir

from rowcodec.jit.engine import cpu
from rowcodec.jit.flow import Variable, block, call, either, for_range, scratch, when
from rowcodec.jit.values import (
    WORD,
    Address,
    Bool,
    Int,
    Operand,
    Staged,
    emitter,
    integer_type,
    intrinsic,
    lift,
)

CHUNK = 32
"""Bytes in a vector. `copy_chunks` may write this many zeros past the end of its target."""

_BYTES = ir.VectorType(integer_type(1), CHUNK)
_LANES = ir.VectorType(ir.IntType(1), CHUNK)
_WORDS = ir.VectorType(integer_type(WORD), CHUNK // WORD)
_NOT_VOLATILE = ir.Constant(ir.IntType(1), 0)


class Span(NamedTuple):
    start: Address
    size: Operand


def fill(target: Address, size: Operand, byte: int = 0) -> None:
    value = ir.Constant(integer_type(1), byte)
    intrinsic("memset.p0.i64", ir.VoidType(), target.pointer, value, lift(size).llvm, _NOT_VOLATILE)


def copy(target: Address, data: Span) -> None:
    arguments = target.pointer, data.start.pointer, lift(data.size).llvm, _NOT_VOLATILE
    intrinsic("memcpy.p0.p0.i64", ir.VoidType(), *arguments)


def prefetch(address: Address) -> None:
    """Start to fetch a cache line. Any address is safe."""
    read, keep, data = (ir.Constant(integer_type(4), flag) for flag in (0, 3, 1))
    intrinsic("prefetch.p0", ir.VoidType(), address.pointer, read, keep, data)


def _has_masked_moves() -> bool:
    return {"+avx512bw", "+avx512vl", "+bmi2"} <= set(cpu()[1].split(","))


def _first_lanes(count: Operand) -> Any:
    return emitter().bitcast((lift(1 << count) - 1).resize(CHUNK // 8).llvm, _LANES)


class Chunk(Staged):
    """CHUNK bytes in a register. Comparisons give a `Bool` with a lane for each byte."""

    __slots__ = ()

    @classmethod
    def load(cls, address: Address) -> Chunk:
        return cls(emitter().load(address.pointer, typ=_BYTES, align=1))

    @classmethod
    def load_short(cls, data: Span) -> Chunk:
        """At most CHUNK bytes, followed by zeros."""
        if _has_masked_moves():
            arguments = data.start.pointer, _first_lanes(data.size), ir.Constant(_BYTES, None)
            return cls(intrinsic(f"masked.load.v{CHUNK}i8.p0", _BYTES, *arguments))
        staging = scratch(CHUNK)
        fill(staging, CHUNK)
        call(_copy_short, _copy_short, staging, *data)
        return cls.load(staging)

    def store(self, address: Address) -> None:
        emitter().store(self.llvm, address.pointer, align=1)

    def store_short(self, target: Span) -> None:
        if _has_masked_moves():
            arguments = self.llvm, target.start.pointer, _first_lanes(target.size)
            intrinsic(f"masked.store.v{CHUNK}i8.p0", ir.VoidType(), *arguments)
        else:
            staging = scratch(CHUNK)
            self.store(staging)
            call(_copy_short, _copy_short, target.start, staging, target.size)

    def words(self) -> list[Int]:
        words = emitter().bitcast(self.llvm, _WORDS)
        return [Int(emitter().extract_element(words, lift(i).llvm)) for i in range(CHUNK // WORD)]

    def high_bits(self) -> Int:
        """Zero if every byte is ASCII."""
        return _lane_bits(Bool(emitter().icmp_signed("<", self.llvm, ir.Constant(_BYTES, None))))

    def differs(self, other: Chunk) -> Bool:
        return _lane_bits(Bool(emitter().icmp_unsigned("!=", self.llvm, other.llvm))) != 0

    def at_least(self, byte: int) -> Bool:
        return Bool(emitter().icmp_unsigned(">=", self.llvm, ir.Constant(_BYTES, [byte] * CHUNK)))

    def equals(self, byte: int) -> Bool:
        return Bool(emitter().icmp_unsigned("==", self.llvm, ir.Constant(_BYTES, [byte] * CHUNK)))

    def delayed(self, previous: Chunk, count: int) -> Chunk:
        """For each lane, the byte that came `count` places earlier."""
        lanes = list(range(CHUNK - count, 2 * CHUNK - count))
        order = ir.Constant(ir.VectorType(integer_type(4), CHUNK), lanes)
        return Chunk(emitter().shuffle_vector(previous.llvm, self.llvm, order))


def _lane_bits(lanes: Bool) -> Int:
    return Int(emitter().bitcast(lanes.llvm, ir.IntType(CHUNK))).resize(WORD, signed=False)


def _copy_short(target: Address, start: Address, size: Int) -> int:
    """Copy at most CHUNK bytes as two moves that overlap."""
    with block() as done:
        for width in 16, 8, 4, 2, 1:
            with when(size >= width):
                for offset in 0, size - width:
                    copy(target + offset, Span(start + offset, width))
                done.jump()
    return 0


def copy_chunks(target: Address, data: Span) -> Int:
    """Copy `data`, then zeros to a multiple of CHUNK. Return zero if every byte is ASCII."""

    def copy_one() -> Int:
        chunk = Chunk.load_short(data)
        chunk.store(target)
        return chunk.high_bits()

    return either(
        lift(data.size) <= CHUNK, copy_one, lambda: call(_copy_many, _copy_many, target, *data)
    )


def copy_whole_chunks(target: Address, start: Address, size: Int) -> Int:
    high_bits = Variable(0)
    with for_range(0, size, CHUNK) as offset:
        chunk = Chunk.load(start + offset)
        chunk.store(target + offset)
        high_bits.set(high_bits.get() | chunk.high_bits())
    return high_bits.get()


def _copy_many(target: Address, start: Address, size: Int) -> Int:
    whole = size & -CHUNK
    high_bits = copy_whole_chunks(target, start, whole)
    tail = Chunk.load_short(Span(start + whole, size - whole))
    tail.store(target + whole)
    return high_bits | tail.high_bits()


def is_utf8(data: Span) -> Bool:
    return call(_utf8_errors, _utf8_errors, *data) == 0


def _utf8_errors(start: Address, size: Int) -> Int:
    errors, previous = Variable(0), scratch(CHUNK)
    fill(previous, CHUNK)

    def check(chunk: Chunk) -> None:
        one, two, three = (chunk.delayed(Chunk.load(previous), count) for count in (1, 2, 3))
        must_continue = one.at_least(0xC0) | two.at_least(0xE0) | three.at_least(0xF0)
        wrong = [
            must_continue ^ (chunk.at_least(0x80) ^ chunk.at_least(0xC0)),
            chunk.equals(0xC0) | chunk.equals(0xC1) | chunk.at_least(0xF5),
            one.equals(0xE0) & ~chunk.at_least(0xA0),  # overlong
            one.equals(0xED) & chunk.at_least(0xA0),  # a surrogate
            one.equals(0xF0) & ~chunk.at_least(0x90),  # overlong
            one.equals(0xF4) & chunk.at_least(0x90),  # past U+10FFFF
        ]
        errors.set(errors.get() | _lane_bits(reduce(operator.or_, wrong)))
        chunk.store(previous)

    whole = size & -CHUNK
    with for_range(0, whole, CHUNK) as offset:
        check(Chunk.load(start + offset))
    # The tail always ends in a zero, which exposes a character that is cut short.
    check(Chunk.load_short(Span(start + whole, size - whole)))
    return errors.get()
