import decimal
import enum
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rowcodec import hint
from rowcodec.errors import Refusal
from rowcodec.schema.arrow_arrays import known_values
from rowcodec.schema.from_arrow import root_from_arrow
from rowcodec.schema.values import describe, packer, unpacker
from tests.support.helpers import raises

NOON = datetime(2024, 6, 1, 12)
ZONED = pa.timestamp("us", "UTC")


def scalar_of(arrow):
    field = arrow if isinstance(arrow, pa.Field) else pa.field("x", arrow)
    return root_from_arrow(pa.schema([field])).children[0].type


def pack(arrow, value):
    return packer(scalar_of(arrow))(value)


def named(value):
    return str(value) if isinstance(value, pa.DataType) else type(value).__name__


@pytest.mark.parametrize(
    ("arrow", "value"),
    [
        (pa.bool_(), True),
        (pa.int8(), -128),
        (pa.uint64(), 2**64 - 1),
        (pa.float16(), -1.5),
        (pa.float32(), float("inf")),
        (pa.float64(), -0.0),
        (pa.decimal32(9, 2), Decimal("-9999999.99")),
        (pa.decimal64(5, -2), Decimal("1.2E+3").quantize(Decimal("1E2"))),
        (pa.decimal256(76, 38), Decimal("9" * 38 + "." + "9" * 38)),
        (pa.date32(), date.min),
        (pa.date64(), date.max),
        (pa.time32("s"), time(23, 59, 59)),
        (pa.time64("ns"), time.max),
        (pa.timestamp("us"), datetime.max),
        (pa.timestamp("s", "Asia/Tokyo"), NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo"))),
        (pa.timestamp("ms", "-03:30"), NOON.replace(tzinfo=timezone(-timedelta(hours=3.5)))),
        (pa.timestamp("ns"), np.datetime64(-1, "ns")),
        (pa.duration("s"), timedelta.min),
        (pa.duration("ns"), np.timedelta64(2**63 - 1, "ns")),
        (pa.month_day_nano_interval(), pa.MonthDayNano([1, -2, 3])),
        (pa.uuid(), uuid.UUID(int=5)),
        (pa.binary(2), b"a\0"),
        (pa.string_view(), "\0é😀"),
    ],
    ids=named,
)
def test_bytes_are_arrows_and_come_back_the_same(arrow, value):
    scalar = scalar_of(arrow)
    (expected,) = known_values(pa.array([None, value], arrow), scalar.primitive)
    with decimal.localcontext(prec=2, traps=[decimal.Inexact, decimal.Rounded]):
        assert packer(scalar)(value) == expected
        assert repr(unpacker(scalar)(expected)) == repr(value)


class Shouting(str):
    def encode(self):
        return b"!"


@pytest.mark.parametrize(
    ("arrow", "value", "plain"),
    [
        (pa.bool_(), np.True_, True),
        (pa.int8(), np.uint64(7), 7),
        (pa.int8(), enum.IntEnum("Level", "LOW").LOW, 1),
        (pa.float64(), np.float32(0.5), 0.5),
        (pa.float32(), 2**100, 2.0**100),
        (pa.float16(), 0.1, float(np.float16(0.1))),
        (pa.string(), Shouting("a"), "a"),
        (pa.binary(), memoryview(b"abcd")[::2], b"ac"),
        (pa.decimal128(5, 2), np.int8(3), Decimal(3)),
        (pa.decimal128(5, 2), Decimal("1." + "0" * 10_000), Decimal(1)),
        (pa.decimal128(5, 2), Decimal("0E+999999999"), Decimal(0)),
        (pa.date32(), np.datetime64("2024-06"), NOON.date()),
        (pa.timestamp("s"), np.datetime64("2024-06-01T12", "h"), NOON),
        (pa.timestamp("ns", "UTC"), np.datetime64(NOON), NOON.replace(tzinfo=UTC)),
        (pa.timestamp("ns"), pd.Timestamp(1), np.datetime64(1, "ns")),
        (ZONED, pd.Timestamp("2024-06-01 21:00+09:00"), NOON.replace(tzinfo=UTC)),
        (pa.duration("ns"), pd.Timedelta(1), np.timedelta64(1, "ns")),
        (pa.duration("s"), np.timedelta64(3, "10m"), timedelta(minutes=30)),
    ],
    ids=named,
)
def test_other_spellings_are_taken_at_their_value(arrow, value, plain):
    assert pack(arrow, value) == pack(arrow, plain)


@pytest.mark.parametrize(
    ("arrow", "value", "word"),
    [
        (pa.int8(), None, "nullable"),
        (pa.int8(), 128, "-128 to 127"),
        (pa.int64(), 10**5000, "bits"),
        (pa.int64(), True, "True"),
        (pa.int64(), 2.0, "float"),
        (pa.int64(), np.timedelta64(1, "s"), "int64"),
        (pa.bool_(), 1, "bool"),
        (pa.null(), 0, "null"),
        (pa.float64(), True, "True"),
        (pa.float64(), 2**53 + 1, "rounded"),
        (pa.float32(), np.int64(2**24 + 1), "rounded"),
        (pa.float64(), 10**400, "infinite"),
        (pa.float32(), 1e300, "infinite"),
        (pa.float16(), 65520.0, "infinite"),
        (pa.float64(), Decimal("0.1"), "Decimal"),
        (pa.string(), "a\ud800", "surrogate"),
        (pa.string(), b"x" * 10**6, "string"),
        (pa.string(), float("nan"), "nan"),
        (pa.binary(), "text", "binary"),
        (pa.binary(2), b"abc", "length is 3"),
        (pa.binary(), memoryview(np.broadcast_to(np.int64(0), 2**28)), "row too large"),
        (pa.decimal128(5, 2), 0.5, "Decimal"),
        (pa.decimal128(5, 2), Decimal("0.001"), "rounded"),
        (pa.decimal128(5, 2), Decimal("1000"), "precision"),
        (pa.decimal128(5, 2), Decimal("1E+999999999"), "precision"),
        (pa.decimal128(5, 2), Decimal("1E-999999999"), "rounded"),
        (pa.decimal128(5, 2), 1 << 10**7, "precision"),
        (pa.decimal128(5, 2), Decimal("sNaN"), "finite"),
        (pa.date32(), NOON, "time would be lost"),
        (pa.date32(), np.datetime64(NOON), "time would be lost"),
        (pa.date32(), np.datetime64(2**40, "D"), "range"),
        (pa.time64("us"), time(1, tzinfo=UTC), "zone"),
        (pa.time32("s"), time.max, "rounded"),
        (ZONED, NOON, "NaiveDatetime"),
        (ZONED, np.datetime64(NOON), "naive"),
        (ZONED, NOON.date(), "timestamp"),
        (ZONED, datetime.min.replace(tzinfo=timezone(timedelta(hours=1))), "years"),
        (pa.timestamp("us"), NOON.replace(tzinfo=UTC), "zone"),
        (pa.timestamp("us"), pd.Timestamp(1), "rounded"),
        (pa.timestamp("ns"), datetime.max, "range"),
        (pa.duration("us"), timedelta.max, "range"),
        (pa.duration("s"), np.timedelta64(1, "M"), "exact"),
        (pa.month_day_nano_interval(), (2**31, 0, 0), "range"),
        (pa.uuid(), b"0" * 16, "UUID"),
    ],
    ids=named,
)
def test_refused_values(arrow, value, word):
    with raises(Refusal, word) as caught:
        pack(arrow, value)
    assert len(str(caught.value)) < 250


@pytest.mark.parametrize(
    "marker", [pd.NA, pd.NaT, np.datetime64("NaT", "s"), np.ma.masked], ids=named
)
def test_missing_markers_are_null(marker):
    for arrow in (
        pa.float64(),
        pa.string(),
        pa.date32(),
        ZONED,
        pa.timestamp("ns"),
        pa.duration("s"),
    ):
        assert pack(arrow, marker) is None


@pytest.mark.parametrize(
    ("arrow", "number", "word"),
    [
        (pa.date32(), 2**31 - 1, "decode_arrow"),
        (pa.date64(), 1, "decode_arrow"),
        (pa.time64("ns"), 1, "decode_arrow"),
        (pa.timestamp("s"), 2**63 - 1, "decode_arrow"),
        (pa.timestamp("ns"), -(2**63), "decode_arrow"),
        (pa.timestamp("s", "+01:00"), 253402300799, "decode_arrow"),
        (pa.timestamp("s", "Mars/Olympus"), 0, "decode_arrow"),
        (pa.duration("s"), 2**62, "decode_arrow"),
        (pa.time32("s"), 86_400, "damaged"),
        (pa.decimal32(2, 0), 100, "damaged"),
    ],
    ids=str,
)
def test_values_that_python_cannot_hold(arrow, number, word):
    with raises(Refusal, word):
        unpacker(scalar_of(arrow))(number.to_bytes(arrow.byte_width, "little", signed=True))


def test_descriptions():
    number = pa.field("x", pa.int32())
    assert describe(scalar_of(number)) == "int32"
    assert describe(scalar_of(hint(number, stored_as=pa.uint8()))) == "int32 stored as uint8"
    assert describe(scalar_of(hint(number, values=range(10)))).endswith("6, 7 and 2 more")
