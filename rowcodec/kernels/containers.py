"""Rows and arrays that are being read: checking their bounds, and following their pointers."""

from __future__ import annotations

from typing import NamedTuple

from rowcodec.jit.flow import Variable
from rowcodec.jit.memory import Span
from rowcodec.jit.values import Address, Bool, Int, Operand, lift
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.members import Position
from rowcodec.layout.frames import MAP_PREFIX, ArrayFrame, pointer_to, target_of
from rowcodec.schema.tree import MAX_ROW_SIZE


class Container:
    """A row or an array whose fixed part is known to be there."""

    def __init__(self, site: Site, data: Span, fixed_size: Operand) -> None:
        room = lift(data.size) - fixed_size
        site.require(room >= 0, Reason.TOO_SHORT, lift(data.size))
        self.start, self._fixed_size, self._room = data.start, fixed_size, room
        self._data = data
        # Targets share the room, or overlapping ones could make a small row decode without bound.
        self._unclaimed = Variable(room)

    def value(self, site: Site, slot: Address, is_null: Bool | None = None) -> Span:
        """The slot itself, or what it points to, which is nothing if it `is_null`."""
        if site.step.width is not None:
            return Span(slot, site.step.width)
        pointer = slot.load()
        if is_null is not None:
            pointer = is_null.select(pointer_to(self._fixed_size, 0), pointer)
        offset, size = target_of(pointer)
        self._unclaimed.set(self._unclaimed.get() - size)
        with site.refusing(Reason.BAD_POINTER, pointer) as refuse:
            refuse.jump_if(self._unclaimed.get() < 0)
            refuse.jump_unless((offset - self._fixed_size).at_most(self._room - size))
        return self._data.part(offset, size)


class Array(NamedTuple):
    frame: ArrayFrame
    container: Container
    length: Operand

    @classmethod
    def open(cls, site: Site, frame: ArrayFrame, data: Span) -> Array:
        count: Operand | None = frame.length
        if frame.count_width:
            site.require(lift(data.size) >= frame.count_width, Reason.TOO_SHORT, lift(data.size))
            stated = data.start.load(frame.count_width)
            if count is None:
                site.require(stated.at_most(MAX_ROW_SIZE), Reason.BAD_COUNT, stated)
                count = stated
            else:
                site.require(stated == count, Reason.WRONG_LENGTH, stated)
        assert count is not None
        return cls(frame, Container(site, data, frame.size(count)), count)

    def position(self, index: Int) -> Position:
        slots, bitmap = self.frame.slots_offset(self.length), self.frame.bitmap_offset(self.length)
        null_bit = index + bitmap * 8 if self.frame.bitmap_unit else None
        return Position(index * self.frame.stride + slots, null_bit)


def open_arrays(site: Site, data: Span) -> tuple[Array, ...]:
    """A list's one array, or a map's two, which have the same length."""
    frames = site.step.arrays
    if len(frames) == 1:
        return (Array.open(site, frames[0], data),)
    room = lift(data.size) - MAP_PREFIX
    site.require(room >= 0, Reason.TOO_SHORT, lift(data.size))
    key_size = data.start.load()
    site.require(key_size.at_most(room), Reason.BAD_COUNT, key_size)
    keys = Array.open(site, frames[0], data.part(MAP_PREFIX, key_size))
    values = Array.open(site, frames[1], data.part(key_size + MAP_PREFIX, room - key_size))
    site.require(lift(values.length) == keys.length, Reason.BAD_COUNT, lift(values.length))
    return keys, values
