"""Seeing through the many forms of an Arrow array."""

from typing import Any

import numpy as np
import pyarrow as pa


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
