"""All that generated code assumes about CPython's and NumPy's objects, checked on live ones.

Where a check fails, the code leaves that type to the C API or to Python.
"""

import ctypes
import datetime as dt
import struct
import sys
import sysconfig
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rowcodec.errors import RowCodecError

HAS_IMMORTALS = sys.version_info >= (3, 12)
HAS_TAGGED_INTS = sys.version_info >= (3, 12)
COUNTS_C_CALLS = (3, 12) <= sys.version_info < (3, 14)
TRACKS_EVERY_DICT = sys.version_info >= (3, 14)

TYPE, SIZE = 8, 16
LIST_ITEMS = 24
TUPLE_ITEMS = tuple.__basicsize__
TUPLE_HASH = 24 if TUPLE_ITEMS > 24 else None
BYTES_DATA = bytes.__basicsize__ - 1
FLOAT_VALUE = 16
INT_DIGITS, DIGIT_BITS = 24, 30
STR_STATE, COMPACT_ASCII = 32, 0x60
ASCII_DATA = 40 if sys.version_info >= (3, 12) else 48
CACHED_HASH, HAS_ZONE, CALENDAR_DATA, DATETIME_ZONE = 16, 24, 25, 40
DELTA_DAYS, DELTA_SECONDS, DELTA_MICROS = 24, 28, 32
DECIMAL_FLAGS, DECIMAL_EXPONENT, DECIMAL_DIGITS, DECIMAL_LENGTH = 24, 32, 40, 48
DECIMAL_CAPACITY, DECIMAL_LIMBS, DECIMAL_OWN_LIMBS = 56, 64, 72
DECIMAL_NEGATIVE, DECIMAL_SPECIAL, DECIMAL_IN_PLACE, DECIMAL_OWN_CAPACITY = 1, 14, 48, 4
DECIMAL_RADIX = 10**19
DICT_KEYS, DICT_VALUES = 32, 40
KEYS_INDEX_BITS, KEYS_KIND, KEYS_COUNT, KEYS_INDEX, DICT_ENTRY = 9, 10, 24, 32, 16
SET_USED, SET_TABLE, SET_ENTRY, SET_ENTRY_HASH, REMOVED_HASH = 24, 40, 16, 8, -1
SHARED_VALUES = 8 if sys.version_info >= (3, 13) else 0
ARRAY_DATA, ARRAY_NDIM, ARRAY_SHAPE, ARRAY_DTYPE, ARRAY_FLAGS = 16, 24, 32, 56, 64
ARRAY_CONTIGUOUS = 1
TICKS_COUNT, TICKS_UNIT, NANOSECONDS = 16, 24, 10 | 1 << 32
BUFFER_START, BUFFER_LENGTH, BUFFER_FORMAT, BUFFER_RECORD = 0, 16, 40, 80
MEMORYVIEW_BUFFER = 56
BUFFER_WRITABLE, BUFFER_WITH_FORMAT, BUFFER_CONTIGUOUS = 0x1, 0x4, 0x38
METH_O, METH_FASTCALL_KEYWORDS = 0x8, 0x82


class Readable(NamedTuple):
    """Which types are laid out as the offsets above say."""

    ints: bool
    floats: bool
    strings: bool
    calendar: bool
    decimals: bool
    dicts: bool
    sets: bool


def _peek(address: int, layout: str = "q") -> Any:
    values = struct.unpack(f"<{layout}", ctypes.string_at(address, struct.calcsize(f"<{layout}")))
    return values[0] if len(values) == 1 else values


def _at(value: object, offset: int, layout: str = "q") -> Any:
    """Read a part of `value`, which this call keeps alive."""
    return _peek(id(value) + offset, layout)


def slot_offset(descriptor: object) -> int:
    """Where an instance keeps the slot that a member descriptor stands for."""
    return int(_peek(_at(descriptor, 40) + 16))


@cache
def array_constructor() -> int:
    """The address of `PyArray_NewFromDescr`, which is part of NumPy's stable C API."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = sys.modules["numpy._core._multiarray_umath"]._ARRAY_API
    return int(_peek(unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None) + 8 * 94))


def _has_plain_objects() -> bool:
    class Slotted:
        __slots__ = ("slot",)
        slot: object

    item, slotted, array, data = object(), Slotted(), np.zeros(3), b"abc"
    items, view = [item], memoryview(data)
    slotted.slot = item
    return bool(
        _at(items, TYPE, "2q") == (id(list), 1)
        and _peek(_at(items, LIST_ITEMS)) == _at((item,), TUPLE_ITEMS) == id(item)
        and _at(slotted, slot_offset(vars(Slotted)["slot"])) == id(item)
        and _at(data, BYTES_DATA, "3s") == data
        and _at(view, MEMORYVIEW_BUFFER, "3q") == (id(data) + BYTES_DATA, id(data), 3)
        and _at(array, ARRAY_DATA, "qi") == (array.ctypes.data, 1)
        and _at(array, ARRAY_DTYPE, "qi") == (id(array.dtype), array.flags.num)
        and _peek(_at(array, ARRAY_SHAPE)) == 3
    )


@cache
def require_supported_platform() -> None:
    if not (
        sys.implementation.name == "cpython"
        and sys.byteorder == "little"
        and struct.calcsize("P") == 8
        and object.__basicsize__ == SIZE
        and not sysconfig.get_config_var("Py_GIL_DISABLED")
        and _has_plain_objects()
    ):
        raise RowCodecError(
            "rowcodec needs CPython 3.11 or later with the GIL, on a 64-bit little-endian machine"
        )


def _ints_are_readable() -> bool:
    size = 2 << 3 | 2 if HAS_TAGGED_INTS else -2
    return bool(_at(-(5 + (7 << DIGIT_BITS)), SIZE, "q2I") == (size, 5, 7))


def _strings_are_readable() -> bool:
    plain, accented = "abc" * 3, "\xe9" * 3
    return bool(
        _at(plain, STR_STATE, "B") & COMPACT_ASCII == COMPACT_ASCII
        and _at(accented, STR_STATE, "B") & COMPACT_ASCII != COMPACT_ASCII
        and _at(plain, ASCII_DATA, "9s") == plain.encode()
    )


def _calendar_is_readable() -> bool:
    moment = dt.datetime(2049, 3, 4, 5, 6, 7, 0x010203, dt.UTC, fold=1)
    day, clock = bytes([8, 1, 3, 4]), bytes([5, 6, 7, 1, 2, 3, 1])
    return bool(
        [kind.__basicsize__ for kind in (dt.date, dt.time, dt.datetime, dt.timedelta)]
        == [32, 40, 48, 40]
        and _at(moment, CACHED_HASH, "qB11s4xq") == (-1, 1, day + clock, id(dt.UTC))
        and _at(moment.date(), CACHED_HASH, "qx4s") == (-1, day)
        and _at(moment.time(), CACHED_HASH, "qB7s") == (-1, 0, clock)
        and _at(dt.timedelta(-2, 3, 4), CACHED_HASH, "q3i") == (-1, -2, 3, 4)
        and _at(np.datetime64(5, "ns"), TICKS_COUNT, "2q") == (5, NANOSECONDS)
        and _at(np.timedelta64(5, "ns"), TICKS_COUNT, "2q") == (5, NANOSECONDS)
    )


def _decimals_are_readable() -> bool:
    if Decimal.__basicsize__ != DECIMAL_OWN_LIMBS + 8 * DECIMAL_OWN_CAPACITY:
        return False
    value = Decimal(f"-{3 * DECIMAL_RADIX + 7}e-2")
    flags, limbs = DECIMAL_IN_PLACE | DECIMAL_NEGATIVE, id(value) + DECIMAL_OWN_LIMBS
    return bool(
        _at(value, CACHED_HASH, "qB7x7q")
        == (-1, flags, -2, 20, 2, DECIMAL_OWN_CAPACITY, limbs, 7, 3)
        and all(
            _at(Decimal(n), DECIMAL_FLAGS, "B") & DECIMAL_SPECIAL for n in ("inf", "nan", "snan")
        )
    )


def _dicts_are_readable() -> bool:
    class Plain:
        a: object
        b: object

    def entries(mapping: dict[Any, Any]) -> tuple[int, ...]:
        keys = _at(mapping, DICT_KEYS)
        if not _peek(keys + KEYS_KIND, "B") or _peek(keys + KEYS_COUNT) != 2:
            return ()
        return tuple(_peek(keys + KEYS_INDEX + (1 << _peek(keys + KEYS_INDEX_BITS, "B")), "4q"))

    if dict.__basicsize__ != DICT_VALUES + 8:
        return False
    instance = Plain()
    instance.a, instance.b = first, second = object(), object()
    combined, split, general = {"a": first, "b": second}.copy(), vars(instance), {1: 2, 3: 4}
    shared = _at(split, DICT_VALUES)
    return (
        _at(combined, SIZE) == 2
        and not _at(combined, DICT_VALUES)
        and entries(combined) == (id("a"), id(first), id("b"), id(second))
        and not entries(general)
        and entries(split)[::2] == (id("a"), id("b"))
        and (not shared or _peek(shared + SHARED_VALUES, "2q") == (id(first), id(second)))
    )


def _sets_are_readable() -> bool:
    kept, members = 1, {1, 2}
    members.remove(2)
    if _at(members, SET_USED, "2q") != (1, 7):
        return False
    words = _peek(_at(members, SET_TABLE), "6q")
    return bool(words[:4] == (0, 0, id(kept), hash(kept)) and words[5] == REMOVED_HASH)


@cache
def readable() -> Readable:
    return Readable(
        _ints_are_readable(),
        _at(1.5, FLOAT_VALUE, "d") == 1.5,
        _strings_are_readable(),
        _calendar_is_readable(),
        _decimals_are_readable(),
        _dicts_are_readable(),
        _sets_are_readable(),
    )
