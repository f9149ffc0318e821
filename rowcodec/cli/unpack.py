"""Streams a row file into another format."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rowcodec.cli import texts
from rowcodec.cli.formats import TEXT_FORMATS, compression_of, suffix_of
from rowcodec.cli.formulas import guard
from rowcodec.cli.options import InputError
from rowcodec.drivers.parallel import in_order
from rowcodec.files.writing.drafts import LocalDraft
from rowcodec.schema.arrow_types import child_fields, value_type, with_children

_GROUP_SIZE = 64 << 20
_TEXT_GROUP_SIZE = 4 << 20
# For each type that a format lacks, one that holds all its values.
_PARQUET_STAND_INS = {pa.date64(): pa.date32(), pa.time32("s"): pa.time32("ms")}
_ORC_STAND_INS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.null(): pa.string(),
    pa.string_view(): pa.string(),
    pa.binary_view(): pa.binary(),
    pa.date64(): pa.date32(),
}


def unpack(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    output: Path,
    format_name: str,
    *,
    overwrite: bool,
    raw_text: bool,
) -> list[str]:
    """Write the batches, and return notes on whatever the format could not keep as it was."""
    if not schema.names and format_name not in ("arrow", "ndjson"):
        raise InputError(
            f"{format_name} cannot hold rows that have no columns; use Arrow or NDJSON"
        )
    size = _TEXT_GROUP_SIZE if format_name in TEXT_FORMATS else _GROUP_SIZE
    tables = _grouped(schema, batches, size)
    compression = compression_of(output) if format_name in TEXT_FORMATS else None
    suffix = suffix_of(output)
    with _whole_or_nothing(output, overwrite) as path, pa.output_stream(path, compression) as sink:
        if format_name == "csv":
            return _write_csv(sink, schema, tables, "\t" if suffix == ".tsv" else ",", raw_text)
        if format_name == "ndjson":
            _write_lines(sink, tables, texts.json_lines)
            return _base64_notes(schema)
        if format_name == "parquet":
            from pyarrow.parquet import ParquetWriter

            return _write_tables(sink, schema, tables, ParquetWriter, _parquet_type)
        if format_name == "orc":
            return _write_orc(sink, schema, tables)
        if suffix == ".arrows":
            return _write_tables(sink, schema, tables, pa.ipc.new_stream, lambda kind: kind)
        # An IPC file has one dictionary for each column, which a stream of pages cannot promise.
        return _write_tables(sink, schema, tables, pa.ipc.new_file, value_type)


@contextmanager
def _whole_or_nothing(output: Path, overwrite: bool) -> Iterator[str]:
    draft = LocalDraft(str(output), overwrite, sync=False)
    try:
        yield draft.hidden_path
        draft.finish()
        draft.publish()
    finally:
        draft.discard()


def _grouped(schema: pa.Schema, batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Tables of about `size` bytes, since tiny row groups and stripes make poor files."""
    group, held = [], 0
    for batch in batches:
        group.append(batch)
        held += batch.get_total_buffer_size()
        if held >= size:
            yield pa.Table.from_batches(group, schema)
            group, held = [], 0
    if group:
        yield pa.Table.from_batches(group, schema)


def _write_lines(
    sink: pa.NativeFile, tables: Iterator[pa.Table], spell: Callable[[pa.RecordBatch], pa.Buffer]
) -> None:
    def spell_table(table: pa.Table) -> list[pa.Buffer]:
        return [spell(batch) for batch in table.to_batches() if len(batch)]

    for buffers in in_order(spell_table, tables, pa.cpu_count()):
        sink.writelines(buffers)


def _holds(kind: pa.DataType, test: Callable[[pa.DataType], bool]) -> bool:
    kind = value_type(kind)
    return test(kind) or any(_holds(child.type, test) for child in child_fields(kind))


def _base64_notes(schema: pa.Schema) -> list[str]:
    binary = (field for field in schema if _holds(field.type, texts.is_binary))
    return [f"column {field.name!r} has its bytes written as base64" for field in binary]


def _write_csv(
    sink: pa.NativeFile, schema: pa.Schema, tables: Iterator[pa.Table], delimiter: str, raw: bool
) -> list[str]:
    guarded: set[str] = set()

    def spell(batch: pa.RecordBatch) -> pa.Buffer:
        cells, quoted = [], []
        for name, values in zip(schema.names, map(texts.decoded, batch.columns), strict=True):
            kind, text = values.type, texts.plain_texts(values)
            is_text = texts.is_text(kind) or texts.is_binary(kind)
            cells.append(guard(text) if is_text and not raw else text)
            quoted.append(is_text or pa.types.is_nested(kind) or pa.types.is_interval(kind))
            if cells[-1] is not text:
                guarded.add(name)
        if not all(quoted) and all(cell.null_count for cell in cells):
            # Readers skip a row of bare delimiters, but take "" for a null number or date.
            bare, index = reduce(pc.and_, (cell.is_null() for cell in cells)), quoted.index(False)
            cells[index] = pc.if_else(bare, '""', cells[index])
        return texts.csv_lines(cells, quoted, delimiter)

    sink.write(spell(pa.record_batch([[name] for name in schema.names], schema.names)))
    _write_lines(sink, tables, spell)
    nested = (field for field in schema if _holds(field.type, pa.types.is_nested))
    return [
        *(f"column {field.name!r} is written as JSON text" for field in nested),
        *_base64_notes(schema),
        *(
            f"column {name!r} has text that a spreadsheet would run as a formula, "
            "so an apostrophe precedes it; see --raw-text"
            for name in schema.names
            if name in guarded
        ),
    ]


def _mapped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    kind = change(kind)
    if not pa.types.is_nested(kind) or pa.types.is_run_end_encoded(kind):
        return kind
    children = [child.with_type(_mapped(child.type, change)) for child in child_fields(kind)]
    return with_children(kind, children)


def _parquet_type(kind: pa.DataType) -> pa.DataType:
    kind = value_type(kind) if pa.types.is_run_end_encoded(kind) else kind
    if pa.types.is_timestamp(kind) and kind.unit == "s":
        return pa.timestamp("ms", kind.tz)
    return _PARQUET_STAND_INS.get(kind, kind)


def _orc_type(kind: pa.DataType) -> pa.DataType:
    kind = value_type(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return _orc_type(kind.storage_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("ns", kind.tz and "UTC")
    if pa.types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_fixed_size_binary(kind) and not pa.types.is_decimal(kind):
        return pa.binary()
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(kind.value_field)
    return _ORC_STAND_INS.get(kind, kind)


def _write_orc(sink: pa.NativeFile, schema: pa.Schema, tables: Iterator[pa.Table]) -> list[str]:
    from pyarrow.orc import ORCWriter

    lacking = ("time", "duration", "interval", "list_view", "large_list_view")
    for field in schema:
        if any(_holds(field.type, getattr(pa.types, f"is_{name}")) for name in lacking):
            raise InputError(f"column {field.name!r} is {field.type}, which ORC lacks; use Arrow")
    return _write_tables(sink, schema, tables, lambda sink, _: ORCWriter(sink), _orc_type)


def _write_tables(
    sink: pa.NativeFile,
    schema: pa.Schema,
    tables: Iterator[pa.Table],
    open_writer: Callable[[pa.NativeFile, pa.Schema], Any],
    stand_in: Callable[[pa.DataType], pa.DataType],
) -> list[str]:
    target = pa.schema([f.with_type(_mapped(f.type, stand_in)) for f in schema], schema.metadata)
    with open_writer(sink, target) as writer:
        # With no table at all, an ORC file would lack its schema.
        for table in chain([next(tables, schema.empty_table())], tables):
            if target != schema:
                table = pa.table([_recast(table[f.name], f) for f in target], schema=target)
            writer.write(table)
    return [
        f"column {old.name!r} is written as {new.type}, not {old.type}, with the same values"
        for old, new in zip(schema, target, strict=True)
        if old.type != new.type
    ]


def _recast(values: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    if pa.types.is_run_end_encoded(values.type):
        values = pc.run_end_decode(values)
    try:
        return values.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"column {field.name!r} does not fit {field.type}: {error}") from None
