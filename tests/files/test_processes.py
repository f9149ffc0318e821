"""Forks, pickles, rival writers, and writers that are killed."""

import itertools
import multiprocessing
import os
import pickle
import random
import time

import numpy as np
import pyarrow as pa
import pytest

import rowcodec
from tests.files.support import Trade, events, read, trades, written
from tests.support.helpers import raises

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

FORK = multiprocessing.get_context("fork")
TABLE = events(3000)


def in_children(work, count):
    children = [FORK.Process(target=work, args=(number,), daemon=True) for number in range(count)]
    for child in children:
        child.start()
    return children


def all_succeed(children):
    for child in children:
        child.join(60)
        child.kill()
    return [child.exitcode for child in children] == [0] * len(children)


@pytest.mark.parametrize("remote", [False, True])
def test_open_read_fork_and_read_in_two_workers(tmp_path, remote):
    import fsspec

    filesystem = pa.fs.SubTreeFileSystem(
        "/", pa.fs.PyFileSystem(pa.fs.FSSpecHandler(fsspec.filesystem("file")))
    )
    file = rowcodec.open(written(tmp_path, TABLE), filesystem=filesystem if remote else None)
    records = TABLE.to_pylist()

    def work(number):
        rows = list(range(number, 3000, 37))
        assert [file[row] for row in rows] == file.take(rows).to_pylist() == records[number::37]
        assert file.scan(filters=[("id", ">", 0)]).read_all().equals(TABLE)

    work(2)
    assert all_succeed(in_children(work, 2))


def test_a_scan_goes_on_in_a_forked_child(tmp_path):
    table = pa.table({"id": np.arange(4000), "blob": pa.repeat(pa.scalar(bytes(20_000)), 4000)})
    scan = rowcodec.open(written(tmp_path, table, compression="lz4")).scan(["id"], threads=2)
    count = len(scan.read_next_batch())

    def finish(_):
        assert scan.read_all()["id"].to_pylist() == list(range(count, 4000))

    assert all_succeed(in_children(finish, 1))
    finish(0)


def test_a_forked_child_leaves_its_parents_writer_alone(tmp_path):
    def meddle(_):
        with raises(ValueError, "process"):
            writer.write(TABLE)
        writer.abort()

    with rowcodec.Writer(tmp_path / "data.rows", TABLE.schema) as writer:
        writer.write(TABLE)
        assert all_succeed(in_children(meddle, 1))
    assert read(tmp_path / "data.rows").equals(TABLE)


def test_a_pickle_is_small_and_reopens_the_same_file(tmp_path, monkeypatch):
    written(tmp_path, trades(50), schema=Trade)
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(rowcodec.open("data.rows", Trade))
    monkeypatch.chdir("/")
    assert len(pickled) < 500
    assert list(pickle.loads(pickled)) == trades(50)
    written(tmp_path, trades(50, start=1), schema=Trade, overwrite=True)
    with raises(rowcodec.DecodeError, "replaced"):
        pickle.loads(pickled)


def batch(number):
    return events(1100).set_column(0, "id", [np.full(1100, 2**40 + number)])


def batch_numbers(table):
    ids = table["id"].to_numpy().reshape(-1, 1100) - 2**40
    assert (ids == ids[:, :1]).all()
    return ids[:, 0].tolist()


def test_rival_processes_append_while_a_reader_follows(tmp_path):
    def work(worker):
        for number in range(1, 9):
            dataset.append(batch(100 * (worker + 1) + number))
            dataset.append(batch(number), key=f"shared {number}")

    dataset, cursor, seen = rowcodec.Dataset(tmp_path), 0, []
    dataset.append(batch(0))
    children, running = in_children(work, 3), True
    while running:
        running = any(child.is_alive() for child in children)
        dataset.refresh()
        seen += batch_numbers(dataset.scan(["id"], since=cursor).read_all())
        cursor = dataset.version
        time.sleep(0.01)
    assert all_succeed(children)
    assert sorted(seen) == [0, *(100 * worker + n for worker in range(4) for n in range(1, 9))]


def test_killed_writers_lose_nothing_committed_and_expose_nothing_else(tmp_path):
    acknowledged, draw = FORK.RawValue("q", 0), random.Random(3)
    dataset, path = rowcodec.Dataset(tmp_path / "dataset"), written(tmp_path, batch(0))
    dataset.append(batch(0), key="0")

    def work(_):
        for number in itertools.count(acknowledged.value + 1):
            dataset.append(batch(number), key=str(number))
            written(tmp_path, batch(number), overwrite=True)
            acknowledged.value = number

    for _ in range(15):
        before, (child,) = acknowledged.value, in_children(work, 1)
        while acknowledged.value == before and child.is_alive():
            time.sleep(0.002)
        time.sleep(draw.random() / 50)
        child.kill()
        child.join()
        assert child.exitcode < 0
        done, numbers = (
            acknowledged.value,
            batch_numbers(pa.table(rowcodec.Dataset(tmp_path / "dataset"))),
        )
        assert numbers in (list(range(done + 1)), list(range(done + 2)))
        assert batch_numbers(read(path)) in ([done], [done + 1])
    assert [name for name in sorted(os.listdir(tmp_path)) if name[0] != "."] == [
        "data.rows",
        "dataset",
    ]
