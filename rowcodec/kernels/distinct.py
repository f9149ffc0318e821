"""Checking that keys or elements will be distinct when they are read, once they are written."""

from functools import partial

from rowcodec.jit import memory
from rowcodec.jit.flow import (
    Variable,
    call,
    compare,
    failure,
    for_range,
    loop,
    when,
)
from rowcodec.jit.memory import ANY_ADDRESS, Span, workspace
from rowcodec.jit.values import Address, Int, Operand, lift
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.dictionary import hash_of
from rowcodec.layout.frames import ArrayFrame, target_of
from rowcodec.schema.primitives import Kind

_BUCKET_WIDTH = 4


def require_distinct(site: Site, frame: ArrayFrame, array: Address, count: Operand) -> None:
    """For a map at `site`, whose keys are at `array`, in an `Output`."""
    width = site.step.members[0].step.width
    with when(lift(count) > 1):
        key = _repeats, frame, width
        status = call(key, partial(_repeats, frame, width), array, count)
        site.require(status == 0, Reason.DUPLICATE)


def require_one_zero(site: Site, frame: ArrayFrame, array: Address, count: Operand) -> None:
    """The floats 0.0 and -0.0 have different bytes, but are one key."""
    storage = site.step.members[0].step.storage
    if storage is None or storage.stored.kind is not Kind.FLOAT:
        return
    zeros, width = Variable(0), storage.stored.width
    with for_range(0, count) as index:
        bits = (array + frame.slots_offset(count) + index * frame.stride).load(width)
        is_zero = (bits << 65 - 8 * width == 0).as_int()
        if frame.bitmap_unit:
            is_zero &= (array + frame.bitmap_offset(count)).bit(index) ^ 1
        zeros.set(zeros.get() + is_zero)
    site.require(zeros.get() < 2, Reason.DUPLICATE)


def _repeats(frame: ArrayFrame, width: int | None, array: Address, count: Int) -> int:
    """Fail if an element repeats. A hash table holds each element's index, plus one."""

    def element(index: Int) -> Span:
        slot = array + frame.slots_offset(count) + index * frame.stride
        if width is not None:
            return Span(slot, width, ANY_ADDRESS)
        offset, size = target_of(slot.load())
        return Span(array + offset, size, ANY_ADDRESS)

    bits = count.bit_length() + 1
    size = _BUCKET_WIDTH << bits
    with workspace(size) as table:
        memory.fill(table, size)
        with for_range(0, count) as index:
            data = element(index)
            position = Variable((hash_of(data) >> 64 - bits) * _BUCKET_WIDTH)
            with loop() as free:
                bucket = table + position.get()
                occupant = bucket.load(_BUCKET_WIDTH, signed=False)
                free.jump_if(occupant == 0)
                other = element(occupant - 1)
                with when(lift(other.size) == data.size):
                    failure().jump_if(compare(other.start, data.start, data.size) == 0)
                position.set(position.get() + _BUCKET_WIDTH & size - 1)
            bucket.store(index + 1, _BUCKET_WIDTH)
    return 0
