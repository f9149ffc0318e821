"""Keys and set elements, once written: checking that none repeats, and sorting them."""

from functools import partial

from rowcodec.jit import memory
from rowcodec.jit.flow import (
    Variable,
    address_of_function,
    block,
    call,
    call_library,
    compare,
    either,
    failure,
    finally_,
    for_range,
    loop,
    scratch,
    when,
)
from rowcodec.jit.memory import ANY_ADDRESS, Span
from rowcodec.jit.values import Address, Int, Operand, lift
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.dictionary import hash_of
from rowcodec.layout.frames import ArrayFrame, target_of

_BUCKET_WIDTH = 4
_STACK_TABLE = 2048


def require_distinct(site: Site, frame: ArrayFrame, array: Address, count: Operand) -> None:
    """For a list or a map at `site`, whose first array is the one at `array`, in an `Output`."""
    width = site.step.members[0].step.width
    with when(lift(count) > 1):
        key = _repeats, frame, width
        status = call(key, partial(_repeats, frame, width), array, count)
        site.require(status == 0, Reason.DUPLICATE)


def sort_slots(slots: Address, count: Operand, width: int) -> None:
    order = address_of_function((sort_slots, width), partial(compare, size=width), 2)
    call_library("qsort", slots, count, width, order)


def _repeats(frame: ArrayFrame, width: int | None, array: Address, count: Int) -> int:
    """Fail if an element repeats. A hash table holds each element's index, plus one."""

    def element(index: Int) -> Span:
        slot = array + frame.slots_offset(count) + index * frame.stride
        if width is not None:
            return Span(slot, width, ANY_ADDRESS)
        offset, size = target_of(slot.load())
        return Span(array + offset, size, ANY_ADDRESS)

    bits, on_stack, nulls = count.bit_length() + 1, scratch(_STACK_TABLE), Variable(0)
    size = _BUCKET_WIDTH << bits
    table = either(
        size <= _STACK_TABLE, lambda: on_stack, lambda: call_library("PyMem_RawMalloc", size)
    )
    failure().jump_if(table == 0)
    memory.fill(table, size)
    with (
        finally_(lambda: call_library("PyMem_RawFree", (table == on_stack).zeroes(table))),
        for_range(0, count) as index,
        block() as placed,
    ):
        if frame.bitmap_unit:
            with when((array + frame.bitmap_offset(count)).bit(index) != 0):
                failure().jump_if(nulls.get() != 0)
                nulls.set(1)
                placed.jump()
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
