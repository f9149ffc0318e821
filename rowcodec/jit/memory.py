"""Runs of bytes: filling and copying them, and holding them in vectors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir

from rowcodec.jit.flow import call_library, either, failure, finally_, scratch, when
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
"""Bytes in a vector that stands for one short value."""
BLOCK = 64
"""Bytes in a vector for copying."""
_MOST_ON_STACK = 2048
ANY_ADDRESS = 2**63 - 1

_CACHE_LINE, _MOST_PREFETCHED = 64, 256
_NOT_VOLATILE = ir.Constant(ir.IntType(1), 0)


class Span(NamedTuple):
    start: Address
    size: Operand
    limit: Operand | None = None
    """The end of the buffer that holds the span, if known: ANY_ADDRESS if a BLOCK follows it."""

    @property
    def buffer_end(self) -> Operand:
        return self.start + self.size if self.limit is None else self.limit

    def part(self, offset: Operand, size: Operand) -> Span:
        return Span(self.start + offset, size, self.limit)


def fill(target: Address, size: Operand, byte: int = 0) -> None:
    value = ir.Constant(integer_type(1), byte)
    intrinsic("memset.p0.i64", ir.VoidType(), target.pointer, value, lift(size).llvm, _NOT_VOLATILE)


def copy(target: Address, data: Span) -> None:
    arguments = target.pointer, data.start.pointer, lift(data.size).llvm, _NOT_VOLATILE
    intrinsic("memcpy.p0.p0.i64", ir.VoidType(), *arguments)


@contextmanager
def workspace(size: Int) -> Iterator[Address]:
    """Memory for the length of the block, on the stack if it is little. Fails if there is none."""
    on_stack = scratch(_MOST_ON_STACK)
    start = either(
        size <= _MOST_ON_STACK, lambda: on_stack, lambda: call_library("PyMem_RawMalloc", size)
    )
    failure().jump_if(start == 0)
    with finally_(lambda: _free_unless(start, on_stack)):
        yield start


def _free_unless(start: Address, on_stack: Address) -> None:
    with when(start != on_stack, rare=True):
        call_library("PyMem_RawFree", start)


def prefetch(address: Address, size: int) -> None:
    """Start to fetch a record of about `size` bytes into the cache. Any address is safe."""
    read, keep, data = (ir.Constant(integer_type(4), flag) for flag in (0, 3, 1))
    for offset in range(0, min(size + _CACHE_LINE, _MOST_PREFETCHED), _CACHE_LINE):
        intrinsic("prefetch.p0", ir.VoidType(), (address + offset).pointer, read, keep, data)


def finish_streaming() -> None:
    """Let other threads see what `Vector.stream` stored."""
    emitter().fence("seq_cst")


def _bytes_type(width: int) -> Any:
    return ir.VectorType(integer_type(1), width)


class Vector(Staged):
    """Bytes in a register. Comparisons give a `Bool` with a lane for each byte."""

    __slots__ = ()

    @property
    def width(self) -> int:
        return int(self.llvm.type.count)

    @classmethod
    def zeros(cls, width: int) -> Vector:
        return cls(ir.Constant(_bytes_type(width), None))

    @classmethod
    def load(cls, address: Address, width: int = CHUNK) -> Vector:
        return cls(emitter().load(address.pointer, typ=_bytes_type(width), align=1))

    @classmethod
    def of_words(cls, words: list[Int]) -> Vector:
        vector = ir.Constant(ir.VectorType(integer_type(WORD), len(words)), None)
        for index, word in enumerate(words):
            vector = emitter().insert_element(vector, word.llvm, lift(index).llvm)
        return cls(emitter().bitcast(vector, _bytes_type(WORD * len(words))))

    def store(self, address: Address) -> None:
        emitter().store(self.llvm, address.pointer, align=1)

    def stream(self, address: Address) -> None:
        """Store at a multiple of the width, without first fetching that memory into the cache."""
        store = emitter().store(self.llvm, address.pointer, align=self.width)
        store.set_metadata("nontemporal", emitter().module.add_metadata([integer_type(4)(1)]))

    def first(self, count: Operand) -> Vector:
        """Zeros after `count` bytes, which is at most the width."""
        emit, kind = emitter(), self.llvm.type
        counts = emit.insert_element(
            ir.Constant(kind, None), lift(count).resize(1).llvm, lift(0).llvm
        )
        lane_zero = ir.Constant(ir.VectorType(integer_type(4), self.width), None)
        positions = ir.Constant(kind, list(range(self.width)))
        kept = emit.icmp_signed(">", emit.shuffle_vector(counts, counts, lane_zero), positions)
        return Vector(emit.select(kept, self.llvm, ir.Constant(kind, None)))

    def __or__(self, other: Vector) -> Vector:
        return Vector(emitter().or_(self.llvm, other.llvm))

    def words(self) -> list[Int]:
        count = self.width // WORD
        words = emitter().bitcast(self.llvm, ir.VectorType(integer_type(WORD), count))
        return [Int(emitter().extract_element(words, lift(index).llvm)) for index in range(count)]

    def _lanes(self, operator: str, byte: int) -> Bool:
        splat = ir.Constant(self.llvm.type, [byte] * self.width)
        return Bool(emitter().icmp_unsigned(operator, self.llvm, splat))

    def at_least(self, byte: int) -> Bool:
        return self._lanes(">=", byte)

    def between(self, low: int, high: int) -> Bool:
        lows = ir.Constant(self.llvm.type, [low] * self.width)
        return Vector(emitter().sub(self.llvm, lows))._lanes("<=", high - low)

    def equals(self, byte: int) -> Bool:
        return self._lanes("==", byte)

    def high_bits(self) -> Int:
        """Zero if every byte is ASCII."""
        if self.width > CHUNK:
            half = self.width // 2
            return (self._shuffled(self, 0, half) | self._shuffled(self, half, half)).high_bits()
        zeros = Vector.zeros(self.width)
        return lane_bits(Bool(emitter().icmp_signed("<", self.llvm, zeros.llvm)))

    def differences(self, other: Vector) -> Int:
        """A bit for each byte that is not the same."""
        return lane_bits(Bool(emitter().icmp_unsigned("!=", self.llvm, other.llvm)))

    def delayed(self, previous: Vector, count: int) -> Vector:
        """For each lane, the byte that came `count` places earlier."""
        return previous._shuffled(self, self.width - count, self.width)

    def _shuffled(self, following: Vector, start: int, width: int) -> Vector:
        lanes = list(range(start, start + width))
        order = ir.Constant(ir.VectorType(integer_type(4), width), lanes)
        return Vector(emitter().shuffle_vector(self.llvm, following.llvm, order))


def lane_bits(lanes: Bool) -> Int:
    bits = emitter().bitcast(lanes.llvm, ir.IntType(lanes.llvm.type.count))
    return Int(bits).resize(WORD, signed=False)
