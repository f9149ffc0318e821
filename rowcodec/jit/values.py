"""Staged values. Each operator emits an instruction into the function being written.

Every integer is signed and at least a word wide, addresses included: narrow and unsigned values
are widened as they are loaded. Floats travel as their bits.
"""

from __future__ import annotations

from contextvars import ContextVar
from functools import cache
from typing import Any, NoReturn

from llvmlite import ir

WORD = 8
POINTER = ir.PointerType()
current_builder: ContextVar[ir.IRBuilder] = ContextVar("current_builder")
emitter = current_builder.get


@cache
def integer_type(width: int) -> ir.IntType:
    return ir.IntType(8 * width)


def signed_width(*numbers: int) -> int:
    """The bytes, in whole words, of the narrowest `Int` that holds all of `numbers`."""
    bits = max((~number if number < 0 else number).bit_length() for number in numbers) + 1
    return -(-bits // 64) * WORD


def declare(name: str, returns: ir.Type, *parameters: ir.Type) -> ir.Function:
    module = emitter().module
    return module.globals.get(name) or ir.Function(
        module, ir.FunctionType(returns, parameters), name
    )


def intrinsic(name: str, returns: ir.Type, *arguments: Any) -> Any:
    function = declare(f"llvm.{name}", returns, *(argument.type for argument in arguments))
    return emitter().call(function, arguments)


class Staged:
    __slots__ = ("llvm",)

    def __init__(self, llvm: Any) -> None:
        self.llvm = llvm

    def __bool__(self) -> NoReturn:
        raise TypeError("a staged value is not known until the code runs; use `when`")


class Bool(Staged):
    __slots__ = ()

    def __and__(self, other: Bool) -> Bool:
        return Bool(emitter().and_(self.llvm, other.llvm))

    def __or__(self, other: Bool) -> Bool:
        return Bool(emitter().or_(self.llvm, other.llvm))

    def __xor__(self, other: Bool) -> Bool:
        return Bool(emitter().xor(self.llvm, other.llvm))

    def __invert__(self) -> Bool:
        return Bool(emitter().not_(self.llvm))

    def select(self, if_true: Operand, if_false: Operand) -> Int:
        """Choose without a branch, which LLVM would otherwise often put back."""
        choice = emitter().select(self.llvm, *_alike(if_true, if_false))
        choice.set_metadata("unpredictable", emitter().module.add_metadata([]))
        return Int(choice)

    def zeroes(self, value: Operand) -> Int:
        """`value`, or 0 if this is true. Unlike a `select` of a load, it never becomes a branch."""
        return self.as_int() - 1 & value

    def as_int(self) -> Int:
        return Int(emitter().zext(self.llvm, integer_type(WORD)))


class Int(Staged):
    __slots__ = ()

    @property
    def width(self) -> int:
        return int(self.llvm.type.width) // 8

    def resize(self, width: int, signed: bool = True) -> Int:
        if width < self.width:
            return Int(emitter().trunc(self.llvm, integer_type(width)))
        extend = emitter().sext if signed else emitter().zext
        return self if width == self.width else Int(extend(self.llvm, integer_type(width)))

    def _apply(self, instruction: str, other: Operand) -> Int:
        return Int(getattr(emitter(), instruction)(*_alike(self, other)))

    def _compare(self, operator: str, other: Operand) -> Bool:
        return Bool(emitter().icmp_signed(operator, *_alike(self, other)))

    def __add__(self, other: Operand) -> Int:
        return self if isinstance(other, int) and other == 0 else self._apply("add", other)

    def __sub__(self, other: Operand) -> Int:
        return self if isinstance(other, int) and other == 0 else self._apply("sub", other)

    def __rsub__(self, other: int) -> Int:
        return lift(other) - self

    def __neg__(self) -> Int:
        return 0 - self

    def __mul__(self, other: Operand) -> Int:
        return self if isinstance(other, int) and other == 1 else self._apply("mul", other)

    def __floordiv__(self, other: Operand) -> Int:
        """Division of values that are not negative."""
        return self._apply("udiv", other)

    def __mod__(self, other: Operand) -> Int:
        """The remainder of values that are not negative."""
        return self._apply("urem", other)

    def quotient(self, divisor: int) -> Int:
        """Division that rounds towards zero."""
        return self._apply("sdiv", divisor)

    def __and__(self, other: Operand) -> Int:
        return self._apply("and_", other)

    def __or__(self, other: Operand) -> Int:
        return self._apply("or_", other)

    def __xor__(self, other: Operand) -> Int:
        return self._apply("xor", other)

    def __lshift__(self, other: Operand) -> Int:
        return self._apply("shl", other)

    def __rlshift__(self, other: int) -> Int:
        return lift(other) << self

    def __rshift__(self, other: Operand) -> Int:
        """A shift that brings in zeros."""
        return self._apply("lshr", other)

    __radd__, __rmul__, __ror__ = __add__, __mul__, __or__

    def __eq__(self, other: Operand) -> Bool:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: Operand) -> Bool:  # type: ignore[override]
        return self._compare("!=", other)

    def __lt__(self, other: Operand) -> Bool:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Bool:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Bool:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Bool:
        return self._compare(">=", other)

    def below(self, limit: Operand) -> Bool:
        """Whether 0 <= self < limit, for a limit that is not negative."""
        return Bool(emitter().icmp_unsigned("<", *_alike(self, limit)))

    def at_most(self, limit: Operand) -> Bool:
        """Whether 0 <= self <= limit, for a limit that is not negative."""
        return Bool(emitter().icmp_unsigned("<=", *_alike(self, limit)))

    def within(self, low: int, high: int) -> Bool:
        value = self.resize(max(self.width, signed_width(low, high)))
        return (value - low).at_most(_wrapped(high - low, value.width))

    def swap_bytes(self) -> Int:
        return Int(intrinsic(f"bswap.i{8 * self.width}", self.llvm.type, self.llvm))

    def trailing_zeros(self) -> Int:
        defined_at_zero = ir.Constant(ir.IntType(1), 0)
        return Int(intrinsic(f"cttz.i{8 * self.width}", self.llvm.type, self.llvm, defined_at_zero))

    def bit_length(self) -> Int:
        defined_at_zero = ir.Constant(ir.IntType(1), 0)
        zeros = intrinsic(f"ctlz.i{8 * self.width}", self.llvm.type, self.llvm, defined_at_zero)
        return 8 * self.width - Int(zeros).resize(WORD)

    @property
    def pointer(self) -> Any:
        return emitter().inttoptr(self.llvm, POINTER)

    def load(self, width: int = WORD, signed: bool = True) -> Int:
        """The integer at this address, at any alignment."""
        loaded = Int(emitter().load(self.pointer, typ=integer_type(width), align=1))
        return loaded.resize(-(-(width + (not signed)) // WORD) * WORD, signed)

    def store(self, value: Operand, width: int = WORD) -> None:
        emitter().store(lift(value).resize(width).llvm, self.pointer, align=1)

    def __getitem__(self, offset: Operand) -> Int:
        """The word that lies `offset` bytes past this address."""
        return (self + offset).load()

    def __setitem__(self, offset: Operand, value: Operand) -> None:
        (self + offset).store(value)

    def bit(self, index: Operand) -> Int:
        """Bit `index`, as 0 or 1, of the bitmap at this address."""
        return (self + (index >> 3)).load(1, signed=False) >> (index & 7) & 1

    def flip_bit(self, index: Operand, flip: Operand = 1) -> None:
        """Invert bit `index` of the bitmap at this address if `flip` is 1."""
        byte = self + (index >> 3)
        byte.store(byte.load(1, signed=False) ^ (flip << (index & 7)), 1)


Operand = Int | int
Address = Int


def lift(value: Operand) -> Int:
    """Stage a constant. One of 64 bits stays a word, so that it can be a mask or a hash."""
    if isinstance(value, Int):
        return value
    return _wrapped(value, WORD if 0 <= value < 2**64 else signed_width(value))


def _wrapped(value: int, width: int) -> Int:
    half = 1 << 8 * width - 1
    return Int(ir.Constant(integer_type(width), (value + half) % (2 * half) - half))


def _alike(*operands: Operand) -> list[Any]:
    width = max(lift(operand).width for operand in operands)
    return [
        (operand.resize(width) if isinstance(operand, Int) else _wrapped(operand, width)).llvm
        for operand in operands
    ]


def minimum(first: Int, second: Operand) -> Int:
    return (first < second).select(first, second)


def maximum(first: Int, second: Operand) -> Int:
    return (first > second).select(first, second)
