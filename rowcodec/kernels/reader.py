"""The row reader. It walks a plan, trusts none of the bytes, and pushes each value into a sink."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import NamedTuple, Protocol

from rowcodec.jit import memory
from rowcodec.jit.flow import Variable, call, checked, diverted, for_range, loop, when
from rowcodec.jit.memory import Span
from rowcodec.jit.values import WORD, Address, Bool, Int, Operand, lift
from rowcodec.kernels.containers import Array, Container, open_arrays
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.dictionary import StoredEntry, dictionary_at
from rowcodec.kernels.members import MOST_UNROLLED, Position, each_member
from rowcodec.kernels.numbers import convert, is_always_valid, load_number, require_valid
from rowcodec.kernels.plan import Action, Member, Step
from rowcodec.schema.primitives import INTEGRAL, VARIABLE, Kind, Primitive


class Receiver(NamedTuple):
    """Takes the members of a struct, or the elements of one array."""

    place: Callable[[Operand], Int]
    """Where the element with this index goes. Every member of a struct is element 0."""
    put: Callable[[Site, Operand, Int], object] = lambda site, index, value: None
    packed: Address | None = None
    """Where the elements go, if they lie side by side as the wanted type."""


Receiving = AbstractContextManager[tuple[Receiver, ...]]


class Sink(Protocol):
    """Where values go.

    A `place` is a word that the sink passes down to say where a value belongs, and each result is
    a word that it passes up. Their meanings are the sink's own.
    """

    def wants(self, step: Step) -> bool: ...

    def primitive(self, step: Step) -> Primitive:
        """The wanted type of a scalar."""

    def null(self, site: Site, place: Int) -> Int: ...

    def default(self, site: Site, place: Int) -> Int: ...

    def scalar(self, site: Site, place: Int, value: Int | Span) -> Int:
        """Take a valid number of the wanted type, or bytes that have yet to be checked."""

    def null_marker(self, site: Site) -> Callable[[Int, Bool], None] | None:
        """How to turn a zero or an empty string into a null without a branch, if the sink can."""

    def known(self, site: Site, code: Int, read: Callable[[], Int]) -> Int:
        """Take a known value, by its code or by calling `read`."""

    def deferred(self, site: Site, place: Int, data: Span) -> Int: ...

    def nested(self, site: Site, place: Int, count: Operand, result: Variable) -> Receiving:
        """Yield a receiver for a struct or a list, or two for a map."""

    def finish(self, site: Site, result: Int) -> Int:
        """The last step for each value that is not null."""


def read_nested(sink: Sink, site: Site, place: Int, data: Span) -> Int:
    """Read a struct, a list or a map from its bytes."""
    step, result = site.step, Variable(0)
    if step.action is Action.DEFER:
        if step.arrays:
            open_arrays(site, data)
        else:
            Container(site, data, step.fixed_size)
        return sink.deferred(site, place, data)
    if step.arrays:
        arrays = open_arrays(site, data)
        with sink.nested(site, place, arrays[0].length, result) as receivers:
            for which, receiver in enumerate(receivers):
                _read_elements(sink, site.child(which), arrays[which], receiver)
        return sink.finish(site, result.get())

    row = Container(site, data, step.fixed_size)
    members = [member for member in step.members if sink.wants(member.step)]
    if step.action is not Action.NESTED:
        for member, position in each_member(site, members, targets_in_order=False):
            result.set(read_slot(sink, member, place, row, position))
        return result.get()
    with sink.nested(site, place, 1, result) as (record,):
        _settle_nulls(sink, site, record.place(0), row, members)
        for member, position in each_member(site, members, targets_in_order=False):
            is_settled = _can_settle(sink, member, members)
            if is_settled and (not member.step.nullable or _takes_any_bits(sink, member.step)):
                position = position._replace(null_bit=None)
            value = read_slot(sink, member, record.place(0), row, position, is_settled)
            record.put(member, 0, value)
    return sink.finish(site, result.get())


def _can_settle(sink: Sink, site: Site, members: list[Member]) -> bool:
    step = site.step
    return len(members) <= MOST_UNROLLED and (
        not step.nullable or (step.has_empty_value and sink.null_marker(site) is not None)
    )


def _settle_nulls(
    sink: Sink, site: Site, place: Int, row: Container, members: list[Member]
) -> None:
    """Refuse or mark a narrow row's nulls behind one test, since most rows have none."""
    children = [
        (site.at(each.step, each.node), each.slot and each.slot.null_bit) for each in members
    ]
    settled = [
        (child, bit)
        for child, bit in children
        if isinstance(bit, int) and _can_settle(sink, child, members)
    ]
    if not settled:
        return
    with when(_any_is_set(row.start, site.step.fixed_size, [bit for _, bit in settled])):
        for child, bit in settled:
            if child.step.nullable and (mark := sink.null_marker(child)):
                mark(place, row.start.bit(bit) != 0)
            else:
                child.require(row.start.bit(bit) == 0, Reason.NULL)


def _any_is_set(start: Address, size: int, bits: list[int]) -> Bool:
    """Whether any of these bits is set, in `size` bytes. It reads words where it can."""
    width = WORD if size >= WORD else 1
    masks: dict[int, int] = defaultdict(int)
    first = min(bits) >> 3
    for bit in bits:
        offset = min(first + ((bit >> 3) - first) // width * width, size - width)
        masks[offset] |= 1 << bit - 8 * offset
    found = [(start + offset).load(width) & mask for offset, mask in masks.items()]
    return reduce(operator.or_, found) != 0


def _takes_any_bits(sink: Sink, step: Step) -> bool:
    storage = step.storage
    if storage is None or storage.coded or not step.width:
        return False
    stored, declared = storage.stored, storage.declared
    if declared != sink.primitive(step) or not is_always_valid(declared):
        return False
    if stored == declared or declared.kind not in INTEGRAL:
        return stored == declared
    return declared.bounds[0] <= stored.bounds[0] and stored.bounds[1] <= declared.bounds[1]


def _read_elements(sink: Sink, site: Site, array: Array, receiver: Receiver) -> None:
    if not sink.wants(site.step):
        return
    if receiver.packed is not None and _is_stored_as_wanted(sink, site.step):
        slots = array.container.start + array.frame.slots_offset(array.length)
        memory.copy(receiver.packed, Span(slots, array.length * array.frame.stride))
        if array.frame.bitmap_unit:
            _mark_nulls(sink, site, array, receiver)
        return
    with for_range(0, array.length) as index, site.inside(index):
        place, position = receiver.place(index), array.position(index)
        receiver.put(site, index, read_slot(sink, site, place, array.container, position))


def _mark_nulls(sink: Sink, site: Site, array: Array, receiver: Receiver) -> None:
    """Visit the null elements alone, and skip each byte of the bitmap that has none."""
    bitmap = array.container.start + array.frame.bitmap_offset(array.length)
    with for_range(0, array.length, 8) as first:
        bits = Variable((bitmap + (first >> 3)).load(1, signed=False))
        with loop() as done:
            index = first + bits.get().trailing_zeros()
            done.jump_if((bits.get() == 0) | (index >= array.length))
            with site.inside(index):
                _read_null(sink, site, receiver.place(index))
            bits.set(bits.get() & bits.get() - 1)


def _read_null(sink: Sink, site: Site, place: Int) -> Int:
    if site.step.nullable:
        return sink.null(site, place)
    site.fail(Reason.NULL)  # another writer can set the bit of a field that is required here
    return place


def _is_stored_as_wanted(sink: Sink, step: Step) -> bool:
    storage = step.storage
    return (
        storage is not None and storage.stored == storage.declared and _takes_any_bits(sink, step)
    )


def read_slot(
    sink: Sink,
    site: Site,
    place: Int,
    container: Container,
    position: Position,
    is_marked: bool = False,
) -> Int:
    """`is_marked` says that the sink already knows if the value is null."""
    step = site.step
    if step.action is Action.DEFAULT:
        return sink.default(site, place)
    if step.action is Action.MISSING or (step.storage and step.storage.stored.kind is Kind.NULL):
        return sink.null(site, place)
    if step.action is Action.CONSTANT:
        entry = StoredEntry(site.stored + site.node)
        return _call_nested(sink, site, place, Span(entry.constant, entry.constant_size))

    slot, storage, result = container.start + position.offset, step.storage, Variable()
    with diverted(lambda: result.set(_read_null(sink, site, place)), not step.nullable) as null:
        if position.null_bit is not None:
            is_null = container.start.bit(position.null_bit) != 0
            if step.nullable and step.has_empty_value and (mark := sink.null_marker(site)):
                if not is_marked:
                    mark(place, is_null)
                return _read_scalar(
                    sink, site, place, container.value(site, slot, is_null), is_null
                )
            null.jump_if(is_null)
        data = container.value(site, slot)
        is_small = step.action in (Action.DEFER, Action.PICK)
        read = _read_scalar if storage else read_nested if is_small else _call_nested
        result.set(read(sink, site, place, data))
    return result.get()


def _call_nested(sink: Sink, site: Site, place: Int, data: Span) -> Int:
    """Read a nested value with the one function for its step."""
    function = partial(_read_nested_function, sink, site.step)
    arguments = site.context.address, site.node, place, data.start, data.size, data.buffer_end
    return checked(call((read_nested, site.step), function, *arguments))


def _read_nested_function(
    sink: Sink, step: Step, context: Address, node: Int, place: Int, *span: Int
) -> Int:
    start, size, limit = span
    data = Span(start, size if step.width is None else step.width, limit)
    return read_nested(sink, Site.enter(context, step, node), place, data)


def _read_scalar(
    sink: Sink, site: Site, place: Int, data: Span, is_null: Bool | None = None
) -> Int:
    storage = site.step.storage
    assert storage is not None
    stored, declared, wanted = storage.stored, storage.declared, sink.primitive(site.step)
    if stored.kind not in VARIABLE and site.step.width is None:
        site.require(lift(data.size) == stored.width, Reason.WRONG_LENGTH, lift(data.size))
        data = data.part(0, stored.width)
    if not stored.is_number:
        return sink.finish(site, sink.scalar(site, place, data))

    number = load_number(data.start, stored)
    if is_null is not None:
        number = is_null.zeroes(number)
    if not storage.coded:
        require_valid(site, number, stored)
        number = convert(site, convert(site, number, stored, declared), declared, wanted)
        return sink.finish(site, sink.scalar(site, place, number))

    dictionary = dictionary_at(site)
    site.require(number < dictionary.count, Reason.BAD_CODE, number)

    def read_known() -> Int:
        known = dictionary.known(number)
        if not declared.is_number:
            size = known.length if declared.kind in VARIABLE else declared.width
            return sink.scalar(site, place, Span(known.start, size))
        value = load_number(known.head, declared)
        require_valid(site, value, declared)
        return sink.scalar(site, place, convert(site, value, declared, wanted))

    return sink.finish(site, sink.known(site, number, read_known))
