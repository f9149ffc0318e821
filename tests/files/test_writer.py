import errno
import gc
import os
import stat
import threading
import time
from pathlib import PurePosixPath

import attrs
import numpy as np
import pyarrow as pa
import pytest

import rowcodec
from tests.files.support import Trade, Watched, events, read, trades, written
from tests.support.helpers import raises, run_python

TABLE = events(3000)


def test_a_file_appears_only_when_its_writer_closes(tmp_path):
    path = tmp_path / "data.rows"
    with rowcodec.Writer(path, TABLE.schema) as writer:
        writer.write(TABLE)
        assert not path.exists()
    writer.close()
    assert os.listdir(tmp_path) == ["data.rows"]
    assert read(path).equals(TABLE)
    with raises(ValueError, "closed"):
        writer.write(TABLE)


def test_a_writer_that_is_not_closed_commits_nothing(tmp_path):
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt), rowcodec.Writer(tmp_path / "a", TABLE.schema) as writer:
        writer.write(TABLE)
        raise KeyboardInterrupt
    rowcodec.Writer(tmp_path / "b", TABLE.schema).write(TABLE)
    gc.collect()
    assert os.listdir(tmp_path) == []
    assert set(threading.enumerate()) <= threads


def test_every_kind_of_input_in_one_file_keeps_its_order(tmp_path):
    records = TABLE.to_pylist()
    with rowcodec.Writer(tmp_path / "data.rows", TABLE.schema) as writer:
        writer.write(records[0])
        writer.write(iter(records[1:10]))
        writer.write(TABLE[10:20].to_batches()[0])
        writer.write(TABLE[20:1500].select(["text", "kind", "id"]))
        writer.write([])
        writer.write(TABLE[1500:2000].to_reader(100))
        writer.write(TABLE[2000:].to_batches(300))
    assert read(tmp_path / "data.rows").equals(TABLE)
    copy = written(tmp_path, rowcodec.open(tmp_path / "data.rows"), "copy.rows")
    assert read(copy).equals(TABLE)


def test_records_bring_their_own_class_and_dicts_take_a_datasets_schema(tmp_path):
    assert list(rowcodec.open(written(tmp_path, iter(trades(3))), Trade)) == trades(3)
    dataset = rowcodec.Dataset(tmp_path / "dataset")
    for data in TABLE[:2], TABLE[2:4].to_pylist(), []:
        dataset.append(data)
    dataset.refresh()
    assert pa.table(dataset).equals(TABLE[:4])


def test_a_codec_brings_its_converters(tmp_path):
    record = attrs.make_class("Record", {"path": attrs.field(type=PurePosixPath)})
    builder = rowcodec.builder(record).convert(PurePosixPath, str, encode=str, decode=PurePosixPath)
    path = written(tmp_path, [record(PurePosixPath("a/b"))], schema=builder.build())
    assert rowcodec.open(path, builder.build())[0] == record(PurePosixPath("a/b"))


@pytest.mark.parametrize("count", [10, 2000])
def test_the_caller_may_reuse_its_buffer(tmp_path, count):
    buffer = np.zeros(count, np.int64)

    def batches():
        for value in range(5):
            buffer[:] = value
            yield pa.record_batch({"x": buffer})

    assert (
        read(written(tmp_path, batches()))["x"].to_pylist() == np.repeat(range(5), count).tolist()
    )


def test_a_failed_write_adds_none_of_its_rows(tmp_path):
    with rowcodec.Writer(tmp_path / "data.rows", Trade) as writer:
        writer.write(trades(3))
        with raises(rowcodec.EncodeError, "$.id", row=20_000):
            writer.write([*trades(20_000), Trade("bad", 0.0, "buy")])
        writer.write(trades(2, start=3))
    file = rowcodec.open(tmp_path / "data.rows", Trade)
    assert list(file) == trades(5)
    file.verify()


def test_an_error_names_the_row_of_the_whole_input(tmp_path):
    values = np.zeros(700_000, np.int64)
    values[650_000] = 2**40
    table, schema = pa.table({"x": values}), pa.schema([("x", pa.int32())])
    for data in table, table.to_reader(5000):
        with raises(rowcodec.EncodeError, "$.x", row=650_000):
            written(tmp_path, data, schema=schema)
    with raises(rowcodec.EncodeError, "batch that starts at row 9900: $.x", row=100):
        written(tmp_path, table[640_000:].to_reader(300), schema=schema)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("data", "options", "error", "word"),
    [
        ([{"id": 1}], {}, rowcodec.SchemaError, "schema="),
        ([[1]], {"schema": list[int]}, rowcodec.SchemaError, "records"),
        (TABLE, {"schema": TABLE.schema.remove(0)}, rowcodec.EncodeError, "$.id"),
        (TABLE, {"compression": "gzip"}, ValueError, "zstd"),
        (TABLE, {"page_rows": 0}, ValueError, "page_rows"),
        (TABLE, {"sample_rate": 2}, ValueError, "sample_rate"),
    ],
)
def test_bad_arguments_leave_nothing_behind(tmp_path, data, options, error, word):
    with raises(error, word):
        written(tmp_path, data, **options)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("remote", [False, True])
def test_a_file_is_replaced_only_on_request(tmp_path, remote):
    options = {"filesystem": Watched().filesystem} if remote else {}
    rival = rowcodec.Writer(tmp_path / "data.rows", TABLE.schema, **options)
    path = written(tmp_path, TABLE, **options)
    old = rowcodec.open(path)
    for replace in rival.close, lambda: written(tmp_path, TABLE[:5], **options):
        with raises(FileExistsError, "overwrite=True"):
            replace()
    assert read(path).equals(TABLE)
    written(tmp_path, old.scan(rows=range(1000)), overwrite=True, **options)
    assert (len(read(path)), len(pa.table(old))) == (1000, 3000)
    assert os.listdir(tmp_path) == ["data.rows"]


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    path = written(tmp_path, TABLE)
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    written(tmp_path, TABLE[:1000], "link", overwrite=True)
    assert (stat.S_IMODE(path.stat().st_mode), len(read(path))) == (0o600, 1000)


def test_only_a_file_can_be_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with raises(FileExistsError, "device"):
        written(tmp_path, TABLE, "pipe", overwrite=True)
    with raises(FileNotFoundError, "absent/data.rows"):
        written(tmp_path / "absent", TABLE)


def test_a_slow_disk_holds_the_producer_back(tmp_path):
    disk_is_free, produced = threading.Event(), []

    def batches():
        for number in range(50):
            produced.append(number)
            yield TABLE

    options = {"filesystem": Watched(disk_is_free.wait).filesystem}
    producer = threading.Thread(target=written, args=(tmp_path, batches()), kwargs=options)
    producer.start()
    try:
        while len(produced) < 3 and producer.is_alive():
            time.sleep(0.01)
        time.sleep(0.3)
        assert 3 <= len(produced) <= 5
    finally:
        disk_is_free.set()
        producer.join()
    assert len(rowcodec.open(tmp_path / "data.rows")) == 50 * len(TABLE)


def test_a_producer_that_waits_gets_the_error_of_a_disk_that_fills(tmp_path):
    def fill_up():
        time.sleep(0.2)
        raise OSError(errno.ENOSPC, "No space left on device")

    produced = []
    endless = iter(lambda: produced.append(1) or TABLE, None)
    with raises(OSError, "No space left"):
        written(tmp_path, endless, filesystem=Watched(fill_up).filesystem)
    assert len(produced) <= 5
    assert os.listdir(tmp_path) == []


def test_a_real_write_error_reaches_the_producer(tmp_path):
    output = run_python(f"""
        import itertools, resource, rowcodec
        from tests.files.support import events
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
        try:
            rowcodec.write({str(tmp_path / "data.rows")!r}, itertools.repeat(events(3000)))
        except OSError as error:
            print(error.errno)
    """)
    assert output == str(errno.EFBIG)
    assert os.listdir(tmp_path) == []
