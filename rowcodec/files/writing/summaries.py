"""Machine code that takes the statistics of pages from their encoded rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowcodec.files.format import Bytes, Integers
from rowcodec.files.statistics import (
    INFINITY,
    LONG_KEY,
    LONG_SIGN,
    NULL_COUNT,
    PREFIX,
    bias_of,
    entry_type,
    is_nan,
    key_of,
    key_width,
)
from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import Label, Variable, block, call_address, diverted, for_range, when
from rowcodec.jit.lanes import Lanes
from rowcodec.jit.memory import CHUNK, Span, Vector, copy
from rowcodec.jit.records import Record, Word, address_of
from rowcodec.jit.values import (
    WORD,
    Address,
    Int,
    lift,
    maximum,
    minimum,
)
from rowcodec.layout.frames import Layout, RowFrame
from rowcodec.schema.primitives import INTEGRAL, VARIABLE, Kind, Primitive, integer_bounds
from rowcodec.schema.tree import Field, Scalar


class _Column(Record):
    slot = Word()
    null_bit = Word()
    """-1 if the row has no bitmap."""
    ranks = Word()
    """For a dictionary: each code's position among the sorted keys, or -1 for a NaN."""
    keys = Word()
    entry = Word()
    """Where the column's entry lies among those of one page."""


class _Group(Record):
    """The columns of one `_Form`."""

    kernel = Word()
    columns = Word()
    columns_end = Word()


class _Form(NamedTuple):
    """What columns must share to be summarised by one piece of machine code."""

    stored: Primitive
    inline: bool
    coded: bool
    key_width: int
    bias: int

    @property
    def fits_lanes(self) -> bool:
        is_integer = self.stored.kind is Kind.INT and self.stored.width <= WORD
        return is_integer and not self.coded and self.key_width == WORD


class _Rows(NamedTuple):
    """One page's rows."""

    data: Address
    first_offset: Address
    offsets_end: Address

    @contextmanager
    def each(self) -> Iterator[Address]:
        with for_range(self.first_offset, self.offsets_end, WORD) as offset:
            yield self.data + offset.load()


def _form_of(field: Field, layout: Layout) -> _Form:
    scalar, width = field.type, key_width(field)
    if not isinstance(scalar, Scalar) or not width:
        return _Form(Primitive(Kind.NULL), True, False, 0, 0)
    stored, coded = scalar.stored, scalar.known is not None
    if stored.kind in INTEGRAL:
        stored = Primitive(Kind.INT, stored.width, stored.signed)
    return _Form(
        stored, layout.width is not None, coded, width, 0 if coded else bias_of(scalar.primitive)
    )


class Summarizer:
    """Takes the statistics of pages of compact rows in one layout."""

    def __init__(self, root: Field, layout: Layout) -> None:
        assert isinstance(layout.frame, RowFrame)
        groups: dict[_Form, list[tuple[int, ...]]] = defaultdict(list)
        self._keep: list[object] = []
        self._size = 0
        columns = zip(root.children, layout.frame.slots, layout.children, strict=True)
        for field, slot, inner in columns:
            form, ranks = _form_of(field, inner), [0, 0]
            if form.coded:
                assert isinstance(field.type, Scalar)
                ranked = _ranked(field.type.primitive, field.type.known, form.key_width)
                self._keep.append(ranked)
                ranks = [address_of(table) for table in ranked]
            null_bit = -1 if slot.null_bit is None else slot.null_bit
            if form.key_width or field.nullable:
                groups[form].append((slot.offset, null_bit, *ranks, self._size))
            self._size += entry_type(form.key_width).itemsize
        tables = [np.array(sorted(group), _Column.dtype) for group in groups.values()]
        kernels = [compiled(_summarize, 6, form) for form in groups]
        self._keep += tables, kernels
        self._groups = _Group.table(len(groups))
        self._groups[:] = [
            (kernel.address, address_of(table), address_of(table) + table.nbytes)
            for kernel, table in zip(kernels, tables, strict=True)
        ]

    def __call__(self, data: int, offsets: Integers, bounds: Integers) -> Bytes:
        """For each page, its columns' entries side by side.

        Row i starts at `data + offsets[i]`, and page p has the rows bounds[p] to bounds[p + 1].
        Whole vectors are read, so `SPARE_BYTES` must follow the last row.
        """
        entries = np.zeros((len(bounds) - 1, self._size), np.uint8)
        groups = address_of(self._groups), len(self._groups)
        pages = data, address_of(offsets), address_of(bounds), len(entries)
        compiled(_summarize_pages, 8)(*groups, *pages, address_of(entries), self._size)
        return entries


@lru_cache(1024)
def _ranked(
    primitive: Primitive, known: tuple[bytes, ...], width: int
) -> tuple[Integers, NDArray[Any]]:
    keys = [key_of(primitive, value) for value in known]
    ordered, ranks = np.unique(np.array(keys, entry_type(width)["low"]), return_inverse=True)
    ranks[[code for code, key in enumerate(keys) if is_nan(primitive, key)]] = -1
    return ranks, ordered


def _summarize_pages(
    groups: Address,
    group_count: Int,
    data: Address,
    offsets: Address,
    bounds: Address,
    page_count: Int,
    entries: Address,
    entries_size: Int,
) -> int:
    """Every group takes its turn while a page is in the cache."""
    with for_range(0, page_count) as page, for_range(0, group_count) as number:
        first, stop = (offsets + bounds[(page + step) * WORD] * WORD for step in (0, 1))
        group, own = _Group(groups + number * _Group.size), entries + page * entries_size
        call_address(group.kernel, group.columns, group.columns_end, own, data, first, stop)
    return 0


def _summarize(form: _Form, columns: Address, end: Address, entries: Address, *rows: Int) -> int:
    if form.fits_lanes:
        _summarize_integers(form, columns, end, _Rows(*rows), entries)
    else:
        with for_range(columns, end, _Column.size) as column:
            _summarize_column(form, _Column(column), _Rows(*rows), entries)
    return 0


def _summarize_integers(
    form: _Form, columns: Address, end: Address, rows: _Rows, entries: Address
) -> None:
    """Slots of one width lie side by side, as do their null bits: a vector takes many at once."""
    width, signed = form.stored.width, form.stored.signed
    lanes = Lanes(width, signed)
    window = Variable(-CHUNK)
    with for_range(columns, end, _Column.size) as address:
        column = _Column(address)
        slot, null_bit = column.slot, column.null_bit
        with when(slot >= window.get() + CHUNK):
            window.set(slot)
            null_byte, null_mask = maximum(null_bit, 0) >> 3, (null_bit < 0).select(0, -1)
            lanes.reset()
            with rows.each() as row:
                lanes.add(Vector.load(row + slot), row[null_byte] >> (null_bit & 7) & null_mask)
        low, high, nulls = lanes.result((slot - window.get()) // width)
        entry = entries + column.entry
        entry.store(nulls, NULL_COUNT.itemsize)
        with when(low <= high):
            for position, value in enumerate((low, high)):
                (entry + NULL_COUNT.itemsize + position * WORD).store(value + form.bias)


def _summarize_column(form: _Form, column: _Column, rows: _Rows, entries: Address) -> None:
    entry = entries + column.entry
    width = WORD if form.coded else max(form.key_width, WORD)
    least, greatest = integer_bounds(width, signed=True)
    low, high, nulls = Variable(greatest, width), Variable(least, width), Variable(0)
    null_byte = maximum(column.null_bit, 0) >> 3
    null_mask = (column.null_bit >= 0).as_int() << (column.null_bit & 7)
    read_key = _key_reader(form, column)

    def widen(key: Int) -> None:
        low.set(minimum(key, low.get()))
        high.set(maximum(key, high.get()))

    with (
        rows.each() as row,
        diverted(lambda: nulls.set(nulls.get() + 1)) as null,
    ):
        null.jump_if((row + null_byte).load(1) & null_mask != 0)
        if form.key_width:
            with block() as nan:
                key = read_key(row, nan)
                with diverted(partial(widen, key)) as outside:
                    outside.jump_if(key < low.get())
                    outside.jump_if(key > high.get())
    entry.store(nulls.get(), NULL_COUNT.itemsize)
    if form.key_width:
        with when(low.get() <= high.get()):
            for position, key in enumerate((low.get(), high.get())):
                target = entry + NULL_COUNT.itemsize + position * form.key_width
                if form.coded:
                    copy(target, Span(column.keys + key * form.key_width, form.key_width))
                elif width == WORD:
                    target.store(key)
                else:
                    target.store((key ^ LONG_SIGN).swap_bytes(), LONG_KEY)


def _key_reader(form: _Form, column: _Column) -> Callable[[Address, Label], Int]:
    """From a row to its key (or its code's rank) as a signed integer. A NaN has none."""
    stored = form.stored
    offset, ranks = column.slot, column.ranks

    def read(row: Address, nan: Label) -> Int:
        slot = row + offset
        start = slot if form.inline else row + (slot + 4).load(4)
        if not stored.is_number:
            size = slot.load(4) if stored.kind in VARIABLE else lift(stored.width)
            words = Vector.load(start).first(minimum(size, PREFIX)).words()
            key = minimum(size, LONG_KEY).resize(LONG_KEY)
            for place, word in enumerate(reversed(words)):
                key |= word.swap_bytes().resize(LONG_KEY, signed=False) << 8 * WORD * place
            return key ^ LONG_SIGN
        value = start.load(stored.width, stored.signed)
        if form.coded:
            rank = ranks[value * WORD]
            nan.jump_if(rank < 0)
            return rank
        if stored.kind is Kind.FLOAT:
            magnitude = value & (1 << 8 * stored.width - 1) - 1
            nan.jump_if(magnitude > INFINITY[stored.width])
            return (value < 0).select(-magnitude, magnitude)
        return value.resize(form.key_width) + form.bias

    return read
