"""Streams other formats into a row file."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs
import pyarrow as pa

import rowcodec
from rowcodec.cli.formats import format_of
from rowcodec.cli.options import InputError, Options
from rowcodec.cli.readers.columnar import ColumnarReader
from rowcodec.cli.readers.csv import CsvReader
from rowcodec.cli.readers.merging import conform, merge
from rowcodec.cli.readers.ndjson import NdjsonReader
from rowcodec.cli.readers.source import Reader
from rowcodec.files.format import Compression


@attrs.frozen
class Packed:
    schema: pa.Schema
    rows: int
    notes: list[str]


class _Retyped(Exception):
    """A late value changed the schema, so the rows written so far are of no use."""


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, pa.ArrowException, UnicodeError, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise InputError(f"{path}: {error}") from error


class Inputs:
    """The input files, which can be read again once their types are known."""

    def __init__(self, paths: list[Path], format_name: str | None, options: Options) -> None:
        self.options = options
        self._readers: dict[str, Reader] = {}
        self._files: list[tuple[Path, Reader, int]] = []
        for path in paths:
            with _blaming(path):
                size = os.path.getsize(path)
                if not path.is_file():
                    raise InputError("not a regular file; name the files themselves")
                name = format_name or format_of(path)
            self._files.append((path, self._readers.setdefault(name, self._reader(name)), size))

    def _reader(self, name: str) -> Reader:
        if name == "csv":
            return CsvReader(self.options)
        if name == "ndjson":
            return NdjsonReader(self.options)
        return ColumnarReader(name, self.options)

    @property
    def schema(self) -> pa.Schema:
        return merge([reader.schema for reader in self._readers.values()], self.options.union)

    @property
    def plan(self) -> list[object]:
        return [reader.plan for reader in self._readers.values()]

    def tables(self, report: Callable[[float], None]) -> Generator[tuple[Path, pa.Table]]:
        done, total = 0, sum(size for _, _, size in self._files) or 1
        for path, reader, size in self._files:
            with _blaming(path):
                for part in reader.read(path):
                    report((done + part.progress * size) / total)
                    yield path, part.table
            done += size

    def conclude(self) -> list[str]:
        if unknown := self.options.types.keys() - set(self.schema.names):
            raise InputError(f"--type names {min(unknown)!r}, but no input has that column")
        return [note for reader in self._readers.values() for note in reader.conclude()]


def pack(
    inputs: Inputs,
    output: Path,
    *,
    overwrite: bool,
    compression: Compression,
    report: Callable[[float], None],
) -> Packed:
    """Write with the types of the first rows, and start again if a later one needs others."""
    while True:
        tables = inputs.tables(report)
        next(tables)  # which is empty
        # In this order, as a thread of the last attempt may still be changing both.
        plan, schema, rows = inputs.plan, inputs.schema, 0
        try:
            with rowcodec.Writer(
                output, schema, overwrite=overwrite, compression=compression
            ) as writer:
                for path, table in tables:
                    if inputs.plan != plan:
                        raise _Retyped
                    with _blaming(path):
                        table = conform(table, schema, inputs.options.union)
                    writer.write(table)
                    rows += len(table)
                return Packed(schema, rows, inputs.conclude())
        except _Retyped:
            # The rest may change more types, and one new start serves them all.
            for _ in tables if rows else ():
                pass
        finally:
            tables.close()
