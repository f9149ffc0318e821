"""Row files beside Parquet, Lance, Arrow IPC and LMDB. Each library has all cores."""

import shutil
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import lance
import lmdb
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.fs
import pyarrow.parquet as pq

import rowcodec
from benchmarks import data
from benchmarks.measure import Case, Sides, Size, Timed, each, loop
from benchmarks.records import as_records, packed, record_class

Write = Callable[[pa.Table, Path], object]


def _write_rows(table: pa.Table, path: Path, **options: Any) -> None:
    rowcodec.write(path, table, **options)


def _write_lmdb(table: pa.Table, path: Path) -> None:
    with lmdb.open(str(path), map_size=2**32) as store, store.begin(write=True) as writing:
        for start in range(0, len(table), 50_000):
            rows = packed(as_records(table.slice(start, 50_000), "struct")[1])
            pairs = [(number.to_bytes(8), row) for number, row in enumerate(rows, start)]
            writing.cursor().putmulti(pairs, append=True)


def _write_indexed_lance(table: pa.Table, path: Path) -> None:
    lance.write_dataset(table, path).create_scalar_index(table.column_names[0], "BTREE")


COLUMNAR: dict[str, Write] = {
    "Parquet": pq.write_table,
    "Parquet, plain": partial(pq.write_table, compression="none", use_dictionary=False),
    "Lance": lance.write_dataset,
}
WRITERS: dict[str, Write] = COLUMNAR | {
    "Parquet, zstd": partial(pq.write_table, compression="zstd"),
    "Parquet, small groups": partial(pq.write_table, row_group_size=4_096),
    "Lance, indexed": _write_indexed_lance,
    "LMDB": _write_lmdb,
}


def peer_file(shape: str, writer: str) -> Path:
    table = data.table(shape)
    name = "-".join([shape, str(len(table)), *writer.replace(",", "").lower().split()])
    return data.cached(name, partial(WRITERS[writer], table))


def row_file(shape: str, compression: str | None = None) -> Path:
    path = data.scratch(f"{shape}-{compression}.rows")
    if not path.exists():
        rowcodec.write(path, data.table(shape), compression=compression)
    return path


def writing(write: Callable[[Path], object], rows: int, suffix: str = "") -> Timed:
    """Time a write into an empty folder."""
    folder = data.scratch("written")

    def empty_folder() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()

    return Timed(lambda: write(folder / f"output{suffix}"), rows, empty_folder)


def _writing_table(write: Write, table: pa.Table) -> Timed:
    return writing(partial(write, table), len(table))


def _scanning(shape: str, compression: str | None = None, **options: Any) -> Timed:
    path = row_file(shape, compression)
    return Timed(lambda: rowcodec.open(path).scan(**options).read_all(), len(data.table(shape)))


def _peer_scanning(shape: str, writer: str, columns: list[str] | None = None) -> Timed:
    path, rows = peer_file(shape, writer), len(data.table(shape))
    if writer == "Lance":
        return Timed(lambda: lance.dataset(path).to_table(columns), rows)
    return Timed(lambda: pq.ParquetFile(path, memory_map=True).read(columns), rows)


def _row_numbers(shape: str, *counts: int) -> np.ndarray:
    return np.random.default_rng(7).integers(0, len(data.table(shape)), counts)


@cache
def _lmdb(shape: str) -> lmdb.Environment:
    return lmdb.open(str(peer_file(shape, "LMDB")), readonly=True, lock=False, readahead=False)


def _lookups(shape: str, numbers: list[int]) -> tuple[Any, Timed]:
    """Our class, and LMDB's side: one open transaction, ready keys, and no copy of a value."""
    fields = tuple(data.table(shape).schema)
    decode = msgspec.msgpack.Decoder(record_class(fields, "struct")).decode
    get = _lmdb(shape).begin(buffers=True).get
    keys = [number.to_bytes(8) for number in numbers]
    return record_class(fields, "attrs"), loop("decode(get(x))", keys, decode=decode, get=get)


def lookup(shape: str) -> Sides:
    numbers = _row_numbers(shape, data.scaled(20_000)).tolist()
    cls, peer = _lookups(shape, numbers)
    file = rowcodec.open(row_file(shape), cls)
    return loop("file[x]", numbers, file=file), {"LMDB and msgspec": peer}


def first_touch(shape: str) -> Sides:
    """Lookups in a mapping that is new, so each pays for a page fault and a checksum."""
    numbers = _row_numbers(shape, 256).tolist()
    cls = record_class(tuple(data.table(shape).schema), "attrs")
    files = [rowcodec.open(row_file(shape), cls)]
    warm = loop("file[x]", numbers, file=files[0])

    def reopen() -> None:
        files[0] = rowcodec.open(row_file(shape), cls)
        files[0][0]

    ours = loop("files[0][x]", numbers, files=files)
    ours.reset = reopen
    return ours, {"a later touch": warm}


def take(shape: str, peer: str) -> Sides:
    groups = list(map(pa.array, _row_numbers(shape, 3 if peer == "lance" else 20, 256)))
    ours = each(rowcodec.open(row_file(shape)).take, groups)
    if peer == "lance":
        return ours, {"Lance": each(lance.dataset(peer_file(shape, "Lance")).take, groups)}
    batch = pa.ipc.open_file(pa.memory_map(str(data.arrow_file(shape)))).get_batch(0)
    return ours, {"Arrow IPC": each(batch.take, groups)}


def write(shape: str) -> Sides:
    table = data.table(shape)
    peers = {name: _writing_table(writer, table) for name, writer in COLUMNAR.items()}
    return _writing_table(_write_rows, table), peers


def write_categorical() -> Sides:
    """Short texts as dictionaries, which is how pandas and Polars hand over their categories."""
    table = data.table("lineitem")
    for name in "l_returnflag", "l_linestatus", "l_shipinstruct", "l_shipmode":
        position = table.column_names.index(name)
        table = table.set_column(position, name, table[name].dictionary_encode())
    peers = {name: _writing_table(writer, table) for name, writer in COLUMNAR.items()}
    return _writing_table(_write_rows, table), peers


def scan(shape: str, columns: list[str] | None = None) -> Sides:
    """Opening is timed too, so every checksum is verified in every round."""
    peers = {name: _peer_scanning(shape, name, columns) for name in COLUMNAR}
    return _scanning(shape, columns=columns), peers


def write_zstd() -> Sides:
    table, peer = data.table("lineitem"), "Parquet, zstd"
    ours = _writing_table(partial(_write_rows, compression="zstd"), table)
    return ours, {peer: _writing_table(WRITERS[peer], table)}


def scan_zstd() -> Sides:
    peer = "Parquet, zstd"
    return _scanning("lineitem", "zstd"), {peer: _peer_scanning("lineitem", peer)}


def write_with_hints(shape: str) -> Sides:
    table = data.table(shape)
    fields = [
        field.with_metadata({"rowcodec.cardinality": str(pc.count_distinct(column).as_py())})
        for field, column in zip(table.schema, table.columns, strict=True)
    ]
    hinted = pa.table(table.columns, pa.schema(fields))
    return _writing_table(_write_rows, hinted), {"no hints": _writing_table(_write_rows, table)}


def two_threads(action: str) -> Sides:
    def side(threads: int) -> Timed:
        if action == "scan":
            return _scanning("lineitem", threads=threads)
        return _writing_table(partial(_write_rows, threads=threads), data.table("lineitem"))

    return side(2), {"one thread": side(1)}


def point_filter(shape: str, parquet_writer: str, lance_writer: str) -> Sides:
    """Every file is open, with its metadata parsed, before the clock starts."""
    table = data.table(shape)
    key = table.column_names[0]
    values = table[key].take(_row_numbers(shape, 2)).to_pylist()
    mapped = pyarrow.fs.LocalFileSystem(use_mmap=True)
    fragment = ds.ParquetFileFormat().make_fragment(str(peer_file(shape, parquet_writer)), mapped)
    fragment.ensure_complete_metadata()
    dataset = lance.dataset(peer_file(shape, lance_writer))
    file = rowcodec.open(row_file(shape))
    return each(lambda value: file.scan(filters=[(key, "=", value)]).read_all(), values), {
        parquet_writer: each(
            lambda value: fragment.to_table(filter=pc.field(key) == value), values
        ),
        lance_writer: each(lambda value: dataset.to_table(filter=f"{key} = {value}"), values),
    }


def append() -> Sides:
    """Ten commits of 1,000 rows. rowcodec syncs each to the disk."""
    batches = [data.repeated("lineitem", 10_000).slice(n * 1_000, 1_000) for n in range(10)]

    def ours(path: Path) -> None:
        dataset = rowcodec.Dataset(path)
        for batch in batches:
            dataset.append(batch)

    def theirs(path: Path) -> None:
        dataset = lance.write_dataset(batches[0], path)
        for batch in batches[1:]:
            dataset.insert(batch)

    return writing(ours, 10_000), {"Lance": writing(theirs, 10_000)}


def file_size(shape: str, compression: str | None) -> Sides:
    def per_row(path: Path) -> Size:
        files = [file for file in [path, *path.rglob("*")] if file.is_file()]
        return Size(sum(file.stat().st_size for file in files) / len(data.table(shape)))

    writers = ["Parquet, zstd", "Lance"] if compression else COLUMNAR
    peers = {name: per_row(peer_file(shape, name)) for name in writers}
    return per_row(row_file(shape, compression)), peers


def cases() -> Iterator[Case]:
    for shape in data.REAL:
        yield Case(f"files/lookup/{shape}", partial(lookup, shape), 1.3, 2)
        yield Case(f"files/first-touch/{shape}", partial(first_touch, shape), baseline=True)
        yield Case(f"files/take-256/ipc/{shape}", partial(take, shape, "ipc"), 1, 2)
        yield Case(f"files/take-256/lance/{shape}", partial(take, shape, "lance"), 20, 100)
    for shape in (*data.REAL, "nested", "embedding"):
        targets = (1.5, 3) if shape in data.REAL else ()
        yield Case(f"files/write/{shape}", partial(write, shape), *targets)
        yield Case(f"files/scan/{shape}", partial(scan, shape), *targets)
    yield Case("files/scan/1-column", partial(scan, "lineitem", ["l_extendedprice"]))
    yield Case("files/append/lineitem", append)
    yield Case("files/write/categorical", write_categorical)
    yield Case("files/write/zstd", write_zstd)
    yield Case("files/scan/zstd", scan_zstd)
    for shape in data.REAL:
        yield Case(f"files/write/hints/{shape}", partial(write_with_hints, shape), baseline=True)
    for action in ("write", "scan"):
        yield Case(f"files/{action}/2-threads", partial(two_threads, action), baseline=True)
    for shape in ("lineitem", "1000-fields"):
        prepare = partial(point_filter, shape, "Parquet", "Lance")
        yield Case(f"files/point-filter/{shape}", prepare, 10, 50)
        prepare = partial(point_filter, shape, "Parquet, small groups", "Lance, indexed")
        yield Case(f"files/point-filter/tuned-peers/{shape}", prepare)
    for shape in data.REAL:
        yield Case(f"size/file/plain/{shape}", partial(file_size, shape, None))
        yield Case(f"size/file/zstd/{shape}", partial(file_size, shape, "zstd"))
