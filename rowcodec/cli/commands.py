"""The commands, their options, and how they end."""

import codecs
import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click
import pyarrow as pa

import rowcodec
from rowcodec.cli import describe
from rowcodec.cli.formats import SUFFIXES, format_of, suffix_of
from rowcodec.cli.options import InputError, Options
from rowcodec.cli.pack import Inputs, pack
from rowcodec.cli.terminal import progress, say, warn
from rowcodec.cli.texts import json_lines
from rowcodec.cli.unpack import unpack
from rowcodec.files.format import COMPRESSIONS, Compression
from rowcodec.files.locations import Location
from rowcodec.files.reading.part import Part
from rowcodec.files.reading.reader import Reader

_PATH = click.Path(path_type=Path)
_format = click.option(
    "--format", "format_name", type=click.Choice(SUFFIXES), help="Default: by the suffix."
)
_overwrite = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
_raw_text = click.option(
    "--raw-text", is_flag=True, help="CSV: text such as =1+1 has no guarding apostrophe."
)
_columns = click.option(
    "-c", "--column", "columns", multiple=True, help="Only this column. Repeatable."
)


def _column_type(text: str) -> tuple[str, pa.DataType]:
    name, equals, kind = text.rpartition("=")
    if not equals:
        raise ValueError(f"{text!r} is not COLUMN=TYPE")
    if decimal := re.fullmatch(r"decimal(?:128)?\((\d+), *(\d+)\)", kind):
        return name, pa.decimal128(int(decimal[1]), int(decimal[2]))
    if zoned := re.fullmatch(r"timestamp\[(\w+), *(\S+)\]", kind):
        return name, pa.timestamp(zoned[1], zoned[2])
    try:
        return name, pa.type_for_alias(kind)
    except ValueError:
        raise ValueError(
            f"{kind!r} is no type; try string, int32, float64, bool, date32, "
            "timestamp[us], timestamp[us,UTC] or decimal(12,2)"
        ) from None


def _character(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if not re.fullmatch(r"[\x01-\x7f]", character) or character in '"\r\n':
        raise ValueError(f"{text!r} is not one ASCII character, other than a quote or a line end")
    return character


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is no encoding; try cp1252 or utf-16") from None
    return codecs.lookup(name).name


def _open(path: Path) -> Reader[Any]:
    if not path.is_dir():
        return rowcodec.open(path)
    dataset = rowcodec.Dataset(path)
    if not dataset.version:
        raise InputError(f"{path} is a folder with no row files, not a dataset")
    return dataset


def _open_part(path: Path) -> Part:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name one of its files to see how that is stored")
    return Part(Location.of(path), verify=True)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rowcodec")
def cli() -> None:
    """Convert, read and check row files."""


@cli.command("pack")
@click.argument("inputs", metavar="IN...", nargs=-1, required=True, type=_PATH)
@click.argument("output", metavar="OUT.rows", type=_PATH)
@_format
@_overwrite
@click.option("--compression", type=click.Choice(COMPRESSIONS[1:]), help="Compress the pages.")
@click.option(
    "--type",
    "types",
    metavar="COLUMN=TYPE",
    type=_column_type,
    multiple=True,
    help="Give a column its type, such as zip=string. Repeatable.",
)
@click.option("--union", is_flag=True, help="A column that some inputs lack is null there.")
@click.option("--encoding", metavar="NAME", type=_encoding, default="utf-8", help="Default: utf-8.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read 01/02/2024.")
@click.option("--date-format", metavar="FORMAT", help="A strptime format, such as %d/%m/%y.")
@click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark.")
@click.option("--delimiter", metavar="CHAR", type=_character, help="CSV: a character, or tab.")
@click.option("--escape", metavar="CHAR", type=_character, help="CSV: what escapes a quote.")
@click.option("--skip", metavar="N", type=click.IntRange(0), help="CSV: lines above the table.")
@click.option("--header/--no-header", default=None, help="CSV: whether the first row is names.")
@click.option("--null", "nulls", multiple=True, help="CSV: text that means null. Repeatable.")
@click.option("--empty-rows", type=click.Choice(["keep", "drop"]), help="CSV: rows such as ,,,")
@click.option("--units", type=click.Choice(["keep", "drop"]), help="CSV: units below the header.")
@click.option("--totals", type=click.Choice(["keep", "drop"]), help="CSV: rows labelled Total.")
@_raw_text
def pack_command(
    inputs: tuple[Path, ...],
    output: Path,
    format_name: str | None,
    overwrite: bool,
    compression: Compression,
    types: tuple[tuple[str, pa.DataType], ...],
    **options: Any,
) -> None:
    """Make a row file from Parquet, ORC, Arrow IPC, CSV or NDJSON files."""
    # In `pack *.csv --overwrite`, the last input must not be taken for the output.
    if any(suffix_of(output) in suffixes for suffixes in SUFFIXES.values()):
        raise click.UsageError(f"the last argument, {output}, must be the row file to write")
    _check_output(output, *inputs)
    files = Inputs(list(inputs), format_name, Options(types=dict(types), **options))
    with progress("packing") as report:
        packed = pack(files, output, overwrite=overwrite, compression=compression, report=report)
    for note in packed.notes:
        warn(f"note: {note}")
    describe.show_schema(packed.schema)
    say(f"{packed.rows:,} rows written to {output}")


@cli.command("unpack")
@click.argument("source", metavar="IN.rows", type=_PATH)
@click.argument("output", metavar="OUT", type=_PATH)
@_format
@_overwrite
@_columns
@_raw_text
def unpack_command(
    source: Path, output: Path, format_name: str | None, columns: tuple[str, ...], **options: bool
) -> None:
    """Write a row file or a dataset as Parquet, ORC, Arrow IPC, CSV or NDJSON."""
    _check_output(output, source)
    format_name = format_name or format_of(output)
    with closing(_open(source)) as rows, progress("unpacking") as report:
        scan = rows.scan(columns=list(columns) or None)
        batches = _reported(scan, len(rows), report)
        notes = unpack(scan.schema, batches, output, format_name, **options)
    for note in notes:
        warn(f"note: {note}")


def _check_output(output: Path, *inputs: Path) -> None:
    if output == Path("-"):
        raise click.UsageError("the output must be a file, not -, so that it can appear whole")
    if output.exists() and any(map(output.samefile, inputs)):
        raise click.UsageError(f"{output} is both an input and the output")


def _reported(
    batches: pa.RecordBatchReader, total: int, report: Callable[[float], None]
) -> Iterator[pa.RecordBatch]:
    done = 0
    for batch in batches:
        done += len(batch)
        report(done / max(total, 1))
        yield batch


@cli.command("inspect")
@click.argument("source", metavar="FILE", type=_PATH)
@click.option("--pages", "all_pages", is_flag=True, help="List every page, not just the first.")
def inspect_command(source: Path, all_pages: bool) -> None:
    """Show a row file's schema, layout, bytes per column and pages."""
    describe.show_file(_open_part(source), all_pages)


# So that -1, the last row, is not taken for an option.
@cli.command("get", context_settings={"ignore_unknown_options": True})
@click.argument("source", metavar="FILE", type=_PATH)
@click.argument("numbers", metavar="ROW...", nargs=-1, required=True, type=int)
@_columns
@click.option("--hex", "as_hex", is_flag=True, help="Show each row's bytes, labelled by field.")
def get_command(
    source: Path, numbers: tuple[int, ...], columns: tuple[str, ...], as_hex: bool
) -> None:
    """Print rows as JSON lines. The first row is 0, and the last is -1."""
    if as_hex and columns:
        raise click.UsageError("--hex shows whole rows, so it takes no --column")
    with closing(_open(source)) as rows:
        count = len(rows)
        for number in numbers:
            if not -count <= number < count:
                raise InputError(f"row {number} is out of range: {source} has {count:,} rows")
        positions = [number % count for number in numbers]
        if as_hex:
            rows.take(positions)  # refuses a malformed row before its pointers are followed
            file = _open_part(source)
            for position in positions:
                describe.show_bytes(file, position)
            return
        for batch in rows.take(positions, columns=list(columns) or None).to_batches():
            click.echo(json_lines(batch).to_pybytes(), nl=False)


@cli.command("verify")
@click.argument("source", metavar="FILE", type=_PATH)
def verify_command(source: Path) -> None:
    """Check every byte of a row file or a dataset."""
    with closing(_open(source)) as rows:
        rows.verify()
        say(f"{source}: ok, {len(rows):,} rows")


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        cause = str(error.strerror).replace("pass overwrite=True", "give --overwrite")
        return f"{os.fsdecode(error.filename)}: {cause}"
    return " ".join(str(error).splitlines()) or type(error).__name__


def run(arguments: list[str]) -> int:
    """Run the command line and give its exit status. click itself keeps a closed pipe quiet."""
    try:
        return cli.main(arguments, prog_name="rowcodec", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        warn("error: " + " ".join(error.format_message().split()))
        return error.exit_code
    except click.Abort:
        return 128 + signal.SIGINT
    except (rowcodec.RowCodecError, pa.ArrowException, OSError, MemoryError, UnicodeError) as error:
        warn(f"error: {_explain(error)}")
        return 1
