"""Arrow data to rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import attrs
import pyarrow as pa

from rowcodec.drivers.parallel import rows_per_task, run_tasks
from rowcodec.errors import EncodeError
from rowcodec.jit.engine import Code, compiled
from rowcodec.jit.flow import FAILED
from rowcodec.jit.records import address_of
from rowcodec.jit.text import SPARE_BYTES
from rowcodec.kernels.arrow.batches import write_rows
from rowcodec.kernels.arrow.inputs import Columns, Input
from rowcodec.kernels.context import Context
from rowcodec.kernels.dictionary import stored_table
from rowcodec.kernels.faults import Reporter
from rowcodec.kernels.output import Measure, Output
from rowcodec.kernels.plan import Plan, identity, nodes_of
from rowcodec.layout.frames import WORD, Layout
from rowcodec.schema.tree import Field, LayoutName, Struct
from rowcodec.schema.wording import shown

ROW_TYPE = pa.large_binary()
_INPUTS_KEPT = 8
_SAMPLE_ROWS = 64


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
        pieces = self._pieces(self._variants_for(schema), batches)
        return pa.chunked_array(run_tasks(self._write, pieces, threads), ROW_TYPE)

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

    def _pieces(
        self, variants: _Variants, batches: Iterable[pa.RecordBatch]
    ) -> Iterator[tuple[_Piece, float]]:
        first_row = 0
        for batch in batches:
            if not (count := batch.num_rows):
                continue
            if not batch.schema.equals(variants.input.schema):
                raise EncodeError(f"row {first_row}: a batch's schema differs from its stream's")
            columns = variants.input.columns_of(batch)
            whole = _Piece(self._kernels_for(variants, columns), columns, 0, count, first_row)
            sample = min(count, _SAMPLE_ROWS)
            size = self._size(whole._replace(stop=sample)) if count > 1 else 0
            step = rows_per_task(size / sample)
            for start in range(0, count, step):
                stop = min(start + step, count)
                yield whole._replace(start=start, stop=stop), (stop - start) / step
            first_row += count

    def _size(self, piece: _Piece) -> int:
        if piece.kernels.measure is None:
            return (piece.stop - piece.start) * (len(self._header) + (self._layout.width or 0))
        return self._run(piece.kernels.measure, piece)

    def _write(self, piece: _Piece) -> list[pa.Array]:
        count, size = piece.stop - piece.start, self._size(piece)
        offsets, data = (
            pa.allocate_buffer(WORD * (count + 1)),
            pa.allocate_buffer(size + SPARE_BYTES),
        )
        size = self._run(piece.kernels.write, piece, data.address, size, offsets.address)
        return [pa.Array.from_buffers(ROW_TYPE, count, [None, offsets, data.slice(0, size)])]

    def _run(
        self, code: Code, piece: _Piece, output: int = 0, capacity: int = 0, offsets: int = 0
    ) -> int:
        context = Context.words(
            nodes=address_of(piece.columns.table),
            stored=address_of(self._stored.table),
            output=output,
            capacity=capacity,
        )
        size = code(address_of(context), self._header_word, piece.start, piece.stop, offsets)
        if size == FAILED:
            raise self._reporter.error_for(context.view(Context.dtype)[0], None, piece.first_row)
        return size


def _batches_of(data: Any, is_struct: bool) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    if isinstance(data, pa.Array | pa.ChunkedArray):
        is_table = is_struct and isinstance(data.type, pa.StructType) and not data.null_count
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
    reader = (
        data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
    )
    return reader.schema, reader
