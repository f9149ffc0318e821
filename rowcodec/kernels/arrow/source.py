"""Arrow arrays as the writer's source. A value is an index into its node's array."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from rowcodec.jit.flow import Label, Variable, block, call, for_range, leave, loop, when
from rowcodec.jit.memory import Span, prefetch
from rowcodec.jit.values import WORD, Address, Bool, Int, Operand, lift, minimum
from rowcodec.kernels.arrow.inputs import CODES_KEPT, KEPT_CODE_WIDTH, Column
from rowcodec.kernels.arrow.physical import VIEW_INLINE, VIEW_SIZE, Buffers
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.numbers import convert, is_always_valid, load_number, require_valid
from rowcodec.kernels.writer import Code, Items, Order, code_of

_BYTES_AHEAD = 512


class ArrowSource:
    trusts_text = False

    def __init__(self) -> None:
        self._null_bits: dict[int, Callable[[Int], Int]] = {}

    def begin_block(self, site: Site, first: Int, stop: Int) -> None:
        """Fetch the null bits of a struct's columns for up to 64 rows, as a word for each."""
        for member in map(site.child, range(len(site.step.members))):
            if member.form.has_nulls and not member.form.encodings and isinstance(member.node, int):
                word = call(_null_word, _null_word, member.entry, first, stop - first)
                self._null_bits[member.node] = partial(_bit_of, word, first)

    def _is_null(self, site: Site, index: Int) -> Bool:
        if isinstance(site.node, int) and site.node in self._null_bits:
            return self._null_bits[site.node](index) != 0
        return _is_null(Column(site.entry), index)

    def nested(self, site: Site, value: Int, null: Label) -> Int:
        """The index in the plain array, under any encodings."""
        form, column = site.form, Column(site.entry)
        for depth, physical in enumerate(form.encodings):
            outer = Column(column.encoding + depth * Column.size)
            if physical.buffers is Buffers.DICTIONARY:
                null.jump_if(_is_null(outer, value))
                value = (outer.values + value * physical.width).load(*physical[1:]).resize(WORD)
            else:
                value = _run_of(outer, value + outer.offset, physical.width)
            site.require(value.below(outer.limit), Reason.BAD_ARROW)
        if form.physical.buffers is Buffers.NULL:
            null.jump()
        elif form.has_nulls:
            null.jump_if(self._is_null(site, value))
        return value

    def scalar(self, site: Site, value: Int, null: Label) -> Int | Span | Code:
        index = self.nested(site, value, null)
        assert site.step.storage is not None
        if site.form.physical.buffers is Buffers.NULL:
            return lift(0) if site.step.storage.declared.is_number else Span(index, 0)
        if site.form.encodings and site.step.storage.coded:
            return Code(_code_at(site, index))
        return _scalar_at(site, index, lift)

    def scalar_or_empty(self, site: Site, value: Int) -> tuple[Int | Span, Bool] | None:
        if (
            site.form.encodings
            or not site.form.has_nulls
            or site.form.physical.buffers is Buffers.NULL
        ):
            return None
        is_null = self._is_null(site, value)
        return _scalar_at(site, value, is_null.zeroes), is_null

    def record(self, site: Site, value: Int) -> AbstractContextManager[Callable[[Site], Int]]:
        return nullcontext(lambda member: value)

    @contextmanager
    def elements(self, site: Site, value: Int) -> Iterator[Items]:
        start, count = _range(site, value)
        yield _items(site, 0, start, count)

    @contextmanager
    def entries(self, site: Site, value: Int) -> Iterator[tuple[Items, Items]]:
        start, count = _range(site, value)
        yield _items(site, 0, start, count), _items(site, 1, start, count)


def _is_null(column: Column, index: Int) -> Bool:
    validity, is_valid = column.validity, Variable(1)
    with block(rare=True) as no_bitmap:
        no_bitmap.jump_if(validity == 0)
        is_valid.set(validity.bit(index + column.offset))
    return is_valid.get() == 0


def _null_word(entry: Address, first: Int, count: Int) -> Int:
    column = Column(entry)
    with when(column.validity == 0):
        leave(0)
    position = first + column.offset
    shift, start = position & 7, column.validity + (position >> 3)
    with when(count == 8 * WORD):
        last_byte = (start + (shift + 63 >> 3)).load(1)
        leave((start.load() >> shift | last_byte << 1 << 63 - shift) ^ -1)
    bits = Variable(0)
    with for_range(0, count) as index:
        bits.set(bits.get() | (column.validity.bit(position + index) ^ 1) << index)
    return bits.get()


def _bit_of(word: Int, first: Int, index: Int) -> Int:
    return word >> index - first & 1


def _run_of(column: Column, position: Int, width: int) -> Int:
    """The first run that ends after `position`."""
    low, high = Variable(0), Variable(column.limit)
    with loop() as found:
        found.jump_if(low.get() >= high.get())
        middle = low.get() + high.get() >> 1
        is_before = (column.values + middle * width).load(width) <= position
        low.set(is_before.select(middle + 1, low.get()))
        high.set(is_before.select(high.get(), middle))
    return low.get()


def _scalar_at(site: Site, index: Int, unless_null: Callable[[Operand], Int]) -> Int | Span:
    """`unless_null` zeroes a number or a size before any check, since a null may hide garbage."""
    column, primitive = Column(site.entry), site.form.primitive
    buffers, width, _ = site.form.physical
    if buffers is Buffers.VIEWS:
        view = column.values + index * VIEW_SIZE
        return _viewed_bytes(site, view, unless_null(view.load(4, signed=False)))
    if buffers is Buffers.BYTES:
        start, size = _range(site, index)
        start += column.data
        prefetch(start + _BYTES_AHEAD, 0)
        return Span(start, unless_null(size), column.end)
    if not primitive.is_number:
        return Span(column.values + index * width, unless_null(width))
    if buffers is Buffers.BITS:
        number = unless_null(column.values.bit(index + column.offset))
    else:
        number = unless_null(load_number(column.values + index * width, primitive))
    assert site.step.storage is not None
    require_valid(site, number, primitive)
    if site.form.stray_bits:
        site.require(number & site.form.stray_bits == 0, Reason.INVALID, number)
    return convert(site, number, primitive, site.step.storage.declared)


def _code_at(site: Site, index: Int) -> Int:
    """The code of a value that many rows share, which is looked up only for the first of them."""
    codes = Column(Column(site.entry).encoding).data
    entry = codes + minimum(index, CODES_KEPT) * KEPT_CODE_WIDTH
    code = Variable(entry.load(KEPT_CODE_WIDTH))
    with when(code.get() < 0, rare=True):
        code.set(code_of(site, _scalar_at(site, index, lift)))
        with when(index < CODES_KEPT):
            entry.store(code.get(), KEPT_CODE_WIDTH)  # Threads that race here store the same.
    return code.get()


def _range(site: Site, index: Int) -> tuple[Int, Int]:
    """Where a string's bytes or a list's elements start, and how many there are."""
    column, physical = Column(site.entry), site.form.physical
    width = physical.width
    if physical.buffers is Buffers.NULL:
        return lift(0), lift(0)
    if physical.buffers is Buffers.FIXED_LIST:
        return (index + column.offset) * width, lift(width)
    offsets = column.values + index * width
    start = offsets.load(width)
    if physical.buffers is Buffers.LIST_VIEW:
        end = start + (column.data + index * width).load(width)
    else:
        end = (offsets + width).load(width)
    with site.refusing(Reason.BAD_ARROW) as invalid:
        invalid.jump_unless(end.at_most(column.limit))
        invalid.jump_unless(start.at_most(end))
    return start, end - start


def _viewed_bytes(site: Site, view: Address, size: Int) -> Span:
    column, is_long = Column(site.entry), size > VIEW_INLINE
    start, limit = Variable(view + 4), Variable(column.end)
    with site.refusing(Reason.BAD_ARROW) as invalid, block() as found:
        with when(column.limit == 0):
            invalid.jump_if(is_long)
            found.jump()
        # Short and long values mix at random, so both take one path: a short one reads buffer 0.
        buffer = (~is_long).zeroes((view + 8).load(4, signed=False))
        offset = (view + 12).load(4, signed=False)
        invalid.jump_if(buffer >= column.limit)
        # The address of the buffers' sizes follows their own addresses.
        data, room = column.data[buffer * WORD], column.data[column.limit * WORD][buffer * WORD]
        invalid.jump_if((~is_long).zeroes(offset + size) > room)
        start.set(is_long.select(data + offset, start.get()))
        limit.set(is_long.select(data + room, limit.get()))
    prefetch(start.get() + _BYTES_AHEAD, 0)
    return Span(start.get(), size, limit.get())


def _items(site: Site, which: int, start: Int, count: Int) -> Items:
    element = site.child(which)
    order = site.form.order if which == 0 else Order.ANY
    form, storage, packed = element.form, element.step.storage, None
    is_plain = form.physical.buffers is Buffers.FIXED and not (form.encodings or form.has_nulls)
    if (
        is_plain
        and storage
        and form.primitive == storage.declared
        and is_always_valid(form.primitive)
    ):
        packed = Column(element.entry).values + start * form.physical.width
    return Items(count, lambda index: start + index, packed, order=order)
