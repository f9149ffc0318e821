"""Dates, times, timestamps and durations as exact counts of ticks, and back."""

import re
import sys
import zoneinfo
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any

import numpy as np

from rowcodec.errors import Refusal
from rowcodec.schema.numpy_types import NAT
from rowcodec.schema.primitives import NANOS_PER_DAY, NANOS_PER_UNIT, Kind, Primitive
from rowcodec.schema.wording import UNIT_OF_TICK, describe_primitive, mismatch

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_PYTHON_RANGE = range(
    (datetime.min - _EPOCH) // _MICROSECOND * 1000,
    (datetime.max - _EPOCH) // _MICROSECOND * 1000 + 1,
)
_ATTOS_PER_NANO = 10**9
_ATTOS_PER_UNIT = {
    "W": 7 * NANOS_PER_DAY * _ATTOS_PER_NANO,
    "D": NANOS_PER_DAY * _ATTOS_PER_NANO,
    "h": 3600 * 10**18,
    "m": 60 * 10**18,
    **{unit: nanos * _ATTOS_PER_NANO for unit, nanos in NANOS_PER_UNIT.items()},
    "ps": 10**6,
    "fs": 10**3,
    "as": 1,
}


def ticks_of(value: object, primitive: Primitive) -> int:
    """A value as a whole number of the primitive's ticks, which may be out of its range."""
    attos = _TO_ATTOS[primitive.kind](value, primitive)
    ticks, rest = divmod(attos, primitive.tick * _ATTOS_PER_NANO)
    if rest:
        raise mismatch(primitive, value, "it would be rounded; round it, or declare a finer unit")
    return ticks


def _is_pandas(value: object, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), name, ()))


def _timedelta_attos(delta: timedelta) -> int:
    return timedelta.__floordiv__(delta, _MICROSECOND) * _ATTOS_PER_UNIT["us"]


def _numpy_attos(value: Any, primitive: Primitive) -> int:
    unit, multiple = np.datetime_data(value.dtype)
    if isinstance(value, np.datetime64) and unit in ("Y", "M"):
        days = value.astype("M8[D]")
        if days.astype(value.dtype) == value:
            return _numpy_attos(days, primitive)
    if unit not in _ATTOS_PER_UNIT or np.isnat(value):
        raise mismatch(primitive, value, "it is not an exact length of time")
    return int(value.view(np.int64)) * multiple * _ATTOS_PER_UNIT[unit]


def _date_attos(value: object, primitive: Primitive) -> int:
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] in tuple("YMWD"):
        return _numpy_attos(value, primitive)
    if isinstance(value, datetime | np.datetime64):
        raise mismatch(primitive, value, "its time would be lost; pass a date")
    if not isinstance(value, date):
        raise mismatch(primitive, value)
    return (date.toordinal(value) - _EPOCH.toordinal()) * _ATTOS_PER_UNIT["D"]


def _time_attos(value: object, primitive: Primitive) -> int:
    if not isinstance(value, time):
        raise mismatch(primitive, value)
    if value.tzinfo is not None:
        raise mismatch(primitive, value, "its zone would be lost; pass a naive time")
    return _timedelta_attos(datetime.combine(_EPOCH, value) - _EPOCH)


def _duration_attos(value: Any, primitive: Primitive) -> int:
    if _is_pandas(value, "Timedelta"):
        return _numpy_attos(value.to_timedelta64(), primitive)
    if isinstance(value, np.timedelta64):
        return _numpy_attos(value, primitive)
    if not isinstance(value, timedelta):
        raise mismatch(primitive, value)
    return _timedelta_attos(value)


def _timestamp_attos(value: Any, primitive: Primitive) -> int:
    if isinstance(value, np.datetime64):
        # Nanosecond fields give NumPy scalars, zoned or not, so they must take them too.
        _require_zone(primitive.zoned and primitive.tick == 1, value, primitive)
        return _numpy_attos(value, primitive)
    if not isinstance(value, datetime) or value != value:  # pd.NaT is a datetime.
        raise mismatch(primitive, value)
    if _is_pandas(value, "Timestamp"):
        _require_zone(value.tzinfo is not None, value, primitive)
        return _numpy_attos(value.to_datetime64(), primitive)  # type: ignore[attr-defined]
    _require_zone(datetime.utcoffset(value) is not None, value, primitive)
    attos = _timedelta_attos(datetime.__sub__(value, _UTC_EPOCH if primitive.zoned else _EPOCH))
    if attos // _ATTOS_PER_NANO not in _PYTHON_RANGE:
        raise mismatch(primitive, value, "in UTC it is outside the years 1 to 9999")
    return attos


def _require_zone(aware: bool, value: object, primitive: Primitive) -> None:
    if primitive.zoned and not aware:
        remedy = "it is naive: give it a tzinfo, or declare the field as rowcodec.NaiveDatetime"
        raise mismatch(primitive, value, remedy)
    if aware and not primitive.zoned:
        remedy = "its zone would be lost: pass a naive datetime, or give the field a zone"
        raise mismatch(primitive, value, remedy)


_TO_ATTOS = {
    Kind.DATE: _date_attos,
    Kind.TIME: _time_attos,
    Kind.TIMESTAMP: _timestamp_attos,
    Kind.DURATION: _duration_attos,
}


def value_of(primitive: Primitive, zone: str | None, ticks: int) -> object:
    """The value of a count of ticks: a NumPy scalar for nanosecond timestamps and durations."""
    if primitive.tick != 1 or primitive.kind is Kind.TIME:
        return python_value_of(primitive, zone, ticks)
    if ticks == NAT:
        raise _beyond_python(primitive, ticks)
    if primitive.kind is Kind.TIMESTAMP:
        return np.datetime64(ticks, "ns")
    return np.timedelta64(ticks, "ns")


def python_value_of(primitive: Primitive, zone: str | None, ticks: int) -> object:
    """The value of a count of ticks, as a type of the `datetime` module."""
    nanos = ticks * primitive.tick
    if nanos % (NANOS_PER_DAY if primitive.kind is Kind.DATE else 1000):
        raise _beyond_python(primitive, ticks)
    try:
        delta = timedelta(microseconds=nanos // 1000)
        if primitive.kind is Kind.DURATION:
            return delta
        if primitive.zoned:
            return (_UTC_EPOCH + delta).astimezone(tzinfo_of(zone or "UTC"))
        moment = _EPOCH + delta
    except OverflowError:
        raise _beyond_python(primitive, ticks) from None
    if primitive.kind is Kind.TIMESTAMP:
        return moment
    return moment.date() if primitive.kind is Kind.DATE else moment.time()


def _beyond_python(primitive: Primitive, ticks: int) -> Refusal:
    return Refusal(
        f"Python cannot hold the {describe_primitive(primitive)} value {ticks} "
        f"{UNIT_OF_TICK.get(primitive.tick, 'days')} exactly; read it with decode_arrow"
    )


@lru_cache(maxsize=1024)
def tzinfo_of(zone: str) -> tzinfo:
    if zone == "UTC":
        return UTC
    try:
        if re.fullmatch(r"[+-]\d\d(:?\d\d)?", zone):
            offset = timedelta(hours=int(zone[1:3]), minutes=int(zone[3:].lstrip(":") or 0))
            return timezone(-offset if zone[0] == "-" else offset)
        return zoneinfo.ZoneInfo(zone)
    except (ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
        raise Refusal(
            f"the time zone {zone!r} is unknown here; install tzdata, or read it with decode_arrow"
        ) from None
