"""A running minimum, maximum and null count for each integer in a vector."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from rowcodec.jit.memory import CHUNK, Vector
from rowcodec.jit.values import WORD, Int, emitter, integer_type, intrinsic

_COUNT_WIDTH = 4


class Lanes:
    def __init__(self, width: int, signed: bool) -> None:
        self._width, self._signed, self._count = width, signed, CHUNK // width
        self._values = ir.VectorType(integer_type(width), self._count)
        self._counts = ir.VectorType(integer_type(_COUNT_WIDTH), self._count)
        kinds = self._values, self._values, self._counts
        self._low, self._high, self._nulls = (_cell(kind) for kind in kinds)

    def reset(self) -> None:
        count = 1 << 8 * self._width
        least = -count // 2 if self._signed else 0
        greatest = least + count - 1
        for cell, start in (self._low, greatest), (self._high, least), (self._nulls, 0):
            emitter().store(ir.Constant(cell.allocated_type, [start] * self._count), cell)

    def add(self, vector: Vector, null_bits: Int) -> None:
        emit = emitter()
        values = emit.bitcast(vector.llvm, self._values)
        bits = emit.trunc(null_bits.llvm, ir.IntType(self._count))
        nulls = emit.bitcast(bits, ir.VectorType(ir.IntType(1), self._count))
        for cell, bound in (self._low, "min"), (self._high, "max"):
            name = f"{'s' if self._signed else 'u'}{bound}.v{self._count}i{8 * self._width}"
            old = emit.load(cell)
            emit.store(emit.select(nulls, old, intrinsic(name, self._values, old, values)), cell)
        emit.store(emit.add(emit.load(self._nulls), emit.zext(nulls, self._counts)), self._nulls)

    def result(self, lane: Int) -> tuple[Int, Int, Int]:
        """The minimum, the maximum and the null count. With no value, the first is the greater."""
        low, high, nulls = (
            Int(emitter().extract_element(emitter().load(cell), lane.llvm))
            for cell in (self._low, self._high, self._nulls)
        )
        wide = 2 * WORD
        return low.resize(wide, self._signed), high.resize(wide, self._signed), nulls


def _cell(kind: ir.Type) -> Any:
    return emitter().stack.alloca(kind)
