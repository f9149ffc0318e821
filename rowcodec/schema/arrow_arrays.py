"""Seeing through the many forms of an Arrow array."""

from typing import Any

import numpy as np
import pyarrow as pa

from rowcodec.schema.primitives import VARIABLE, Kind, Primitive


def single_chunk(values: pa.ChunkedArray) -> pa.Array:
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()  # which copies


def plain_array(array: pa.Array) -> pa.Array:
    """The same values with no extension type or encoding. Views become large_binary."""
    if isinstance(array, pa.ExtensionArray):
        return plain_array(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return plain_array(array.dictionary).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        positions = array.offset + np.arange(len(array))
        return plain_array(array.values).take(np.searchsorted(array.run_ends, positions, "right"))
    if pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type):
        return array.cast(pa.large_binary())
    return array


def list_spans(array: pa.Array) -> tuple[Any, Any]:
    """Where each list or map of an array starts and stops in `array.values`."""
    if isinstance(array, pa.FixedSizeListArray):
        starts = (array.offset + np.arange(len(array))) * array.type.list_size
        return starts, starts + array.type.list_size
    offsets = np.asarray(array.offsets, np.int64) if len(array) else np.zeros(1, np.int64)
    if isinstance(array, pa.ListViewArray | pa.LargeListViewArray):
        return offsets[: len(array)], offsets[: len(array)] + np.asarray(array.sizes, np.int64)
    return offsets[:-1], offsets[1:]


def known_values(array: pa.Array, primitive: Primitive) -> tuple[bytes, ...]:
    """The bytes of each value but null in an array of a scalar type, in order."""
    array = plain_array(array)
    if primitive.kind is Kind.BOOL:
        return tuple(bytes([value]) for value in array.drop_null().to_pylist())
    return tuple(as_binary(array, primitive).drop_null().to_pylist())


def used_bytes(array: pa.Array, primitive: Primitive) -> pa.Array:
    """A binary array that holds the bytes of each value of a scalar array at least once."""
    return as_binary(used_values(array), primitive)


def as_binary(array: pa.Array, primitive: Primitive) -> pa.Array:
    if primitive.kind in VARIABLE:
        return array.cast(pa.large_binary())
    return array.view(pa.binary(primitive.width))


def used_values(array: pa.Array) -> pa.Array:
    """An array with no encoding that holds each value of this one at least once."""
    if isinstance(array, pa.RunEndEncodedArray):
        runs = array.values.slice(array.find_physical_offset(), array.find_physical_length())
        return used_values(runs)
    if isinstance(array, pa.ExtensionArray):
        return used_values(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return used_values(_taken(array.dictionary, array.indices.unique().drop_null()))
    return plain_array(array)


def _taken(array: pa.Array, positions: Any) -> pa.Array:
    try:
        is_coded = isinstance(array, pa.DictionaryArray)
        return (array if is_coded else plain_array(array)).take(positions)
    except pa.ArrowNotImplementedError:  # Hints that hold for more values are lossless too.
        return array


def child_arrays(array: pa.Array) -> list[pa.Array]:
    """The values of each child, but not those that lie under a null."""
    valid = np.flatnonzero(array.is_valid()) if array.null_count else None
    if isinstance(array, pa.StructArray):
        children = map(array.field, range(array.type.num_fields))
        return [child if valid is None else _taken(child, valid) for child in children]
    # Arrow's own flatten() fails on maps, and on some element types.
    starts, stops = (ends if valid is None else ends[valid] for ends in list_spans(array))
    if not len(starts):
        elements = array.values[:0]
    elif np.array_equal(starts[1:], stops[:-1]):
        elements = array.values[starts[0] : stops[-1]]
    else:
        sizes = stops - starts
        positions = np.arange(sizes.sum()) + np.repeat(stops - sizes.cumsum(), sizes)
        elements = _taken(array.values, positions)
    return child_arrays(elements) if isinstance(array, pa.MapArray) else [elements]
