"""Python code that runs in the middle of a call, and calls in awkward places."""

import contextlib
import dataclasses
import datetime as dt
import faulthandler
import functools
import gc
import itertools
import random
import signal
import struct
import sys
import threading
import time
import uuid
from decimal import Decimal
from typing import NamedTuple
from unittest import mock

import attrs
import pytest

import rowcodec
from rowcodec import DecodeError, EncodeError
from rowcodec.jit.engine import Code
from rowcodec.kernels.arrow.outputs import Outputs
from tests.safety.child import MIB, cap_address_space, isolated
from tests.safety.fuzz_rows import FENCE, walk
from tests.support.helpers import build, raises, record_class, run_python


class Pair(NamedTuple):
    number: int
    text: str


@attrs.define
class Slotted:
    text: str
    pair: Pair


@dataclasses.dataclass
class Everything:
    at: dt.datetime
    text: str
    slotted: Slotted
    items: list[Slotted]
    table: dict[str, tuple[Decimal, ...]]
    ids: frozenset[uuid.UUID]
    names: set[str]
    last: str


def everything():
    """Nothing in it is a constant, so each part is freed when its container lets go."""

    def text(number):
        return f"é {number}" * 40

    def slotted(number):
        return Slotted(text(number), Pair(10**12 + number, text(-number)))

    return Everything(
        dt.datetime(2020, 1, 2, tzinfo=dt.UTC),
        text(0),
        slotted(1),
        [slotted(number) for number in range(3)],
        {text(number): (Decimal(number), Decimal("1.5")) for number in range(3)},
        frozenset(uuid.UUID(int=number) for number in range(3)),
        {text(4), text(5)},
        "the end",
    )


@functools.cache
def warm_codec():
    codec = build(Everything)
    for _ in calls(codec):
        pass
    return codec


def calls(codec):
    """Make each kind of call, good and failing, and yield after each."""
    value = everything()
    row = codec.encode(value)
    assert codec.decode(row) == value
    yield
    assert codec.decode_many(codec.encode_many([value, None])) == [value, None]
    yield
    assert codec.getter("table")(bytearray(row)) == value.table
    assert codec.view(memoryview(row)).items[2].pair.text == value.items[2].pair.text
    yield
    assert codec.encode_arrow(codec.decode_arrow([row])).to_pylist() == [row]
    yield
    value.table["bad"] = ("not a decimal",)
    for fail in (
        lambda: codec.decode(row.replace(b"the end", b"\xff" * 7)),
        lambda: codec.encode_into(value, bytearray(row)),
    ):
        with contextlib.suppress(rowcodec.RowCodecError):
            fail()
            raise AssertionError("not refused")
        yield


@pytest.fixture(autouse=True)
def _compile_before_forking():
    warm_codec()


def gut(value):
    """Empty every container of an `Everything`, and delete every attribute."""
    for slotted in [value.slotted, *value.items]:
        del slotted.text, slotted.pair
    for container in value.items, value.table, value.names, vars(value):
        container.clear()


def encode_values_that_gut_their_record():
    class Zone(dt.tzinfo):
        def utcoffset(self, moment):
            gut(value)
            return dt.timedelta(0)

    class Gutting(Slotted):
        @property
        def text(self):
            gut(value)
            return "é" * 300

        @text.setter
        def text(self, text):
            pass

        @text.deleter
        def text(self):
            pass

    class Dying(str):
        def __del__(self):
            with contextlib.suppress(AttributeError):
                gut(value)

    class Fresh(Slotted):
        text = property(lambda self: Dying("é" * 300), lambda *_: None, lambda _: None)

    class Numbers(list):
        def __iter__(self):
            gut(value)
            return iter([Decimal(1)])

    codec = build(Everything)
    plants = (
        lambda: setattr(value, "at", dt.datetime(2020, 1, 2, tzinfo=Zone())),
        lambda: setattr(value, "slotted", Gutting("", Pair(1, "é" * 99))),
        lambda: setattr(value, "slotted", Fresh("", Pair(1, "é" * 99))),
        lambda: value.items.insert(1, Gutting("", Pair(1, "é" * 99))),
        lambda: value.items.insert(1, Fresh("", Pair(1, "é" * 99))),
        lambda: value.table.update({next(iter(value.table)): Numbers()}),
    )
    for plant in plants:
        value = everything()
        plant()
        with pytest.raises(EncodeError):
            codec.encode(value)
        assert not vars(value)


def collect_at_every_allocation():
    """Also looks into all that the collector can see, as a profiler's callback may."""

    def inspect_young_objects(phase, info):
        for each in gc.get_objects(0) if phase == "start" else ():
            # Not every tuple: those that CPython itself is filling have holes.
            is_ours = type(each) is tuple and Decimal in map(type, gc.get_referents(each))
            if is_ours or isinstance(each, Pair | list | set | frozenset):
                list(each)
            elif isinstance(each, Slotted | Everything):
                getattr(each, "text", None), getattr(each, "pair", None)

    codec = warm_codec()
    gc.freeze()
    gc.callbacks.append(inspect_young_objects)
    gc.set_threshold(1, 1, 1)
    for _ in range(3):
        list(calls(codec))
    gc.set_threshold(1000)


def test_freed_memory_is_never_used():
    """Development mode overwrites what is freed, and checks both ends of each allocation."""
    code = f"""
        import {__name__} as cases
        cases.encode_values_that_gut_their_record()
        cases.collect_at_every_allocation()
        print("survived")
    """
    assert run_python(code, "-X", "dev") == "survived"


@isolated
def test_a_finalizer_sees_no_hole_in_a_half_decoded_tuple():
    seen = []

    class Noisy(NamedTuple):
        first: str
        second: str

        def __del__(self):
            seen.append((self.first, self.second))

    codec = build(Noisy)
    with pytest.raises(DecodeError):
        codec.decode(codec.encode(("abc", "xyz")).replace(b"xyz", b"\xff" * 3))
    assert seen in ([], [("abc", None)])


@isolated
def test_re_entry_without_end_and_with_no_python_frame():
    cls = record_class(data=bytes)
    codec, value = build(cls), cls.__new__(cls)
    codec.encode(cls(b""))
    cls.data = property(codec.encode)
    with pytest.raises((EncodeError, RecursionError)):
        codec.encode(value)


@isolated
def test_a_hook_cannot_free_the_buffer_that_is_in_use():
    def shrink(text):
        with pytest.raises(BufferError):
            buffer.clear()
        return text

    builder = rowcodec.builder(list[complex])
    codec = builder.convert(complex, str, encode=lambda _: shrink("a"), decode=shrink).build()
    buffer = bytearray(100)
    codec.encode_into([1j, 2j], buffer)
    assert codec.decode(buffer) == codec.decode_many([buffer])[0] == ["a", "a"]


@isolated
def test_a_count_that_changes_while_an_element_is_updated():
    def lengthen(number):
        struct.pack_into("<i", row, 0, 2**30)
        return 7

    builder = rowcodec.builder(list[complex | None]).header("none")
    codec = builder.convert(complex, int, encode=lengthen, decode=complex).build()
    row = FENCE.at_end(codec.encode([None, None]))
    view = codec.view(row, writable=True)
    view[-1] = 1j
    assert row[-8:] == struct.pack("<q", 7)
    with pytest.raises(DecodeError):
        view[-1] = 1j


@pytest.mark.parametrize("count", [1, 5000])
@isolated
def test_a_count_that_changes_between_measuring_and_filling(count):
    codec, allocate = build(list[str], header="none"), Outputs.allocate
    row = bytearray(codec.encode(["abc"] * 5000))
    struct.pack_into("<i", row, 0, 2500)

    def change_and_allocate(*arguments):
        struct.pack_into("<i", row, 0, count)
        return allocate(*arguments)

    with (
        mock.patch.object(Outputs, "allocate", change_and_allocate),
        raises(DecodeError, "changed"),
    ):
        codec.decode_arrow([row])


@isolated
def test_a_buffer_that_another_thread_keeps_changing():
    codec, draw = warm_codec(), random.Random(0)
    sound = codec.encode(everything())
    row, outcomes = FENCE.at_end(sound), set()

    def scribble():
        while True:
            at = draw.randrange(8, len(row))
            row[at] = draw.choice([0, 1, sound[at] // 2, 0xFF])
            time.sleep(0)
            row[at] = sound[at]

    sys.setswitchinterval(1e-5)
    threading.Thread(target=scribble, daemon=True).start()
    for _ in range(200):
        with contextlib.suppress(DecodeError):
            outcomes.add(codec.decode_arrow([row] * 3).validate(full=True))
        with contextlib.suppress(DecodeError):
            walk(codec.view(row).items)
    assert outcomes == {None}


@isolated
def test_each_allocation_in_turn_fails():
    testcapi = pytest.importorskip("_testcapi")
    codec, value, refused = warm_codec(), everything(), 0
    row = codec.encode(value)
    for (call, argument), number in itertools.product(
        [(codec.encode, value), (codec.decode, row), (codec.view, bytearray(row))], range(150)
    ):
        testcapi.set_nomemory(number, number + 1)
        try:
            call(argument)
        except MemoryError:
            refused += 1
        finally:
            testcapi.remove_mem_hooks()
    assert refused > 20
    list(calls(codec))


@isolated
def test_running_out_of_memory():
    codec, blob = build(list[bytes]), bytes(64 * MIB)
    row = codec.encode([blob])
    codec.decode_many(codec.encode_many([[]])), codec.decode_many([row])
    cap_address_space(32 * MIB)
    for call in (
        lambda: codec.encode([blob] * 9),
        lambda: codec.encode_many([[blob]] * 9),
        lambda: codec.decode_many([row] * 9),
    ):
        with pytest.raises(MemoryError):
            call()
    assert codec.decode(codec.encode([b"a"])) == [b"a"]


def interrupts(work, seconds, count):
    """How many of `count` runs of `work` an interrupt at a random moment cut short."""
    draw, cut_short = random.Random(0), 0
    faulthandler.dump_traceback_later(60, exit=True)  # in place of the alarm that this takes over
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    sys.unraisablehook = lambda unraisable: None  # Python drops an interrupt in a finalizer
    for _ in range(count):
        try:
            signal.setitimer(signal.ITIMER_REAL, draw.uniform(1e-5, seconds))
            work()
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            cut_short += 1
    return cut_short


@isolated
def test_ctrl_c_at_any_moment():
    assert interrupts(lambda: [list(calls(warm_codec())) for _ in range(20)], 0.002, 200) > 100
    list(calls(warm_codec()))


@isolated
def test_ctrl_c_while_compiling():
    codes = []
    assert interrupts(lambda: codes.append(Code(lambda word: word, 1)), 0.002, 300) > 20
    # Another thread would wait for ever on a lock that an interrupt left held.
    in_thread(lambda: Code(lambda word: word + 1, 1)(1), 0, 2)


def in_thread(work, stack_size, expected):
    results = []
    threading.stack_size(stack_size)
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    assert results == [expected]


@isolated
def test_the_deepest_schema_from_its_first_use_on_a_small_stack():
    kind, value = str, "é"
    for level in range(64):
        kind, value = (list[kind], [value]) if level % 2 else (dict[str, kind], {"k": value})
    codec = build(kind)
    in_thread(lambda: codec.decode(codec.encode(value)), 64 * 1024, value)
