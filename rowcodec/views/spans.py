"""Where a view's slots and targets lie, for the few operations that Python does on them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from rowcodec.errors import DecodeError
from rowcodec.kernels.objects.raw_view import memory_of, node_of
from rowcodec.layout.frames import (
    MAP_PREFIX,
    POINTER_WIDTH,
    Layout,
    MapFrame,
    RowFrame,
    Slot,
    round_up,
    target_of,
)


class Cell(NamedTuple):
    """A slot, and the bytes of the row or array that has it."""

    container: memoryview
    slot: Slot

    @property
    def is_null(self) -> bool:
        bit = self.slot.null_bit
        return bit is not None and bool(self.container[bit >> 3] >> (bit & 7) & 1)

    @property
    def target(self) -> range:
        offset, size = target_of(
            int.from_bytes(self.container[self.slot.offset :][:POINTER_WIDTH], "little")
        )
        if offset + size > len(self.container):
            raise DecodeError("a pointer leads outside its row; the row is damaged or cut short")
        return range(offset, offset + size)


class Elements(NamedTuple):
    """A list's array, or a map's array of values."""

    frame: Any
    memory: memoryview
    length: int

    @classmethod
    def of(cls, view: Any) -> Elements:
        node, memory = node_of(view), memory_of(view)
        length, frame = node.length(view), node.layout.frame  # this checks the array's bounds
        if isinstance(frame, MapFrame):
            key_size = int.from_bytes(memory[:MAP_PREFIX], "little")
            return cls(frame.values, memory[MAP_PREFIX + key_size :], length)
        return cls(frame, memory, length)

    def cell(self, index: int) -> Cell:
        frame = self.frame
        offset = frame.slots_offset(self.length) + index * frame.stride
        bit = 8 * frame.bitmap_offset(self.length) + index if frame.bitmap_unit else None
        return Cell(self.memory, Slot(offset, frame.stride, bit))


def stored_size(view: Any) -> int:
    """The size of a root, whose buffer may go on after it."""
    node, memory = node_of(view), memory_of(view)
    layout = node.layout
    cells: Iterator[tuple[Cell, Layout]]
    if isinstance(layout.frame, RowFrame):
        start, size = 0, layout.frame.size
        cells = zip(
            (Cell(memory, slot) for slot in layout.frame.slots), layout.children, strict=True
        )
    else:
        array, element = Elements.of(view), layout.children[-1]
        start, size = len(memory) - len(array.memory), array.frame.size(array.length)
        count = array.length if element.width is None else 0
        cells = ((array.cell(index), element) for index in range(count))
    for cell, child in cells:
        if child.width is None and not cell.is_null:
            padded = len(cell.target) if child.frame else round_up(len(cell.target))
            size = max(size, cell.target.start + padded)
    return int(start + size)
