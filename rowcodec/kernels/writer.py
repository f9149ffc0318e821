"""The row writer. It walks a plan and pulls each value from a source."""

from __future__ import annotations

import enum
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple, Protocol

from rowcodec.jit.flow import Label, call, checked, diverted, for_range
from rowcodec.jit.memory import Span
from rowcodec.jit.values import Address, Bool, Int, Operand, lift
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.dictionary import dictionary_at
from rowcodec.kernels.distinct import require_distinct, require_one_zero
from rowcodec.kernels.members import Position, each_member
from rowcodec.kernels.numbers import convert, sample_of
from rowcodec.kernels.output import NullBits, Output
from rowcodec.kernels.plan import Action, Step
from rowcodec.kernels.sorting import sort_set
from rowcodec.layout.frames import HEADER_SIZE, MAP_PREFIX, POINTER_WIDTH, ArrayFrame, pointer_to
from rowcodec.schema.primitives import VARIABLE, Kind
from rowcodec.schema.tree import MAX_ROW_SIZE


class Code(NamedTuple):
    """A value that the source already knows by its position among the known values."""

    position: Int


class Order(enum.Enum):
    """What the writer has to do about the elements of an array, once they are bytes."""

    ANY = enum.auto()
    DISTINCT = enum.auto()
    """Check that none repeats."""
    SORTED = enum.auto()
    """That, and sort them."""


class Items(NamedTuple):
    """The elements of a list, or the keys or the values of a map."""

    length: Int
    at: Callable[[Int], Int]
    packed: Address | None = None
    """Where they lie side by side as their declared type, if all are valid and none is null."""
    label: Callable[[Int], AbstractContextManager[None]] | None = None
    """Puts something better than an index in the path of a failure."""
    order: Order = Order.ANY


class Source(Protocol):
    """Where values come from. A value is one word, whose meaning is the source's own.

    Methods that take `null` jump to it if the value is null.
    """

    trusts_text: bool

    def scalar(self, site: Site, value: Int, null: Label) -> Int | Span | Code:
        """A valid value of the declared type."""

    def scalar_or_empty(self, site: Site, value: Int) -> tuple[Int | Span, Bool] | None:
        """The same, empty or zero if null, and whether it is null, if that needs no branch."""

    def nested(self, site: Site, value: Int, null: Label) -> Int:
        """What to pass to `record`, `elements` or `entries`."""

    def record(self, site: Site, value: Int) -> AbstractContextManager[Callable[[Site], Int]]: ...

    def elements(self, site: Site, value: Int) -> AbstractContextManager[Items]: ...

    def entries(self, site: Site, value: Int) -> AbstractContextManager[tuple[Items, Items]]: ...


class Writer:
    def __init__(self, source: Source, output: Output) -> None:
        self.source, self.output = source, output

    def row(self, site: Site, value: Int, header: Int | None) -> None:
        """Append a whole row."""
        output = self.output
        site.context.row_start = output.end
        if header is not None:
            output.store(output.reserve(site, HEADER_SIZE), header)
        with site.refusing(Reason.NULL) as null:
            value = self.source.nested(site, value, null)
        width = site.step.width if site.step.arrays else None
        self._nested(site, value, None if width is None else self.blank(site, width))
        output.require_row_fits(site)

    def blank(self, site: Site, size: Operand, filled: int = 0) -> Int:
        """Append zeros, but for the first bytes if they are sure to be `filled`."""
        start = self.output.reserve(site, size)
        self.output.zero(start + filled, size - filled)
        return start

    def _needs_visit(self, step: Step) -> bool:
        return self.output.stores or step.width is None

    def _nested(self, site: Site, value: Int, slot: Int | None) -> None:
        """Write a struct, a list or a map into its zeroed slot, or else append it."""
        step, source = site.step, self.source
        if not step.arrays:
            start = self.blank(site, step.fixed_size, _filled_size(step)) if slot is None else slot
            members = [member for member in step.members if self._needs_visit(member.step)]
            nulls = NullBits(self.output, start)
            with source.record(site, value) as member_value:
                for member, position in each_member(site, members, targets_in_order=True):
                    self.slot(member, member_value(member), nulls, position)
            nulls.flush()
        elif len(step.arrays) == 1:
            with source.elements(site, value) as items:
                self._array(site, 0, items, slot)
        else:
            with source.entries(site, value) as (keys, values):
                prefix = self.output.reserve(site, MAP_PREFIX)
                self._array(site, 0, keys, None)
                self.output.store(prefix, self.output.end - prefix - MAP_PREFIX)
                self._array(site, 1, values, None)

    def _array(self, site: Site, which: int, items: Items, slot: Int | None) -> None:
        frame, element, output = site.step.arrays[which], site.child(which), self.output
        count: Operand = items.length
        if frame.length is None:
            site.require(items.length <= MAX_ROW_SIZE, Reason.TOO_LARGE)
        else:
            site.require(items.length == frame.length, Reason.WRONG_LENGTH, items.length)
            count = frame.length
        packed = items.packed if _is_stored_as_declared(element.step) else None
        start = self._array_frame(site, frame, count, packed is not None) if slot is None else slot
        slots = frame.slots_offset(count)
        if packed is not None:
            output.copy(start + slots, Span(packed, count * frame.stride))
        elif self._needs_visit(element.step):
            bitmap = frame.bitmap_offset(count) * 8
            with for_range(0, count) as index, (items.label or site.inside)(index):
                position = Position(index * frame.stride + slots, index + bitmap)
                self.slot(element, items.at(index), NullBits(output, start), position)
        if items.order is Order.ANY or not output.stores:
            return
        require_one_zero(site, frame, output.address(start), count)
        if items.order is Order.DISTINCT:
            require_distinct(site, frame, output.address(start), count)
        else:
            size = output.end - start if slot is None else frame.size(count)
            sort_set(site, output.address(start), count, size)

    def _array_frame(self, site: Site, frame: ArrayFrame, count: Operand, packed: bool) -> Int:
        output, size = self.output, frame.size(count)
        if packed:  # the slots are about to be overwritten, so only the padding needs zeros
            start = output.reserve(site, size)
            output.zero(start, frame.slots_offset(count))
            output.store(start + frame.slots_offset(count) + count * frame.stride, 0)
        else:
            start = self.blank(site, size)
        output.store(start, count, frame.count_width)
        return start

    def slot(self, site: Site, value: Int, nulls: NullBits, position: Position) -> None:
        step, output, container = site.step, self.output, nulls.container
        slot = container + position.offset
        start = output.end
        takes_empty = step.nullable and step.has_empty_value
        if takes_empty and (branchless := self.source.scalar_or_empty(site, value)):
            scalar, is_null = branchless
            size = self._scalar(site, scalar, slot)
            if step.width is None:
                output.store(slot, is_null.zeroes(pointer_to(start - container, size)))
            nulls.set(position.null_bit, is_null.as_int())
            return

        def write_null() -> None:
            if step.nullable:
                nulls.set(position.null_bit, lift(1))
                if takes_empty:
                    output.store(slot, 0, step.width or POINTER_WIDTH)
            else:
                site.fail(Reason.NULL)

        with diverted(write_null, rare=not step.nullable) as null:
            if step.action is Action.SCALAR:
                size = self._scalar(site, self.source.scalar(site, value, null), slot)
            else:
                size = self._call_nested(site, self.source.nested(site, value, null), slot)
            if step.width is None:
                output.store(slot, pointer_to(start - container, size))

    def _call_nested(self, site: Site, value: Int, slot: Int) -> Int:
        """Write a nested value with the one function for its step, and return its size."""
        output, inline = self.output, site.step.width is not None
        start = output.end
        function = partial(_write_nested, self.source, type(output), site.step)
        arguments = site.context.address, site.node, value, slot if inline else start
        end = checked(call((_write_nested, site.step), function, *arguments))
        if not inline:
            output.resume(end)
        return end - start

    def _scalar(self, site: Site, value: Int | Span | Code, slot: Int) -> Operand:
        """Put a scalar in its slot, or append it. Return its size."""
        storage, output = site.step.storage, self.output
        assert storage is not None
        width = storage.stored.width
        if isinstance(value, Code):
            value = value.position
        elif storage.coded:
            value = code_of(site, value)
        elif isinstance(value, Int):
            value = convert(site, value, storage.declared, storage.stored, hint=True)
        if isinstance(value, Int):
            output.store(slot if site.step.width else output.reserve(site, width), value, width)
            return width
        if storage.stored.kind not in VARIABLE:
            site.require(lift(value.size) == width, Reason.WRONG_LENGTH, lift(value.size))
            value = value.part(0, width)
        if site.step.width is None:
            is_text = storage.stored.kind is Kind.STRING
            output.append_padded(site, value, is_text and not self.source.trusts_text)
        else:
            output.copy(slot, value)
        return value.size


def _write_nested(
    source: Source,
    output_type: type[Output],
    step: Step,
    context: Address,
    node: Int,
    value: Int,
    position: Int,
) -> Int:
    site = Site.enter(context, step, node)
    writer = Writer(source, output_type(site.context, position))
    writer._nested(site, value, None if step.width is None else position)
    return writer.output.end


def _filled_size(struct: Step) -> int:
    """How many of a struct's first bytes are slots that `Writer.slot` always writes whole."""
    size = 0
    for member in sorted(struct.members, key=lambda each: each.slot.offset if each.slot else 0):
        step, slot = member.step, member.slot
        width = POINTER_WIDTH if step.width is None else step.width
        if slot is None or (slot.offset, slot.width) != (size, width) or not _is_written(step):
            break
        size += width
    return size


def _is_written(step: Step) -> bool:
    if step.nullable:
        return step.has_empty_value
    is_scalar_or_pointer = step.storage is not None or step.width is None
    return is_scalar_or_pointer or (bool(step.arrays) and _is_written_element(step.members[0].step))


def _is_written_element(step: Step) -> bool:
    """Nullable elements would have a bitmap."""
    return step.storage is not None and not step.nullable


def _is_stored_as_declared(step: Step) -> bool:
    storage = step.storage
    if storage is None or step.width is None:
        return False
    return storage.stored == storage.declared and not storage.coded


def code_of(site: Site, value: Int | Span) -> Int:
    assert site.step.storage is not None
    declared = site.step.storage.declared
    dictionary = dictionary_at(site)
    sample = value if isinstance(value, Span) else sample_of(value, declared)
    with site.refusing(Reason.OUTSIDE_HINT, sample) as absent:
        if isinstance(value, Span):
            return dictionary.code_of_bytes(value, absent)
        return dictionary.code_of_number(value, declared.width, absent)
