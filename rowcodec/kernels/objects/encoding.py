"""The builtins that write objects as rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rowcodec.jit import cpython, memory
from rowcodec.jit.flow import (
    block,
    c_int,
    call,
    call_library,
    checked,
    diverted,
    either,
    failure,
    for_range,
    leave,
    on_failure,
    scratch,
)
from rowcodec.jit.memory import Span
from rowcodec.jit.pyobjects import (
    NONE,
    Object,
    bytes_of,
    exported,
    owning,
    release_if_any,
    size_of,
    truncate_bytes,
    tuple_items,
)
from rowcodec.jit.pyscalars import make_int, read_int
from rowcodec.jit.text import SPARE_BYTES
from rowcodec.jit.values import WORD, Address, Bool, Int, Operand, maximum, minimum
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.objects.calls import made, site_at
from rowcodec.kernels.objects.running import Bound, bound, running
from rowcodec.kernels.objects.scalars import make_bytes
from rowcodec.kernels.objects.source import ObjectSource
from rowcodec.kernels.output import Output
from rowcodec.kernels.plan import Step
from rowcodec.kernels.writer import Writer
from rowcodec.schema.tree import MAX_ROW_SIZE

_STACK_CAPACITY, _HEADROOM = 2048, 128


class GrowingOutput(Output):
    """Starts on the stack, and moves to a bytes object that can become the result."""

    def resume(self, end: Int) -> None:
        super().resume(end)
        self._reload()

    def _make_room(self, site: Site, used: Int) -> None:
        checked(call(_grow, _grow, self._context.address, site.node, used, self.end))
        self._reload()

    def _reload(self) -> None:
        self._base.set(self._context.output)
        self._capacity.set(self._context.capacity)


def _resize(site: Site, size: Operand) -> None:
    buffer = site.context.address_of("buffer")
    site.require(c_int(call_library("_PyBytes_Resize", buffer, size)) == 0, Reason.RAISED)


def _grow(address: Address, node: Int, used: Int, needed: Int) -> int:
    site = site_at(address, node)
    context = site.context
    site.require(needed - context.row_start <= MAX_ROW_SIZE, Reason.TOO_LARGE)
    likely = maximum(minimum(context.usual_size, needed * 16), needed)
    capacity = maximum(used * 2, likely + _HEADROOM)
    with diverted(lambda: _resize(site, capacity + SPARE_BYTES)) as on_heap:
        on_heap.jump_if(context.buffer != 0)
        context.buffer = made(
            site, call_library("PyBytes_FromStringAndSize", 0, capacity + SPARE_BYTES)
        )
        memory.copy(bytes_of(context.buffer).start, Span(context.output, used))
    context.output, context.capacity = bytes_of(context.buffer).start, capacity
    return 0


@contextmanager
def writing(data: Bound, step: Step) -> Iterator[tuple[Site, Writer]]:
    with running(data) as context:
        context.output, context.capacity = scratch(_STACK_CAPACITY + SPARE_BYTES), _STACK_CAPACITY
        context.buffer, context.streams, context.usual_size = 0, 0, data.usual_size
        with on_failure(lambda: release_if_any(context.buffer)):
            output = GrowingOutput(context, 0)
            yield Site.enter(context.address, step), Writer(ObjectSource(), output)
            data.usual_size = output.end


def _as_bytes(site: Site, size: Int) -> Object:
    def trim() -> Object:
        with diverted(lambda: _resize(site, size)) as wasteful:
            wasteful.jump_if(size_of(site.context.buffer) - size > size >> 3)
            truncate_bytes(site.context.buffer, size)
        return site.context.buffer

    def copy() -> Object:
        return made(site, make_bytes(Span(site.context.output, size)))

    return either(site.context.buffer == 0, copy, trim)


def encode(has_header: bool, step: Step, owner: Object, value: Object) -> Object:
    data = bound(owner)
    with writing(data, step) as (site, writer):
        writer.row(site, value, data.header if has_header else None)
        row = _as_bytes(site, writer.output.end)
    return row


def encode_many(has_header: bool, step: Step, owner: Object, job: Object) -> Object:
    """`job` holds an iterator, an array for the rows' ends, a full bitmap and the first row.

    Takes values until the array is full, and leaves their number in the first of its words.
    """
    data = bound(owner)
    values, ends, present, first_row = (tuple_items(job)[WORD * index] for index in range(4))
    ends, room = ends[cpython.ARRAY_DATA], ends[cpython.ARRAY_SHAPE][0] - 1
    with writing(data, step) as (site, writer):
        first = call_library("PyLong_AsLongLong", first_row)
        with block() as exhausted, for_range(0, room) as index:
            value, site.context.row = call_library("PyIter_Next", values), first + index
            exhausted.jump_if(value == 0)
            with (
                owning(value),
                diverted(lambda: present[cpython.ARRAY_DATA].flip_bit(index)) as missing,
            ):
                missing.jump_if(value == NONE)
                writer.row(site, value, data.header if has_header else None)
            ends[0], ends[(index + 1) * WORD] = index + 1, writer.output.end
        site.require(call_library("PyErr_Occurred") == 0, Reason.NOT_OURS)
        rows = _as_bytes(site, writer.output.end)
    return rows


def encode_into(
    has_header: bool, step: Step, owner: Object, arguments: Address, count: Int, names: Object
) -> Object:
    """Takes a value, a flat buffer of bytes, and perhaps an offset into it, all by position."""
    data = bound(owner)
    with block(rare=True) as unusual:
        unusual.jump_if((names != 0) | ~count.within(2, 3))
        offset = either(count == 2, lambda: 0, lambda: read_int(arguments[2 * WORD], True, unusual))
        flags = cpython.BUFFER_WRITABLE | cpython.BUFFER_WITH_FORMAT | cpython.BUFFER_CONTIGUOUS
        with block(rare=True) as refused, on_failure(refused.jump):
            with exported(arguments[WORD], flags, refused) as buffer:
                target = Span(buffer[cpython.BUFFER_START], buffer[cpython.BUFFER_LENGTH])
                failure().jump_unless(_holds_bytes(buffer) & offset.at_most(target.size))
                room = target.start + offset, target.size - offset
                write = partial(_write_into, has_header, step)
                size = call(_write_into, write, data.address, arguments[0], *room)
            leave(size)
        call_library("PyErr_Clear")
    return call_library("PyObject_Vectorcall", data.slow_call, arguments, count, names)


def _holds_bytes(buffer: Address) -> Bool:
    letters = buffer[cpython.BUFFER_FORMAT]
    return either(letters == 0, lambda: 1, lambda: _spells(letters, b"B")) != 0


def _spells(text: Address, letter: bytes) -> Int:
    return either(
        text.load(1) == ord(letter), lambda: ((text + 1).load(1) == 0).as_int(), lambda: 0
    )


def _write_into(
    has_header: bool, step: Step, address: Address, value: Object, target: Address, room: Int
) -> Object:
    data = Bound(address)
    with writing(data, step) as (site, writer):
        writer.row(site, value, data.header if has_header else None)
        size = writer.output.end
        site.require(size <= room, Reason.NO_ROOM, size)
        boxed = made(site, make_int(size))
        memory.copy(target, Span(site.context.output, size))
        release_if_any(site.context.buffer)
    return boxed
