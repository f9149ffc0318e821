"""A running minimum, maximum and null count for each integer in a vector."""

from __future__ import annotations

from llvmlite import ir

from rowcodec.jit.flow import cell
from rowcodec.jit.memory import CHUNK, Vector
from rowcodec.jit.values import WORD, Int, emitter, integer_type, intrinsic

_COUNT_WIDTH = 4


class Lanes:
    def __init__(self, width: int, signed: bool) -> None:
        self._width, self._signed, self._count = width, signed, CHUNK // width
        self._values = ir.VectorType(integer_type(width), self._count)
        self._counts = ir.VectorType(integer_type(_COUNT_WIDTH), self._count)
        kinds = self._values, self._values, self._counts
        self._low, self._high, self._nulls = map(cell, kinds)

    def reset(self) -> None:
        count = 1 << 8 * self._width
        least = -count // 2 if self._signed else 0
        greatest = least + count - 1
        for total, start in (self._low, greatest), (self._high, least), (self._nulls, 0):
            total.set(ir.Constant(total.type, [start] * self._count))

    def add(self, vector: Vector, null_bits: Int) -> None:
        emit = emitter()
        values = emit.bitcast(vector.llvm, self._values)
        bits = emit.trunc(null_bits.llvm, ir.IntType(self._count))
        nulls = emit.bitcast(bits, ir.VectorType(ir.IntType(1), self._count))
        for total, bound in (self._low, "min"), (self._high, "max"):
            name = f"{'s' if self._signed else 'u'}{bound}.v{self._count}i{8 * self._width}"
            old = total.get()
            total.set(emit.select(nulls, old, intrinsic(name, self._values, old, values)))
        self._nulls.set(emit.add(self._nulls.get(), emit.zext(nulls, self._counts)))

    def result(self, lane: Int) -> tuple[Int, Int, Int]:
        """The minimum, the maximum and the null count. With no value, the first is the greater."""
        low, high, nulls = (
            Int(emitter().extract_element(total.get(), lane.llvm))
            for total in (self._low, self._high, self._nulls)
        )
        wide = 2 * WORD
        return low.resize(wide, self._signed), high.resize(wide, self._signed), nulls
