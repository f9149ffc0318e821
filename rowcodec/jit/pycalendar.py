"""Reading and making dates, times and durations, as days or microseconds.

Readers and makers behave as those of `pyscalars` do. A maker needs `readable().calendar`.
"""

from __future__ import annotations

import datetime as dt
import sys
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from rowcodec.jit import cpython
from rowcodec.jit.cpython import CALENDAR_DATA, HAS_ZONE, readable
from rowcodec.jit.flow import Label, Variable, call, call_library, leave, scratch, when
from rowcodec.jit.pyobjects import Object, new_reference, release
from rowcodec.jit.pyscalars import require_type
from rowcodec.jit.records import address_of
from rowcodec.jit.values import WORD, Address, Int, lift

MICROS_PER_DAY = 86_400 * 10**6
_EPOCH = dt.date(1970, 1, 1).toordinal()
DAY_BOUNDS = 1 - _EPOCH, dt.date.max.toordinal() - _EPOCH
MOMENT_BOUNDS = DAY_BOUNDS[0] * MICROS_PER_DAY, (DAY_BOUNDS[1] + 1) * MICROS_PER_DAY - 1
_MOST_DAYS = 2**63 // MICROS_PER_DAY - 1
DURATION_BOUNDS = -_MOST_DAYS * MICROS_PER_DAY, 2**63 - 1
# `_store_date` counts from 1 March of year 0, so that each leap day ends a year.
_MARCH_EPOCH = _EPOCH + 305
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1461
_DATE_SIZE = 4
_NOT_A_TIME = -(2**63)
_UTCOFFSET, _FROMUTC = sys.intern("utcoffset"), sys.intern("fromutc")
_shared_dates = np.zeros(2**15, np.int64)
"""The date for each day from 1970 to 2059, once it has been made."""


def _byte(address: Address, offset: int) -> Int:
    return (address + offset).load(1, signed=False)


@cache
def _month_starts() -> NDArray[np.int32]:
    """The day before each month, at 12 * year + month."""
    months = np.arange(-1, 12 * (dt.MAXYEAR + 1)) - 12 * 1970
    return months.astype("M8[M]").astype("M8[D]").astype(np.int32) - 1


def day_before_month(month: Int, too_late: Label) -> Int:
    """`month` is 12 times a year, plus a number from 1."""
    table = _month_starts()
    too_late.jump_unless(month < len(table))
    return (month * table.itemsize + address_of(table)).load(table.itemsize)


def _days_at(data: Address, other: Label) -> Int:
    year = data.load(2).resize(2).swap_bytes().resize(WORD, signed=False)
    # A forged pickle can hold any year.
    return day_before_month(year * 12 + _byte(data, 2), other) + _byte(data, 3)


def _store_date(data: Address, days: Int) -> None:
    quarters = (days + _MARCH_EPOCH) * 4 + 3
    in_century = quarters % _DAYS_IN_400_YEARS | 3
    in_year = in_century % _DAYS_IN_4_YEARS >> 2
    month = (in_year * 5 + 461) // 153
    is_early = (month > 12).as_int()
    year = quarters // _DAYS_IN_400_YEARS * 100 + in_century // _DAYS_IN_4_YEARS + is_early
    day = in_year - (month * 979 - 2919 >> 5) + 1
    data.store(year >> 8 | (year & 0xFF) << 8 | month - is_early * 12 << 16 | day << 24, _DATE_SIZE)


def _micros_at(data: Address) -> Int:
    seconds = _byte(data, 0) * 3600 + _byte(data, 1) * 60 + _byte(data, 2)
    return seconds * 10**6 + (_byte(data, 3) << 16 | _byte(data, 4) << 8 | _byte(data, 5))


def _store_clock(data: Address, micros: Int) -> None:
    seconds, fraction = micros // 10**6, micros % 10**6
    clock = seconds // 3600, seconds // 60 % 60, seconds % 60
    fold = lift(0)
    for offset, byte in enumerate([*clock, fraction >> 16, fraction >> 8, fraction, fold]):
        (data + offset).store(byte, 1)


def _new(cls: type, has_zone: bool = False) -> Object:
    value = call_library("_PyObject_New", id(cls))
    with when(value == 0, rare=True):
        leave(0)
    value[cpython.CACHED_HASH] = -1
    (value + HAS_ZONE).store(int(has_zone), 1)
    return value


def _split_days(micros: Int) -> tuple[Int, Int]:
    days = micros.quotient(MICROS_PER_DAY)
    days -= (micros < days * MICROS_PER_DAY).as_int()
    return days, micros - days * MICROS_PER_DAY


def read_date(value: Object, other: Label) -> Int:
    require_type(value, dt.date, readable().calendar, other)
    return _days_at(value + CALENDAR_DATA, other)


def make_date(days: Int) -> Object:
    return call(_make_date, _make_date, days)


def _make_date(days: Int) -> Object:
    shared, is_shared = days * WORD + address_of(_shared_dates), days.below(len(_shared_dates))
    with when(is_shared), when(shared[0] != 0):
        leave(new_reference(shared[0]))
    value = _new(dt.date)
    _store_date(value + CALENDAR_DATA, days)
    with when(is_shared):
        shared[0] = new_reference(value)
    return value


def read_time(value: Object, other: Label) -> Int:
    require_type(value, dt.time, readable().calendar, other)
    other.jump_if(_byte(value, HAS_ZONE) != 0)
    return _micros_at(value + CALENDAR_DATA)


def make_time(micros: Int) -> Object:
    return call(_make_time, _make_time, micros)


def _make_time(micros: Int) -> Object:
    value = _new(dt.time)
    _store_clock(value + CALENDAR_DATA, micros)
    return value


def read_datetime(value: Object, zoned: bool, other: Label) -> Int:
    """May run a zone's own code, so the caller must own `value`."""
    require_type(value, dt.datetime, readable().calendar, other)
    other.jump_if(_byte(value, HAS_ZONE) != int(zoned))
    data = value + CALENDAR_DATA
    micros = Variable(_days_at(data, other) * MICROS_PER_DAY + _micros_at(data + _DATE_SIZE))
    if zoned:
        with when(value[cpython.DATETIME_ZONE] != id(dt.UTC)):
            offset = call(_utc_offset, _utc_offset, value)
            other.jump_if(offset == MICROS_PER_DAY)
            micros.set(micros.get() - offset)
            other.jump_unless(micros.get().within(*MOMENT_BOUNDS))
    return micros.get()


def _utc_offset(value: Object) -> Int:
    """The offset, or a whole day if there is none. An exception is left pending."""
    arguments, result, unknown = scratch(WORD), Variable(MICROS_PER_DAY), Label()
    arguments[0] = value
    offset = call_library("PyObject_VectorcallMethod", id(_UTCOFFSET), arguments, 1, 0)
    with when(offset != 0):
        result.set(read_timedelta(offset, unknown))
        unknown.place()
        release(offset)
    return result.get()


def make_datetime(micros: Int, zoned: bool) -> Object:
    return call((_make_datetime, zoned), partial(_make_datetime, zoned), micros)


def _make_datetime(zoned: bool, micros: Int) -> Object:
    value, (days, clock) = _new(dt.datetime, zoned), _split_days(micros)
    _store_date(value + CALENDAR_DATA, days)
    _store_clock(value + CALENDAR_DATA + _DATE_SIZE, clock)
    if zoned:
        value[cpython.DATETIME_ZONE] = new_reference(lift(id(dt.UTC)))
    return value


def in_zone(moment: Object, zone: Object) -> Object:
    """Use up a new datetime in UTC, and give the same instant in `zone`."""
    return call(_in_zone, _in_zone, moment, zone)


def _in_zone(moment: Object, zone: Object) -> Object:
    release(moment[cpython.DATETIME_ZONE])
    arguments = scratch(2 * WORD)
    moment[cpython.DATETIME_ZONE] = arguments[0] = new_reference(zone)
    arguments[WORD] = moment
    result = call_library("PyObject_VectorcallMethod", id(_FROMUTC), arguments, 2, 0)
    release(moment)
    return result


def read_nanoseconds(scalar: Object, other: Label) -> Int:
    """The count in what is known to be a `numpy.datetime64` or `timedelta64`."""
    if not readable().calendar:
        other.jump()
    count = scalar[cpython.TICKS_COUNT]
    other.jump_if((scalar[cpython.TICKS_UNIT] != cpython.NANOSECONDS) | (count == _NOT_A_TIME))
    return count


def make_nanoseconds(cls: type, count: Int, other: Label) -> Object:
    other.jump_if(count == _NOT_A_TIME)
    scalar = call_library("PyType_GenericAlloc", id(cls), 0)
    with when(scalar != 0):
        scalar[cpython.TICKS_COUNT], scalar[cpython.TICKS_UNIT] = count, cpython.NANOSECONDS
    return scalar


def read_timedelta(value: Object, other: Label) -> Int:
    require_type(value, dt.timedelta, readable().calendar, other)
    days = (value + cpython.DELTA_DAYS).load(4)
    other.jump_unless(days.within(-_MOST_DAYS, _MOST_DAYS))
    seconds = days * 86_400 + (value + cpython.DELTA_SECONDS).load(4)
    return seconds * 10**6 + (value + cpython.DELTA_MICROS).load(4)


def make_timedelta(micros: Int) -> Object:
    return call(_make_timedelta, _make_timedelta, micros)


def _make_timedelta(micros: Int) -> Object:
    value, (days, rest) = _new(dt.timedelta), _split_days(micros)
    (value + cpython.DELTA_DAYS).store(days, 4)
    (value + cpython.DELTA_SECONDS).store(rest // 10**6, 4)
    (value + cpython.DELTA_MICROS).store(rest % 10**6, 4)
    return value
