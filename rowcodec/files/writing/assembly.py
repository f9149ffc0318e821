"""Putting a file together: tables become pages, and the index and the footer follow them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import attrs
import numpy as np
import pyarrow as pa

from rowcodec.drivers.arrow_encoder import ArrowEncoder
from rowcodec.drivers.parallel import in_order
from rowcodec.drivers.tasks import task_bytes, thread_count
from rowcodec.errors import BadOption
from rowcodec.files.format import (
    COMPRESSIONS,
    MAGIC,
    MAX_PAGE_ROWS,
    PAGE_ENTRY,
    ROW_LAYOUT,
    Bytes,
    Compression,
    Footer,
    Trailer,
)
from rowcodec.files.pages import Pages, build_pages, page_bounds
from rowcodec.files.statistics import entry_type, key_width
from rowcodec.files.writing.sink import Sink
from rowcodec.files.writing.storage import Storage
from rowcodec.files.writing.summaries import Summarizer
from rowcodec.kernels.arrow.physical import VIEW_SIZE
from rowcodec.kernels.faults import OutsideHint
from rowcodec.layout.rules import lay_out
from rowcodec.schema.tree import Field

_VIEWS_SAMPLED, _CODES_SAMPLED = 1024, 64
_LONG_VALUE = 256


@attrs.frozen
class Options:
    compression: Compression = None
    page_rows: int = 4096
    sample_rate: float = 0.001
    threads: int | None = None

    def __attrs_post_init__(self) -> None:
        if self.compression not in COMPRESSIONS:
            raise BadOption(f"compression must be one of {COMPRESSIONS}; got {self.compression!r}")
        if not isinstance(self.page_rows, int) or not 1 <= self.page_rows <= MAX_PAGE_ROWS:
            raise BadOption(f"page_rows must be from 1 to {MAX_PAGE_ROWS}; got {self.page_rows!r}")
        if not 0 <= self.sample_rate <= 1:
            raise BadOption(f"sample_rate must be from 0 to 1; got {self.sample_rate!r}")
        thread_count(self.threads)


class _Chunk(NamedTuple):
    table: pa.Table
    first_row: int
    """Its position in the caller's data, for errors."""


class _Encoded(NamedTuple):
    pages: Pages
    statistics: Bytes


class _Encoder:
    """Turns chunks into pages of one layout, with the dictionaries as they stand."""

    def __init__(self, storage: Storage, options: Options) -> None:
        root = storage.layouts[-1]
        layout = lay_out(root, ROW_LAYOUT)
        self.shape = storage.shape
        self._rows = ArrowEncoder(root, layout, ROW_LAYOUT, b"")
        self._summarize = Summarizer(root, layout)
        self._options = options

    def __call__(self, chunk: _Chunk) -> _Encoded:
        data, offset_buffer = self._rows.encode_joined(chunk.table, chunk.first_row)
        offsets = np.frombuffer(offset_buffer, np.int64)
        bounds = page_bounds(offsets, self._options.page_rows)
        pages = build_pages(data.address, offsets, bounds, self._options.compression)
        return _Encoded(pages, self._summarize(data.address, offsets, bounds))


class Assembly:
    def __init__(self, root: Field, storage: Storage, sink: Sink, options: Options) -> None:
        self._root, self._storage, self._sink, self._options = root, storage, sink, options
        self._encoder: _Encoder | None = None
        self._entries = bytearray()
        self._statistics = bytearray()
        sink.put(MAGIC)

    def mark(self) -> tuple[int, int]:
        return len(self._entries), len(self._statistics)

    def rewind(self, mark: tuple[int, int]) -> None:
        """Leave the pages added since `mark` out of the index."""
        del self._entries[mark[0] :], self._statistics[mark[1] :]

    def add(self, table: pa.Table, first_row: int = 0, is_last: bool = False) -> None:
        """Encode a table and queue its pages. Nothing refers to the table afterwards."""
        threads = thread_count(self._options.threads)
        if self._encoder is None:
            self._storage.guess(table, threads, is_last)
            self._encoder = _Encoder(self._storage, self._options)
        attempts = in_order(self._attempt, self._chunks(table, first_row), threads)
        try:
            # Only this thread revises the storage, so the file does not depend on timing.
            for chunk, encoder, encoded in attempts:
                is_stale = encoder.shape != self._encoder.shape
                if encoded is None or is_stale:
                    encoded = self._settle(chunk, table[chunk.first_row - first_row :])
                self._append(encoded)
        finally:
            attempts.close()

    def _chunks(self, table: pa.Table, first_row: int) -> Iterator[_Chunk]:
        budget = task_bytes(table.num_columns)
        step = min(max(budget * len(table) // max(size_of(table), 1), 1), MAX_PAGE_ROWS)
        if step > self._options.page_rows:
            step -= step % self._options.page_rows
        for start in range(0, len(table), step):
            yield _Chunk(table.slice(start, min(step, len(table) - start)), first_row + start)

    def _attempt(self, chunk: _Chunk) -> tuple[_Chunk, _Encoder, _Encoded | None]:
        encoder = self._encoder
        assert encoder is not None
        try:
            return chunk, encoder, encoder(chunk)
        except OutsideHint:
            return chunk, encoder, None

    def _settle(self, chunk: _Chunk, onward: pa.Table) -> _Encoded:
        assert self._encoder is not None
        while True:
            try:
                return self._encoder(chunk)
            except OutsideHint as error:
                if not self._storage.admit(chunk.table, error.column, onward):
                    raise
            self._encoder = _Encoder(self._storage, self._options)

    def _append(self, encoded: _Encoded) -> None:
        data, entries = encoded.pages
        entries["offset"] += self._sink.size
        entries["layout"] = len(self._storage.layouts) - 1
        self._storage.use_layout()
        self._sink.put(data)
        self._entries += entries.tobytes()
        self._statistics += encoded.statistics.tobytes()

    def finish(self, schema: pa.Schema, key: bytes) -> bytes:
        """Write the index, the footer and the checksums, and return the trailer."""
        entries = np.frombuffer(self._entries, PAGE_ENTRY)
        index_start = self._sink.size
        index = self._entries + self._statistics_by_column(len(entries))
        footer_start = index_start + len(index)
        layouts = tuple(layout.serialize().to_pybytes() for layout in self._storage.schemas())
        self._sink.put(index + Footer(key, schema.serialize().to_pybytes(), layouts).pack())
        return Trailer(
            rows=int(entries["rows"].sum()),
            pages=len(entries),
            index_start=index_start,
            footer_start=footer_start,
            body_size=self._sink.size,
            identity=self._sink.finish(),
            compression=COMPRESSIONS.index(self._options.compression),
        ).pack()

    def _statistics_by_column(self, pages: int) -> bytes:
        edges = np.cumsum([0, *(entry_type(key_width(f)).itemsize for f in self._root.children)])
        by_page = np.frombuffer(self._statistics, np.uint8).reshape(pages, edges[-1])
        return b"".join(by_page[:, start:end].tobytes() for start, end in pairwise(edges))


def size_of(table: pa.Table) -> int:
    """About how many bytes a table's values take."""
    measures = {
        position: _MEASURES[kind.id]
        for position, kind in enumerate(table.schema.types)
        if kind.id in _MEASURES
    }
    plain = [position for position in range(table.num_columns) if position not in measures]
    return int((table.select(plain) if measures else table).nbytes) + sum(
        measure(chunk)
        for position, measure in measures.items()
        for chunk in filter(len, table.column(position).chunks)
    )


def _size_of_dictionary(array: pa.DictionaryArray) -> int:
    """A row may hold its value in full."""
    values = pa.table({"values": array.dictionary})
    mean = size_of(values) // max(len(values), 1)
    if mean > _LONG_VALUE and len(values):  # Perhaps only because of a value that few rows have.
        rows = range(0, len(array), len(array) // _CODES_SAMPLED + 1)
        codes = (array.indices[row].as_py() for row in rows)
        used = (values.slice(code % len(values), 1) for code in codes if code is not None)
        mean = sum(map(size_of, used)) // len(rows)
    return len(array) * (mean + 1)


def _size_of_views(array: pa.Array) -> int:
    """For a slice of views, Arrow counts the text of the whole array."""
    start = array.offset * VIEW_SIZE
    lengths = np.ndarray(len(array), np.uint32, array.buffers()[1], start, (VIEW_SIZE,))
    return int((lengths[:: len(array) // _VIEWS_SAMPLED + 1].mean() + VIEW_SIZE) * len(array))


_MEASURES = {
    pa.string_view().id: _size_of_views,
    pa.binary_view().id: _size_of_views,
    pa.dictionary(pa.int8(), pa.string()).id: _size_of_dictionary,
}
