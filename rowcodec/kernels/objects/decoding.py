"""The builtins that read rows as objects."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rowcodec.jit import cpython
from rowcodec.jit.flow import Variable, c_int, call_library, diverted, finally_, for_range, when
from rowcodec.jit.memory import Span
from rowcodec.jit.pyobjects import (
    NONE,
    Object,
    borrowed_bytes,
    hidden,
    list_items,
    new_reference,
    size_of,
    tuple_items,
)
from rowcodec.jit.values import WORD, Int, lift
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.objects.calls import made
from rowcodec.kernels.objects.forms import Holder
from rowcodec.kernels.objects.running import bound, running
from rowcodec.kernels.objects.sink import ObjectSink
from rowcodec.kernels.plan import Action, Step
from rowcodec.kernels.rows import RowRanges
from rowcodec.kernels.versions import Cases, read_row, root_site

_ROWS_BETWEEN_SIGNAL_CHECKS = 1024


@contextmanager
def row_bytes(site: Site, buffer: Object) -> Iterator[Span]:
    with site.refusing(Reason.NOT_A_BUFFER) as refused, borrowed_bytes(buffer, refused) as data:
        yield data


def decode(cases: Cases, owner: Object, buffer: Object) -> Object:
    data = bound(owner)
    with running(data) as context:
        site = root_site(context, cases)
        with row_bytes(site, buffer) as row:
            value = read_row(ObjectSink(), site, cases, data.stored, lift(0), row)
    return value


def _check_signals(site: Site, index: Int) -> None:
    with when(index + 1 & _ROWS_BETWEEN_SIGNAL_CHECKS - 1 == 0, rare=True):
        site.require(c_int(call_library("PyErr_CheckSignals")) == 0, Reason.RAISED)


@contextmanager
def _many_values(site: Site, count: Int, cases: Cases) -> Iterator[Object]:
    """Yield a new list to fill. Collecting while it fills finds nothing, and doubles the time."""
    values = made(site, call_library("PyList_New", count))
    can_pause = all(map(_runs_no_user_code, cases.steps))
    was_enabled = c_int(call_library("PyGC_Disable")) if can_pause else lift(0)

    def resume() -> None:
        with when(was_enabled != 0):
            call_library("PyGC_Enable")

    with hidden(values), finally_(resume):
        yield values


def _runs_no_user_code(step: Step) -> bool:
    form = step.form
    is_plain = not (form.has_converter or form.has_finish or form.holder is Holder.DESCRIPTOR)
    members = (member.step for member in step.members)
    return is_plain and step.action is not Action.DEFAULT and all(map(_runs_no_user_code, members))


def decode_buffers(cases: Cases, owner: Object, buffers: Object) -> Object:
    """Takes a tuple of buffers and Nones."""
    data, value = bound(owner), Variable()
    with running(data) as context:
        site = root_site(context, cases)
        with (
            _many_values(site, size_of(buffers), cases) as values,
            for_range(0, size_of(buffers)) as index,
        ):
            buffer, context.row = tuple_items(buffers)[index * WORD], index
            with diverted(lambda: value.set(new_reference(NONE))) as missing:
                missing.jump_if(buffer == NONE)
                with row_bytes(site, buffer) as row:
                    value.set(read_row(ObjectSink(), site, cases, data.stored, lift(0), row))
            list_items(values)[index * WORD] = value.get()
            _check_signals(site, index)
    return values


def decode_ranges(cases: Cases, owner: Object, words: Object) -> Object:
    """Takes an array that holds a `RowRanges`."""
    data, ranges, value = bound(owner), RowRanges(words[cpython.ARRAY_DATA]), Variable()
    with running(data) as context:
        site = root_site(context, cases)
        with _many_values(site, ranges.count, cases) as values, ranges.each(site) as index:
            with diverted(lambda: value.set(new_reference(NONE))) as missing:
                version, row = ranges.row(site, index, data.stored, missing)
                value.set(read_row(ObjectSink(), site, cases, version, lift(0), row))
            list_items(values)[index * WORD] = value.get()
            _check_signals(site, index)
    return values
