"""Finding the rows in an Arrow binary array, or in an iterable of buffers, without copying them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from rowcodec.errors import DecodeError
from rowcodec.jit import cpython
from rowcodec.jit.builtin import Binding, lazy_builtin
from rowcodec.jit.engine import Code
from rowcodec.jit.flow import c_int, call_library, diverted, for_range, leave, when
from rowcodec.jit.memory import ANY_ADDRESS, Span
from rowcodec.jit.pyobjects import (
    NONE,
    Object,
    bytes_of,
    has_type,
    is_contiguous_memoryview,
    memoryview_bytes,
    release,
    size_of,
    tuple_items,
)
from rowcodec.jit.pyscalars import make_int
from rowcodec.jit.values import WORD, lift
from rowcodec.kernels.arrow.physical import VIEW_SIZE
from rowcodec.kernels.faults import NotABuffer
from rowcodec.kernels.rows import Rows
from rowcodec.schema.arrow_types import plain_type, type_name
from rowcodec.schema.primitives import Kind, primitive_of
from rowcodec.schema.wording import shown

_ROWS_AT_ONCE = 65_536
_OFFSET_TYPES: dict[pa.DataType, np.dtype[Any]] = {
    pa.binary(): np.dtype(np.int32),
    pa.large_binary(): np.dtype(np.int64),
}


def is_arrow(rows: object) -> bool:
    return hasattr(rows, "__arrow_c_stream__") or hasattr(rows, "__arrow_c_array__")


def rows_of(rows: Any) -> Iterable[Rows]:
    if type(rows) is list and 0 < len(rows) <= _ROWS_AT_ONCE:
        return [_located(tuple(rows), 0)]
    if not is_arrow(rows):
        return _from_buffers(buffers_of(rows))
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        return _from_arrow(rows)
    return _from_arrow(
        pa.chunked_array(rows) if hasattr(rows, "__arrow_c_stream__") else pa.array(rows)
    )


def buffers_of(rows: Iterable[Any]) -> Iterator[Any]:
    if isinstance(rows, bytes | bytearray | memoryview | str) or not hasattr(rows, "__iter__"):
        raise NotABuffer(f"expected a list or an Arrow array of rows, got {shown(rows)}")
    # An iterator may yield one buffer again and again, with other bytes in it.
    return iter(rows) if isinstance(rows, Collection) else map(_as_it_is_now, rows)


def _as_it_is_now(row: Any) -> object:
    if type(row) is bytes or row is None:
        return row
    try:
        return memoryview(row).tobytes()
    except (TypeError, ValueError):
        return row  # to be refused with its index


def _from_arrow(column: pa.Array | pa.ChunkedArray) -> Iterator[Rows]:
    primitive = primitive_of(plain_type(column.type))
    if isinstance(column.type, pa.StructType):
        raise NotABuffer("expected an Arrow array of binary rows, got a table; pass its column")
    if primitive is None or primitive.kind not in (Kind.BINARY, Kind.FIXED_BINARY, Kind.NULL):
        raise NotABuffer(
            f"expected an Arrow array of binary rows, got one of {type_name(column.type)}"
        )
    first_row = 0
    # Other forms are copied, so only a few of their rows at a time.
    step = len(column) + 1 if column.type in _OFFSET_TYPES else _ROWS_AT_ONCE
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        for start in range(0, len(chunk), step):
            yield _ranges_in(chunk.slice(start, step), first_row + start)
        first_row += len(chunk)


def _ranges_in(array: pa.Array, first_row: int) -> Rows:
    is_read_in_place = array.type in _OFFSET_TYPES
    try:
        array.validate(full=not is_read_in_place)
    except (pa.ArrowInvalid, pa.ArrowIndexError) as error:
        raise DecodeError(f"the Arrow array of rows is invalid: {error}") from None
    if not is_read_in_place:
        array = _without_garbage(array).cast(pa.large_binary())
    (validity, offsets, data), start, count = array.buffers(), array.offset, len(array)
    dtype, present = _OFFSET_TYPES[array.type], None
    bounds = np.frombuffer(offsets, dtype, count + 1, start * dtype.itemsize).astype(
        np.int64, copy=False
    )
    if array.null_count:
        bits = np.frombuffer(validity, np.uint8)[start // 8 : (start + count) // 8 + 1]
        present = np.unpackbits(bits, bitorder="little")[start % 8 :][:count].view(bool)
    base, limit = (0, 0) if data is None else (data.address, data.size)
    return Rows(base, limit, bounds[:-1], bounds[1:], None, present, array, first_row)


def _without_garbage(array: pa.Array) -> pa.Array:
    """A null's view may hold anything, and Arrow's cast follows it."""
    if isinstance(array, pa.ExtensionArray):
        return _without_garbage(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return _without_garbage(array.dictionary).cast(pa.large_binary()).take(array.indices)
    if not pa.types.is_binary_view(array.type) or not array.null_count:
        return array
    _, views, *data = array.buffers()
    is_valid = array.is_valid()
    words = np.frombuffer(views, np.int64, 2 * len(array), VIEW_SIZE * array.offset)
    zeroed = words.reshape(-1, 2) * np.asarray(is_valid)[:, None]
    buffers = [is_valid.buffers()[1], pa.py_buffer(zeroed), *data]
    return pa.Array.from_buffers(array.type, len(array), buffers)


def _from_buffers(buffers: Iterator[Any]) -> Iterator[Rows]:
    first_row = 0
    while batch := tuple(islice(buffers, _ROWS_AT_ONCE)):
        yield _located(batch, first_row)
        first_row += len(batch)


def _located(buffers: tuple[Any, ...], first_row: int) -> Rows:
    exports: list[memoryview] = []
    count = len(buffers)
    starts, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    present = np.empty(count, bool)
    if (located := _locate((buffers, starts, ends, present, exports))) < count:
        raise NotABuffer(
            f"row {first_row + located}: expected bytes or another contiguous buffer, "
            f"got {shown(buffers[located])}"
        )
    return Rows(0, ANY_ADDRESS, starts, ends, None, present, (buffers, exports), first_row)


def _locate_buffers(owner: Object, job: Object) -> Object:
    """Note each buffer's addresses, and return how many there were before any that is not one."""
    buffers, *arrays, exports = (tuple_items(job)[WORD * index] for index in range(5))
    starts, ends, present = (array[cpython.ARRAY_DATA] for array in arrays)

    def note(data: Span) -> None:
        starts[index * WORD], ends[index * WORD] = data.start, data.start + data.size

    def export() -> None:
        note(Span(lift(0), 0))
        with when(buffer != NONE):
            view = call_library("PyMemoryView_FromObject", buffer)
            with when(view == 0):
                call_library("PyErr_Clear")
                leave(make_int(index))
            status = c_int(call_library("PyList_Append", exports, view))
            is_contiguous = is_contiguous_memoryview(view)
            note(memoryview_bytes(view))
            release(view)
            with when(status != 0):
                leave(0)
            with when(~is_contiguous):
                leave(make_int(index))

    with for_range(0, size_of(buffers)) as index:
        buffer = tuple_items(buffers)[index * WORD]
        (present + index).store((buffer != NONE).as_int(), 1)
        with diverted(export, rare=False) as other:
            other.jump_unless(has_type(buffer, bytes))
            note(bytes_of(buffer))
    return make_int(size_of(buffers))


def _bind() -> Binding:
    cpython.require_supported_platform()
    return Binding(Code(_locate_buffers, 2), np.zeros(0, np.int64), None)


_locate = lazy_builtin("locate", "", _bind)
