"""Rows of one size, side by side in memory, seen as a structured array with no copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.kernels.versions import Version
from rowcodec.layout.frames import ArrayFrame, Layout, RowFrame
from rowcodec.schema.numpy_types import NAT, dtype_of
from rowcodec.schema.primitives import TEMPORAL, Kind
from rowcodec.schema.tree import Field, Scalar

Grid = NDArray[np.uint8]
"""Bytes, of which the last axis holds one value."""


class _NeedsDecoding(Exception):
    """The rows are not an array as they lie. If they are damaged, the decoder will say how."""


def view_of(
    rows: Any, version: Version, names: Sequence[str], routes: Sequence[Sequence[int]]
) -> NDArray[Any] | None:
    """A read-only array of the fields at these routes, if the rows allow one."""
    root, layout, header = version.match.wanted, version.layout, version.header
    try:
        grid = _grid_of(rows)
        if (
            not isinstance(layout.frame, RowFrame)
            or grid.shape[1] < len(header) + layout.frame.size
        ):
            return None
        members = _members(root, layout, routes, grid[:, len(header) :])
    except _NeedsDecoding:
        return None
    if (
        header
        and (grid[:, : len(header)].view(np.uint64) != int.from_bytes(header, "little")).any()
    ):
        return None
    members = [(dtype, offset + len(header)) for dtype, offset in members]
    array: NDArray[Any] = np.ndarray(len(grid), _record(names, members, grid.shape[1]), grid)
    array.flags.writeable = False
    return array


def _grid_of(rows: Any) -> Grid:
    if isinstance(rows, pa.ChunkedArray) and rows.num_chunks == 1:
        rows = rows.chunk(0)
    if not isinstance(rows, pa.Array) or not len(rows) or rows.null_count:
        raise _NeedsDecoding
    if pa.types.is_fixed_size_binary(rows.type):
        size = rows.type.byte_width
        start = rows.offset * size
    elif isinstance(rows, pa.BinaryArray | pa.LargeBinaryArray):
        word = np.dtype(np.int32 if isinstance(rows, pa.BinaryArray) else np.int64)
        offsets = np.frombuffer(rows.buffers()[1], word, len(rows) + 1, rows.offset * word.itemsize)
        start, size = int(offsets[0]), int(offsets[1]) - int(offsets[0])
        if (np.diff(offsets) != size).any():
            raise _NeedsDecoding
    else:
        raise _NeedsDecoding
    data = rows.buffers()[-1]
    if data is None or size <= 0 or not 0 <= start <= data.size - len(rows) * size:
        raise _NeedsDecoding
    return np.frombuffer(data, np.uint8, len(rows) * size, start).reshape(-1, size)


def _record(
    names: Sequence[str], members: Sequence[tuple[np.dtype[Any], int]], size: int
) -> np.dtype[Any]:
    formats, offsets = [dtype for dtype, _ in members], [offset for _, offset in members]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def _members(
    struct: Field, layout: Layout, routes: Sequence[Sequence[int]], grid: Grid
) -> list[tuple[np.dtype[Any], int]]:
    """The type and offset of each of these fields of a struct, once its values are checked."""
    frame = layout.frame
    if not isinstance(frame, RowFrame):
        raise _NeedsDecoding
    members = []
    for position, *rest in routes:
        field, inner = struct.children[position], layout.children[position]
        slot = frame.slots[position]
        if inner.width is None:
            raise _NeedsDecoding
        cells = grid[..., slot.offset : slot.offset + inner.width]
        if rest:
            ((dtype, offset),) = _members(field, inner, [rest], cells)
        else:
            dtype, offset = _checked(field, inner, cells), 0
        members.append((dtype, slot.offset + offset))
    null_bits = (frame.slots[route[0]].null_bit for route in routes)
    _require_clear(grid, [bit for bit in null_bits if bit is not None])
    return members


def _checked(field: Field, layout: Layout, grid: Grid) -> np.dtype[Any]:
    """The type of an inline field, once its values are checked."""
    if isinstance(field.type, Scalar):
        return _checked_scalar(field.type, grid)
    frame = layout.frame
    if not layout.width:
        raise _NeedsDecoding
    if isinstance(frame, ArrayFrame) and frame.length and frame.stride:
        end = frame.length * frame.stride
        if grid[..., end:].any():
            raise _NeedsDecoding
        cells = grid[..., :end].reshape(*grid.shape[:-1], frame.length, frame.stride)
        element = _checked(field.children[0], layout.children[0], cells)
        if element.subdtype and element.itemsize != frame.stride:
            raise _NeedsDecoding
        return np.dtype((element.base, (frame.length, *element.shape)))
    members = _members(field, layout, [[i] for i in range(len(field.children))], grid)
    return _record([child.name for child in field.children], members, layout.width)


def _checked_scalar(scalar: Scalar, grid: Grid) -> np.dtype[Any]:
    primitive = scalar.primitive
    dtype = dtype_of(primitive)
    if dtype is None or dtype.itemsize != primitive.width:
        raise _NeedsDecoding
    if scalar.narrowed is not None or scalar.known is not None:
        raise _NeedsDecoding
    if primitive.kind is Kind.BOOL or primitive.kind in TEMPORAL:
        numbers = grid if primitive.kind is Kind.BOOL else grid.view(np.int64)
        least, greatest = primitive.bounds
        if int(numbers.min()) < max(least, NAT + 1) or int(numbers.max()) > greatest:
            raise _NeedsDecoding
    return dtype


def _require_clear(grid: Grid, bits: Sequence[int]) -> None:
    masks: dict[int, int] = {}
    for bit in bits:
        masks[bit // 8] = masks.get(bit // 8, 0) | 1 << bit % 8
    if any((grid[..., byte] & mask).any() for byte, mask in masks.items()):
        raise _NeedsDecoding
