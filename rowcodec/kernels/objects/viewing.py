"""The builtins behind views. A nested value that they read becomes another view."""

from __future__ import annotations

import sys

from rowcodec.jit import memory
from rowcodec.jit.flow import Label, Variable, block, call_library, diverted, leave, when
from rowcodec.jit.memory import Span
from rowcodec.jit.pyobjects import (
    NONE,
    Object,
    bytes_of,
    has_type,
    is_contiguous_memoryview,
    memoryview_bytes,
    new_reference,
    owning,
    release,
    release_if_any,
    size_of,
    tuple_items,
)
from rowcodec.jit.pyscalars import make_int, read_int
from rowcodec.jit.values import WORD, Address, Int, lift
from rowcodec.kernels.containers import Container, open_arrays
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.members import Position
from rowcodec.kernels.objects.calls import made
from rowcodec.kernels.objects.encoding import writing
from rowcodec.kernels.objects.raw_view import ViewRecord, bytes_of_view
from rowcodec.kernels.objects.running import Bound, bound, running
from rowcodec.kernels.objects.sink import ObjectSink
from rowcodec.kernels.output import NullBits
from rowcodec.kernels.plan import Step
from rowcodec.kernels.reader import read_slot
from rowcodec.kernels.versions import Cases, read_row, root_site
from rowcodec.kernels.writer import Writer

_WRITABLE = sys.intern("writable")


def open_view(
    cases: Cases, writable: bool, owner: Object, arguments: Address, count: Int, names: Object
) -> Object:
    """Takes just a buffer, or a bytearray and `writable=True`."""
    data, holder, start, size = bound(owner), Variable(), Variable(), Variable()
    is_writable = Variable(int(writable))
    with when((count != 1) | (names != 0), rare=True), block() as taken:
        with block() as unusual:
            _require_writable_bytearray(arguments, count, names, unusual)
            is_writable.set(1)
            taken.jump()
        leave(call_library("PyObject_Vectorcall", data.slow_call, arguments, count, names))
    buffer = arguments[0]

    def keep(value: Object, span: Span) -> None:
        holder.set(value)
        start.set(span.start)
        size.set(span.size)

    def export() -> None:
        exported = call_library("PyMemoryView_FromObject", buffer)
        site.require(exported != 0, Reason.NOT_A_BUFFER)
        with when(~is_contiguous_memoryview(exported), rare=True):
            release(exported)
            site.fail(Reason.NOT_A_BUFFER)
        keep(exported, memoryview_bytes(exported))

    with running(data) as context:
        site = root_site(context, cases)
        with diverted(export, rare=False) as other:
            other.jump_unless(has_type(buffer, bytes))
            keep(new_reference(buffer), bytes_of(buffer))
        parent = ViewRecord.on_stack()
        parent.owner, parent.owner_start, parent.writable = (
            holder.get(),
            start.get(),
            is_writable.get(),
        )
        with owning(holder.get()):
            row = Span(start.get(), size.get())
            view = read_row(ObjectSink(), site, cases, data.stored, parent.address, row)
    return view


def _require_writable_bytearray(
    arguments: Address, count: Int, names: Object, other: Label
) -> None:
    other.jump_if(count + (names != 0).as_int() != 2)
    with when(names != 0):
        other.jump_if(size_of(names) != 1)
        other.jump_if(tuple_items(names)[0] != id(_WRITABLE))
    other.jump_unless(has_type(arguments[0], bytearray) & (arguments[WORD] == id(True)))


def read_field(has_bitmap: bool, step: Step, owner: Object, view: Object) -> Object:
    """The field's position is run-time data, so all fields of one type share this code."""
    data = bound(owner)
    with running(data) as context:
        site = Site.enter(context.address, step)
        value = read_slot(ObjectSink(), site, view, *_field_of(site, view, data, has_bitmap))
    return value


def _field_of(
    site: Site, view: Object, data: Bound, has_bitmap: bool
) -> tuple[Container, Position]:
    row = Container(site, bytes_of_view(view), data.fixed_size)
    return row, Position(data.slot_offset, data.null_bit if has_bitmap else None)


def _element_of(
    site: Site, view: Object, index: Object, arrays: Step, which: int, unusual: Label
) -> tuple[Container, Position]:
    array, number = (
        open_arrays(site.at(arrays, 0), bytes_of_view(view))[which],
        read_int(index, True, unusual),
    )
    number += (number < 0).select(array.length, 0)
    unusual.jump_unless(number.below(array.length))
    return array.container, array.position(number)


def count_elements(arrays: Step, owner: Object, view: Object) -> Object:
    with running(bound(owner)) as context:
        site = Site.enter(context.address, arrays)
        count = made(site, make_int(lift(open_arrays(site, bytes_of_view(view))[0].length)))
    return count


def read_element(
    arrays: Step, which: int, step: Step, owner: Object, arguments: Address, _: Int, __: Object
) -> Object:
    """Takes a view and an index. `slow_call` gets each index that is not an int within range."""
    data, view = bound(owner), arguments[0]
    with block(rare=True) as unusual:
        with running(data) as context:
            site = Site.enter(context.address, step)
            element = _element_of(site, view, arguments[WORD], arrays, which, unusual)
            value = read_slot(ObjectSink(), site, view, *element)
        leave(value)
    return call_library("PyObject_Vectorcall", data.slow_call, arguments, 2, 0)


def write_field(
    has_bitmap: bool, step: Step, owner: Object, arguments: Address, _: Int, __: Object
) -> Object:
    """Takes a view and a value. `slow_call` gets a view that is read-only."""
    data, view = bound(owner), arguments[0]
    with when(ViewRecord(view).writable != 0):
        with writing(data, step) as (site, writer):
            _overwrite(site, writer, arguments[WORD], *_field_of(site, view, data, has_bitmap))
        leave(new_reference(NONE))
    return call_library("PyObject_Vectorcall", data.slow_call, arguments, 2, 0)


def write_element(
    arrays: Step, which: int, step: Step, owner: Object, arguments: Address, _: Int, __: Object
) -> Object:
    """Takes a view, a value and an index. `slow_call` gets a read-only view or a bad index."""
    data, view = bound(owner), arguments[0]
    with block(rare=True) as unusual:
        unusual.jump_if(ViewRecord(view).writable == 0)
        with writing(data, step) as (site, writer):
            element = _element_of(site, view, arguments[2 * WORD], arrays, which, unusual)
            _overwrite(site, writer, arguments[WORD], *element)
        leave(new_reference(NONE))
    return call_library("PyObject_Vectorcall", data.slow_call, arguments, 3, 0)


def _overwrite(
    site: Site, writer: Writer, value: Object, container: Container, position: Position
) -> None:
    """Write an inline value and its null bit aside first, so that a refusal changes nothing."""
    width, output = site.step.width, writer.output
    assert width is not None
    site.context.row_start = 0
    nulls = NullBits(output, writer.blank(site, width + 1))
    writer.slot(site, value, nulls, Position(0, 8 * width))
    nulls.flush()
    written = output.address(nulls.container)
    memory.copy(container.start + position.offset, Span(written, width))
    if position.null_bit is not None:
        changed = container.start.bit(position.null_bit) ^ written.bit(8 * width)
        container.start.flip_bit(position.null_bit, changed)
    release_if_any(site.context.buffer)
