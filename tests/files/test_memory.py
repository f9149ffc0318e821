"""Memory follows the job, not the file."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import rowcodec
from rowcodec.files.format import TRAILER_SIZE, Trailer
from tests.files.support import written
from tests.support.helpers import run_python


def peak_of(action):
    """The peak of Python's heap, plus the most that Arrow holds whenever `action` yields."""
    tracemalloc.start()
    try:
        before = pa.total_allocated_bytes()
        arrow = max(pa.total_allocated_bytes() - before for _ in action)
        return arrow + tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def blobs(count, size, first=0):
    ids = np.arange(first, first + count) + 2**40
    return pa.table({"id": ids, "blob": pa.repeat(pa.scalar(bytes(size)), count)})


def test_ten_times_the_rows_takes_no_more_memory(tmp_path):
    table = blobs(1024, 2000)

    def write(count):
        with rowcodec.Writer(tmp_path / f"{count}.rows", table.schema) as writer:
            for _ in range(count):
                yield writer.write(table)

    def scan(count):
        yield from rowcodec.open(tmp_path / f"{count}.rows").scan(threads=1)

    for action in write, scan:
        list(action(1))
        # The slack is the writer's queue, which a slow disk may fill in one run and not the other.
        assert peak_of(action(100)) < peak_of(action(10)) + 5 * table.nbytes


@pytest.mark.large
@pytest.mark.parametrize("compression", [None, "lz4"])
def test_rows_past_4_gib_in_memory_for_256_rows(tmp_path, compression):
    count, step, size = 1_100_000, 10_000, 4096
    batches = (blobs(step, size, first) for first in range(0, count, step))
    path = written(tmp_path, batches, compression=compression)
    try:
        assert compression or path.stat().st_size > 2**32
        file, rows = rowcodec.open(path), np.linspace(0, count - 1, 256, dtype=np.int64)
        for _ in "first touch", "warm":
            assert file[count - 1] == {"id": 2**40 + count - 1, "blob": bytes(size)}
            assert file.view(count - 2).id == 2**40 + count - 2
            assert file.take(rows)["id"].to_pylist() == (rows + 2**40).tolist()
        assert peak_of(map(file.take, [rows[:-1] + 1])) < 6 * 256 * size
        found = file.scan(["id"], [("id", ">=", 2**40 + count - 1)]).read_all()
        assert found["id"].to_pylist() == [2**40 + count - 1]
    finally:
        path.unlink()


def test_a_dictionary_of_long_values_is_not_expanded_at_once(tmp_path):
    code = f"""
        import numpy as np, pyarrow as pa, rowcodec

        values = pa.DictionaryArray.from_arrays(np.arange(50_000) % 2, ["a" * 4000, "b" * 4000])
        table = pa.table({{"x": values}})
        rowcodec.write({str(tmp_path / "x.rows")!r}, table, compression="lz4", threads=1)
        print(pa.default_memory_pool().max_memory())
    """
    assert int(run_python(code)) < 50_000 * 4000 / 3


def test_one_rare_long_value_in_a_dictionary_does_not_shrink_the_pages(tmp_path):
    codes = pa.array([0, None] * 10_000 + [1])
    table = pa.table({"x": pa.DictionaryArray.from_arrays(codes, ["short", "long" * 500_000])})
    path = written(tmp_path, table)
    assert rowcodec.open(path).scan().read_all().to_pylist() == table.to_pylist()
    assert Trailer.parse(path.read_bytes()[-TRAILER_SIZE:], path.stat().st_size, "").pages < 10
