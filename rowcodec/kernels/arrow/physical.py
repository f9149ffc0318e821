"""How Arrow lays out each type's buffers, and the C data interface through which they pass."""

from __future__ import annotations

import enum
from typing import NamedTuple

import pyarrow as pa

from rowcodec.jit.records import Record, Word
from rowcodec.schema.arrow_types import list_size

VIEW_SIZE, VIEW_INLINE = 16, 12
"""A view holds a length, and then a short value itself, or a long one's prefix and place."""


class Buffers(enum.IntEnum):
    """What an array has besides its validity bitmap."""

    NULL = 0
    BITS = enum.auto()
    FIXED = enum.auto()
    BYTES = enum.auto()
    VIEWS = enum.auto()
    STRUCT = enum.auto()
    LIST = enum.auto()
    LIST_VIEW = enum.auto()
    FIXED_LIST = enum.auto()
    DICTIONARY = enum.auto()
    RUN_ENDS = enum.auto()


class Physical(NamedTuple):
    buffers: Buffers
    width: int = 0
    """Bytes in a value, an offset or an index; for a fixed-size list, its length."""
    signed: bool = True


_BY_TYPE_ID = {
    pa.null().id: Physical(Buffers.NULL),
    pa.bool_().id: Physical(Buffers.BITS),
    pa.string().id: Physical(Buffers.BYTES, 4),
    pa.binary().id: Physical(Buffers.BYTES, 4),
    pa.large_string().id: Physical(Buffers.BYTES, 8),
    pa.large_binary().id: Physical(Buffers.BYTES, 8),
    pa.string_view().id: Physical(Buffers.VIEWS, VIEW_SIZE),
    pa.binary_view().id: Physical(Buffers.VIEWS, VIEW_SIZE),
    pa.struct([]).id: Physical(Buffers.STRUCT),
    pa.list_(pa.null()).id: Physical(Buffers.LIST, 4),
    pa.map_(pa.int8(), pa.null()).id: Physical(Buffers.LIST, 4),
    pa.large_list(pa.null()).id: Physical(Buffers.LIST, 8),
    pa.list_view(pa.null()).id: Physical(Buffers.LIST_VIEW, 4),
    pa.large_list_view(pa.null()).id: Physical(Buffers.LIST_VIEW, 8),
}


def storage_type(arrow: pa.DataType) -> pa.DataType:
    while isinstance(arrow, pa.BaseExtensionType):
        arrow = arrow.storage_type
    return arrow


def physical_of(arrow: pa.DataType) -> Physical:
    arrow = storage_type(arrow)
    if isinstance(arrow, pa.DictionaryType):
        index = arrow.index_type
        return Physical(Buffers.DICTIONARY, index.byte_width, pa.types.is_signed_integer(index))
    if isinstance(arrow, pa.RunEndEncodedType):
        return Physical(Buffers.RUN_ENDS, arrow.run_end_type.byte_width)
    if (size := list_size(arrow)) is not None:
        return Physical(Buffers.FIXED_LIST, size)
    return _BY_TYPE_ID.get(arrow.id) or Physical(Buffers.FIXED, arrow.byte_width)


class ArrowArray(Record):
    length = Word()
    null_count = Word()
    offset = Word()
    buffer_count = Word()
    child_count = Word()
    buffers = Word()
    children = Word()
    dictionary = Word()
    release = Word()
    private_data = Word()
