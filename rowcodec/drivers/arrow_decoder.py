"""Rows to Arrow batches, for one choice of columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from rowcodec.drivers.tasks import rows_per_task, run_tasks, thread_count
from rowcodec.errors import DecodeError
from rowcodec.jit.engine import Code, compiled
from rowcodec.jit.flow import FAILED
from rowcodec.jit.records import address_of
from rowcodec.kernels.arrow.batches import read_rows
from rowcodec.kernels.arrow.outputs import Column, Outputs, hand_over, is_filled
from rowcodec.kernels.arrow.rebuild import DEEPEST_IMPORT, TooManyRows, is_encoded, rebuild
from rowcodec.kernels.arrow.sink import ArrowSink, MeasuringSink
from rowcodec.kernels.context import Context
from rowcodec.kernels.faults import Reporter, at_row
from rowcodec.kernels.plan import nodes_of
from rowcodec.kernels.rows import RowRanges, Rows
from rowcodec.kernels.versions import Version, VersionTable
from rowcodec.layout.frames import WORD
from rowcodec.schema.hints import without_hints
from rowcodec.schema.tree import Field, LayoutName, Struct

_SAMPLE_ROWS, _FEW_ROWS = 64, 1024
_MOST_EXPANSION = 1024
_RANGES, _COLUMNS = Context.size, Context.size + RowRanges.size


class ArrowDecoder:
    def __init__(
        self,
        root: Field,
        versions: Sequence[Version],
        layout_name: LayoutName,
        allows_missing: bool,
        share: float,
    ) -> None:
        """`share` is the part of each row that these columns are taken to be."""
        nodes = nodes_of(root)
        self._root, self._share, self._version_count = root, share, len(versions)
        self._outputs = Outputs(nodes)
        plans = [version.plan(layout_name, self._outputs.forms) for version in versions]
        self._versions = VersionTable(versions, plans)
        self._reporter = Reporter(DecodeError, nodes, headers=self._versions.headers)
        plain = without_hints(root.arrow)
        self._type = plain.type
        self._is_struct = isinstance(root.type, Struct)
        fields = list(plain.type) if self._is_struct else [plain.with_name("value")]
        self.schema = pa.schema(fields, root.arrow.metadata if self._is_struct else None)
        self._is_encoded = any(is_encoded(node.field.arrow.type) for node in nodes)
        self._can_import = not self._is_encoded and self._outputs.depth <= DEEPEST_IMPORT
        self._scratch_words = (_COLUMNS + self._outputs.column_count * Column.size) // WORD

        def kernel(sink: type) -> Code:
            return compiled(read_rows, 3, self._versions.cases, sink, allows_missing)

        self._measure = kernel(MeasuringSink) if self._outputs.forms[0].grows else None
        self._fill = kernel(ArrowSink)

    def to_table(self, parts: Iterable[Rows], threads: int | None) -> pa.Table:
        workers = thread_count(threads)
        if isinstance(parts, list) and len(parts) == 1 and parts[0].length <= _FEW_ROWS:
            batches = self.to_batches(parts[0])
        else:
            batches = run_tasks(self.to_batches, self._pieces(parts), workers)
        table = pa.Table.from_batches(batches, self.schema)
        return _with_one_dictionary(table) if self._is_encoded else table

    def _pieces(self, parts: Iterable[Rows]) -> Iterator[tuple[Rows, float]]:
        for rows in parts:
            if rows.length <= _FEW_ROWS:
                yield rows, rows.length / rows_per_task(0)
                continue
            sample = slice(None, None, rows.length // _SAMPLE_ROWS)
            step = rows_per_task(np.mean(rows.ends[sample] - rows.starts[sample]) * self._share)
            for start in range(0, rows.length, step):
                piece = rows.part(start, start + step)
                yield piece, piece.length / step

    def to_batches(self, rows: Rows) -> list[pa.RecordBatch]:
        """One batch, or more if the offsets or indices of one would overflow."""
        count = rows.length
        try:
            return [self._to_batch(rows)]
        except TooManyRows:
            if count == 1:
                raise DecodeError(
                    f"{at_row('$', rows.first_row)}: its values overflow the offsets or indices "
                    "of their Arrow type; declare a large type or a wider index"
                ) from None
        return self.to_batches(rows.part(0, count // 2)) + self.to_batches(
            rows.part(count // 2, count)
        )

    def _to_batch(self, rows: Rows) -> pa.RecordBatch:
        scratch = np.zeros(self._scratch_words, np.int64)
        address = address_of(scratch)
        scratch[0] = address + _COLUMNS  # Context.nodes
        scratch[_RANGES // WORD : _COLUMNS // WORD] = rows.words(self._version_count)
        arguments = address, address + _RANGES, self._versions.address
        if self._measure is None or self._measure(*arguments) != FAILED:
            arena = self._outputs.allocate(address + _COLUMNS, rows.length, partial(_admit, rows))
            if arena is None:
                raise TooManyRows
            if self._fill(*arguments) != FAILED:
                if self._measure and not is_filled(scratch[_COLUMNS // WORD :]):
                    raise DecodeError("the rows changed while they were being read")
                return self._batch_in(arena)
        raise self._reporter.error_for(scratch[: _RANGES // WORD].view(Context.dtype)[0])

    def _batch_in(self, arena: pa.Buffer) -> pa.RecordBatch:
        if not self._can_import:
            array = rebuild(arena, self._root, self._type)
        elif self._is_struct:
            return pa.RecordBatch._import_from_c(hand_over(arena), self.schema)
        else:
            array = pa.Array._import_from_c(hand_over(arena), self._type)
        columns = [array.field(i) for i in range(len(self.schema))] if self._is_struct else [array]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)


def _admit(rows: Rows, size: int) -> None:
    """Lists of codes, or null fixed-size lists, can make a few bytes stand for terabytes."""
    if rows.length > 1:
        raise TooManyRows
    stored = int((rows.ends - rows.starts).sum())
    if size > stored * _MOST_EXPANSION:
        raise DecodeError(
            f"{at_row('$', rows.first_row)}: its {stored:,} bytes would expand to {size:,} as "
            "Arrow arrays, which is past the limit; read fewer columns, or decode it to objects"
        )


def _with_one_dictionary(table: pa.Table) -> pa.Table:
    try:
        return table.unify_dictionaries()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return table  # too many values for the index type, or values that Arrow cannot compare
