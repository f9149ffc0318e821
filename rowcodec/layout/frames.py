"""The fixed part of a row or an array: its slots and its null bits.

The arithmetic works on plain integers and on those of generated code alike.
"""

from __future__ import annotations

from typing import Any, TypeVar

import attrs

WORD = 8
POINTER_WIDTH = 8
"""A pointer is a 32-bit size, then a 32-bit offset from the start of its row or array."""
HEADER_SIZE = 8
MAP_PREFIX = 8
"""A map begins with the byte length of its key array."""

Count = TypeVar("Count", bound=Any)


def round_up(size: Count, unit: int = WORD) -> Count:
    return size if unit == 1 else size + (unit - 1) & -unit  # type: ignore[no-any-return]


def bitmap_size(count: Count, unit: int = 1) -> Count:
    return round_up(count + 7 >> 3, unit)  # type: ignore[no-any-return]


def pointer_to(offset: Count, size: Any) -> Count:
    return offset << 32 | size  # type: ignore[no-any-return]


def target_of(pointer: Count) -> tuple[Count, Count]:
    """A pointer's offset and size."""
    return pointer >> 32, pointer & 0xFFFFFFFF


@attrs.frozen
class Slot:
    offset: int
    width: int
    null_bit: int | None
    """Counted in bits from the start of the row; None if the row has no bitmap."""


@attrs.frozen(cache_hash=True)
class RowFrame:
    slots: tuple[Slot, ...]
    """In declared order."""
    order: tuple[int, ...]
    """The fields' indices in stored order, which is also the order of their targets."""
    bitmap: range
    size: int
    """Slots, bitmap and padding. Targets start here."""


@attrs.frozen(cache_hash=True)
class ArrayFrame:
    """A count, a bitmap and slots; or, with no count, slots and then a bitmap, as in a row."""

    stride: int
    count_width: int
    bitmap_unit: int
    """The bitmap's size is a multiple of this; 0 if there is no bitmap."""
    header_unit: int = 1
    length: int | None = None
    """The count that a fixed-size list must have."""

    def _bitmap_size(self, count: Count) -> Count | int:
        return bitmap_size(count, self.bitmap_unit) if self.bitmap_unit else 0

    def bitmap_offset(self, count: Count) -> Count | int:
        return self.count_width or count * self.stride

    def slots_offset(self, count: Count) -> Count | int:
        if not self.count_width:
            return 0
        return round_up(self._bitmap_size(count) + self.count_width, self.header_unit)

    def size(self, count: Count) -> Count | int:
        """Header, slots and padding. Targets start here."""
        if not self.count_width:
            return count * self.stride + self._bitmap_size(count)  # type: ignore[no-any-return]
        return self.slots_offset(count) + round_up(count * self.stride)  # type: ignore[no-any-return]


@attrs.frozen(cache_hash=True)
class MapFrame:
    keys: ArrayFrame
    values: ArrayFrame


Frame = RowFrame | ArrayFrame | MapFrame


@attrs.frozen(eq=False)
class Layout:
    """Where one field's bytes go, and those of the fields below it."""

    width: int | None
    """Its size if it sits in its slot; None if the slot holds a pointer."""
    frame: Frame | None = None
    children: tuple[Layout, ...] = ()

    @property
    def slot_width(self) -> int:
        return POINTER_WIDTH if self.width is None else self.width
