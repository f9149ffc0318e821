"""What a writer takes in: tables go straight to pages; records and small batches wait as rows."""

from __future__ import annotations

import dataclasses
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import attrs
import pyarrow as pa

from rowcodec.codec import Codec
from rowcodec.errors import EncodeError, SchemaError
from rowcodec.files.records import bare_schema, record_codec
from rowcodec.files.writing.assembly import Assembly, Options, size_of
from rowcodec.files.writing.categories import Categories
from rowcodec.files.writing.drafts import LocalDraft, RemoteDraft
from rowcodec.files.writing.sink import Sink
from rowcodec.files.writing.storage import Storage
from rowcodec.jit.cpython import require_supported_platform
from rowcodec.schema.from_arrow import root_from_arrow, schema_of
from rowcodec.schema.streams import stream_of
from rowcodec.schema.tree import Field, Struct
from rowcodec.schema.wording import shown

Draft = TypeVar("Draft", bound=LocalDraft | RemoteDraft)

_SMALL_BATCH_ROWS, _SMALL_BATCH_BYTES = 1024, 2**18
_HELD_ROWS, _HELD_BYTES = 16_384, 2**22


def _as_arrow(data: Any) -> pa.Table | pa.RecordBatchReader | None:
    if not hasattr(type(data), "__arrow_c_stream__"):
        return None
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    return data if isinstance(data, pa.Table) else stream_of(data, EncodeError)


def with_schema(data: Any, schema: Any, of_dicts: pa.Schema | None = None) -> tuple[Any, Any]:
    """The data, and `schema` or else the data's own: that of its first batch or record."""
    if schema is not None:
        return data, schema
    if (arrow := _as_arrow(data)) is not None:
        return arrow, arrow.schema
    is_many = isinstance(data, Iterable) and not (_is_record(data) or isinstance(data, Mapping))
    items = iter(data if is_many else [data])
    head = list(islice(items, 1))
    if head and (arrow := _as_arrow(head[0])) is not None:
        return chain([arrow], items), arrow.schema
    schema = type(head[0]) if head and _is_record(head[0]) else of_dicts
    if schema is None:
        raise SchemaError(
            f"expected Arrow data or instances of a record class, got {shown(data)}; pass a class "
            "or an Arrow schema as schema="
        )
    return chain(head, items), schema


def _is_record(value: object) -> bool:
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    return is_named_tuple or attrs.has(type(value)) or dataclasses.is_dataclass(type(value))


def _release(process: int, sink: Sink, draft: LocalDraft | RemoteDraft) -> None:
    if os.getpid() == process:
        sink.abandon()
        draft.discard()


class Intake(Generic[Draft]):
    """Fills a draft. Whoever makes one publishes the draft, and calls `end` in any case."""

    def __init__(
        self,
        schema: Any,
        options: Options,
        start_draft: Callable[[], Draft],
        earlier: Field | None = None,
    ) -> None:
        require_supported_platform()
        # An Arrow schema's hints are only a first guess, so waiting rows are stored without them.
        self._codec = None if isinstance(schema, pa.Schema) else record_codec(schema)
        root = root_from_arrow(schema) if self._codec is None else self._codec._root
        if self._codec and isinstance(self._codec._builder._source, pa.Schema | pa.DataType):
            self._codec = None
        assert isinstance(root.type, Struct)
        self.schema = bare_schema(schema_of(root))
        self._categories = Categories(root)
        self._record_types = root.type.cls, Mapping
        self._held: list[bytes] = []
        self._held_bytes = 0
        self._held_limit = _HELD_ROWS + -_HELD_ROWS % options.page_rows
        self._position = 0
        self._process = os.getpid()
        storage = Storage(root, options.sample_rate, earlier)
        self.draft = start_draft()
        self._sink = Sink(self.draft.write)
        self.end = weakref.finalize(self, _release, self._process, self._sink, self.draft)
        self._assembly = Assembly(root, storage, self._sink, options)

    def _holder(self) -> Codec[Any]:
        self._codec = self._codec or record_codec(self.schema)
        return self._codec

    def _require_open(self) -> None:
        if not self.end.alive:
            raise ValueError("this writer is closed")
        if os.getpid() != self._process:
            raise ValueError("a writer belongs to the process that made it; make one in each")
        self._sink.check()

    def write(self, data: Any, is_last: bool = False) -> None:
        self._require_open()
        held, count, size = self._held, len(self._held), self._held_bytes
        mark = self._assembly.mark()
        self._position = 0
        try:
            self._add(data, is_last)
        except BaseException:
            self._held, self._held_bytes = held[:count], size
            self._assembly.rewind(mark)
            raise

    def _add(self, data: Any, is_last: bool) -> None:
        if (arrow := _as_arrow(data)) is not None:
            self._add_arrow(arrow, is_last)
        elif isinstance(data, self._record_types) or not isinstance(data, Iterable):
            self._add_record(data)
        else:
            record_type = None
            for item in data:
                if type(item) is not record_type and (arrow := _as_arrow(item)) is not None:
                    self._add_arrow(arrow, is_last=False)
                else:
                    record_type = type(item)
                    self._add_record(item)

    def _add_record(self, record: Any) -> None:
        try:
            row = self._holder().encode(record)
        except EncodeError as error:
            raise EncodeError(f"row {self._position}: {error}") from error.__cause__
        self._hold([row], len(row))

    def _add_arrow(self, arrow: pa.Table | pa.RecordBatchReader, is_last: bool) -> None:
        if isinstance(arrow, pa.RecordBatchReader):
            for batch in arrow:
                self._add_arrow(pa.Table.from_batches([batch]), is_last=False)
            return
        self._categories.note(arrow)
        if len(arrow) and (
            is_last or len(arrow) >= _SMALL_BATCH_ROWS or size_of(arrow) >= _SMALL_BATCH_BYTES
        ):
            self._flush()
            self._assembly.add(arrow, self._position, is_last)
            self._position += len(arrow)
        else:
            self._add_small(arrow)

    def _add_small(self, table: pa.Table) -> None:
        try:
            rows = self._holder().encode_arrow(table, threads=1).to_pylist()
        except EncodeError as error:
            if not self._position:
                raise
            raise EncodeError(
                f"in the batch that starts at row {self._position}: {error}"
            ) from None
        self._hold(rows, sum(map(len, rows)))

    def _hold(self, rows: list[bytes], size: int) -> None:
        self._held += rows
        self._held_bytes += size
        self._position += len(rows)
        if len(self._held) >= self._held_limit or self._held_bytes >= _HELD_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._held:
            self._assembly.add(self._holder().decode_arrow(self._held, threads=1))
            self._held, self._held_bytes = [], 0

    def finish(self, key: bytes = b"") -> None:
        """Complete the draft."""
        self._require_open()
        self._flush()
        self.draft.write(memoryview(self._assembly.finish(self._categories.schema(), key)))
        self.draft.finish()
