"""Reads CSV files: pyarrow parses blocks into text, and `Column` gives the text its type."""

import enum
import threading
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rowcodec.cli.formats import suffix_of
from rowcodec.cli.formulas import unguard
from rowcodec.cli.options import InputError, Options
from rowcodec.cli.readers.blocks import Block, TextFile, after_last_line, block_size
from rowcodec.cli.readers.cells import cells_of, standardized
from rowcodec.cli.readers.columns import Column
from rowcodec.cli.readers.dialect import Dialect, sniff
from rowcodec.cli.readers.other_rows import (
    empty_rows,
    starts_with_numbers,
    total_rows,
    without_headers,
)
from rowcodec.cli.readers.quotes import Oddity, after_last_record, oddities
from rowcodec.cli.readers.readings import (
    DECIMAL_COMMA,
    readings_of_cells,
    readings_of_type,
)
from rowcodec.cli.readers.source import Part, in_parallel

_NULL_CELLS = 1 << 22


class _Role(enum.Enum):
    SAMPLE = enum.auto()
    """The first few records, read only to learn their types."""
    FIRST = enum.auto()
    LATER = enum.auto()


@attrs.frozen
class _Parsed:
    table: pa.Table
    progress: float
    has_apostrophes: bool
    empty_inside: int = 0
    empty_after: int = 0
    """Rows of bare delimiters at the block's end, which `table` lacks."""
    totals: list[str] = attrs.Factory(list)
    """The label of each row that may hold totals."""
    ends_in_totals: bool = False
    headers: int = 0


class CsvReader:
    """Reads any number of files. Columns of one name get one type."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._columns: dict[str, Column] = {}
        self._notes: dict[Path, list[str]] = {}
        self._readings = readings_of_cells(options)
        self._unguarded = False

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({name: column.reading.type for name, column in self._columns.items()})

    @property
    def plan(self) -> object:
        return [column.plan for column in self._columns.values()]

    def conclude(self) -> list[str]:
        notes = [f"{path}: {note}" for path, notes in self._notes.items() for note in notes]
        if self._unguarded:
            notes.append("removed the apostrophe that guards text such as '=1+1; see --raw-text")
        columns = self._columns.values()
        has_commas = any(column.reading.spelling == DECIMAL_COMMA for column in columns)
        return notes + [note for column in columns for note in column.conclude(has_commas)]

    def read(self, path: Path) -> Iterator[Part]:
        options = self._options
        with closing(TextFile(path, options.encoding)) as file:
            head = file.peek((options.skip or 0) + 8).text()
            dialect = sniff(head, options, suffix_of(path))
            file.take(dialect.start)
            self._notes[path] = notes = list(dialect.notes)
            names = self._restore(pa.array(filter(None, dialect.names), pa.string())).to_pylist()
            has_new_columns = not self._columns.keys() >= set(names)
            columns = [self._column(name, dialect) for name in names]
            blocks = self._blocks(file, dialect)
            first = list(islice(blocks, has_new_columns))
            cut = partial(after_last_record, delimiter=dialect.delimiter)
            samples, may_type = [block.head(cut) for block in first], threading.Event()

            def parse(task: tuple[Block, _Role]) -> _Parsed:
                block, role = task
                found = oddities(block.data, dialect.delimiter)
                cells = _Parsed(
                    cells_of(block, dialect, found), block.progress, Oddity.APOSTROPHES in found
                )
                if role is not _Role.SAMPLE:
                    may_type.wait()
                return self._typed(cells, dialect, columns, role is _Role.FIRST)

            # A sample gives the first types, while other threads already split their blocks.
            groups = {_Role.SAMPLE: samples, _Role.FIRST: first, _Role.LATER: blocks}
            tasks = ((block, role) for role, group in groups.items() for block in group)
            results = in_parallel(parse, tasks)
            try:
                list(islice(results, len(samples)))
                yield Part(self.schema.empty_table().select(names), 0.0)
            finally:
                may_type.set()
            yield from self._without_tail(results, notes)

    def _column(self, name: str, dialect: Dialect) -> Column:
        options = self._options
        if name not in self._columns:
            kind = options.types.get(name)
            readings = readings_of_type(kind, options) if kind else self._readings
            delimiter = None if options.decimal else dialect.delimiter
            self._columns[name] = Column(name, readings, in_csv=True, delimiter=delimiter)
        return self._columns[name]

    def _blocks(self, file: TextFile, dialect: Dialect) -> Iterator[Block]:
        size = block_size(len(dialect.names))
        if dialect.padded or self._options.escape:
            lines = file.blocks(size, after_last_line)
            return standardized(lines, dialect, self._options.escape)
        return file.blocks(size, partial(after_last_record, delimiter=dialect.delimiter))

    def _restore(self, text: pa.Array) -> pa.Array:
        restored = text if self._options.raw_text else unguard(text)
        if restored is not text:
            self._unguarded = True
        return restored

    def _typed(
        self, parsed: _Parsed, dialect: Dialect, columns: list[Column], is_first: bool
    ) -> _Parsed:
        if not starts_with_numbers(parsed.table, columns[0].name):
            parsed = self._without_other_rows(parsed, dialect, columns)
        arrays, nulls = [], self._options.nulls
        for column, text in zip(columns, parsed.table.columns, strict=True):
            if nulls:
                text = pc.if_else(pc.is_in(text, pa.array(nulls)), None, text)
            values = column.read(text)
            if is_first:
                column.note_twins(text, values)
            may_be_guarded = parsed.has_apostrophes and values.type == pa.string()
            arrays.append(self._restore(values) if may_be_guarded else values)
        return attrs.evolve(parsed, table=pa.table(arrays, [column.name for column in columns]))

    def _without_other_rows(
        self, parsed: _Parsed, dialect: Dialect, columns: list[Column]
    ) -> _Parsed:
        """Finds repeated headers, empty rows and totals, and drops those that are unwanted."""
        options, cells = self._options, parsed.table
        if dialect.has_numbers:
            cells = without_headers(cells, [column.name for column in columns])
        empty = empty_rows(cells)
        filled = np.flatnonzero(~empty)
        end = int(filled[-1]) + 1 if len(filled) else 0
        totals = total_rows(cells) if options.totals != "keep" else np.zeros_like(empty)
        unwanted = (empty & (options.empty_rows == "drop")) | (totals & (options.totals == "drop"))
        return _Parsed(
            cells[:end].filter(~unwanted[:end]) if unwanted.any() else cells[:end],
            parsed.progress,
            parsed.has_apostrophes,
            empty_inside=end - len(filled),
            empty_after=len(empty) - end,
            totals=cells.column(0).filter(totals).to_pylist() if totals.any() else [],
            ends_in_totals=bool(end and totals[end - 1]),
            headers=len(parsed.table) - len(cells),
        )

    def _without_tail(self, blocks: Iterator[_Parsed], notes: list[str]) -> Iterator[Part]:
        """Holds empty rows back until a filled one shows that they are not the file's tail."""
        choice = self._options.empty_rows
        inside = held = headers = 0
        totals: list[str] = []
        total_count, ends_in_totals = 0, False
        for parsed in blocks:
            yield_held = held if parsed.table.num_rows and choice is None else 0
            yield from _null_rows(parsed, yield_held)
            yield Part(parsed.table, parsed.progress)
            yield from _null_rows(parsed, parsed.empty_after if choice == "keep" else 0)
            inside += yield_held + parsed.empty_inside
            headers += parsed.headers
            held += parsed.empty_after - yield_held
            totals, total_count = parsed.totals or totals, total_count + len(parsed.totals)
            ends_in_totals = parsed.ends_in_totals if parsed.table.num_rows else ends_in_totals
        if self._options.totals == "drop":
            notes.append(f"dropped {total_count} rows of totals")
        elif ends_in_totals and total_count == 1:
            raise InputError(
                f"the last row, {totals[-1]!r}, may hold totals and not data; "
                "give --totals drop or --totals keep"
            )
        if headers:
            notes.append(f"dropped {headers} lines that repeat the header")
        if inside and choice is None:
            notes.append(f"kept {inside} empty rows as nulls; see --empty-rows")
        if held and choice is None:
            notes.append(f"dropped {held} empty rows at the end; see --empty-rows")


def _null_rows(like: _Parsed, count: int) -> Iterator[Part]:
    schema = like.table.schema
    step = max(_NULL_CELLS // len(schema), 1)
    for start in range(0, count, step):
        arrays = [pa.nulls(min(step, count - start), field.type) for field in schema]
        yield Part(pa.table(arrays, schema=schema), like.progress)
