"""References, memory, threads and processes."""

import contextlib
import gc
import sys
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import rowcodec
from tests.safety.child import MIB, isolated
from tests.safety.leaks import growth
from tests.support.helpers import build, record_class, run_python
from tests.support.samples import Leg, Order, Point, order, order_codec, order_table

clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache

CODEC = order_codec()
LONG_NOTE = "é" * 20_000
GOOD = order(10**12, note=LONG_NOTE, sizes=(np.int64(1), 2))
BAD = order(10**12, note=LONG_NOTE, tags={"a": 1.5, "b": "not a float"})
BAD_LEG = order(legs=[Leg(1, "a"), Leg(2, "\ud800")])


def calls():
    """Good and failing calls, and the objects whose reference counts they must leave alone."""
    row = CODEC.encode(GOOD)
    # The damage is in the last field, so that all the others are built and must be let go.
    broken = CODEC.encode(order(10**12, tags={"good": 1.5, "last": 2.5})).replace(
        b"last", b"\xff" * 4
    )
    space, table = bytearray(row), order_table([order()])
    bad_table = table.set_column(0, "id", pa.array([None], pa.int64()))
    by_name = {
        "encode": lambda: CODEC.encode(GOOD),
        "encode fails": lambda: CODEC.encode(BAD),
        "encode fails in a list": lambda: CODEC.encode(BAD_LEG),
        "encode_into": lambda: CODEC.encode_into(GOOD, space),
        "encode_into fails": lambda: CODEC.encode_into(GOOD, space, 9),
        "encode_many": lambda: CODEC.encode_many([GOOD, None]),
        "encode_many fails": lambda: CODEC.encode_many([GOOD, BAD]),
        "decode": lambda: CODEC.decode(space),
        "decode fails": lambda: CODEC.decode(broken),
        "decode fails at the header": lambda: CODEC.decode(bytearray(500)),
        "decode_many": lambda: CODEC.decode_many([row, None, space]),
        "decode_many fails": lambda: CODEC.decode_many([space, broken]),
        "encode_arrow": lambda: CODEC.encode_arrow(table),
        "encode_arrow fails": lambda: CODEC.encode_arrow(bad_table),
        "decode_arrow": lambda: CODEC.decode_arrow([row, space]),
        "decode_arrow fails": lambda: CODEC.decode_arrow([space, broken]),
        "getter": lambda: CODEC.getter("legs")(space),
        "getter fails": lambda: CODEC.getter("tags")(broken),
        "view": lambda: (CODEC.view(space).legs[2].venue, CODEC.view(row).tags["a"]),
        "view fails": lambda: list(CODEC.view(broken).tags),
        "update": lambda: setattr(CODEC.view(space, writable=True), "price", GOOD.price),
        "update fails": lambda: setattr(CODEC.view(space, writable=True), "id", LONG_NOTE),
    }
    parts = [
        GOOD.id,
        GOOD.price,
        GOOD.legs,
        GOOD.legs[1],
        GOOD.tags,
        GOOD.fee,
        BAD.tags,
        BAD_LEG.legs,
    ]
    return by_name, [row, broken, space, GOOD, BAD, LONG_NOTE, Order, Leg, Point, Decimal, *parts]


@pytest.fixture(scope="module")
def prepared():
    gc.collect()
    gc.freeze()  # keeps the collections below quick
    return calls()


CALLS = ["encode", "encode_into", "encode_many", "encode_arrow", "update"]
CALLS += ["decode", "decode_many", "decode_arrow", "getter", "view"]
FAILURES = [f"{call} fails" for call in CALLS]
FAILURES += ["encode fails in a list", "decode fails at the header"]


@pytest.mark.parametrize("name", CALLS + FAILURES)
def test_repeated_calls_leak_nothing(name, prepared):
    by_name, watched = prepared

    def repeat(times):
        for _ in range(times):
            with (
                pytest.raises(rowcodec.RowCodecError)
                if "fails" in name
                else contextlib.nullcontext()
            ):
                by_name[name]()
        gc.collect()
        clear_caches()  # CPython's cache of attribute look-ups holds up to 4,096 names
        shared = [sys.getrefcount(each) for each in (None, True, False, "sell")]
        counts = [sys.getrefcount(each) for each in watched]
        return counts, shared, tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()

    repeat(20)
    tracemalloc.start()
    try:
        counts, shared, memory = repeat(20)
        *_, memory_between = repeat(100)
        counts_after, shared_after, memory_after = repeat(100)
    finally:
        tracemalloc.stop()
    assert counts_after == counts
    assert shared_after == pytest.approx(shared, abs=50)
    # A leak takes an object a call in both rounds; one of CPython's tables may grow in either.
    assert min(memory_between - memory, memory_after - memory_between) < 100 * 24


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@isolated
def test_large_rows_leak_no_native_memory():
    good, bad = order(blob=bytes(2**20)), order(blob=bytes(2**20), tags=None)
    row, table = CODEC.encode(good), order_table([good])

    def work():
        CODEC.encode(good), CODEC.encode_many([good]), CODEC.encode_arrow(table)
        CODEC.decode_arrow([row])
        for fail in (
            lambda: CODEC.encode(bad),
            lambda: CODEC.encode_many([good, bad]),
            lambda: CODEC.encode_into(good, bytearray(1)),
            lambda: CODEC.decode_arrow([row, row[:-40]]),
        ):
            with pytest.raises(rowcodec.RowCodecError):
                fail()

    assert growth(work, 10, 100) < 50 * MIB


def test_a_call_outlives_its_codec_and_then_lets_the_class_go():
    cls = record_class(number=int, text=str)
    codec = build(cls)
    encode, decode, witness = codec.encode, codec.decode, weakref.ref(cls)
    del codec
    gc.collect()
    assert decode(encode(cls(1, "a"))) == cls(1, "a")
    del encode, decode, cls
    gc.collect()
    gc.collect()
    assert witness() is None


def test_four_threads_share_a_codec_from_its_first_use():
    class Yielding(Leg):
        @property
        def venue(self):
            time.sleep(0)
            return "v" * self.qty

        @venue.setter
        def venue(self, value):
            pass

    codec = build(list[Leg])

    def work(number):
        data = codec.encode([Yielding(number, ""), Yielding(number * 7, "")])
        return codec.decode(data) == [Leg(n, "v" * n) for n in (number, number * 7)]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1000)))


def test_fork_while_another_thread_compiles_and_use_at_exit():
    code = """
        import os, signal, threading, pyarrow as pa, rowcodec

        def round_trip(width):
            codec = rowcodec.builder(pa.schema([("x", pa.binary(width))])).build()
            assert codec.decode(codec.encode({"x": bytes(width)})) == {"x": bytes(width)}
            return codec

        def compile_until_done():
            for width in range(10, 1000):
                if not done.is_set():
                    round_trip(width)

        class UsesCodecAtExit:
            def __del__(self):
                self.decode(self.data)

        codec, done = round_trip(1), threading.Event()
        late = UsesCodecAtExit()
        late.decode, late.data, late.cycle = codec.decode, codec.encode({}), late
        thread = threading.Thread(target=compile_until_done)
        thread.start()
        for _ in range(3):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                round_trip(2)
                os._exit(0)
            print(os.waitpid(child, 0)[1])
        done.set()
        thread.join()
    """
    assert run_python(code).split() == ["0"] * 3
