"""Arrow tables and NumPy arrays to rows and back, and the bytes that a row takes."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

import rowcodec
from benchmarks import data
from benchmarks.cases.objects import STRUCT, WAYS
from benchmarks.measure import Case, Sides, Size, Timed, each, loop
from benchmarks.records import packed, partial_decoders, records
from rowcodec.drivers.parallel import in_order

SLICE_ROWS = 8_192
THREE_COLUMNS = {
    "lineitem": ["l_partkey", "l_extendedprice", "l_shipmode"],
    "flights": ["dep_delay", "carrier", "distance"],
    "16-fields": ["f4", "f9", "f14"],
    "1000-fields": ["f4", "f501", "f998"],
}


def _ours(way: str, tables: list[pa.Table], threads: int, codec: Any = None) -> Timed:
    codec = codec or rowcodec.builder(tables[0].schema).build()
    call, inputs = codec.encode_arrow, tables
    if way == "decode":
        call, inputs = codec.decode_arrow, list(map(codec.encode_arrow, tables))
    return loop("call(x, threads=threads)", inputs, len(tables[0]), call=call, threads=threads)


def _polars(way: str, tables: list[pa.Table]) -> Timed:
    """Polars starts from its own frames and ends with its own series: it converts nothing."""
    frames = [pl.from_arrow(table, rechunk=True) for table in tables]
    if way == "encode":
        return loop("x._row_encode(unordered=True)", frames, len(tables[0]))
    rows = [frame._row_encode(unordered=True) for frame in frames]
    schema = {"names": frames[0].columns, "types": frames[0].dtypes}
    return loop("x._row_decode(names, types, unordered=True)", rows, len(tables[0]), **schema)


def _polars_in_slices(way: str, table: pa.Table) -> Timed:
    """Polars passes over the rows once for each column, so it gains where they stay in cache."""
    frames = list(pl.from_arrow(table).iter_slices(SLICE_ROWS))
    if way == "encode":
        return Timed(lambda: [frame._row_encode(unordered=True) for frame in frames], len(table))
    rows = [frame._row_encode(unordered=True) for frame in frames]
    names, types = frames[0].columns, frames[0].dtypes
    return Timed(lambda: [x._row_decode(names, types, unordered=True) for x in rows], len(table))


def _against_polars(way: str, tables: list[pa.Table], codec: Any = None) -> Sides:
    peers = {"Polars": _polars(way, tables)}
    if len(tables) == 1 and len(tables[0]) > SLICE_ROWS:
        peers["Polars, in slices"] = _polars_in_slices(way, tables[0])
    return _ours(way, tables, pl.thread_pool_size(), codec), peers


def whole(way: str, shape: str) -> Sides:
    return _against_polars(way, [data.table(shape)])


def standard(way: str) -> Sides:
    table = data.table("lineitem")
    return _against_polars(way, [table], rowcodec.builder(table.schema).layout("standard").build())


def fitted(way: str, shape: str) -> Sides:
    table = data.table(shape)
    return _against_polars(way, [table], rowcodec.builder(rowcodec.fit(table)).build())


def batches(way: str, size: int) -> Sides:
    size = data.scaled(size) if size > 256 else size
    count = max(1, min(data.scaled(100), data.scaled(500_000) // size))
    table = data.repeated("lineitem", size * count)
    return _against_polars(way, [table.slice(n * size, size) for n in range(count)])


def _copy(size: int, rows: int) -> Timed:
    """A copy into new memory from the pool that our results come from too."""
    source = np.ones(size, np.uint8)
    return Timed(lambda: np.copyto(np.frombuffer(pa.allocate_buffer(size), np.uint8), source), rows)


def against_copy(way: str, shape: str) -> Sides:
    table = data.table(shape)
    size = rowcodec.builder(table.schema).build().encode_arrow(table).nbytes
    return _ours(way, [table], 1), {"a copy of the rows": _copy(size, len(table))}


def two_threads(way: str, shape: str) -> Sides:
    tables = [data.table(shape)]
    return _ours(way, tables, 2), {"one thread": _ours(way, tables, 1)}


def copy_on_two_threads() -> Sides:
    """What the machine's memory allows: a copy of as many bytes as lineitem's rows have."""
    rows = len(data.table("lineitem"))
    halves = [_copy(rows * 95, rows).call for _ in range(2)]

    def side(threads: int) -> Timed:
        return Timed(lambda: list(in_order(operator.call, halves, threads)), rows)

    return side(2), {"one thread": side(1)}


def _groups_of_256(rows: list[bytes]) -> list[list[bytes]]:
    random = np.random.default_rng(6)
    return [[rows[n] for n in group] for group in random.integers(0, len(rows), (20, 256))]


def _our_three_columns(shape: str) -> Timed:
    table = data.sample(shape)
    codec = rowcodec.builder(table.schema).build()
    groups = _groups_of_256(codec.encode_arrow(table).to_pylist())
    return each(partial(codec.decode_arrow, columns=THREE_COLUMNS[shape]), groups)


def three_columns(shape: str) -> Sides:
    names = THREE_COLUMNS[shape]
    types = [data.table(shape).schema.field(name).type for name in names]
    arrays = ", ".join(
        f"array([row.{name} for row in rows], types[{n}])" for n, name in enumerate(names)
    )
    step = f"rows = list(map(decode, x)); {arrays}"
    return _our_three_columns(shape), {
        label: loop(step, _groups_of_256(rows), decode=decode, array=pa.array, types=types)
        for label, (decode, rows) in partial_decoders(shape, names).items()
    }


def three_of_many() -> Sides:
    return _our_three_columns("1000-fields"), {"3 of 16 columns": _our_three_columns("16-fields")}


def structured_array(way: str) -> Sides:
    table = data.table("numeric")
    array = pl.from_arrow(table).to_numpy(structured=True)
    codec = rowcodec.builder(table.schema).build()
    threads = pl.thread_pool_size()
    if way == "encode":
        peer = loop("frame(x)._row_encode(unordered=True)", [array], len(array), frame=pl.DataFrame)
        ours = each(partial(codec.encode_numpy, threads=threads), [array], len(array))
        return ours, {"Polars": peer}
    # Rows that lie apart, as a store returns them. Contiguous ones would be wrapped, not copied.
    rows = codec.encode_numpy(array).to_pylist()
    bare = [record.tobytes() for record in array]
    peer = loop("wrap(b''.join(x), kind)", [bare], len(bare), wrap=np.frombuffer, kind=array.dtype)
    ours = each(partial(codec.decode_numpy, threads=threads), [rows], len(rows))
    return ours, {"NumPy, joining unchecked bytes": peer}


def row_size(shape: str, fit: bool) -> Sides:
    table, sample = data.table(shape), data.sample(shape)
    codec = rowcodec.builder(rowcodec.fit(table) if fit else table.schema).build()

    def mean(rows: list[bytes]) -> Size:
        return Size(sum(map(len, rows)) / len(rows))

    peer = mean(packed(records(shape, "struct")[1]))
    return mean(codec.encode_arrow(sample).to_pylist()), {STRUCT: peer}


def cases() -> Iterator[Case]:
    at_least_polars = ("nested", "null-heavy", "long-text", "1000-fields")
    floors = dict.fromkeys(data.REAL, 2) | dict.fromkeys(at_least_polars, 1)
    for shape in data.SHAPES:
        for way in WAYS:
            yield Case(f"arrow/{way}/{shape}", partial(whole, way, shape), floors.get(shape))
    for way in WAYS:
        yield Case(f"arrow/{way}/standard-layout", partial(standard, way))
        for size in (1, 256, 65_536, 3_000_000):
            yield Case(f"arrow/{way}/batch-{size}", partial(batches, way, size))
        for shape in data.REAL:
            yield Case(f"arrow/{way}/fitted/{shape}", partial(fitted, way, shape))
            prepare = partial(against_copy, way, shape)
            yield Case(f"arrow/{way}/copy/{shape}", prepare, aim=1 / 1.5, baseline=True)
            prepare = partial(two_threads, way, shape)
            yield Case(f"arrow/{way}/2-threads/{shape}", prepare, 1.5, 1.9, baseline=True)
    for shape in data.REAL:
        yield Case(f"arrow/256-rows-3-columns/{shape}", partial(three_columns, shape), 3, 8)
    yield Case("arrow/plain-copy/2-threads", copy_on_two_threads, baseline=True)
    yield Case("arrow/256-rows-3-columns/1000-fields", three_of_many, aim=1, baseline=True)
    for way in WAYS:
        yield Case(f"arrow/{way}_numpy/numeric", partial(structured_array, way))
    for shape, floor in {"lineitem": 1 / 0.8, "flights": 1 / 1.2}.items():
        yield Case(f"size/row/fitted/{shape}", partial(row_size, shape, True), floor, max(floor, 1))
    for shape in (*data.REAL, "nested", "null-heavy"):
        yield Case(f"size/row/plain/{shape}", partial(row_size, shape, False))
