"""The command line. All but `get` call it within this process, which leaves start-up aside."""

import contextlib
import io
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.orc
import pyarrow.parquet as pq

import rowcodec
from benchmarks import data
from benchmarks.cases.files import peer_file, row_file, writing
from benchmarks.measure import Case, Sides, Timed
from rowcodec.cli.commands import run

FORMATS = {
    "csv": (pyarrow.csv.read_csv, pyarrow.csv.write_csv),
    "ndjson": (pyarrow.json.read_json, lambda table, path: pl.from_arrow(table).write_ndjson(path)),
    "parquet": (pq.read_table, pq.write_table),
    "orc": (pyarrow.orc.read_table, pyarrow.orc.write_table),
}


def _command(*arguments: object, cores: int | None = None) -> None:
    before, printed = pa.cpu_count(), io.StringIO()
    pa.set_cpu_count(cores or before)
    try:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = run(list(map(str, arguments)))
    finally:
        pa.set_cpu_count(before)
    assert not status, printed.getvalue()


def _input(suffix: str) -> tuple[Path, int]:
    table = data.table("lineitem").slice(0, data.scaled(600_000))
    name = f"lineitem-{len(table)}.{suffix}"
    return data.cached(name, partial(FORMATS[suffix][1], table)), len(table)


def _packing(suffix: str, cores: int | None = None) -> Timed:
    source, rows = _input(suffix)
    return writing(partial(_command, "pack", source, cores=cores), rows, ".rows")


def pack(suffix: str) -> Sides:
    source, rows = _input(suffix)
    read = FORMATS[suffix][0]
    peer = writing(lambda path: rowcodec.write(path, read(source)), rows)
    return _packing(suffix), {"pyarrow's read, then write": peer}


def two_cores() -> Sides:
    return _packing("csv", 2), {"one thread": _packing("csv", 1)}


def unpack(suffix: str) -> Sides:
    source, rows = row_file("flights"), len(data.table("flights"))
    write = FORMATS[suffix][1]
    peer = writing(lambda path: write(pa.table(rowcodec.open(source)), path), rows)
    ours = writing(partial(_command, "unpack", source), rows, f".{suffix}")
    return ours, {"scan, then pyarrow's write": peer}


def get() -> Sides:
    def process(*command: object) -> Timed:
        return Timed(partial(subprocess.run, command, check=True, capture_output=True))

    code = "import lance, sys; print(lance.dataset(sys.argv[1]).take([7]).to_pylist())"
    peer = process(sys.executable, "-c", code, peer_file("lineitem", "Lance"))
    ours = process(data.script("rowcodec"), "get", row_file("lineitem"), "7")
    return ours, {"a script with Lance": peer}


def cases() -> Iterator[Case]:
    for suffix in FORMATS:
        yield Case(f"cli/pack/{suffix}", partial(pack, suffix), floor=1, baseline=True)
    yield Case("cli/pack/csv/2-threads", two_cores, floor=1.5, baseline=True)
    for suffix in ("csv", "parquet"):
        yield Case(f"cli/unpack/{suffix}", partial(unpack, suffix), baseline=True)
    yield Case("cli/get/with-start-up", get)
