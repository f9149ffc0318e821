"""Reads NDJSON files: pyarrow parses the blocks that fit the known types, Python the others."""

import re
from collections.abc import Iterator
from contextlib import closing
from json import JSONDecodeError
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from rowcodec.cli.options import InputError, Options
from rowcodec.cli.readers import json_shape
from rowcodec.cli.readers.blocks import Block, TextFile, after_last_line, block_size
from rowcodec.cli.readers.columns import Column
from rowcodec.cli.readers.json_shape import Number, Shape
from rowcodec.cli.readers.readings import readings_of_strings, readings_of_type
from rowcodec.cli.readers.rounding import Digits
from rowcodec.cli.readers.source import Part, in_parallel
from rowcodec.schema.arrow_arrays import single_chunk

_BARE_NULL = rb"[\r\n}][ \t]*null"
_FEW_FIELDS = 64
_NATIVE_NUMBERS = (pa.int64(), pa.uint64(), pa.float64())


class NdjsonReader:
    """Reads any number of files. Their keys together are the columns."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._shape = Shape()
        self._schema = pa.schema([])
        self._native_schema: pa.Schema | None = None
        """The same, if pyarrow reads every type in it exactly."""
        self._has_objects = False
        self._size = 0
        self._strings: dict[str, Column] = {}

    @property
    def schema(self) -> pa.Schema:
        found = {name: column.reading.type for name, column in list(self._strings.items())}
        types = found | self._options.types
        return pa.schema({field.name: types.get(field.name, field.type) for field in self._schema})

    @property
    def plan(self) -> object:
        return self._schema, [column.plan for column in list(self._strings.values())]

    def conclude(self) -> list[str]:
        numbers = [note for shape in self._shape.walk() for note in shape.numbers.conclude()]
        # That a JSON string stays a string needs no note.
        dates = (column for column in self._strings.values() if column.reading.type != pa.string())
        return numbers + [note for column in dates for note in column.conclude()]

    def read(self, path: Path) -> Iterator[Part]:
        with closing(TextFile(path, self._options.encoding)) as file:
            head = self._learn(file.peek(1).head(after_last_line))
            yield Part(self._typed(head)[:0], 0.0)
            blocks, self._has_objects = file.blocks(block_size(self._size), self._cut), False
            for parsed in in_parallel(self._parse, blocks):
                yield from [parsed] if isinstance(parsed, Part) else self._parse_slowly(parsed)
            if not self._has_objects:
                raise InputError("the file is empty: it has no JSON object")
            if not self._schema.names:
                raise InputError("the JSON objects have no keys, so they make no columns")

    def _cut(self, data: bytearray) -> int:
        # A sparse record of ten bytes still takes a cell in every column.
        if self._size > _FEW_FIELDS:
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
            most = json_shape.MAX_CELLS // 2 // self._size
            if len(ends) > most:
                return int(ends[most]) + 1
        return after_last_line(data)

    def _parse(self, block: Block) -> Part | Block:
        """The block comes back if it needs Python, which takes its keys in the file's order."""
        table = self._parse_known(block)
        return block if table is None else Part(self._typed(table), block.progress)

    def _parse_slowly(self, block: Block) -> Iterator[Part]:
        for piece in block.pieces(self._cut):
            table = self._parse_known(piece)
            yield Part(self._typed(self._learn(piece) if table is None else table), block.progress)

    def _typed(self, table: pa.Table) -> pa.Table:
        if len(table):
            self._has_objects = True
        columns = [
            self._string_column(name).read(single_chunk(values))
            if values.type == pa.string()
            else values
            for name, values in zip(table.column_names, table.columns, strict=True)
        ]
        return pa.table(columns, table.column_names)

    def _string_column(self, name: str) -> Column:
        if name not in self._strings:
            options, kind = self._options, self._options.types.get(name)
            readings = readings_of_type(kind, options) if kind else readings_of_strings(options)
            self._strings.setdefault(name, Column(name, readings))
        return self._strings[name]

    def _parse_known(self, block: Block) -> pa.Table | None:
        """The block's rows, unless they hold something new or something that pyarrow may round."""
        schema = self._native_schema
        # Up to pyarrow 25, a bare null crashes the parser at the start of a block, or after its
        # last line end, and is elsewhere read as a row of nulls.
        if schema is None or not re.match(rb"\s*\{", block.data):
            return None
        if self._size > _FEW_FIELDS and self._cut(block.data) < after_last_line(block.data):
            return None  # It was cut before so many keys were known.
        data = block.data if block.data.endswith(b"\n") else block.data + b"\n"
        if not (digits := Digits.of(data)).is_ascii:
            block.require_utf8()
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
            )
        except pa.ArrowInvalid:
            return None
        if all(column.null_count for column in table.columns) and re.search(_BARE_NULL, data):
            return None
        return None if digits.may_be_rounded(table) else table

    def _learn(self, block: Block) -> pa.Table:
        if not (records := list(self._records(block))):
            return self._schema.empty_table()
        table = pa.Table.from_struct_array(self._shape.build(records))
        shapes = list(self._shape.walk())
        numbers = (shape.numbers.reading.type for shape in shapes if shape.kind is Number)
        is_exact = all(kind in _NATIVE_NUMBERS for kind in numbers)
        self._size, self._schema = len(shapes), table.schema
        self._native_schema = table.schema if is_exact else None
        return table

    def _records(self, block: Block) -> Iterator[dict[str, Any]]:
        block.require_utf8()
        for number, line in enumerate(block.data.splitlines()):
            if not line.strip():
                continue
            if line.lstrip().startswith(b"["):
                raise InputError(
                    f"line {block.line_at(0) + number} starts a JSON array, where NDJSON has "
                    "one object a line; convert the file with jq -c '.[]'"
                )
            try:
                record = json_shape.parse(line.decode())
                if type(record) is not dict:
                    raise ValueError(f"it holds {line[:60].decode(errors='ignore')}")
                if re.search(rb"\\u[dD]", line):
                    json_shape.source_text(record).encode()
                for name in self._options.types.keys() & record.keys():
                    if record[name] is not None and type(record[name]) is not str:
                        record[name] = json_shape.source_text(record[name])
            except (ValueError, RecursionError) as error:
                cause = str(error)
                if isinstance(error, UnicodeEncodeError):
                    cause = "a string holds half of a surrogate pair"
                if isinstance(error, JSONDecodeError):
                    cause = f"{error.msg} (column {error.colno}) in {error.doc[:60]!r}"
                raise InputError(
                    f"line {block.line_at(0) + number} is not one JSON object: {cause}"
                ) from None
            yield record
