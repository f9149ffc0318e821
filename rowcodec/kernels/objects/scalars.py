"""Each kind of scalar as a Python object: one reader and one maker for each.

Both jump to `other` for what they leave to the Python functions of `schema.values`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rowcodec.jit import floats, pycalendar, pyscalars, pystrings
from rowcodec.jit.cpython import readable
from rowcodec.jit.flow import (
    FAILED,
    Label,
    Variable,
    call,
    call_library,
    diverted,
    failure,
    scratch,
    when,
)
from rowcodec.jit.memory import Span
from rowcodec.jit.pyobjects import Object, bytes_of, has_type, new_reference
from rowcodec.jit.values import WORD, Address, Int, lift
from rowcodec.kernels.context import Context, Site
from rowcodec.kernels.numbers import rescale
from rowcodec.kernels.objects.calls import hold
from rowcodec.schema.primitives import NANOS_PER_DAY, SIGNIFICAND_BITS, Kind, Primitive


class Conversions(NamedTuple):
    read: Callable[[Site, Object, Primitive, Label], Int | Span]
    make: Callable[[Any, Primitive, Label], Object]


def _read_nothing(site: Site, value: Object, primitive: Primitive, other: Label) -> Span:
    other.jump()
    return Span(value, 0)


def _make_nothing(value: Span, primitive: Primitive, other: Label) -> Object:
    other.jump()
    return lift(0)


def _read_int(site: Site, value: Object, primitive: Primitive, other: Label) -> Int:
    number = pyscalars.read_int(value, primitive.signed or primitive.width < WORD, other)
    if primitive.width < WORD:
        other.jump_unless(number.within(*primitive.bounds))
    return number


def _read_float(site: Site, value: Object, primitive: Primitive, other: Label) -> Int:
    double = Variable()

    def read_whole_number() -> None:
        largest = 2 ** SIGNIFICAND_BITS[primitive.width]
        double.set(call(_int_as_double, _int_as_double, value, largest))
        other.jump_if(double.get() == FAILED)

    with diverted(read_whole_number) as not_float:
        double.set(pyscalars.read_float(value, not_float))
    return _rounded(double.get(), primitive, other)


def _int_as_double(value: Object, largest: Int) -> Int:
    number = pyscalars.read_int(value, True, failure())
    failure().jump_unless((number + largest).at_most(largest * 2))
    return floats.from_integer(number)


def _rounded(double: Int, primitive: Primitive, other: Label) -> Int:
    bits = floats.narrow(double, primitive.width)
    if primitive.width < WORD:
        other.jump_if(
            floats.is_finite(double) & ~floats.is_finite(floats.widen(bits, primitive.width))
        )
    return bits


def _read_decimal(site: Site, value: Object, primitive: Primitive, other: Label) -> Int:
    return pyscalars.read_decimal(value, primitive.precision, primitive.scale, other)


def _make_decimal(value: Int, primitive: Primitive, other: Label) -> Object:
    if not readable().decimals:
        other.jump()
    if primitive.precision > pyscalars.DECIMAL_DIGITS:
        largest = 10**pyscalars.DECIMAL_DIGITS - 1
        other.jump_unless(value.within(-largest, largest))
    return pyscalars.make_decimal(value, primitive.scale)


def _read_str(site: Site, value: Object, primitive: Primitive, other: Label) -> Span:
    other.jump_unless(has_type(value, str))
    start, size = Variable(), Variable()

    def encode() -> None:
        length = scratch(WORD)
        start.set(call(_utf8_of, _utf8_of, site.context.address, value, length))
        other.jump_if(start.get() == 0)
        size.set(length[0])

    with diverted(encode) as not_ascii:
        not_ascii.jump_unless(pystrings.is_ascii(value))
        start.set(pystrings.ascii_bytes(value).start)
        size.set(pystrings.ascii_bytes(value).size)
    return Span(start.get(), size.get())


def _utf8_of(context: Address, text: Object, length: Address) -> Address:
    # Raising can start a collection, and with it any user code.
    start = call_library(
        "PyUnicode_AsUTF8AndSize", hold(Context(context), new_reference(text)), length
    )
    with when(start == 0, rare=True):
        call_library("PyErr_Clear")
    return start


def _read_bytes(site: Site, value: Object, primitive: Primitive, other: Label) -> Span:
    other.jump_unless(has_type(value, bytes))
    data = bytes_of(value)
    if primitive.kind is Kind.FIXED_BINARY:
        other.jump_if(lift(data.size) != primitive.width)
    return data


def make_bytes(data: Span) -> Object:
    return call_library("PyBytes_FromStringAndSize", data.start, data.size)


def _numpy_class(primitive: Primitive) -> type | None:
    """Python's own types cannot hold nanoseconds."""
    classes = {Kind.TIMESTAMP: np.datetime64, Kind.DURATION: np.timedelta64}
    return classes.get(primitive.kind) if primitive.tick == 1 else None


def _calendar(
    tick: int,
    read: Callable[[Object, Primitive, Label], Int],
    make: Callable[[Int, Primitive], Object],
    bounds: tuple[int, int] | None = None,
) -> Conversions:
    """For a kind that Python counts in units of `tick` nanoseconds, within `bounds`."""

    def counted(primitive: Primitive) -> Primitive:
        return Primitive(primitive.kind, 4 if primitive.kind is Kind.DATE else WORD, tick=tick)

    def read_ticks(site: Site, value: Object, primitive: Primitive, other: Label) -> Int:
        ticks = Variable()
        with diverted(lambda: ticks.set(pycalendar.read_nanoseconds(value, other)), False) as numpy:
            if cls := _numpy_class(primitive):
                numpy.jump_if(has_type(value, cls))
            count = read(value, primitive, other)
            ticks.set(rescale(count, counted(primitive), primitive, other, other))
        return ticks.get()

    def make_from_ticks(value: Int, primitive: Primitive, other: Label) -> Object:
        if not readable().calendar:
            other.jump()
        if cls := _numpy_class(primitive):
            return pycalendar.make_nanoseconds(cls, value, other)
        count = rescale(value, primitive, counted(primitive), other, other)
        if bounds:
            other.jump_unless(count.within(*bounds))
        return make(count, primitive)

    return Conversions(read_ticks, make_from_ticks)


CONVERSIONS = {
    Kind.NULL: Conversions(_read_nothing, _make_nothing),
    Kind.INTERVAL: Conversions(_read_nothing, _make_nothing),
    Kind.BOOL: Conversions(
        lambda site, value, _, other: pyscalars.read_bool(value, other),
        lambda value, *_: pyscalars.make_bool(value),
    ),
    Kind.INT: Conversions(_read_int, lambda value, *_: pyscalars.make_int(value)),
    Kind.FLOAT: Conversions(
        _read_float, lambda bits, kind, _: pyscalars.make_float(floats.widen(bits, kind.width))
    ),
    Kind.DECIMAL: Conversions(_read_decimal, _make_decimal),
    Kind.STRING: Conversions(_read_str, lambda data, *_: pystrings.make_str(data)),
    Kind.BINARY: Conversions(_read_bytes, lambda data, *_: make_bytes(data)),
    Kind.FIXED_BINARY: Conversions(_read_bytes, lambda data, *_: make_bytes(data)),
    Kind.UUID: Conversions(
        lambda site, value, _, other: pyscalars.read_uuid(value, other),
        lambda data, *_: pyscalars.make_uuid(data.start),
    ),
    Kind.DATE: _calendar(
        NANOS_PER_DAY,
        lambda value, _, other: pycalendar.read_date(value, other),
        lambda days, _: pycalendar.make_date(days),
        pycalendar.DAY_BOUNDS,
    ),
    Kind.TIME: _calendar(
        1000,
        lambda value, _, other: pycalendar.read_time(value, other),
        lambda micros, _: pycalendar.make_time(micros),
    ),
    Kind.TIMESTAMP: _calendar(
        1000,
        lambda value, kind, other: pycalendar.read_datetime(value, kind.zoned, other),
        lambda micros, kind: pycalendar.make_datetime(micros, kind.zoned),
        pycalendar.MOMENT_BOUNDS,
    ),
    Kind.DURATION: _calendar(
        1000,
        lambda value, _, other: pycalendar.read_timedelta(value, other),
        lambda micros, _: pycalendar.make_timedelta(micros),
        pycalendar.DURATION_BOUNDS,
    ),
}
