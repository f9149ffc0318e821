"""Making a decoded batch's arrays one by one, for the trees that Arrow cannot import whole.

Those are very deep trees, and ones with dictionary or run-end types, whose rows hold plain values.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa

from rowcodec.jit.values import WORD
from rowcodec.kernels.arrow.outputs import Header
from rowcodec.kernels.arrow.physical import ArrowArray, Buffers, physical_of
from rowcodec.schema.arrow_types import child_fields, plain_type
from rowcodec.schema.primitives import integer_bounds
from rowcodec.schema.tree import Field, Scalar

DEEPEST_IMPORT = 64


class TooManyRows(Exception):
    """More rows, or more distinct values, than one array's index type can count."""


def is_encoded(arrow: pa.DataType) -> bool:
    return physical_of(arrow).buffers in (Buffers.DICTIONARY, Buffers.RUN_ENDS)


def rebuild(arena: pa.Buffer, root: Field, arrow: pa.DataType) -> pa.Array:
    return _Builder(arena).array(arena.address, root, arrow)


class _Builder:
    def __init__(self, arena: pa.Buffer) -> None:
        self._arena = arena

    def array(self, address: int, field: Field, arrow: pa.DataType) -> pa.Array:
        plain = plain_type(arrow)
        if isinstance(plain, pa.MapType):
            entries = pa.struct(child_fields(plain))
            children = [self._plain(self._child(address, 0), entries, field.children)]
            return _as_declared(self._around(address, plain, children), field, arrow)
        storage = getattr(plain, "storage_type", plain)
        return _as_declared(self._plain(address, storage, field.children), field, arrow)

    def _plain(self, address: int, arrow: pa.DataType, fields: tuple[Field, ...]) -> pa.Array:
        children = [
            self.array(self._child(address, index), field, child.type)
            for index, (field, child) in enumerate(zip(fields, child_fields(arrow), strict=True))
        ]
        return self._around(address, arrow, children)

    def _child(self, address: int, index: int) -> int:
        return ctypes.c_int64.from_address(address + Header.size + index * WORD).value

    def _around(self, address: int, arrow: pa.DataType, children: list[pa.Array]) -> pa.Array:
        base = self._arena.address
        header = np.frombuffer(self._arena, Header.dtype, 1, address - base)[0]
        array = np.frombuffer(self._arena, ArrowArray.dtype, 1, address - base)[0]
        buffers = [
            self._arena.slice(start - base, size) if start else None
            for start, size in zip(
                header["buffers"][:3].tolist(), header["sizes"].tolist(), strict=False
            )
        ]
        if pa.types.is_null(arrow):
            return pa.nulls(array["length"])
        count = array["buffer_count"]
        return pa.Array.from_buffers(arrow, array["length"], buffers[:count], children=children)


def _as_declared(plain: pa.Array, field: Field, arrow: pa.DataType) -> pa.Array:
    if isinstance(arrow, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(arrow, _as_declared(plain, field, arrow.storage_type))
    if isinstance(arrow, pa.DictionaryType):
        return _dictionary_encoded(plain, field, arrow)
    if isinstance(arrow, pa.RunEndEncodedType):
        return _run_end_encoded(plain, field, arrow)
    return plain


def _counted(numbers: Any, largest: int, arrow: pa.DataType) -> pa.Array:
    if largest > integer_bounds(arrow.byte_width, pa.types.is_signed_integer(arrow))[1]:
        raise TooManyRows
    return pa.array(numbers).cast(arrow)


def _codes(plain: pa.Array, first: pa.Array | None = None) -> tuple[pa.Array, pa.Array]:
    """Indices and distinct values, after those in `first`. Nested values all count as distinct."""
    buffers, width, _ = physical_of(plain.type)
    if buffers not in (Buffers.BITS, Buffers.FIXED, Buffers.BYTES, Buffers.VIEWS):
        return pa.array(np.arange(len(plain)), mask=np.asarray(plain.is_null())), plain
    both = plain if first is None else pa.concat_arrays([first, plain])
    # As bytes, so that -0.0 and each NaN stay as they are.
    comparable = both.view(pa.binary(width)) if buffers is Buffers.FIXED else both
    encoded = comparable.dictionary_encode()
    return encoded.indices[len(both) - len(plain) :], encoded.dictionary.view(plain.type)


def _known_array(field: Field, arrow: pa.DataType) -> pa.Array | None:
    if not isinstance(field.type, Scalar) or not field.type.known or pa.types.is_boolean(arrow):
        return None
    buffers, width, _ = physical_of(arrow)
    if buffers is Buffers.FIXED:
        return pa.array(field.type.known, pa.binary(width)).view(arrow)
    return pa.array(field.type.known, arrow)


def _dictionary_encoded(plain: pa.Array, field: Field, arrow: pa.DictionaryType) -> pa.Array:
    indices, values = _codes(plain, _known_array(field, plain.type))
    indices = _counted(indices, len(values) - 1, arrow.index_type)
    values = _as_declared(values, field, arrow.value_type)
    return pa.DictionaryArray.from_arrays(indices, values, ordered=arrow.ordered, safe=False)


def _run_end_encoded(plain: pa.Array, field: Field, arrow: pa.RunEndEncodedType) -> pa.Array:
    indices, values = _codes(plain)
    codes = np.asarray(indices.fill_null(-1))
    starts = np.flatnonzero(np.diff(codes, prepend=-2))
    if values is plain or physical_of(plain.type).buffers is Buffers.VIEWS:
        starts, values = np.arange(len(plain)), plain  # Arrow has no `take` for some of these
    else:
        values = plain.take(starts)
    ends = _counted(
        np.append(starts[1:], len(plain))[: len(starts)], len(plain), arrow.run_end_type
    )
    children = [ends, _as_declared(values, field, arrow.value_type)]
    return pa.RunEndEncodedArray.from_buffers(arrow, len(plain), [None], children=children)
