"""The builtins behind views. A nested value that they read becomes another view."""

from __future__ import annotations

from rowcodec.jit.flow import Variable, block, call_library, diverted, leave, when
from rowcodec.jit.memory import Span
from rowcodec.jit.pyobjects import (
    Object,
    bytes_of,
    has_type,
    is_contiguous_memoryview,
    memoryview_bytes,
    new_reference,
    owning,
    release,
)
from rowcodec.jit.pyscalars import make_int, read_int
from rowcodec.jit.values import WORD, Address, Int, lift
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.members import Position
from rowcodec.kernels.objects.calls import made
from rowcodec.kernels.objects.raw_view import ViewRecord, bytes_of_view
from rowcodec.kernels.objects.running import bound, running
from rowcodec.kernels.objects.sink import ObjectSink
from rowcodec.kernels.plan import Step
from rowcodec.kernels.reader import Container, open_arrays, read_slot
from rowcodec.kernels.versions import Cases, read_row, root_site


def open_view(
    cases: Cases, writable: bool, owner: Object, arguments: Address, count: Int, names: Object
) -> Object:
    """Takes just a buffer."""
    data, holder, start, size = bound(owner), Variable(), Variable(), Variable()
    with when((count != 1) | (names != 0), rare=True):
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
        parent.owner, parent.owner_start, parent.writable = holder.get(), start.get(), int(writable)
        with owning(holder.get()):
            row = Span(start.get(), size.get())
            view = read_row(ObjectSink(), site, cases, data.stored, parent.address, row)
    return view


def read_field(has_bitmap: bool, step: Step, owner: Object, view: Object) -> Object:
    """The field's position is run-time data, so all fields of one type share this code."""
    data = bound(owner)
    with running(data) as context:
        site = Site.enter(context.address, step)
        row = Container(site, bytes_of_view(view), data.fixed_size)
        position = Position(data.slot_offset, data.null_bit if has_bitmap else None)
        value = read_slot(ObjectSink(), site, view, row, position)
    return value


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
        index = read_int(arguments[WORD], True, unusual)
        with running(data) as context:
            site = Site.enter(context.address, step)
            array = open_arrays(site.at(arrays, 0), bytes_of_view(view))[which]
            index += (index < 0).select(array.length, 0)
            unusual.jump_unless(index.below(array.length))
            value = read_slot(ObjectSink(), site, view, array.container, array.position(index))
        leave(value)
    return call_library("PyObject_Vectorcall", data.slow_call, arguments, 2, 0)
