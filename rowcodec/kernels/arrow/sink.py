"""Arrow buffers as the reader's sink. A place is an index into its node's array.

Rows are read twice: `MeasuringSink` finds the buffers' sizes, and `ArrowSink` fills them.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from rowcodec.jit import memory
from rowcodec.jit.flow import Variable, call, diverted, for_range, when
from rowcodec.jit.memory import CHUNK, Span, Vector
from rowcodec.jit.values import WORD, Address, Bool, Int, Operand, lift
from rowcodec.kernels.arrow.outputs import GROWING, Column
from rowcodec.kernels.arrow.physical import VIEW_INLINE, VIEW_SIZE, Buffers
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.dictionary import dictionary_at
from rowcodec.kernels.members import each_member
from rowcodec.kernels.plan import Action, Step
from rowcodec.kernels.reader import Receiver, Receiving
from rowcodec.schema.primitives import Kind, Primitive

_FLAT = frozenset({Buffers.FIXED, Buffers.BYTES})
_ROWS_IN_A_LINE, _BYTES_AHEAD = 8, 128


class MeasuringSink:
    def wants(self, step: Step) -> bool:
        return bool(step.form.grows)

    def primitive(self, step: Step) -> Primitive:
        return step.form.primitive  # type: ignore[no-any-return]

    def null(self, site: Site, place: Int) -> Int:
        return place

    def default(self, site: Site, place: Int) -> Int:
        raise AssertionError("a default reaches Arrow as a constant")

    def deferred(self, site: Site, place: Int, data: Span) -> Int:
        raise AssertionError("Arrow has no lazy values")

    def null_marker(self, site: Site) -> Callable[[Int, Bool], None] | None:
        return lambda place, is_null: None

    def known(self, site: Site, code: Int, read: Callable[[], Int]) -> Int:
        return read()

    def finish(self, site: Site, result: Int) -> Int:
        return result

    def scalar(self, site: Site, place: Int, value: Int | Span) -> Int:
        assert isinstance(value, Span)
        self._claim(site, _data_size(site, value))
        return place

    def nested(self, site: Site, place: Int, count: Operand, result: Variable) -> Receiving:
        physical = site.form.physical
        if physical.buffers is Buffers.STRUCT:
            return nullcontext((Receiver(lambda _: place),))
        if physical.buffers is Buffers.FIXED_LIST:
            start = place * physical.width
        else:
            start = self._claim(site, count)
            self._mark_range(site, place, start, count)
        children = map(site.child, range(len(site.step.members)))
        return nullcontext(tuple(_elements_from(child, start) for child in children))

    def look_ahead(self, root: Site, row: Int) -> None:
        pass

    def _claim(self, site: Site, size: Operand) -> Int:
        """Take room for bytes or for child elements, and return where it starts."""
        column = Column(site.entry)
        start = column.used
        column.used = start + size
        return start

    def _mark_range(self, site: Site, place: Int, start: Int, size: Operand) -> None:
        pass


class ArrowSink(MeasuringSink):
    def wants(self, step: Step) -> bool:
        return True

    def null(self, site: Site, place: Int) -> Int:
        """Also gives a required field under a null struct the empty value that Arrow asks for."""
        column, (buffers, width, _) = Column(site.entry), site.form.physical
        if site.form.nullable and buffers is not Buffers.NULL:
            column.validity.flip_bit(place)
        if buffers in (Buffers.FIXED, Buffers.VIEWS):
            memory.fill(column.values + place * width, width)
        elif buffers in GROWING:
            self._mark_range(site, place, column.used, 0)
        elif buffers in (Buffers.STRUCT, Buffers.FIXED_LIST):
            step = _picked(site.step)
            function = partial(_null_children, step)
            call((_null_children, step), function, site.context.address, site.node, place)
        return place

    def null_marker(self, site: Site) -> Callable[[Int, Bool], None] | None:
        return lambda place, is_null: Column(site.entry).validity.flip_bit(place, is_null.as_int())

    def scalar(self, site: Site, place: Int, value: Int | Span) -> Int:
        column, (buffers, width, _) = Column(site.entry), site.form.physical
        if buffers is Buffers.BITS and isinstance(value, Int):
            column.values.flip_bit(place, value)
        elif isinstance(value, Int):
            (column.values + place * width).store(value, width)
        elif buffers is Buffers.FIXED:
            memory.copy(column.values + place * width, Span(value.start, width))
        else:
            self._append_bytes(site, place, value)
        return place

    def look_ahead(self, root: Site, row: Int) -> None:
        """Fetch the memory that later rows will fill: a processor follows only a few columns."""
        if root.form.physical.buffers is Buffers.STRUCT:
            columns = [m for m in root.step.members if m.step.form.physical.buffers in _FLAT]
            with when(row & _ROWS_IN_A_LINE - 1 == 0):
                for member, _ in each_member(root, columns, targets_in_order=False):
                    width = member.form.physical.width
                    memory.prefetch(Column(member.entry).values + row * width + _BYTES_AHEAD, 0)

    def _append_bytes(self, site: Site, place: Int, data: Span) -> None:
        column = Column(site.entry)
        start = self._claim(site, _data_size(site, data))
        target = column.data + start
        if site.step.storage and site.step.storage.coded:
            _copy_known(site, target, data)
        else:
            site.copy_padded(target, data, site.form.primitive.kind is Kind.STRING)
        if site.form.physical.buffers is Buffers.VIEWS:
            view = column.values + place * VIEW_SIZE
            view[0] = target.load(4) << 32 | data.size
            view[WORD] = (lift(data.size) > VIEW_INLINE).select(start << 32, target[4])
        else:
            self._mark_range(site, place, start, data.size)

    def _claim(self, site: Site, size: Operand) -> Int:
        start = super()._claim(site, size)
        site.require(start + size <= Column(site.entry).limit, Reason.CHANGED)
        return start

    def _mark_range(self, site: Site, place: Int, start: Int, size: Operand) -> None:
        column, (buffers, width, _) = Column(site.entry), site.form.physical
        if buffers is Buffers.LIST_VIEW:
            (column.values + place * width).store(start, width)
            (column.data + place * width).store(size, width)
        else:
            (column.values + (place + 1) * width).store(start + size, width)


def _copy_known(site: Site, target: Address, value: Span) -> None:
    """A known value came from the schema, so its text is valid, and zeros follow it."""

    def copy_longer() -> None:
        Vector.load(value.start).store(target)
        with when(lift(value.size) > CHUNK, rare=True):
            memory.copy(target, value)

    if site.form.physical.buffers is Buffers.VIEWS:
        copy_longer()
        return
    with diverted(copy_longer, rare=False) as longer:
        longer.jump_if(dictionary_at(site).longest > WORD)
        target.store(value.start.load())


def _data_size(site: Site, data: Span) -> Operand:
    if site.form.physical.buffers is Buffers.VIEWS:
        return (lift(data.size) > VIEW_INLINE).select(data.size, 0)
    return data.size


def _elements_from(element: Site, start: Int) -> Receiver:
    buffers, width, _ = element.form.physical
    packed = Column(element.entry).values + start * width if buffers is Buffers.FIXED else None
    return Receiver(lambda index: start + index, packed=packed)


def _picked(step: Step) -> Step:
    """The step that gives the wanted value, past any structs on the way to it."""
    while step.action in (Action.PICK, Action.CONSTANT):
        step = step.members[0].step
    return step


def _null_children(step: Step, context: Address, node: Int, place: Int) -> int:
    site, sink = Site.enter(context, step, node), ArrowSink()
    buffers, size, _ = step.form.physical
    if buffers is Buffers.STRUCT:
        for member, _ in each_member(site, step.members, targets_in_order=False):
            sink.null(member, place)
    else:
        with for_range(place * size, (place + 1) * size) as index:
            sink.null(site.child(0), index)
    return 0
