import os
from datetime import date

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster

import rowcodec
import rowcodec.dask
from tests.cli.bytecode import cached_bytecode  # noqa: F401
from tests.ecosystem.conftest import COUNT, TRADES


@pytest.fixture(scope="module", autouse=True)
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster,
        Client(cluster) as client,
    ):
        assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
        yield client


def rows_of(frame):
    return pa.Table.from_pandas(frame.compute(), preserve_index=False).to_pylist()


def sorted_rows(dataset):
    return dataset.scan().read_all().sort_by("id").to_pylist()


def test_partitions_hold_every_row_in_order(trades):
    frame = rowcodec.dask.read(trades, partition_rows=170)
    assert frame.npartitions == 4
    assert rows_of(frame) == TRADES.to_pylist()


def test_columns_and_filters(dataset):
    frame = dataset.to_dask(columns=["fee", "side"], filters=[("id", ">=", COUNT - 2)])
    assert rows_of(frame) == TRADES[-2:].select(["fee", "side"]).to_pylist()
    assert len(frame) == 2
    counts = dataset.to_dask().groupby("side").id.count().compute()
    assert counts.to_dict() == {"buy": COUNT // 3, "sell": COUNT // 3}


class Recording:
    """A dataset that keeps the arguments of each scan."""

    scans = []  # noqa: RUF012

    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def scan(self, columns, filters, rows, threads):
        if rows:
            self.scans.append((columns, filters))
        return self.dataset.scan(columns=columns, filters=filters, rows=rows, threads=threads)


def test_selected_columns_and_filters_reach_the_scan(dataset):
    filters = [("id", "<", 4)]
    frame = rowcodec.dask.read(Recording(dataset), filters=filters, partition_rows=COUNT)
    assert frame.price.sum().compute(scheduler="sync") == 1.5
    assert Recording.scans == [(["price"], filters)]


def test_a_frame_keeps_its_snapshot(tmp_path):
    dataset = rowcodec.Dataset(tmp_path)
    dataset.append(TRADES[:5])
    dataset.refresh()
    frame = dataset.to_dask()
    dataset.append(TRADES[5:9].append_column("new", [[1] * 4]))
    dataset.refresh()
    assert rows_of(frame) == TRADES[:5].to_pylist()
    assert len(dataset.to_dask()) == 9


def test_parallel_write(dataset, tmp_path):
    written = rowcodec.dask.write(rowcodec.dask.read(dataset, partition_rows=100), tmp_path)
    assert written.version == 6
    assert sorted_rows(written) == TRADES.to_pylist()


def test_pandas_columns_get_one_schema(tmp_path):
    rows = [
        {"id": n, "kind": "ab"[n // 2], "note": "x" if n > 1 else None, "day": date(2024, 1, 1)}
        for n in range(4)
    ]
    frame = dd.from_pandas(pd.DataFrame(rows).set_index("id"), npartitions=2)
    frame["kind"] = frame.kind.astype("category")
    frame["day"] = frame.day.map(date.fromisoformat, meta=("day", object))
    assert sorted_rows(rowcodec.dask.write(frame, tmp_path)) == rows


def test_a_job_that_runs_again_adds_no_duplicates(dataset, tmp_path):
    def fail_midway(part):
        if len(part) and part.id.iloc[0] == 300:
            raise ConnectionError("the source went away")
        return part

    frame = rowcodec.dask.read(dataset, partition_rows=100)
    failing = frame.map_partitions(fail_midway, meta=frame._meta)
    with pytest.raises(ConnectionError):
        rowcodec.dask.write(failing, tmp_path / "out", key="job")
    for _ in range(2):
        written = rowcodec.dask.write(frame, tmp_path / "out", key="job")
        assert sorted_rows(written) == TRADES.to_pylist()
    with pytest.raises(rowcodec.RowCodecError, match="another number of partitions"):
        rowcodec.dask.write(frame.repartition(npartitions=2), tmp_path / "out", key="job")


def die_after_first_commit(flag):
    """Runs on a worker. The scheduler never hears of that commit, so it runs the task again."""
    append = rowcodec.Dataset.append

    def append_and_die(*arguments, **options):
        append(*arguments, **options)
        try:
            flag.touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    rowcodec.Dataset.append = append_and_die


def test_a_task_retried_after_its_commit_adds_no_duplicates(client, dataset, tmp_path):
    client.run(die_after_first_commit, tmp_path / "died")
    written = rowcodec.dask.write(rowcodec.dask.read(dataset, partition_rows=200), tmp_path / "out")
    assert (tmp_path / "died").exists()
    assert sorted_rows(written) == TRADES.to_pylist()
