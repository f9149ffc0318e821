"""Runs of bytes: filling them, and moving them a vector at a time, never past their end."""

from __future__ import annotations

from typing import Any, NamedTuple

from llvmlite import ir

from rowcodec.jit.engine import cpu
from rowcodec.jit.flow import call, leave, scratch, when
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

_CACHE_LINE, _MOST_PREFETCHED = 64, 256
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


def prefetch(address: Address, size: int) -> None:
    """Start to fetch a record of about `size` bytes into the cache. Any address is safe."""
    read, keep, data = (ir.Constant(integer_type(4), flag) for flag in (0, 3, 1))
    for offset in range(0, min(size + _CACHE_LINE, _MOST_PREFETCHED), _CACHE_LINE):
        intrinsic("prefetch.p0", ir.VoidType(), (address + offset).pointer, read, keep, data)


def has_masked_moves() -> bool:
    return {"+avx512bw", "+avx512vl", "+bmi2"} <= set(cpu()[1].split(","))


def _bytes_type(width: int) -> Any:
    return ir.VectorType(integer_type(1), width)


def _first_lanes(count: Operand, width: int) -> Any:
    word = integer_type(WORD)
    bits = Int(intrinsic("x86.bmi.bzhi.64", word, lift(-1).llvm, lift(count).llvm))
    return emitter().bitcast(bits.resize(width // 8).llvm, ir.VectorType(ir.IntType(1), width))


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
    def load_short(cls, data: Span, width: int = CHUNK) -> Vector:
        """At most `width` bytes, followed by zeros."""
        zeros = cls.zeros(width)
        if has_masked_moves():
            arguments = data.start.pointer, _first_lanes(data.size, width), zeros.llvm
            return cls(intrinsic(f"masked.load.v{width}i8.p0", zeros.llvm.type, *arguments))
        staging = scratch(width)
        zeros.store(staging)
        copy_short(staging, data)
        return cls.load(staging, width)

    def store(self, address: Address) -> None:
        emitter().store(self.llvm, address.pointer, align=1)

    def store_short(self, target: Span) -> None:
        """Only where the processor `has_masked_moves`."""
        arguments = self.llvm, target.start.pointer, _first_lanes(target.size, self.width)
        intrinsic(f"masked.store.v{self.width}i8.p0", ir.VoidType(), *arguments)

    def words(self) -> list[Int]:
        count = self.width // WORD
        words = emitter().bitcast(self.llvm, ir.VectorType(integer_type(WORD), count))
        return [Int(emitter().extract_element(words, lift(index).llvm)) for index in range(count)]

    def _lanes(self, operator: str, byte: int) -> Bool:
        splat = ir.Constant(self.llvm.type, [byte] * self.width)
        return Bool(emitter().icmp_unsigned(operator, self.llvm, splat))

    def at_least(self, byte: int) -> Bool:
        return self._lanes(">=", byte)

    def equals(self, byte: int) -> Bool:
        return self._lanes("==", byte)

    def high_bits(self) -> Int:
        """Zero if every byte is ASCII."""
        zeros = Vector.zeros(self.width)
        return lane_bits(Bool(emitter().icmp_signed("<", self.llvm, zeros.llvm)))

    def differs(self, other: Vector) -> Bool:
        return lane_bits(Bool(emitter().icmp_unsigned("!=", self.llvm, other.llvm))) != 0

    def delayed(self, previous: Vector, count: int) -> Vector:
        """For each lane, the byte that came `count` places earlier."""
        lanes = list(range(self.width - count, 2 * self.width - count))
        order = ir.Constant(ir.VectorType(integer_type(4), self.width), lanes)
        return Vector(emitter().shuffle_vector(previous.llvm, self.llvm, order))


def lane_bits(lanes: Bool) -> Int:
    bits = emitter().bitcast(lanes.llvm, ir.IntType(lanes.llvm.type.count))
    return Int(bits).resize(WORD, signed=False)


def copy_short(target: Address, data: Span) -> Int:
    """Copy at most BLOCK bytes, and write no others. Return zero if all are ASCII."""
    if not has_masked_moves():
        return call(_copy_overlapping, _copy_overlapping, target, *data)
    vector = Vector.load_short(data, BLOCK)
    vector.store_short(Span(target, data.size))
    return vector.high_bits()


def _copy_overlapping(target: Address, start: Address, size: Int) -> int:
    for width in 32, 16, 8, 4, 2, 1:
        with when(size >= width):
            first, last = Vector.load(start, width), Vector.load(start + size - width, width)
            first.store(target)
            last.store(target + size - width)
            leave(_high_bits_of_either(first, last))
    return 0


def _high_bits_of_either(first: Vector, last: Vector) -> Int:
    either = Vector(emitter().or_(first.llvm, last.llvm))
    if either.width > WORD:
        return either.high_bits()
    word = Int(emitter().bitcast(either.llvm, integer_type(either.width)))
    return word.resize(WORD, signed=False) & 0x8080808080808080
