"""Putting a set's elements in order once they are written, so that equal sets give equal bytes.

A null comes first. Integers and codes go by value, and all else by its bytes.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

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
    for_range,
    loop,
    when,
)
from rowcodec.jit.memory import ANY_ADDRESS, Span, workspace
from rowcodec.jit.short import load_word
from rowcodec.jit.values import WORD, Address, Int, Operand, lift, minimum
from rowcodec.kernels.context import Reason, Site
from rowcodec.layout.frames import ArrayFrame, bitmap_size, pointer_to, target_of
from rowcodec.schema.primitives import INTEGRAL

_MOST_INSERTED = 24
_ELEMENT_SIZE = 4 * WORD


class _Form(NamedTuple):
    frame: ArrayFrame
    width: int | None
    signed: bool | None
    """None unless the elements are integers of at most a word."""


class _Element(NamedTuple):
    key: Int
    """Unsigned. It decides the order of two elements, unless they share it."""
    start: Address
    size: Int
    padded_size: Int

    @classmethod
    def load(cls, address: Address) -> _Element:
        return cls(*(address[offset] for offset in range(0, _ELEMENT_SIZE, WORD)))

    def store(self, address: Address) -> None:
        for position, word in enumerate(self):
            address[position * WORD] = word

    def compared_to(self, other: _Element) -> Int:
        def by_bytes() -> Int:
            order = compare(self.start, other.start, minimum(self.size, other.size))
            return (order == 0).select(self.size - other.size, order)

        by_key = self.key.below(other.key).select(-1, 1)
        return either(self.key != other.key, lambda: by_key, by_bytes, rare=True)


def sort_set(site: Site, array: Address, count: Operand, size: Operand) -> None:
    """Sort the list at `site`, which has `size` bytes with its targets, and refuse a repeat."""
    element, signed = site.step.members[0].step, None
    if (storage := element.storage) and element.width and element.width <= WORD:
        signed = storage.stored.signed if storage.stored.kind in INTEGRAL else None
    form = _Form(site.step.arrays[0], element.width, signed)
    with when(lift(count) > 1):
        status = call((_sort, form), partial(_sort, form), array, count, size)
        site.require(status == 0, Reason.DUPLICATE)


def _sort(form: _Form, array: Address, count: Int, size: Int) -> int:
    with workspace(count * _ELEMENT_SIZE + size + WORD) as elements:
        source = elements + count * _ELEMENT_SIZE
        memory.copy(source, Span(array, size))
        nulls = _list_elements(form, Span(source, size), count, elements)
        failure().jump_if(nulls > 1)
        with when(count > _MOST_INSERTED):
            first, order = elements + nulls * _ELEMENT_SIZE, address_of_function(_order, _order, 2)
            call_library("qsort", first, count - nulls, _ELEMENT_SIZE, order)
        _rewrite(form, array, count, elements, nulls)
    return 0


def _order(first: Address, second: Address) -> Int:
    return _Element.load(first).compared_to(_Element.load(second))


def _list_elements(form: _Form, array: Span, count: Int, elements: Address) -> Int:
    """List all but the nulls, after a gap for those, and in order if few. Return the nulls' count.

    It goes backwards, because a target ends where the next begins.
    """
    frame, last = form.frame, elements + (count - 1) * _ELEMENT_SIZE
    nulls, end = Variable(0), Variable(array.size)
    with for_range(0, count) as done, block() as listed:
        index = count - 1 - done
        if frame.bitmap_unit:
            with when((array.start + frame.bitmap_offset(count)).bit(index) != 0):
                nulls.set(nulls.get() + 1)
                listed.jump()
        start = array.start + frame.slots_offset(count) + index * frame.stride
        if form.width is None:
            offset, size = target_of(start.load())
            start, padded_size = array.start + offset, end.get() - offset
            end.set(offset)
        else:
            size = padded_size = lift(form.width)
        element = _Element(_key(form, start, size), start, size, padded_size)
        place = Variable(elements + (index + nulls.get()) * _ELEMENT_SIZE)
        with loop() as found:
            found.jump_if((place.get() == last) | (count > _MOST_INSERTED))
            following = _Element.load(place.get() + _ELEMENT_SIZE)
            found.jump_if(element.compared_to(following) <= 0)
            following.store(place.get())
            place.set(place.get() + _ELEMENT_SIZE)
        element.store(place.get())
    return nulls.get()


def _key(form: _Form, start: Address, size: Int) -> Int:
    if form.signed is None or form.width is None:
        return load_word(Span(start, minimum(size, WORD - 1), ANY_ADDRESS)).swap_bytes()
    number = start.load(form.width, form.signed).resize(WORD)
    return number ^ -(1 << 63) if form.signed else number


def _rewrite(form: _Form, array: Address, count: Int, elements: Address, nulls: Int) -> None:
    frame = form.frame
    slots, end = array + frame.slots_offset(count), Variable(frame.size(count))
    if frame.bitmap_unit:
        with when(nulls != 0):
            bitmap = array + frame.bitmap_offset(count)
            memory.fill(bitmap, bitmap_size(count))
            bitmap.store(1, 1)
            memory.fill(slots, frame.stride)
    with for_range(nulls, count) as index:
        address, slot = elements + index * _ELEMENT_SIZE, slots + index * frame.stride
        element = _Element.load(address)
        with when(index > nulls):
            failure().jump_if(_order(address - _ELEMENT_SIZE, address) == 0)
        if form.width is None:
            slot.store(pointer_to(end.get(), element.size))
            memory.copy(array + end.get(), Span(element.start, element.padded_size))
            end.set(end.get() + element.padded_size)
        else:
            memory.copy(slot, Span(element.start, form.width))
