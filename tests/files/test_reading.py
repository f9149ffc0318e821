import enum
import gc
import random
import threading
import time
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowcodec
from tests.files.support import Trade, events, read, trades, written
from tests.support import strategies
from tests.support.helpers import examples, raises
from tests.support.values import exact, to_plain, to_table

TABLE = events(3000)


@pytest.fixture(scope="module", params=[None, "zstd", "lz4"])
def file(request, tmp_path_factory):
    path = written(tmp_path_factory.mktemp("read"), TABLE, page_rows=100, compression=request.param)
    return rowcodec.open(path)


@pytest.fixture(scope="module")
def trade_path(tmp_path_factory):
    return written(tmp_path_factory.mktemp("trades"), trades(50), schema=Trade, page_rows=16)


def test_a_scan_gives_the_table_back(file):
    assert len(file) == len(TABLE)
    assert file.schema.equals(TABLE.schema, check_metadata=True)
    assert file.scan().read_all().equals(TABLE, check_metadata=True)
    assert pa.table(file).equals(TABLE)
    assert pa.schema(file) == TABLE.schema
    file.verify()


def test_every_way_to_a_record_agrees(file):
    records = TABLE.to_pylist()
    assert list(file) == records
    for _ in "first touch", "warm":
        assert [file[i] for i in range(-3000, 3000, 7)] == [
            records[i] for i in range(-3000, 3000, 7)
        ]
        assert [file.view(i).text for i in np.arange(0, 3000, 13)] == [
            r["text"] for r in records[::13]
        ]
    assert file[2990:10:-500] == records[2990:10:-500]
    assert file.__getitems__([5, -1, 5]) == [records[5], records[-1], records[5]]
    assert file.__getitems__([]) == []


@pytest.mark.parametrize(
    "form", [list, tuple, iter, np.array, pa.array, lambda rows: np.array(rows, np.uint16)]
)
def test_take_keeps_order_and_repeats(file, form):
    rows = [9, 2999, 2, 9, 100, 99]
    assert file.take(form(rows)).equals(TABLE.take(rows))
    assert file.take(form([]), columns=["text", "id"]).equals(TABLE.select(["text", "id"])[:0])


def test_take_of_a_strided_array(file):
    assert file.take(np.arange(3000)[::-7]).equals(TABLE.take(np.arange(3000)[::-7]))


def test_rows_that_do_not_exist_are_refused(file):
    file[0]
    for row in 3000, -3001, 2**70:
        for call in file.__getitem__, file.view, lambda row: file.__getitems__([row]):
            with pytest.raises(IndexError):
                call(row)
    for rows in [3000], [-1], range(2990, 3001), np.array([2**63], np.uint64):
        for call in file.take, lambda rows: file.scan(rows=rows):
            with pytest.raises(IndexError):
                call(rows)
    for rows in [1.5], [1, 2.5], [[1]], [True], pa.array([1, None]), "12", 3:
        with pytest.raises(TypeError):
            file.take(rows)
    with pytest.raises(TypeError):
        file[1.0]
    with raises(ValueError, "mask of 3000"):
        file.scan(rows=[True, False])
    with raises(rowcodec.SchemaError, "txt"):
        file.scan(columns=["txt"])


def test_no_columns_still_counts_rows(file):
    assert file.scan(columns=[], filters=[("kind", "=", "view")]).read_all().num_rows == 1000


@examples(8)
@given(strategies.with_rows(strategies.schemas()), st.sampled_from([1, 150]), st.randoms())
def test_any_table_comes_back(tmp_path_factory, case, repeats, mess):
    schema, rows = case
    table = pa.concat_tables([to_table(schema, rows, random.Random(mess.random()))] * repeats)
    result = read(written(tmp_path_factory.mktemp("any"), table, page_rows=4))
    result.validate(full=True)
    assert result.schema == table.schema
    assert exact(to_plain(result)) == exact(to_plain(table))


def levels(names, *codes):
    """Ordered categories as a column and inside a list."""
    column = pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), names, ordered=True)
    return pa.table(
        {"level": column, "inner": pa.ListArray.from_arrays(range(len(codes) + 1), column)}
    )


def categories_of(table):
    arrays = table["level"].chunks + [chunk.values for chunk in table["inner"].chunks]
    return {tuple(array.dictionary.to_pylist()) for array in arrays}


def test_categories_keep_their_order_and_their_unused_values(tmp_path):
    table = levels(["low", "mid", "high"], 2, None, 0)
    for name, data in ("whole", table), ("pieces", table.to_batches(1)):
        file = rowcodec.open(written(tmp_path, data, name))
        assert file.scan().read_all().equals(table, check_metadata=True)
        assert categories_of(file.take([0])) == {("low", "mid", "high")}
    dataset = rowcodec.Dataset(tmp_path / "dataset")
    for part in levels(["low", "high"], 1, 0), table, levels(["high"], 0):
        dataset.append(part)
    dataset.refresh()
    assert categories_of(pa.table(dataset)) == {("low", "mid", "high")}
    assert dataset.schema.equals(table.schema, check_metadata=True)


def test_more_categories_than_their_indices_can_count(tmp_path):
    parts = [levels([f"{letter}{n}" for n in range(100)], *range(100)) for letter in "abc"]
    assert read(written(tmp_path, parts)).to_pylist() == pa.concat_tables(parts).to_pylist()


def test_a_file_with_no_rows(tmp_path):
    file = rowcodec.open(written(tmp_path, TABLE[:0]))
    assert (len(file), list(file)) == (0, [])
    assert file.scan(filters=[("id", "=", 1)]).read_all().equals(TABLE[:0])
    assert file.take([]).equals(TABLE[:0])
    file.verify()
    with pytest.raises(IndexError):
        file[0]


def test_records_come_back_as_their_class_or_as_dicts(trade_path):
    assert list(rowcodec.open(trade_path, as_type=Trade)) == trades(50)
    assert rowcodec.open(trade_path)[1] == {
        "id": 1,
        "price": 0.25,
        "side": "sell",
        "note": "note 1",
    }


def test_a_newer_class_reads_by_evolution(trade_path):
    @attrs.define
    class Newer:
        side: enum.Enum("Side", ["buy", "hold", "sell"])
        id: int | None
        venue: str = "XNYS"

    file = rowcodec.open(trade_path, Newer)
    assert (file[7].side.name, file[7].id, file[7].venue, file.view(7).venue) == (
        "sell",
        7,
        "XNYS",
        "XNYS",
    )
    found = file.scan(["id", "venue"], [("venue", "=", "XNYS"), ("id", ">", 48)]).read_all()
    assert found.to_pylist() == [{"id": 49, "venue": "XNYS"}]


def test_a_codec_brings_its_renames_to_filters_too(trade_path):
    @attrs.define
    class Renamed:
        number: int
        id: float

    codec = rowcodec.builder(Renamed).accept(Trade, {"id": "number", "price": "id"}).build()
    file = rowcodec.open(trade_path, codec)
    assert file[40] == Renamed(40, 10.0)
    assert file.scan(filters=[("id", "=", 10)]).read_all()["number"].to_pylist() == [40]


def test_a_class_that_cannot_hold_the_rows_is_refused_at_once(trade_path):
    with raises(rowcodec.SchemaError, "data.rows", "$.id"):
        rowcodec.open(trade_path, pa.schema([("id", pa.int32())]))


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_a_file_stays_mapped_just_as_long_as_a_view_lives(tmp_path):
    path = written(tmp_path, TABLE)
    with rowcodec.open(path) as file:
        views = [file.view(8), file.view(8)]
    path.unlink()
    for call in len, list, lambda f: f[0], lambda f: f.view(8), lambda f: f.take([0]):
        with raises(ValueError, "closed"):
            call(file)
    assert [view.text for view in views] == ["event number 8"] * 2
    with pytest.raises(rowcodec.EncodeError):
        views[0].id = 1
    assert is_mapped(path)
    del views
    gc.collect()
    assert not is_mapped(path)


def test_paths_that_are_not_row_files(tmp_path):
    with pytest.raises(FileNotFoundError):
        rowcodec.open(tmp_path / "absent.rows")
    with raises(IsADirectoryError, "Dataset"):
        rowcodec.open(tmp_path)
    (tmp_path / "text.rows").write_text("id,price\n" * 100)
    with raises(rowcodec.DecodeError, "not a row file"):
        rowcodec.open(tmp_path / "text.rows")


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    """Enough bytes for a dozen tasks."""
    column = pa.repeat(pa.scalar(bytes(38_000)), 5000)
    table = pa.table({"id": np.arange(5000), "blob": column})
    return rowcodec.open(written(tmp_path_factory.mktemp("blobs"), table, compression="lz4"))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_parallel_scan_keeps_the_order(blobs, threads):
    batches = list(blobs.scan(["id"], threads=threads))
    assert len(batches) > 10
    assert pa.Table.from_batches(batches)["id"].to_pylist() == list(range(5000))


@pytest.mark.parametrize("ending", ["kept", "closed", "dropped"])
def test_an_abandoned_scan_stops_its_workers(blobs, ending):
    threads, allocated = set(threading.enumerate()), pa.total_allocated_bytes()
    scan = blobs.scan(threads=2)
    scan.read_next_batch()
    if ending == "closed":
        scan.close()
    if ending == "dropped":
        del scan
    deadline = time.monotonic() + 30
    while set(threading.enumerate()) - threads and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not set(threading.enumerate()) - threads
    assert pa.total_allocated_bytes() - allocated < (1 if ending == "dropped" else 60) * 2**20


def test_threads_share_one_open_file(tmp_path):
    file, records, results = rowcodec.open(written(tmp_path, TABLE)), TABLE.to_pylist(), {}

    def work(first):
        rows = list(range(first, 3000, 4))
        results[first] = [file[row] for row in rows], file.take(rows).to_pylist()

    workers = [threading.Thread(target=work, args=(first,)) for first in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert results == {first: (records[first::4],) * 2 for first in range(4)}


def test_masked_rows_are_never_read(tmp_path):
    rowcodec.write(tmp_path / "ids.rows", pa.table({"id": [0, 1, 2]}))
    file = rowcodec.open(tmp_path / "ids.rows")
    mask = np.ma.array([True, True, False], mask=[False, True, False])
    assert file.scan(rows=mask).read_all()["id"].to_pylist() == [0]
    with pytest.raises(TypeError, match="no nulls"):
        file.take(np.ma.array([1, 2], mask=[False, True]))
    with pytest.raises(rowcodec.RowCodecError, match="is not a dataset"):
        rowcodec.Dataset(tmp_path)
