"""Checked changes between the ways to hold a number."""

import math

from rowcodec.jit import floats
from rowcodec.jit.flow import Label
from rowcodec.jit.values import WORD, Address, Bool, Int, signed_width
from rowcodec.kernels.context import Double, Reason, Sample, Site
from rowcodec.schema.primitives import (
    INTEGRAL,
    NANOS_PER_DAY,
    SIGNIFICAND_BITS,
    Kind,
    Primitive,
    integer_bounds,
)

_MOST_DIGITS = 77


def load_number(address: Address, primitive: Primitive) -> Int:
    return address.load(primitive.width, primitive.signed)


def sample_of(value: Int, primitive: Primitive) -> Sample:
    return Double(floats.widen(value, primitive.width)) if primitive.kind is Kind.FLOAT else value


def is_always_valid(primitive: Primitive) -> bool:
    """Whether every pattern of bits is a value."""
    if primitive.kind not in INTEGRAL:
        return True
    every_integer = primitive.bounds == integer_bounds(primitive.width, primitive.signed)
    return every_integer and _granule(primitive) == 1


def _granule(primitive: Primitive) -> int:
    return NANOS_PER_DAY // primitive.tick if primitive.kind is Kind.DATE else 1


def require_valid(site: Site, value: Int, primitive: Primitive) -> None:
    """Check bits that came from outside."""
    if primitive.kind is not Kind.FLOAT:
        with site.refusing(Reason.INVALID, value) as refuse:
            _confine(value, integer_bounds(primitive.width, primitive.signed), primitive, refuse)


def _confine(value: Int, bounds: tuple[int, int], want: Primitive, refuse: Label) -> Int:
    """Check a value that is known to lie within `bounds`, and give it its natural width."""
    low, high = want.bounds
    if bounds[0] < low or bounds[1] > high:
        refuse.jump_unless(value.within(max(low, bounds[0]), min(high, bounds[1])))
    value = value.resize(signed_width(low, high))
    if (granule := _granule(want)) > 1:
        refuse.jump_if(value.quotient(granule) * granule != value)
    return value


def convert(site: Site, value: Int, have: Primitive, want: Primitive, hint: bool = False) -> Int:
    """A valid value as another type. Only a float may be rounded, and never for a `hint`."""
    if have == want:
        return value
    sample = sample_of(value, have)
    with (
        site.refusing(Reason.OUTSIDE_HINT if hint else Reason.OUT_OF_RANGE, sample) as too_far,
        site.refusing(Reason.OUTSIDE_HINT if hint else Reason.INEXACT, sample) as inexact,
    ):
        if have.kind is not Kind.FLOAT:
            if want.kind is Kind.FLOAT:
                return _integer_to_float(value, have, want, inexact)
            return rescale(value, have, want, too_far, inexact)
        double = floats.widen(value, have.width)
        if want.kind is not Kind.FLOAT:
            integer = floats.to_integer(double, want.signed)
            inexact.jump_if(floats.from_integer(integer) != double)
            too_far.jump_unless(_is_below_overflow(double, want.signed))
            return _confine(integer, integer_bounds(WORD, want.signed), want, too_far)
        result = floats.narrow(double, want.width)
        if want.width < have.width:
            rounded = floats.widen(result, want.width)
            if hint:
                back = floats.narrow(rounded, have.width)
                inexact.jump_if(back.resize(have.width) != value.resize(have.width))
            else:
                too_far.jump_if(floats.is_finite(double) & ~floats.is_finite(rounded))
        return result


def _is_below_overflow(double: Int, signed: bool) -> Bool:
    # The first double past the range clamps to an integer that rounds back to that double.
    return double != (1023 + (63 if signed else 64)) << 52


def _integer_to_float(value: Int, have: Primitive, want: Primitive, inexact: Label) -> Int:
    value = value.resize(signed_width(*have.bounds))
    result = floats.narrow(floats.from_integer(value), want.width)
    if 8 * have.width > SIGNIFICAND_BITS[want.width]:
        double, signed = floats.widen(result, want.width), value.width == WORD
        same = floats.to_integer(double, signed) == value
        inexact.jump_unless(same & floats.is_finite(double) & _is_below_overflow(double, signed))
    return result


def _ratio(have: Primitive, want: Primitive) -> tuple[int, int]:
    """The multiplier and the divisor that change units."""
    if Kind.DECIMAL in (have.kind, want.kind):
        digits = min(abs(want.scale - have.scale), _MOST_DIGITS)
        return (10**digits, 1) if want.scale > have.scale else (1, 10**digits)
    if not (have.tick and want.tick):
        return 1, 1
    common = math.gcd(have.tick, want.tick)
    return have.tick // common, want.tick // common


def rescale(value: Int, have: Primitive, want: Primitive, too_far: Label, inexact: Label) -> Int:
    """A valid value of one integral type as another."""
    multiplier, divisor = _ratio(have, want)
    low, high = have.bounds
    if multiplier > 1:
        low, high = low * multiplier, high * multiplier
        value = value.resize(signed_width(low, high)) * multiplier
    if divisor > 1:
        value = value.resize(signed_width(low, high, divisor))
        if value.width == 2 * WORD:
            # LLVM writes out wider divisions itself, but calls a library for this one.
            value = value.resize(3 * WORD)
        quotient = value.quotient(divisor)
        inexact.jump_if(quotient * divisor != value)
        value, low, high = quotient, -(-low // divisor), high // divisor
    return _confine(value, (low, high), want, too_far)
