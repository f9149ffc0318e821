"""Splits blocks of CSV into cells of text."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rowcodec.cli.options import InputError
from rowcodec.cli.readers.blocks import Block, block_size
from rowcodec.cli.readers.dialect import Dialect
from rowcodec.cli.readers.quotes import Oddity, first_bad_quote
from rowcodec.schema.arrow_arrays import single_chunk

_QUOTE_REMEDY = 'write a quote inside quotes as "", or give --escape or --delimiter'


def cells_of(block: Block, dialect: Dialect, found: Oddity) -> pa.RecordBatch:
    """The text of the block's named columns."""
    if Oddity.NOT_ASCII in found:
        block.require_utf8()
    # pyarrow lets a quote that is never closed swallow the rows after it.
    position = first_bad_quote(block.data, dialect.delimiter) if Oddity.QUOTES in found else None
    if position is not None:
        raise InputError(
            f"line {block.line_at(position)} has a quoted field that does not end at a closing "
            f"quote; {_QUOTE_REMEDY}"
        )
    refused = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(dialect.delimiter, "").strip():
            return "skip"
        refused.append(row)
        return "error"

    keys = [str(number) for number in range(len(dialect.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block.data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block.data) + 1, column_names=keys
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=len(keys) > 1,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=Oddity.GAPS in found or len(keys) == 1,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        if not refused:
            raise
        row = refused[0]
        match = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.text.encode()), block.data)
        line = block.line_at(match.start() if match else 0)
        raise InputError(
            f"line {line} should have {row.expected_columns} fields and has {row.actual_columns}: "
            f"{row.text[:60]!r}; mend it, or give --delimiter or --skip"
        ) from None
    arrays = list(map(single_chunk, table.columns))
    for number, (name, text) in enumerate(zip(dialect.names, arrays, strict=True), 1):
        if name is None and pc.match_substring_regex(text, r"\S").true_count:
            raise InputError(f"column {number} has values but no name; name it, or give --header")
    named = sum(name is not None for name in dialect.names)
    return pa.record_batch(arrays[:named], keys[:named])


def standardized(blocks: Iterator[Block], dialect: Dialect, escape: str | None) -> Iterator[Block]:
    """Rewrites padding and escapes, which block splitting cannot see through, on one core."""
    if (first := next(blocks, None)) is None:
        return
    current = first

    def lines() -> Iterator[str]:
        nonlocal current
        for current in chain([first], blocks):
            yield from io.StringIO(current.text(), newline="")

    def lines_before(count: int) -> int:
        return first.lines_before() + count

    done = 0
    reader = csv.reader(
        lines(),
        delimiter=dialect.delimiter,
        escapechar=escape,
        skipinitialspace=dialect.padded,
        strict=True,
    )
    while True:
        out = io.StringIO(newline="")
        writer = csv.writer(out, delimiter=dialect.delimiter)
        try:
            for row in reader:
                writer.writerow(row)
                if out.tell() >= block_size(len(row)):
                    break
        except csv.Error as error:
            line = lines_before(reader.line_num)
            raise InputError(f"line {line}: {error}; {_QUOTE_REMEDY}") from None
        if not out.tell():
            return
        yield Block(
            bytearray(out.getvalue(), "utf-8"), partial(lines_before, done), current.progress
        )
        done = reader.line_num
