"""Arrow data to rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np
import pyarrow as pa

from rowcodec.drivers.encoder import ROW_TYPE
from rowcodec.drivers.tasks import (
    CACHE_BYTES,
    TASK_BYTES,
    rows_per_task,
    run_tasks,
    split,
    thread_count,
)
from rowcodec.errors import EncodeError
from rowcodec.jit.engine import Code, compiled
from rowcodec.jit.flow import FAILED
from rowcodec.jit.records import address_of
from rowcodec.jit.text import SPARE_BYTES
from rowcodec.kernels.arrow.batches import write_rows
from rowcodec.kernels.arrow.inputs import Columns, Input
from rowcodec.kernels.context import Context
from rowcodec.kernels.dictionary import stored_table
from rowcodec.kernels.faults import NoRoom, Reporter
from rowcodec.kernels.output import Measure, Output
from rowcodec.kernels.plan import Plan, nodes_of
from rowcodec.layout.frames import WORD, Layout
from rowcodec.schema.streams import stream_of
from rowcodec.schema.tree import Field, LayoutName, Struct, identity
from rowcodec.schema.wording import shown

_INPUTS_KEPT = 8
_SAMPLE_ROWS = 256
_STEADY = 1.05
"""Samples whose sizes are within this ratio stand for the rows between them."""


class _Kernels(NamedTuple):
    measure: Code | None
    """None if all rows have one size."""
    write: Code


class _Piece(NamedTuple):
    kernels: _Kernels
    columns: Columns
    start: int
    stop: int
    first_row: int
    size: int = 0
    """Its exact size as rows, once that is known."""
    shared: pa.Array | None = None
    """The whole batch's result, if its rows have one size and so can be placed in advance."""
    streams: bool = False


class _Variants:
    """The code for one input schema. Only columns that have nulls are tested for them.

    To bound the compiling, a batch with nulls in new places gets code that tests every column.
    """

    def __init__(self, source: Input) -> None:
        self.input = source
        self.first: tuple[int, _Kernels] | None = None
        self.general: _Kernels | None = None


class ArrowEncoder:
    def __init__(self, root: Field, layout: Layout, layout_name: LayoutName, header: bytes) -> None:
        self._root, self._layout, self._layout_name = root, layout, layout_name
        self._header, self._header_word = header, int.from_bytes(header, "little", signed=True)
        self._reporter = Reporter(EncodeError, nodes_of(root))
        self._node_count = len(self._reporter.nodes)
        self._stored = stored_table(self._plan([None] * self._node_count), searchable=True)
        self._variants: list[_Variants] = []

    def encode(self, data: Any, threads: int | None) -> pa.ChunkedArray:
        schema, batches = _batches_of(data, isinstance(self._root.type, Struct))
        variants, workers, chunks = self._variants_for(schema), thread_count(threads), []
        first_row = 0
        # A reader may be a generator that refills one buffer, so it is never read ahead.
        for group in ([batch] for batch in batches) if batches is data else [batches]:
            pieces = self._pieces(self._wholes(variants, group, first_row), workers)
            done = run_tasks(self._write, pieces, workers)
            first_row += sum(map(len, done))
            chunks += done
        return pa.chunked_array(chunks, ROW_TYPE)

    def encode_joined(self, table: pa.Table, first_row: int) -> tuple[pa.Buffer, pa.Buffer]:
        """One or more rows and then `SPARE_BYTES`, and their offsets, made on this thread.

        `first_row` is the index that messages give to the first row.
        """
        wholes = self._wholes(self._variants_for(table.schema), table.to_batches(), first_row)
        return self._write_joined(list(wholes))

    def _plan(self, forms: list[Any]) -> Plan:
        return Plan.of(identity(self._root), self._layout, self._layout_name, forms)

    def _variants_for(self, schema: pa.Schema) -> _Variants:
        for variants in self._variants:
            if variants.input.schema.equals(schema):
                return variants
        variants = _Variants(Input(self._root, self._node_count, schema))
        self._variants = [variants, *self._variants[: _INPUTS_KEPT - 1]]
        return variants

    def _kernels_for(self, variants: _Variants, columns: Columns) -> _Kernels:
        has_nulls = columns.table["validity"][: self._node_count] != 0
        pattern = int.from_bytes(has_nulls.tobytes())
        if variants.first is None:
            variants.first = pattern, self._compile(variants.input, has_nulls.tolist())
        covered, kernels = variants.first
        if not pattern & ~covered:
            return kernels
        if variants.general is None:
            variants.general = self._compile(variants.input, [True] * self._node_count)
        return variants.general

    def _compile(self, source: Input, has_nulls: list[bool]) -> _Kernels:
        forms = [
            attrs.evolve(form, has_nulls=True) if nulls else form
            for form, nulls in zip(source.forms, has_nulls, strict=True)
        ]
        static = self._plan(forms).root, bool(self._header)
        measure = compiled(write_rows, 5, *static, Measure) if self._layout.width is None else None
        return _Kernels(measure, compiled(write_rows, 5, *static, Output))

    def _wholes(
        self, variants: _Variants, batches: Iterable[pa.RecordBatch], first_row: int
    ) -> Iterator[_Piece]:
        for batch in filter(len, batches):
            if not batch.schema.equals(variants.input.schema):
                raise EncodeError(f"row {first_row}: a batch's schema differs from its stream's")
            columns = variants.input.columns_of(batch)
            yield _Piece(self._kernels_for(variants, columns), columns, 0, len(batch), first_row)
            first_row += len(batch)

    def _pieces(self, wholes: Iterable[_Piece], threads: int) -> Iterator[tuple[_Piece, float]]:
        total = 0.0
        for whole in wholes:
            if (count := whole.stop) <= _SAMPLE_ROWS:
                size = self._size(whole)
                yield whole._replace(size=size), size / TASK_BYTES
                continue
            row_size = self._size(whole._replace(stop=_SAMPLE_ROWS)) / _SAMPLE_ROWS
            most, total = rows_per_task(row_size), total + row_size * count
            whole = whole._replace(streams=total > CACHE_BYTES)
            if count > most and whole.kernels.measure is None:
                whole = whole._replace(shared=_blank_rows(count, self._size(whole)))
            for start, stop, share in split(count, most, threads):
                yield whole._replace(start=start, stop=stop), share

    def _size(self, piece: _Piece) -> int:
        if piece.kernels.measure is None:
            return (piece.stop - piece.start) * (len(self._header) + (self._layout.width or 0))
        return self._run(piece.kernels.measure, piece)

    def _estimate(self, piece: _Piece) -> int:
        """Measuring every row would take a quarter as long as writing it."""
        count = piece.stop - piece.start
        if count < 16 * _SAMPLE_ROWS or piece.kernels.measure is None:
            return self._size(piece)
        starts = range(piece.start, piece.stop - _SAMPLE_ROWS, count // 3)
        sizes = [self._size(piece._replace(start=at, stop=at + _SAMPLE_ROWS)) for at in starts]
        if max(sizes) > min(sizes) * _STEADY:
            return self._size(piece)
        return int(max(sizes) * _STEADY * count / _SAMPLE_ROWS)

    def _write(self, piece: _Piece) -> list[pa.Array]:
        if piece.shared is not None:
            return self._write_shared(piece, piece.shared)
        data, offsets = self._write_joined([piece])
        rows = data.slice(0, data.size - SPARE_BYTES)
        return [pa.Array.from_buffers(ROW_TYPE, piece.stop - piece.start, [None, offsets, rows])]

    def _write_joined(self, pieces: list[_Piece]) -> tuple[pa.Buffer, pa.Buffer]:
        count = capacity = size = 0
        for piece in pieces:
            count += piece.stop - piece.start
            capacity += piece.size or self._estimate(piece)
        offsets = pa.allocate_buffer(WORD * (count + 1))
        data = pa.allocate_buffer(capacity + SPARE_BYTES, resizable=True)
        ends, room = offsets.address, {"output": data.address, "capacity": capacity}
        try:
            for piece in pieces:
                size = self._run(piece.kernels.write, piece, ends, row_start=size, **room)
                ends += WORD * (piece.stop - piece.start)
        except NoRoom:
            if all(piece.size for piece in pieces):
                raise EncodeError("the Arrow data changed while it was being read") from None
            return self._write_joined([piece._replace(size=self._size(piece)) for piece in pieces])
        data.resize(size + SPARE_BYTES, shrink_to_fit=size * _STEADY**3 < capacity)
        return data, offsets

    def _write_shared(self, piece: _Piece, rows: pa.Array) -> list[pa.Array]:
        _, offsets, data = rows.buffers()
        start = self._size(piece._replace(start=0, stop=piece.start))
        room = {"output": data.address, "row_start": start, "capacity": start + self._size(piece)}
        self._run(piece.kernels.write, piece, offsets.address + WORD * piece.start, **room)
        return [] if piece.start else [rows]

    def _run(self, code: Code, piece: _Piece, offsets: int = 0, **output: int) -> int:
        nodes, stored = address_of(piece.columns.table), address_of(self._stored.table)
        context = Context.words(nodes=nodes, stored=stored, streams=piece.streams, **output)
        arguments = address_of(context), self._header_word, piece.start, piece.stop, offsets
        is_sample = code is piece.kernels.measure and piece.stop - piece.start <= _SAMPLE_ROWS
        size = code(*arguments, brief=is_sample)
        if size == FAILED:
            raise self._reporter.error_for(context.view(Context.dtype)[0], None, piece.first_row)
        return size


def _blank_rows(count: int, size: int) -> pa.Array:
    offsets, data = pa.allocate_buffer(WORD * (count + 1)), pa.allocate_buffer(size)
    np.frombuffer(offsets, np.int64)[[0, -1]] = 0, size
    return pa.Array.from_buffers(ROW_TYPE, count, [None, offsets, data])


def _batches_of(data: Any, is_struct: bool) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    if isinstance(data, pa.Array | pa.ChunkedArray):
        is_table = is_struct and isinstance(data.type, pa.StructType)
        if is_table and data.null_count:
            raise EncodeError("$: expected a struct in every row, got a null; call drop_null()")
        data = pa.Table.from_struct_array(data) if is_table else pa.table({"value": data})
    if isinstance(data, pa.RecordBatch):
        return data.schema, [data]
    if isinstance(data, pa.Table):
        return data.schema, data.to_batches()
    if not hasattr(data, "__arrow_c_stream__"):
        raise EncodeError(
            f"expected a table, a batch or an object with __arrow_c_stream__, got {shown(data)}; "
            "for Python objects use encode_many"
        )
    reader = stream_of(data, EncodeError)
    return reader.schema, reader
