import os
import pickle
import shutil

import pyarrow as pa
import pytest

import rowcodec
from tests.files.support import Forgery, Trade, events, trades
from tests.support.helpers import raises


def dataset_of(folder, *tables, **options):
    dataset = rowcodec.Dataset(folder, **options)
    for table in tables:
        dataset.append(table)
    dataset.refresh()
    return dataset


def test_a_dataset_reads_like_one_file(tmp_path):
    whole, rows = events(3000), [2999, 0, 1000, 1003, 999]
    dataset = dataset_of(tmp_path / "a" / "b", whole[:3], whole[3:1000], whole[:0], whole[1000:])
    assert (dataset.version, len(dataset), dataset.schema) == (4, 3000, whole.schema)
    assert pa.table(dataset).equals(whole)
    assert dataset.take(rows).equals(whole.take(rows))
    assert [dataset[row] for row in rows * 2] == whole.take(rows * 2).to_pylist()
    assert dataset.__getitems__(rows) == whole.take(rows).to_pylist()
    assert dataset.view(-1).text == "event number 2999"
    assert list(dataset) == whole.to_pylist()
    dataset.verify()


def test_a_folder_that_does_not_exist_is_empty(tmp_path):
    dataset = rowcodec.Dataset(tmp_path / "new")
    assert (dataset.version, len(dataset), list(dataset)) == (0, 0, [])
    assert len(dataset.scan(["id"], [("id", "=", 1)]).read_all()) == 0
    assert rowcodec.Dataset(tmp_path / "new", Trade).take([]).column_names[0] == "id"
    assert os.listdir(tmp_path) == []


def test_a_snapshot_moves_only_on_refresh_and_a_cursor_sees_each_row_once(tmp_path):
    dataset, cursor, seen = rowcodec.Dataset(tmp_path, Trade), 0, []
    for step in range(3):
        assert dataset.append(trades(2, start=4 * step)) == 2 * step + 1
        assert (
            rowcodec.Dataset(tmp_path).append(trades(2, 4 * step + 2), schema=Trade) == 2 * step + 2
        )
        assert dataset.version == cursor
        dataset.refresh()
        seen += dataset.scan(since=cursor).read_all()["id"].to_pylist()
        cursor = dataset.version
    assert seen == list(range(12))
    assert dataset[11] == trades(12)[11]
    assert dataset.scan(since=5, rows=[0, 10]).read_all()["id"].to_pylist() == [10]
    with raises(ValueError, "refresh"):
        dataset.scan(since=7)


def test_a_repeated_key_commits_once(tmp_path):
    first, second = rowcodec.Dataset(tmp_path), rowcodec.Dataset(tmp_path)
    versions = [each.append(events(5), key) for key in ("a", "", None) for each in (first, second)]
    assert versions == [1, 1, 2, 2, 3, 4]


def test_a_rival_that_commits_during_an_append(tmp_path):
    def interrupted(table, key):
        rowcodec.Dataset(tmp_path).append(table, key)
        yield events(5)

    dataset, schema = rowcodec.Dataset(tmp_path), events(5).schema
    with raises(rowcodec.SchemaError, "$.id"):
        dataset.append(interrupted(pa.table({"id": ["text"]}), None), schema=schema)
    shutil.rmtree(tmp_path)
    dataset = rowcodec.Dataset(tmp_path)
    assert dataset.append(interrupted(events(5), "same"), "same", schema=schema) == 1
    assert dataset.append(interrupted(events(5), "other"), "mine", schema=schema) == 3
    assert len(os.listdir(tmp_path)) == 3


def test_later_files_may_add_and_widen_fields(tmp_path):
    old = pa.table({"id": pa.array([1], pa.int32()), "at": [{"x": 1.0}], "tag": [None]})
    new = pa.table({"at": [{"x": 2.0, "y": 3.0}], "id": [2**40], "tag": ["t"]})
    new = new.append_column(pa.field("extra", pa.int8(), nullable=False), pa.array([7], pa.int8()))
    dataset = dataset_of(tmp_path, old, new, old)
    before = {"id": 1, "at": {"x": 1.0, "y": None}, "tag": None, "extra": None}
    assert list(dataset) == [before, *new.to_pylist(), before]
    assert dataset.take([1, 0]).to_pylist() == [*new.to_pylist(), before]
    for filters, ids in ([("extra", "not in", [7])], [1, 1]), ([("id", ">", 2**35)], [2**40]):
        assert dataset.scan(["id"], filters).read_all()["id"].to_pylist() == ids


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"id": [1.5]}, "$.id"),
        ({"id": ["1"]}, "$.id"),
        ({"note": ["a"]}, "required"),
        ({"x": [1]}, "got ['x']"),
    ],
)
def test_an_append_that_would_spoil_the_dataset_is_refused(tmp_path, columns, words):
    dataset = dataset_of(tmp_path, trades(1), as_type=Trade)
    with raises(rowcodec.SchemaError, words):
        rowcodec.Dataset(tmp_path).append(pa.table(columns))
    dataset.refresh()
    assert (dataset.version, len(os.listdir(tmp_path))) == (1, 1)


def test_an_append_starts_from_the_layout_before_it(tmp_path):
    dataset_of(tmp_path, events(3000), events(2))
    assert Forgery(tmp_path / "000000000002.rows").hints("kind") == ["codes"]


def test_stray_files_are_ignored_and_a_lost_version_is_not(tmp_path):
    dataset = dataset_of(tmp_path, events(5), events(5))
    (tmp_path / ".rowcodec-0123.tmp").write_bytes(b"half a file")
    (tmp_path / "README").touch()
    assert len(rowcodec.Dataset(tmp_path)) == 10
    (tmp_path / "000000000001.rows").unlink()
    with raises(rowcodec.DecodeError, "version 1"):
        rowcodec.Dataset(tmp_path)
    assert len(pa.table(dataset)) == 10


def test_a_pickle_is_small_and_keeps_its_version(tmp_path):
    dataset = dataset_of(tmp_path, *[events(3000)] * 3)
    pickled = pickle.dumps(dataset)
    dataset.append(events(5))
    assert len(pickled) < 500
    assert (pickle.loads(pickled).version, len(pickle.loads(pickled))) == (3, 9000)
    shutil.rmtree(tmp_path)
    dataset_of(tmp_path, *[events(7)] * 4)
    for call in lambda: pickle.loads(pickled), dataset.refresh, lambda: dataset.append(events(5)):
        with raises(rowcodec.DecodeError, "replaced"):
            call()


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="needs /proc")
def test_open_files_hold_no_descriptors(tmp_path):
    before = len(os.listdir("/proc/self/fd"))
    dataset = dataset_of(tmp_path, *[events(5)] * 20)
    assert len(pa.table(dataset)) == 100
    assert len(os.listdir("/proc/self/fd")) <= before
