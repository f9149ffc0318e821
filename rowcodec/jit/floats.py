"""Conversions between floats, which are staged as their bits, and integers."""

from typing import Any

from llvmlite import ir

from rowcodec.jit.values import WORD, Bool, Int, emitter, integer_type, intrinsic, lift

_TYPES = {4: ir.FloatType(), 8: ir.DoubleType()}
_MAGNITUDE = 2**63 - 1
_INFINITY = 0x7FF << 52
_HALF_INFINITY = 0x1F << 10
_DROPPED_BITS = 52 - 10
_EXPONENT_GAP = 1023 - 15


def as_float(bits: Int, width: int = WORD) -> Any:
    return emitter().bitcast(bits.resize(width).llvm, _TYPES[width])


def _bits(value: Any, width: int = WORD) -> Int:
    return Int(emitter().bitcast(value, integer_type(width))).resize(WORD, signed=False)


def _double(value: float) -> Any:
    return ir.Constant(_TYPES[WORD], value)


def is_finite(double: Int) -> Bool:
    return double & _MAGNITUDE < _INFINITY


def widen(bits: Int, width: int) -> Int:
    """A float of `width` bytes as a double."""
    if width == 2:
        return _half_to_double(bits)
    return bits if width == WORD else _bits(emitter().fpext(as_float(bits, 4), _TYPES[WORD]))


def narrow(double: Int, width: int) -> Int:
    """A double, rounded to the nearest float of `width` bytes."""
    if width == 2:
        return _double_to_half(double)
    return double if width == WORD else _bits(emitter().fptrunc(as_float(double), _TYPES[4]), 4)


def from_integer(value: Int) -> Int:
    """The double nearest to a value that fits in int64 or in uint64."""
    convert = emitter().sitofp if value.width == WORD else emitter().uitofp
    return _bits(convert(value.resize(WORD).llvm, _TYPES[WORD]))


def divide(dividend: Int, divisor: Int) -> Int:
    return _bits(emitter().fdiv(as_float(dividend), as_float(divisor)))


def to_integer(double: Int, signed: bool) -> Int:
    """A double, truncated and clamped to int64 or to uint64."""
    name = "fptosi" if signed else "fptoui"
    word = Int(intrinsic(f"{name}.sat.i64.f64", integer_type(WORD), as_float(double)))
    return word if signed else word.resize(2 * WORD, signed=False)


# LLVM turns half floats into calls to a compiler's run-time library, which may not be loaded.
def _half_to_double(half: Int) -> Int:
    magnitude = half & 0x7FFF
    subnormal = _bits(emitter().fmul(as_float(from_integer(magnitude)), _double(2.0**-24)))
    shifted = magnitude << _DROPPED_BITS
    normal = (magnitude < _HALF_INFINITY).select(
        shifted + (_EXPONENT_GAP << 52), shifted | _INFINITY
    )
    return (magnitude < 1 << 10).select(subnormal, normal) | (half & 0x8000) << 48


def _double_to_half(double: Int) -> Int:
    magnitude = double & _MAGNITUDE
    # Adding 2**28 leaves the value in the low bits, rounded to a multiple of 2**-24.
    subnormal = _bits(emitter().fadd(as_float(magnitude), _double(2.0**28))) & 0x7FF
    to_even = (1 << _DROPPED_BITS - 1) - 1 + (magnitude >> _DROPPED_BITS & 1)
    normal = (magnitude + to_even >> _DROPPED_BITS) - (_EXPONENT_GAP << 10)
    finite = (magnitude < _EXPONENT_GAP + 1 << 52).select(
        subnormal, (normal < _HALF_INFINITY).select(normal, _HALF_INFINITY)
    )
    nan = lift(_HALF_INFINITY | 0x200) | magnitude >> _DROPPED_BITS & 0x3FF
    return (magnitude > _INFINITY).select(nan, finite) | double >> 48 & 0x8000
