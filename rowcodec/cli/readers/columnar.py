"""Reads Parquet, ORC and Arrow IPC files, which state their own types."""

from collections.abc import Callable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

import pyarrow as pa

from rowcodec.cli.options import Options
from rowcodec.cli.readers.merging import TEXT_TYPES, cast_exactly, merge
from rowcodec.cli.readers.source import Part, in_parallel, read_ahead

_PART_SIZE = 64 << 20
_SAMPLE_ROWS = 256
_MAX_PART_ROWS = 1 << 17
_TASKS_PER_THREAD = 16
_FEWEST_CODED_ROWS = 1 << 15
_MOST_CODED_BYTES = 1.1
"""For each value, which is about what a dictionary of 256 values takes."""
_CODED_ENCODINGS = frozenset({"PLAIN", "PLAIN_DICTIONARY", "RLE", "RLE_DICTIONARY", "BIT_PACKED"})


class ColumnarReader:
    """Reads any number of files of one format."""

    def __init__(self, format_name: str, options: Options) -> None:
        self._parts = _READERS[format_name]
        self._options = options
        self.schema = pa.schema([])

    @property
    def plan(self) -> pa.Schema:
        return self.schema

    def conclude(self) -> list[str]:
        return []

    def read(self, path: Path) -> Iterator[Part]:
        types = self._options.types
        for number, part in enumerate(self._parts(path)):
            table = part.table
            for name in types.keys() & set(table.column_names):
                index = table.column_names.index(name)
                table = table.set_column(index, name, cast_exactly(table[index], types[name], name))
            if number == 0:
                self.schema = merge([self.schema, table.schema], self._options.union)
            yield Part(table, part.progress)


def _parquet(path: Path) -> Iterator[Part]:
    import pyarrow.parquet as pq

    def open_file(unit: str, **options: Any) -> pq.ParquetFile:
        return pq.ParquetFile(
            pa.OSFile(str(path)),
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=unit,
            **options,
        )

    file = open_file(unit := "ns")
    # Spark's INT96 timestamps wrap around in nanoseconds, unless they lie between 1677 and 2262.
    legacy = [column.path for column in file.schema if column.physical_type == "INT96"]
    if legacy and not all(
        exact.cast(coarse.schema, safe=False).equals(coarse)
        for exact, coarse in zip(
            (pa.table(batch) for batch in file.iter_batches(columns=legacy)),
            (pa.table(batch) for batch in open_file("us").iter_batches(columns=legacy)),
            strict=True,
        )
    ):
        file = open_file(unit := "us")
    schema = file.schema_arrow
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    row_size = max((g.total_byte_size // g.num_rows for g in groups if g.num_rows), default=0)
    # Dictionaries make a row look smaller than it is once decoded.
    fixed = {field.name: field.type for field in schema if _is_fixed(field.type)}
    others = [name for name in schema.names if name not in fixed]
    decoded_size = sum(kind.bit_width for kind in fixed.values()) // 8
    if others and (sample := next(file.iter_batches(_SAMPLE_ROWS, columns=others), None)):
        decoded_size += sample.get_total_buffer_size() // len(sample)
    rows = min(_MAX_PART_ROWS, _PART_SIZE // max(row_size, decoded_size, 1) + 1)
    yield Part(schema.empty_table(), 0.0)
    if coded := _coded_texts(file, groups):
        file = open_file(unit, metadata=file.metadata, read_dictionary=coded)
    done = 0
    for batch in read_ahead(file.iter_batches(rows)):
        done += len(batch)
        yield Part(pa.Table.from_batches([batch]), done / file.metadata.num_rows)


def _coded_texts(file: Any, groups: list[Any]) -> list[int]:
    """The columns of text that are quicker to read, and to write, as their dictionaries' codes."""
    if file.metadata.num_rows < _FEWEST_CODED_ROWS * len(groups):
        return []  # A batch of dictionaries ends with its row group.
    texts = {field.name for field in file.schema_arrow if field.type in TEXT_TYPES}
    return [
        index
        for index, column in enumerate(file.schema)
        if column.name == column.path
        and column.name in texts
        and all(_is_coded(group.column(index)) for group in groups)
    ]


def _is_coded(chunk: Any) -> bool:
    is_small = chunk.total_uncompressed_size <= chunk.num_values * _MOST_CODED_BYTES
    return is_small and chunk.has_dictionary_page and _CODED_ENCODINGS.issuperset(chunk.encodings)


def _is_fixed(kind: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(kind) and not pa.types.is_null(kind))


def _orc(path: Path) -> Iterator[Part]:
    from pyarrow.orc import ORCFile

    file = ORCFile(str(path))

    names = file.schema.names
    # With few stripes, threads share each one's columns. ORC would take a name like a.b for a path.
    can_split = len(set(names)) == len(names) and all(map(str.isidentifier, names))
    shares = _TASKS_PER_THREAD * (pa.cpu_count() - 1) // max(file.nstripes, 1) if can_split else 1
    step = -(-len(names) // max(shares, 1)) or 1
    groups = [names[at : at + step] for at in range(0, len(names), step)]

    def read(task: tuple[int, list[str]]) -> pa.RecordBatch:
        stripe, columns = task
        return ORCFile(str(path)).read_stripe(stripe, columns if len(groups) > 1 else None)

    yield Part(file.schema.empty_table(), 0.0)
    batches = in_parallel(read, product(range(file.nstripes), groups))
    for stripe in range(file.nstripes):
        columns = [column for batch in islice(batches, len(groups)) for column in batch.columns]
        yield Part(pa.table(columns, schema=file.schema), (stripe + 1) / file.nstripes)


def _arrow(path: Path) -> Iterator[Part]:
    with pa.memory_map(str(path)) as source:
        is_file = source.read_at(6, 0) == b"ARROW1"
        if is_file:
            reader = pa.ipc.open_file(source)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(source)
        yield Part(reader.schema.empty_table(), 0.0)
        for count, batch in enumerate(batches, 1):
            batch.validate(full=True)  # these buffers come straight from the file
            done = count / reader.num_record_batches if is_file else source.tell() / source.size()
            yield Part(pa.Table.from_batches([batch]), done)


_READERS: dict[str, Callable[[Path], Iterator[Part]]] = {
    "parquet": _parquet,
    "orc": _orc,
    "arrow": _arrow,
}
