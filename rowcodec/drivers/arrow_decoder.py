"""Rows to Arrow batches, for one choice of columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.drivers.tasks import CACHE_BYTES, rows_per_task, run_tasks, split, thread_count
from rowcodec.errors import DecodeError
from rowcodec.jit.engine import Code, compiled
from rowcodec.jit.flow import FAILED
from rowcodec.jit.records import address_of
from rowcodec.kernels.arrow.batches import read_rows
from rowcodec.kernels.arrow.outputs import (
    Column,
    Outputs,
    hand_over,
    is_filled,
    scale_up,
    unused_bytes,
)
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
_MEASURED_ROWS, _FEWEST_ESTIMATED, _MARGIN = 256, 2048, 1.2
_NODES, _STREAMS = (Context.offset_of(name) // WORD for name in ("nodes", "streams"))
_RANGES, _COLUMNS = Context.size // WORD, (Context.size + RowRanges.size) // WORD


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
        self._scratch_words = _COLUMNS + self._outputs.column_count * Column.size // WORD
        self._estimates = self._can_import and self._outputs.grows_only_in_bytes

        def kernel(sink: type) -> Code:
            return compiled(read_rows, 3, self._versions.cases, sink, allows_missing)

        self._measure = kernel(MeasuringSink) if self._outputs.forms[0].grows else None
        self._fill = kernel(ArrowSink)

    def to_table(self, parts: Iterable[Rows], threads: int | None) -> pa.Table:
        workers = thread_count(threads)
        if isinstance(parts, list) and len(parts) == 1 and parts[0].length <= _FEW_ROWS:
            batches = self.to_batches(parts[0])
        else:
            batches = run_tasks(
                lambda piece: self.to_batches(*piece), self._pieces(parts, workers), workers
            )
        table = pa.Table.from_batches(batches, self.schema)
        return _with_one_dictionary(table) if self._is_encoded else table

    def _pieces(
        self, parts: Iterable[Rows], threads: int
    ) -> Iterator[tuple[tuple[Rows, bool], float]]:
        size = 0.0
        for rows in parts:
            if rows.length <= _FEW_ROWS:
                yield (rows, False), rows.length / rows_per_task(0)
                continue
            sample = slice(None, None, rows.length // _SAMPLE_ROWS)
            row_size = float(np.mean(rows.ends[sample] - rows.starts[sample])) * self._share
            size += row_size * rows.length
            for start, stop, share in split(rows.length, rows_per_task(row_size), threads):
                yield (rows.part(start, stop), size > CACHE_BYTES), share

    def to_batches(self, rows: Rows, streams: bool = False) -> list[pa.RecordBatch]:
        """One batch, or more if the offsets or indices of one would overflow."""
        count = rows.length
        try:
            return [self._to_batch(rows, streams)]
        except TooManyRows:
            if count == 1:
                raise DecodeError(
                    f"{at_row('$', rows.first_row)}: its values overflow the offsets or indices "
                    "of their Arrow type; declare a large type or a wider index"
                ) from None
        halves = rows.part(0, count // 2), rows.part(count // 2, count)
        return [batch for half in halves for batch in self.to_batches(half, streams)]

    def _to_batch(self, rows: Rows, streams: bool) -> pa.RecordBatch:
        if self._estimates and rows.length >= _FEWEST_ESTIMATED:
            if (batch := self._by_estimate(rows, streams)) is not None:
                return batch
            self._estimates = False  # such data is likely to come again
        scratch, arguments = self._prepare(rows, streams)
        if self._measure is None or self._measure(*arguments) != FAILED:
            arena = self._allocate(arguments[0], rows)
            if self._fill(*arguments) != FAILED:
                if self._measure and not is_filled(scratch[_COLUMNS:]):
                    raise DecodeError("the rows changed while they were being read")
                return self._batch_in(arena)
        raise self._reporter.error_for(scratch[:_RANGES].view(Context.dtype)[0])

    def _by_estimate(self, rows: Rows, streams: bool) -> pa.RecordBatch | None:
        """Measuring every row takes a third as long as reading it. None if a sample misleads."""
        assert self._measure is not None
        sample = rows.sample(rows.length // _MEASURED_ROWS | 1)
        scratch, arguments = self._prepare(sample, streams)
        if self._measure(*arguments, brief=True) == FAILED:
            return None
        scale_up(scratch[_COLUMNS:], _MARGIN * rows.length / sample.length)
        scratch[_RANGES:_COLUMNS] = rows.words(self._version_count)
        try:
            arena = self._allocate(arguments[0], rows)
        except TooManyRows:
            return None
        is_read = self._fill(*arguments) != FAILED
        fits = is_read and unused_bytes(scratch[_COLUMNS:]) < arena.size // 4
        return self._batch_in(arena) if fits else None

    def _prepare(self, rows: Rows, streams: bool) -> tuple[NDArray[np.int64], tuple[int, ...]]:
        """A `Context`, a `RowRanges` and the columns, side by side; and a kernel's arguments."""
        scratch = np.zeros(self._scratch_words, np.int64)
        context = address_of(scratch)
        scratch[_NODES], scratch[_STREAMS] = context + _COLUMNS * WORD, streams
        scratch[_RANGES:_COLUMNS] = rows.words(self._version_count)
        return scratch, (context, context + _RANGES * WORD, self._versions.address)

    def _allocate(self, context: int, rows: Rows) -> pa.Buffer:
        columns = context + _COLUMNS * WORD
        arena = self._outputs.allocate(columns, rows.length, partial(_admit, rows))
        if arena is None:
            raise TooManyRows
        return arena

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
