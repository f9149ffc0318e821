"""Each page's least value, greatest value and null count, taken from its encoded rows.

A value is recorded as a key. Keys never order two values the other way round, so a page whose
keys rule a value out cannot hold it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowcodec.files.format import Bytes, Integers
from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import Label, Variable, block, diverted, for_range, when
from rowcodec.jit.memory import CHUNK, Span, Vector, copy
from rowcodec.jit.records import Record, Word, address_of
from rowcodec.jit.values import WORD, Address, Int, lift, maximum, minimum
from rowcodec.layout.frames import Layout, RowFrame
from rowcodec.schema.primitives import INTEGRAL, VARIABLE, Kind, Primitive, integer_bounds
from rowcodec.schema.tree import Field, Scalar

Key = int | bytes

LONG_KEY = CHUNK
PREFIX = LONG_KEY - 1
"""The bytes of a string that its key keeps. The last byte of the key is the length."""

_NULL_COUNT = np.dtype("<u4")
_DIGITS_IN_A_WORD = 18
_INFINITY = {2: 0x1F << 10, 4: 0xFF << 23, 8: 0x7FF << 52}
_LONG_SIGN = -(1 << 8 * LONG_KEY - 1)


def key_width(field: Field) -> int:
    """The bytes in a key of this column; 0 if its values have no order."""
    if not isinstance(field.type, Scalar):
        return 0
    primitive = field.type.primitive
    if primitive.kind in (Kind.NULL, Kind.INTERVAL):
        return 0
    return WORD if _has_short_key(primitive) else LONG_KEY


def _has_short_key(primitive: Primitive) -> bool:
    return primitive.is_number and primitive.precision <= _DIGITS_IN_A_WORD


@cache
def entry_type(width: int) -> np.dtype[np.void]:
    """One page's statistics for a column whose keys have this width."""
    key = "<i8" if width == WORD else f"S{width}"
    return np.dtype([("nulls", _NULL_COUNT)] + [("low", key), ("high", key)] * bool(width))


def _bias(primitive: Primitive) -> int:
    """What is added to an integer to make its key."""
    return -(2**63) if primitive.width == WORD and not primitive.signed else 0


def key_of(primitive: Primitive, value: bytes) -> Key:
    """The key of a value that is given as Arrow stores it."""
    if not primitive.is_number:
        return value[:PREFIX].ljust(PREFIX, b"\0") + bytes([min(len(value), LONG_KEY)])
    number = int.from_bytes(value, "little", signed=primitive.signed)
    if primitive.kind is Kind.FLOAT:
        return number if number >= 0 else -(number + (1 << 8 * primitive.width - 1))
    if _has_short_key(primitive):
        return number + _bias(primitive)
    return (number - _LONG_SIGN).to_bytes(LONG_KEY, "big")


def is_nan(primitive: Primitive, key: Key) -> bool:
    if primitive.kind is not Kind.FLOAT or isinstance(key, bytes):
        return False
    return abs(key) > _INFINITY[primitive.width]


class _Column(Record):
    slot = Word()
    null_byte = Word()
    null_mask = Word()
    ranks = Word()
    """For a dictionary: each code's position among the sorted keys, or -1 for a NaN."""
    keys = Word()
    entry = Word()
    """Where the column's entry lies among those of one page."""


class _Form(NamedTuple):
    """What columns must share to be summarised by one piece of machine code."""

    stored: Primitive
    inline: bool
    coded: bool
    key_width: int
    bias: int


def _form_of(field: Field, layout: Layout) -> _Form:
    scalar, width = field.type, key_width(field)
    if not isinstance(scalar, Scalar) or not width:
        return _Form(Primitive(Kind.NULL), True, False, 0, 0)
    stored, coded = scalar.stored, scalar.known is not None
    if stored.kind in INTEGRAL:
        stored = Primitive(Kind.INT, stored.width, stored.signed)
    return _Form(
        stored, layout.width is not None, coded, width, 0 if coded else _bias(scalar.primitive)
    )


class Summarizer:
    """Takes the statistics of pages of compact rows in one layout."""

    def __init__(self, root: Field, layout: Layout) -> None:
        assert isinstance(layout.frame, RowFrame)
        groups: dict[_Form, list[tuple[int, ...]]] = defaultdict(list)
        self._dictionaries: list[tuple[Integers, NDArray[Any]]] = []
        self._size = 0
        columns = zip(root.children, layout.frame.slots, layout.children, strict=True)
        for field, slot, inner in columns:
            form, tables = _form_of(field, inner), [0, 0]
            if form.coded:
                assert isinstance(field.type, Scalar)
                ranked = _ranked(field.type.primitive, field.type.known, form.key_width)
                self._dictionaries.append(ranked)
                tables = [address_of(table) for table in ranked]
            bit = slot.null_bit
            null = (0, 0) if bit is None else (bit // 8, 1 << bit % 8)
            if form.key_width or field.nullable:
                groups[form].append((slot.offset, *null, *tables, self._size))
            self._size += entry_type(form.key_width).itemsize
        self._groups = {form: np.array(group, _Column.dtype) for form, group in groups.items()}

    def __call__(self, data: int, offsets: Integers, bounds: Integers) -> Bytes:
        """For each page, its columns' entries side by side.

        Row i starts at `data + offsets[i]`, and page p has the rows bounds[p] to bounds[p + 1].
        """
        entries = np.zeros((len(bounds) - 1, self._size), np.uint8)
        pages = data, address_of(offsets), address_of(bounds), len(entries)
        for form, columns in self._groups.items():
            kernel = compiled(_summarize, 8, form)
            kernel(address_of(columns), len(columns), *pages, address_of(entries), self._size)
        return entries


@lru_cache(1024)
def _ranked(
    primitive: Primitive, known: tuple[bytes, ...], width: int
) -> tuple[Integers, NDArray[Any]]:
    keys = [key_of(primitive, value) for value in known]
    ordered, ranks = np.unique(np.array(keys, entry_type(width)["low"]), return_inverse=True)
    ranks[[code for code, key in enumerate(keys) if is_nan(primitive, key)]] = -1
    return ranks, ordered


def _summarize(
    form: _Form,
    columns: Address,
    column_count: Int,
    data: Address,
    offsets: Address,
    bounds: Address,
    page_count: Int,
    entries: Address,
    entries_size: Int,
) -> int:
    with for_range(0, page_count) as page, for_range(0, column_count) as index:
        column = _Column(columns + index * _Column.size)
        first, stop = (offsets + bounds[(page + step) * WORD] * WORD for step in (0, 1))
        _summarize_page(
            form, column, data, first, stop, entries + page * entries_size + column.entry
        )
    return 0


def _summarize_page(
    form: _Form, column: _Column, data: Address, first: Address, stop: Address, entry: Address
) -> None:
    width = WORD if form.coded else max(form.key_width, WORD)
    least, greatest = integer_bounds(width, signed=True)
    low, high, nulls = Variable(greatest, width), Variable(least, width), Variable(0)
    null_byte, null_mask = column.null_byte, column.null_mask
    read_key = _key_reader(form, column)

    def widen(key: Int) -> None:
        low.set(minimum(key, low.get()))
        high.set(maximum(key, high.get()))

    with (
        for_range(first, stop, WORD) as offset,
        diverted(lambda: nulls.set(nulls.get() + 1)) as null,
    ):
        row = data + offset.load()
        null.jump_if((row + null_byte).load(1) & null_mask != 0)
        if form.key_width:
            with block() as nan:
                key = read_key(row, nan)
                with diverted(partial(widen, key)) as outside:
                    outside.jump_if(key < low.get())
                    outside.jump_if(key > high.get())
    entry.store(nulls.get(), _NULL_COUNT.itemsize)
    if form.key_width:
        with when(low.get() <= high.get()):
            for position, key in enumerate((low.get(), high.get())):
                target = entry + _NULL_COUNT.itemsize + position * form.key_width
                if form.coded:
                    copy(target, Span(column.keys + key * form.key_width, form.key_width))
                elif width == WORD:
                    target.store(key)
                else:
                    target.store((key ^ _LONG_SIGN).swap_bytes(), LONG_KEY)


def _key_reader(form: _Form, column: _Column) -> Callable[[Address, Label], Int]:
    """From a row to its key (or its code's rank) as a signed integer. A NaN has none."""
    stored = form.stored
    offset, ranks = column.slot, column.ranks

    def read(row: Address, nan: Label) -> Int:
        slot = row + offset
        start = slot if form.inline else row + (slot + 4).load(4)
        if not stored.is_number:
            size = slot.load(4) if stored.kind in VARIABLE else lift(stored.width)
            words = Vector.load_short(Span(start, minimum(size, PREFIX))).words()
            key = minimum(size, LONG_KEY).resize(LONG_KEY)
            for place, word in enumerate(reversed(words)):
                key |= word.swap_bytes().resize(LONG_KEY, signed=False) << 8 * WORD * place
            return key ^ _LONG_SIGN
        value = start.load(stored.width, stored.signed)
        if form.coded:
            rank = ranks[value * WORD]
            nan.jump_if(rank < 0)
            return rank
        if stored.kind is Kind.FLOAT:
            magnitude = value & (1 << 8 * stored.width - 1) - 1
            nan.jump_if(magnitude > _INFINITY[stored.width])
            return (value < 0).select(-magnitude, magnitude)
        return value.resize(form.key_width) + form.bias

    return read
