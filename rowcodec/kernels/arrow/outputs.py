"""The arrays of one decoded batch: laid out in one allocation, and handed over to Arrow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import attrs
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.jit import memory
from rowcodec.jit.engine import Code
from rowcodec.jit.flow import FAILED, Variable, call_address, for_range, leave, when
from rowcodec.jit.memory import Span
from rowcodec.jit.records import Record, Word, address_of
from rowcodec.jit.text import SPARE_BYTES
from rowcodec.jit.values import WORD, Address, Int, Operand
from rowcodec.kernels.arrow.physical import ArrowArray, Buffers, Physical, physical_of
from rowcodec.kernels.plan import ENTRY_SIZE, Node
from rowcodec.layout.frames import bitmap_size, round_up
from rowcodec.schema.arrow_types import plain_type
from rowcodec.schema.primitives import Primitive
from rowcodec.schema.tree import Map, Scalar

_ALIGNMENT = 64
_MOST_BUFFERS = 4
_LARGEST_NARROW_OFFSET = 2**31 - 1
_ADDRESS_SPACE = 2**47
_LARGE_ARENA = 2**28
_BUFFER_COUNTS = {
    Buffers.NULL: 0,
    Buffers.STRUCT: 1,
    Buffers.FIXED_LIST: 1,
    Buffers.BYTES: 3,
    Buffers.LIST_VIEW: 3,
    Buffers.VIEWS: 4,
}
GROWING = frozenset({Buffers.BYTES, Buffers.VIEWS, Buffers.LIST, Buffers.LIST_VIEW})
"""The arrays whose data, or whose children, have a size that only the rows can tell."""


@attrs.frozen(cache_hash=True)
class Form:
    physical: Physical
    primitive: Primitive | None
    nullable: bool
    grows: bool
    """Whether this array or any below it is `GROWING`."""


class Column(Record, size=ENTRY_SIZE):
    validity = Word()
    values = Word()
    data = Word()
    used = Word()
    """How many bytes or child elements there are so far."""
    limit = Word()
    """How many there is room for."""
    length = Word()
    header = Word()


class Header(Record):
    """An `ArrowArray` and what it points to. Its children's addresses follow it."""

    array = Word(ArrowArray.size // WORD)
    buffers = Word(_MOST_BUFFERS)
    sizes = Word(_MOST_BUFFERS)


class _Shape(Record):
    """One array. Parents come before their children."""

    column = Word()
    parent = Word()
    position = Word()
    per_parent = Word()
    """Its length for each of its parent's; -1 if it has as many as its parent has used."""
    buffers = Word()
    width = Word()
    nullable = Word()
    buffer_count = Word()
    child_count = Word()


class Outputs:
    """The arrays of one tree. A map's array of entries is the only one that is not a node."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        physicals = [physical_of(plain_type(node.field.arrow.type)) for node in nodes]
        grows = [physical.buffers in GROWING for physical in physicals]
        for number in range(len(nodes) - 1, 0, -1):
            grows[nodes[number].parent] |= grows[number]
        self.forms = [
            Form(physical, getattr(field.type, "primitive", None), field.nullable, has_growth)
            for (field, _, _), physical, has_growth in zip(nodes, physicals, grows, strict=True)
        ]
        self.grows_only_in_bytes = {each.buffers for each in physicals} & GROWING == {Buffers.BYTES}
        """Whether all lengths are known beforehand, so that room to spare would do no harm."""
        self.column_count, self.depth = len(nodes), 0
        self._shapes: list[tuple[int, ...]] = []
        parents = {-1: (0, Physical(Buffers.STRUCT), 0)}
        for number, (field, parent, position) in enumerate(nodes):
            is_map, physical = isinstance(field.type, Map), physicals[number]
            children = 1 if is_map else len(field.children)
            inner = self._add(number, parents[parent], position, physical, field.nullable, children)
            if is_map:
                inner = self._add(self.column_count, inner, 0, Physical(Buffers.STRUCT), False, 2)
                self.column_count += 1
            if not isinstance(field.type, Scalar):
                parents[number] = inner
        self._shape_table = np.array(self._shapes, np.int64)

    def _add(
        self,
        number: int,
        parent: tuple[int, Physical, int],
        position: int,
        physical: Physical,
        nullable: bool,
        child_count: int,
    ) -> tuple[int, Physical, int]:
        outer_number, outer, depth = parent
        per_parent = {Buffers.STRUCT: 1, Buffers.FIXED_LIST: outer.width}.get(outer.buffers, -1)
        place = number * ENTRY_SIZE, outer_number * ENTRY_SIZE, position, per_parent
        counts = _BUFFER_COUNTS.get(physical.buffers, 2), child_count
        self._shapes.append((*place, physical.buffers, physical.width, nullable, *counts))
        self.depth = max(self.depth, depth + 1)
        return number, physical, depth + 1

    def allocate(self, table: int, rows: int, admit: Callable[[int], None]) -> pa.Buffer | None:
        """Give the measured columns at `table` their buffers. None if 32-bit offsets overflow.

        `admit` may refuse a large size. The root's `Header` is at the start of the result.
        """
        arguments = table, address_of(self._shape_table), len(self._shapes), rows
        size = _arranger()(*arguments, 0, brief=True)
        if size == FAILED:
            return None
        if size > _LARGE_ARENA:
            admit(size)
        arena = pa.allocate_buffer(size + ArrowArray.size)
        _arranger()(*arguments, arena.address, brief=True)
        return arena


def is_filled(table: NDArray[np.int64]) -> bool:
    """Whether each `Column` got all that was measured. If not, its tail was never written."""
    return table[_USED].tobytes() == table[_LIMIT].tobytes()


def scale_up(table: NDArray[np.int64], factor: float) -> None:
    """Turn what was measured for a sample into an estimate for the whole."""
    table[_USED] = table[_USED] * factor


def unused_bytes(table: NDArray[np.int64]) -> int:
    return int((table[_LIMIT] - table[_USED]).sum())


_USED, _LIMIT = (
    slice(Column.offset_of(name) // WORD, None, Column.size // WORD) for name in ("used", "limit")
)


def hand_over(arena: pa.Buffer) -> int:
    """The address of the root's `ArrowArray`, which from now on keeps `arena` alive."""
    owner = arena.address + arena.size - ArrowArray.size
    pa.Array.from_buffers(_BYTE, 0, [None, arena])._export_to_c(owner)
    return arena.address  # type: ignore[no-any-return]


_BYTE = pa.uint8()


@cache
def _arranger() -> Code:
    return Code(_arrange, 5)


@cache
def _releaser() -> Code:
    return Code(_release, 1).forever()


def _release(address: Address) -> int:
    """Release the exported array that owns the memory. This needs no GIL."""
    array, owner = ArrowArray(address), ArrowArray.on_stack()
    array.release = 0
    with when(array.private_data != 0):
        memory.copy(owner.address, Span(array.private_data, ArrowArray.size))
        call_address(owner.release, owner.address)
    return 0


def _arrange(table: Address, shapes: Address, count: Int, rows: Int, arena: Address) -> Int:
    """Return the size of all headers and buffers, and set them up if there is an `arena`."""
    end = Variable(arena)

    def take(size: Operand) -> Address:
        start = end.get()
        end.set(start + round_up(size + SPARE_BYTES, _ALIGNMENT))
        return start

    with for_range(shapes, shapes + count * _Shape.size, _Shape.size) as address:
        shape = _Shape(address)
        column, parent = Column(table + shape.column), Column(table + shape.parent)
        inherited = (shape.per_parent < 0).select(parent.limit, parent.length * shape.per_parent)
        column.length = (address == shapes).select(rows, inherited)
        with when(arena == 0):
            column.limit = column.used
        with when((shape.width != WORD) & (column.limit > _LARGEST_NARROW_OFFSET)):
            leave(FAILED)
        # This bounds the array's values and its children's length, so nothing below overflows.
        extent = column.length.resize(2 * WORD) * (shape.width + 1) + column.limit
        with when(~(extent + (end.get() - arena)).below(_ADDRESS_SPACE)):
            leave(FAILED)
        column.header = take(Header.size + shape.child_count * WORD)
        sizes = _buffer_sizes(shape, column)
        column.validity, column.values, column.data = starts = [take(size) for size in sizes]
        with when(arena != 0):
            _fill_header(shape, column, starts, sizes)
            with when(address != shapes):
                ArrowArray(parent.header).children[shape.position * WORD] = column.header
    with when(arena != 0):
        ArrowArray(arena).private_data = end.get()
    return end.get() - arena


def _buffer_sizes(shape: _Shape, column: Column) -> list[Int]:
    kind, length = shape.buffers, column.length
    has_offsets = (kind == Buffers.BYTES) | (kind == Buffers.LIST)
    values = (shape.buffer_count > 1).select((length + has_offsets.as_int()) * shape.width, 0)
    data = (kind == Buffers.LIST_VIEW).select(values, column.limit)
    return [
        shape.nullable * bitmap_size(length),
        (kind == Buffers.BITS).select(bitmap_size(length), values),
        (shape.buffer_count > 2).select(data, 0),
    ]


def _fill_header(shape: _Shape, column: Column, starts: list[Address], sizes: list[Int]) -> None:
    header, array = Header(column.header), ArrowArray(column.header)
    memory.fill(header.address, Header.size)
    for index, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        header.buffers[index * WORD], header.sizes[index * WORD] = start, size
    header.buffers[0] = shape.nullable * column.validity
    header.buffers[3 * WORD] = header.sizes + 2 * WORD  # the sizes of a view array's data buffers
    unknown_or_none = -shape.nullable
    array.length, array.release = column.length, _releaser().address
    array.null_count = (shape.buffers == Buffers.NULL).select(column.length, unknown_or_none)
    array.buffer_count, array.buffers = shape.buffer_count, header.buffers
    array.child_count, array.children = shape.child_count, header.address + Header.size
    memory.fill(column.validity, sizes[0], 0xFF)
    memory.fill(column.values, (shape.buffers == Buffers.BITS).select(sizes[1], WORD))
    column.used = 0
