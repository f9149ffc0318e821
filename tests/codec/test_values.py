"""Which Python values a field takes, which it refuses, and what comes back."""

import collections
import datetime as dt
import enum
import math
import struct
import types
import uuid
import zoneinfo
from collections.abc import Mapping, Sequence
from decimal import Decimal, localcontext
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.typing import NDArray

import rowcodec
from rowcodec import DecodeError, EncodeError, Float16, Float32, Int8, NaiveDatetime, UInt64
from tests.support.classes import Colour
from tests.support.helpers import boxed, build, raises, record_class, run_python
from tests.support.values import exact

NOON = dt.datetime(2024, 6, 1, 12)
UTC_NOON = NOON.replace(tzinfo=dt.UTC)
AUTUMN = dt.datetime(2024, 11, 3, 1, 30, tzinfo=zoneinfo.ZoneInfo("America/New_York"))
Money = Annotated[Decimal, pa.decimal64(6, 2)]
Seconds = Annotated[dt.datetime, pa.timestamp("s")]
TwoBytes = Annotated[bytes, pa.binary(2)]
Triple = Annotated[np.ndarray, pa.list_(pa.float32(), 3)]
Side = Literal["buy", "sell"]
NANOS = pa.timestamp("ns")
PAIRS = pa.map_(pa.string(), pa.int8())


class Access(enum.Flag):
    READ = 1
    WRITE = 2
    ADMIN = 64


class Level(enum.IntEnum):
    HIGH = 7


class Text(str):
    pass


def name_of(value):
    return ascii(value)[:40].partition(" at 0x")[0]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *((int, sign * (2**bits - 1)) for bits in (0, 8, 30, 31, 60, 61, 63) for sign in (1, -1)),
        (int, 2**30),
        (int, 2**60),
        (int, -(2**63)),
        (UInt64, 2**64 - 1),
        (float, -0.0),
        (float, math.nan),
        (float, 5e-324),
        (Float32, math.inf),
        (Float16, 65504.0),
        (Float16, 2.0**-24),
        (bytes, b""),
        (str, "\0"),
        (str, "\x7f\x80\xff"),
        (str, "\U0010ffff\ud7ff\ue000"),
        (dt.date, dt.date.min),
        (dt.date, dt.date.max),
        (dt.time, dt.time.max),
        (dt.timedelta, dt.timedelta(microseconds=-1)),
        (dt.timedelta, dt.timedelta(microseconds=2**63 - 1)),
        (dt.datetime, dt.datetime.min.replace(tzinfo=dt.UTC)),
        (dt.datetime, dt.datetime.max.replace(tzinfo=dt.UTC)),
        (NaiveDatetime, dt.datetime(1969, 12, 31, 23, 59, 59, 999_999)),
        (Decimal, Decimal("-" + "9" * 20 + "." + "9" * 18)),
        (uuid.UUID, uuid.UUID(int=2**127 + 1)),
        (Colour, Colour.GREEN),
        (Access, Access.READ | Access.ADMIN),
        (Access, Access(0)),
        (list[list[int]], [[1], [], [2, 3]]),
        (dict[str, list[int]], {"b": [1], "a": []}),
        (set[str], {"a", "b"}),
        (frozenset[int], frozenset({3, -1})),
        (tuple[int, ...], (1, 2)),
        (tuple[int, str], (1, "a")),
        (NDArray[np.float32], np.array([], np.float32)),
        (Triple, np.array([1, math.nan, -0.0], np.float32)),
        (NANOS, np.datetime64(1, "ns")),
        (PAIRS, [("a", 1), ("a", None)]),
    ],
    ids=name_of,
)
def test_comes_back_equal_and_of_the_declared_type(kind, value):
    codec, box = boxed(kind)
    assert exact(codec.decode(codec.encode(box(value)))) == exact(box(value))


@pytest.mark.parametrize(
    ("kind", "value", "plain"),
    [
        (int, np.int8(-3), -3),
        (int, np.uint64(2**63 - 1), 2**63 - 1),
        (int, Level.HIGH, 7),
        (float, np.float32(0.1), 0.10000000149011612),
        (float, np.float64(0.1), 0.1),
        (float, 2**53, 2.0**53),
        (float, 2**80, 2.0**80),
        (float, np.int32(4), 4.0),
        (Float32, 0.1, 0.10000000149011612),
        (Float32, 1e-300, 0.0),
        (Float16, 0.1, 0.0999755859375),
        # Rounding twice, by way of float32, would give 1.0.
        (Float16, 1 + 2**-11 + 2**-40, 1 + 2**-10),
        (bool, np.True_, True),
        (str, Text("é"), "é"),
        (str, np.str_("a"), "a"),
        (bytes, bytearray(b"ab"), b"ab"),
        (bytes, memoryview(b"abc")[1:], b"bc"),
        (Side, "".join(["se", "ll"]), "sell"),
        (Side, np.str_("buy"), "buy"),
        (Money, Decimal("1.5000000"), Decimal("1.50")),
        (Money, Decimal("1E+3"), Decimal(1000)),
        (dt.datetime, AUTUMN, dt.datetime(2024, 11, 3, 5, 30, tzinfo=dt.UTC)),
        (dt.datetime, AUTUMN.replace(fold=1), dt.datetime(2024, 11, 3, 6, 30, tzinfo=dt.UTC)),
        (dt.datetime, pd.Timestamp(UTC_NOON), UTC_NOON),
        (NaiveDatetime, pd.Timestamp(NOON), NOON),
        (NaiveDatetime, np.datetime64(NOON, "ns"), NOON),
        (dt.date, np.datetime64("2024-06-01"), NOON.date()),
        (dt.timedelta, pd.Timedelta(3, "ms"), dt.timedelta(milliseconds=3)),
        (dt.timedelta, np.timedelta64(2, "h"), dt.timedelta(hours=2)),
        (NANOS, pd.Timestamp(5), np.datetime64(5, "ns")),
        (NANOS, NOON, np.datetime64(NOON, "ns")),
        (Sequence[int], (1, 2), [1, 2]),
        (Sequence[int], range(2), [0, 1]),
        (list[int], np.array([1, 2], np.int16), [1, 2]),
        (list[str | None], np.array(["a", None], object), ["a", None]),
        (Mapping[str, int], types.MappingProxyType({"a": 1}), {"a": 1}),
        (PAIRS, {"a": 1}, [("a", 1)]),
        (Triple, np.arange(6, dtype=np.float32)[::-2], np.array([5, 3, 1], np.float32)),
        (Triple, np.array([1, 2, 3], ">f4"), np.array([1, 2, 3], np.float32)),
        (NDArray[np.float32], np.array([0.5]), np.array([0.5], np.float32)),
    ],
    ids=name_of,
)
def test_is_taken_at_its_value(kind, value, plain):
    codec, box = boxed(kind)
    data = codec.encode(box(value))
    assert data == codec.encode(box(plain))
    assert exact(codec.decode(data)) == exact(box(plain))


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (int, 2.75),
        (int, 2.0),
        (int, np.float64(2)),
        (int, "7"),
        (int, None),
        (int, 2**63),
        (int, -(2**63) - 1),
        (int, 2**64),
        (int, 2**90 + 1),
        pytest.param(int, 10**5000, id="too long for str()"),
        (int, np.uint64(2**63)),
        (int, np.timedelta64(1, "s")),
        (Int8, 128),
        (Int8, -129),
        (UInt64, -1),
        (UInt64, 2**64),
        (float, 2**53 + 1),
        (float, 2**63 - 1),
        (float, np.int64(2**53 + 1)),
        (float, 10**400),
        (float, "1.5"),
        (float, Decimal("0.1")),
        (float, 1j),
        (Float32, 1e300),
        (Float32, 2**24 + 1),
        (Float16, 65520.0),
        (Float16, 2049),
        (bool, "no"),
        (bool, 2),
        (str, b"a"),
        (str, 1),
        (str, "a\ud800"),
        (bytes, "a"),
        (bytes, 3),
        (TwoBytes, b"a"),
        (TwoBytes, b"abc"),
        (dt.date, NOON),
        (dt.date, "2024-06-01"),
        (dt.date, np.datetime64("2024-06-01T01")),
        (dt.time, dt.time(1, tzinfo=dt.UTC)),
        (dt.timedelta, dt.timedelta.max),
        (dt.timedelta, pd.Timedelta(1)),
        (dt.timedelta, np.timedelta64(1, "M")),
        (dt.datetime, NOON),
        (dt.datetime, NOON.date()),
        (dt.datetime, dt.datetime.min.replace(tzinfo=dt.timezone(dt.timedelta(hours=5)))),
        (dt.datetime, pd.Timestamp(1, tz="UTC")),
        (NaiveDatetime, UTC_NOON),
        (NaiveDatetime, np.datetime64(1, "ns")),
        (NaiveDatetime, np.datetime64("NaT", "us")),
        (NaiveDatetime, pd.NaT),
        (Seconds, NOON.replace(microsecond=1)),
        (NANOS, dt.datetime(2300, 1, 1)),
        (Money, Decimal("0.001")),
        (Money, Decimal(10_000)),
        (Money, Decimal("NaN")),
        (Money, Decimal("Infinity")),
        (Money, Decimal("1E+999999999")),
        (Money, Decimal("1E-999999999")),
        (Money, 0.1),
        (uuid.UUID, "not a UUID"),
        (Side, "hold"),
        (Side, ["buy"]),
        (Colour, Level.HIGH),
        (Access, Level.HIGH),
        (list[str | None], "no"),
        (list[str | None], {"a": 1}),
        (list[int], 3),
        (list[int], [1, None]),
        (list[int], np.array([1.5])),
        (tuple[int, str], (1,)),
        (tuple[int, str], (1, "a", 2)),
        (Mapping[str, int], {None: 1}),
        (PAIRS, [("a", 1, 2)]),
        (PAIRS, [(None, 1)]),
        (Triple, np.zeros(2, np.float32)),
        (NDArray[np.float32], np.zeros((2, 2), np.float32)),
        (NDArray[np.float32], np.array([1e300])),
        (NDArray[np.float32], np.array([2**24 + 1])),
        (NDArray[np.float32], np.ma.array([1, 2], np.float32, mask=[0, 1])),
        (set[Float32], {1.0, 1.0 + 2**-40}),
        (dict[Float32, int], {1.0: 1, 1.0 + 2**-40: 2}),
    ],
    ids=name_of,
)
def test_is_refused_with_the_path(kind, value):
    codec, box = boxed(kind)
    with raises(EncodeError, "$.x"):
        codec.encode(box(value))


def test_a_naive_datetime_is_pointed_to_its_type():
    codec, box = boxed(dt.datetime)
    with raises(EncodeError, "$.x", "NaiveDatetime"):
        codec.encode(box(NOON))


def test_a_strided_memoryview_gives_its_logical_bytes_or_is_refused():
    codec, box = boxed(bytes)
    try:
        data = codec.encode(box(memoryview(b"abcdef")[::2]))
    except EncodeError:
        return
    assert codec.decode(data).x == b"ace"


def test_an_ordered_dict_is_written_in_its_own_order():
    codec, box = boxed(Mapping[str, int])
    value = collections.OrderedDict(a=1, b=2)
    value.move_to_end("a")
    assert list(codec.decode(codec.encode(box(value))).x) == ["b", "a"]


def test_decimals_ignore_the_context():
    codec, box = boxed(Decimal)
    value = box(Decimal("12345678901234567890.123456789012345678"))
    with localcontext(prec=3):
        assert codec.decode(codec.encode(value)) == value


def test_dates_across_the_calendar():
    codec = build(list[dt.date], header="none")
    days = [*range(1, 3_652_060, 97), *range(693_000, 695_000), *range(730_000, 731_000)]
    dates = list(map(dt.date.fromordinal, days))
    data = codec.encode(dates)
    assert np.frombuffer(data, "<i4", len(days), 4).tolist() == [day - 719_163 for day in days]
    assert codec.decode(data) == dates


def test_every_float16():
    codec = build(list[Float16], header="none")
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    data = codec.encode(halves.tolist())
    assert data[4 : 4 + halves.nbytes] == halves.tobytes()
    assert np.array(codec.decode(data)).tobytes() == halves.astype(float).tobytes()


def test_similar_values_are_not_confused_by_any_cache():
    codec = build(list[str])
    words = [stem + end for stem in ("", "a", "abcdefg", "abcdefgh" * 2) for end in "\0ab"]
    words += ["", "a", "a\0\0", *map(str, range(5000))]
    assert codec.decode(codec.encode(words * 2)) == words * 2


def test_a_decoded_array_is_a_writable_copy():
    codec, box = boxed(NDArray[np.float32])
    data = bytearray(codec.encode(box(np.ones(2, np.float32))))
    array = codec.decode(data).x
    data[:] = bytes(len(data))
    array[0] = 5
    assert array.tolist() == [5, 1]


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (dt.date, struct.pack("<i", 2_932_897)),
        (dt.date, struct.pack("<i", -719_163)),
        (dt.datetime, struct.pack("<q", 2**63 - 1)),
        (NaiveDatetime, struct.pack("<q", -(2**63))),
        (Seconds, struct.pack("<q", 2**62)),
        (pa.time64("ns"), struct.pack("<qb", 1, 0)),
        (pa.duration("s"), struct.pack("<qb", 2**62, 0)),
        (NANOS, struct.pack("<qb", -(2**63), 0)),
    ],
    ids=name_of,
)
def test_a_value_that_python_cannot_hold_points_to_decode_arrow(kind, data):
    with raises(DecodeError, "$.x", "decode_arrow"):
        boxed(kind)[0].decode(data)


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (bool, b"\x02"),
        (Side, b"\x02"),
        (Colour, b"\xff"),
        (dt.time, struct.pack("<q", 86_400 * 10**6)),
        (dt.time, struct.pack("<q", -1)),
        (Money, struct.pack("<q", 10**6)),
        (str, struct.pack("<II8s", 2, 8, b"\xc0\x80")),
    ],
    ids=name_of,
)
def test_an_invalid_stored_value_is_refused_by_every_reader(kind, data):
    codec = boxed(kind)[0]
    for read in (codec.decode, lambda row: codec.decode_arrow([row]), codec.getter("x")):
        with raises(DecodeError, "$.x"):
            read(data)


@pytest.mark.parametrize(
    ("kind", "value"),
    [(set[str], {"key a", "key b"}), (Mapping[str, int], {"key a": 1, "key b": 2})],
    ids=["set", "dict"],
)
def test_keys_that_collide_once_decoded_are_refused(kind, value):
    codec, box = boxed(kind)
    with raises(DecodeError, "$.x"):
        codec.decode(codec.encode(box(value)).replace(b"key b", b"key a"))


def test_one_optional_uuid_takes_17_bytes():
    codec, box = boxed(uuid.UUID | None)
    value = uuid.UUID(int=1)
    assert codec.encode(box(value)) == value.bytes + b"\0"
    assert codec.encode(box(None)) == bytes(16) + b"\1"


def test_the_order_of_a_literal_does_not_matter():
    one, other = (build(record_class(x=kind)) for kind in (Literal["p", "q"], Literal["q", "p"]))
    assert one.fingerprint == other.fingerprint


def test_the_host_s_zone_and_hash_seed_do_not_matter():
    code = """
        import dataclasses, datetime as dt, sys, rowcodec

        @dataclasses.dataclass
        class Record:
            naive: rowcodec.NaiveDatetime
            zoned: dt.datetime
            words: set[str]
            pairs: frozenset[tuple[str, bytes | None]]

        noon = dt.datetime(2024, 6, 1, 12)
        words = set("the order of these words changes with each seed".split())
        pairs = frozenset((word, end) for word in words for end in (None, b"x"))
        value = Record(noon, noon.replace(tzinfo=dt.UTC), words, pairs)
        codec = rowcodec.builder(Record).build()
        assert codec.decode(codec.encode(value)) == value
        print(codec.encode(value).hex())
    """
    east = run_python(code, TZ="Asia/Tokyo", PYTHONHASHSEED="1")
    assert east == run_python(code, TZ="America/Los_Angeles", PYTHONHASHSEED="2")


def test_an_array_too_large_for_a_row_is_refused_before_it_is_copied():
    codec, box = boxed(NDArray[np.int64])
    with raises(EncodeError, "too large"):
        codec.encode(box(np.broadcast_to(np.int64(1), 2**28)))
    with raises(EncodeError, "too large"):
        codec.encode(box(np.broadcast_to(np.int32(1), 2**40)))


@pytest.mark.large
def test_a_row_is_under_2_gib():
    codec = rowcodec.builder(list[bytes]).build()
    half = bytes(2**30)
    with raises(EncodeError, "too large"):
        codec.encode([half, half])
    value = [half, half[:-64]]
    assert codec.decode(codec.encode(value)) == value
