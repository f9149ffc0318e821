"""Large Arrow inputs: threads, forks, interruption and sizes past 2 GiB."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from rowcodec import DecodeError, EncodeError, RowCodecError
from rowcodec.drivers.tasks import CACHE_BYTES
from tests.support.helpers import Fence, build, raises, required, run_python

SCHEMA = pa.schema(
    [required("id", pa.int64()), ("text", pa.string()), ("flags", pa.list_(pa.bool_()))]
)
CODEC = build(SCHEMA)
FENCE = Fence()


def numbered(count):
    """One chunk, in which every row differs."""
    ids = np.arange(count)
    text = pa.array(ids, mask=ids % 7 == 0).cast(pa.string())
    offsets = np.concatenate([[0], np.cumsum(ids % 3)])
    flags = pa.ListArray.from_arrays(offsets, np.arange(offsets[-1]) % 5 == 0)
    return pa.table([ids, text, flags], schema=SCHEMA)


@pytest.fixture(scope="module")
def table():
    return numbered(600_001)


@pytest.mark.parametrize("threads", [None, 1, 3])
def test_rows_come_back_in_order(table, threads):
    rows = CODEC.encode_arrow(table, threads=threads)
    sample = pa.array(range(0, len(table), 997))
    assert rows.take(sample).equals(CODEC.encode_many(table.take(sample).to_pylist()))
    decoded = CODEC.decode_arrow(rows.combine_chunks(), threads=threads)
    decoded.validate(full=True)
    assert decoded.equals(table)


def test_the_first_bad_row_is_named_whichever_thread_finds_it(table):
    ids = np.arange(len(table))
    holes = pa.array(ids, mask=np.isin(ids, [299_999, 300_002, 600_000]))
    with raises(EncodeError, "$.id", row=299_999):
        CODEC.encode_arrow(table.set_column(0, "id", holes), threads=4)
    rows = CODEC.encode_arrow(table).combine_chunks()
    cut = pc.if_else(holes.is_null(), pa.scalar(rows[0].as_py()[:12], rows.type), rows)
    with raises(DecodeError, row=299_999):
        CODEC.decode_arrow(cut, threads=4)


def test_a_thread_count_below_one_is_refused():
    with raises(RowCodecError, "threads"):
        CODEC.encode_arrow(numbered(1), threads=0)


def test_one_huge_row_among_small_ones():
    table = pa.table(
        [range(2001), [""] * 1000 + ["x" * 2**24] + [""] * 1000, [[]] * 2001], SCHEMA.names
    )
    table = table.cast(SCHEMA)
    assert CODEC.decode_arrow(CODEC.encode_arrow(table)).equals(table)


def test_small_inputs_start_no_thread_and_large_ones_survive_fork_and_ctrl_c():
    code = f"""
        import os, signal, threading
        from {__name__} import CODEC, numbered, pa

        def round_trip(table):
            return CODEC.decode_arrow(CODEC.encode_arrow(table, threads=2), threads=2).equals(table)

        table = numbered(600_000)
        print(round_trip(table[:100]), threading.active_count(), round_trip(table))

        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(not round_trip(table))
        print(os.waitpid(child, 0)[1])

        # Left alone, these sixty million rows would take over a gigabyte.
        rows = CODEC.encode_arrow(table)
        endless = pa.chunked_array(rows.chunks * 100)
        threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            CODEC.decode_arrow(endless, threads=2)
        except KeyboardInterrupt:
            print(pa.default_memory_pool().max_memory() < 2**30, round_trip(table))
    """
    assert run_python(code).split() == ["True", "1", "True", "0", "True", "True"]


@pytest.mark.large
@pytest.mark.parametrize("threads", [1, 2])
def test_results_over_2_gib(threads):
    chunk = pa.table({"x": [chr(97 + i % 26) * 2**20 for i in range(100)]})
    table = pa.concat_tables([chunk] * 22)
    codec = build(table.schema)
    rows = codec.encode_arrow(table, threads=threads).combine_chunks()
    assert rows.nbytes > 2**31
    decoded = codec.decode_arrow(rows, threads=threads)
    decoded.validate(full=True)
    assert decoded.equals(table)


@pytest.mark.large
def test_an_arrow_row_of_2_gib_is_refused():
    half = pa.array([b"", bytes(2**30)], pa.large_binary())
    table = pa.table({"a": half, "b": half})
    with raises(EncodeError, "too large", row=1):
        build(table.schema).encode_arrow(table)


@pytest.mark.large
@pytest.mark.parametrize("count", [10**6, 10**7])
@pytest.mark.parametrize("call", ["encode_arrow", "decode_arrow"])
def test_peak_memory_stays_near_input_plus_output(call, count):
    code = f"""
        import re
        from {__name__} import CODEC, numbered, pa

        def status(name):
            return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

        CODEC.decode_arrow(CODEC.encode_arrow(numbered(10)))
        given = numbered({count})
        if "{call}" == "decode_arrow":
            given = CODEC.encode_arrow(given)
        pa.default_memory_pool().release_unused()
        with open("/proc/self/clear_refs", "w") as peak:
            peak.write("5")  # restarts this process's record of its peak
        before = status("VmRSS")
        result = CODEC.{call}(given)
        print((given.nbytes + status("VmHWM") - before) / (given.nbytes + result.nbytes))
    """
    assert float(run_python(code)) <= 1.5


@pytest.mark.parametrize("kind", [pa.string(), pa.binary(), pa.string_view()])
def test_long_values_in_a_result_too_large_for_the_cache(kind):
    plain = "abcdefghijklmnopqrstuvw" * 200
    texts = [
        plain[: n * 7 % 3000] + "\xe9"[: n % 3] + plain[n % 23 :][: n * 13 % 2000]
        for n in range(9000)
    ]
    table = pa.table({"x": pa.array(texts).cast(kind)})
    codec = build(table.schema)
    rows = codec.encode_arrow(table)
    assert rows.nbytes > CACHE_BYTES
    assert rows.equals(codec.encode_many(table.to_pylist()))
    assert codec.decode_arrow(rows.combine_chunks()).equals(table)


@pytest.mark.parametrize("position", [0, 63, 64, 1500, 2999])
def test_bad_text_is_found_in_a_result_too_large_for_the_cache(position):
    bad = b"a" * position + b"\xff" + b"a" * (2999 - position)
    raw = pa.array([b"a" * 3000] * 7000 + [bad])
    codec = build(pa.schema([("x", pa.string())]), header="none")
    with raises(EncodeError, "UTF-8", row=7000):
        codec.encode_arrow(pa.table({"x": raw.view(pa.string())}))
    table = pa.table({"x": raw})
    with raises(DecodeError, "UTF-8", row=7000):
        codec.decode_arrow(build(table.schema, header="none").encode_arrow(table).combine_chunks())


@pytest.mark.parametrize("long_row", [0, 1, 49_999])
def test_a_sample_that_misleads_costs_neither_values_nor_memory(long_row):
    texts = ["ab"] * 50_000
    texts[long_row] = "x" * 100_000
    table = pa.table({"x": texts})
    codec = build(table.schema)
    rows, before = codec.encode_arrow(table).combine_chunks(), pa.total_allocated_bytes()
    decoded = codec.decode_arrow(rows, threads=1)
    assert decoded.equals(table)
    assert pa.total_allocated_bytes() - before < 1.5 * table.nbytes


@pytest.mark.parametrize("offset", [0, 1, 7, 8, 63])
def test_null_bits_are_read_at_any_offset_and_not_past_the_bitmap(offset):
    for count in 64, 65, 128, 200:
        numbers = np.arange(offset + count)
        whole = pa.array(numbers, mask=numbers % 5 == 0)
        bitmap = pa.py_buffer(FENCE.at_end(whole.buffers()[0].to_pybytes()[: -(-len(whole) // 8)]))
        array = pa.Array.from_buffers(pa.int64(), len(whole), [bitmap, whole.buffers()[1]])
        table = pa.table({"x": array[offset:]})
        codec = build(table.schema)
        assert codec.encode_arrow(table).equals(codec.encode_many(table.to_pylist()))
