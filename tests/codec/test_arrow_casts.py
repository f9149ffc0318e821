"""Arrow columns whose type differs from the field's: checked within a kind, refused across."""

import datetime as dt
import math
from decimal import Decimal

import attrs
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowcodec import EncodeError
from tests.support import strategies
from tests.support.helpers import boxed, examples, raises
from tests.support.samples import order, order_codec, order_table
from tests.support.values import NANOS, to_array, to_python

WORDS = pa.dictionary(pa.int8(), pa.string())
DAY = dt.datetime(2024, 6, 1)


def case(wanted, source, *values):
    return pytest.param(wanted, pa.array(values, source), id=f"{source} as {wanted}")


@pytest.mark.parametrize(
    ("wanted", "column"),
    [
        case(pa.int8(), pa.int64(), -128, None, 127),
        case(pa.int64(), pa.uint64(), 2**63 - 1),
        case(pa.float64(), pa.int64(), 2**53, -(2**63), 2**62),
        case(pa.float32(), pa.float64(), 0.1, math.inf, math.nan),
        case(pa.float16(), pa.float64(), 1 + 2**-11 + 2**-40),
        case(pa.decimal64(6, 2), pa.decimal128(38, 18), Decimal("-9999.99")),
        case(pa.decimal128(38, 18), pa.decimal32(4, 1), Decimal("-1.5")),
        case(pa.timestamp("s"), pa.timestamp("ns"), DAY),
        case(pa.timestamp("ns", "UTC"), pa.timestamp("s", "Asia/Tokyo"), -1),
        case(pa.date32(), pa.date64(), DAY.date()),
        case(pa.string(), WORDS, "a", None),
        case(pa.binary(2), pa.binary(), b"ab"),
        case(pa.string(), pa.null(), None, None),
        case(pa.list_(pa.int32()), pa.null(), None),
        case(pa.list_(pa.int32()), pa.list_(pa.null()), [], [None]),
        case(pa.list_(pa.int32()), pa.list_(pa.int8(), 2), [1, 2], None),
        case(pa.list_(pa.int8(), 2), pa.large_list(pa.int64()), [1, 2], None),
        case(
            pa.struct([("a", pa.int8()), ("b", pa.string())]),
            pa.struct([("b", pa.large_string()), ("a", pa.int64())]),
            {"a": 1, "b": "x"},
        ),
    ],
)
def test_a_column_of_another_type_gives_the_bytes_of_its_values(wanted, column):
    codec, box = boxed(wanted)
    expected = [codec.encode(box(value)) for value in column.to_pylist()]
    assert codec.encode_arrow(pa.table({"x": column})).to_pylist() == expected


@pytest.mark.parametrize(
    ("wanted", "column"),
    [
        case(pa.int8(), pa.int64(), 1, 128),
        case(pa.int64(), pa.uint64(), 1, 2**63),
        case(pa.uint64(), pa.int8(), 1, -1),
        case(pa.float64(), pa.int64(), 1, 2**53 + 1),
        case(pa.float64(), pa.int64(), 1, 2**63 - 1),
        case(pa.float32(), pa.float64(), 1, 1e300),
        case(pa.float16(), pa.float64(), 1, 65520),
        case(pa.decimal64(6, 2), pa.decimal128(38, 18), 1, Decimal("0.001")),
        case(pa.decimal64(6, 2), pa.decimal128(38, 18), 1, 10_000),
        case(pa.timestamp("s"), pa.timestamp("ns"), 0, 1),
        case(pa.timestamp("ns", "UTC"), pa.timestamp("s", "Asia/Tokyo"), 0, 2**40),
        case(pa.binary(2), pa.binary(), b"ab", b"abc"),
        case(pa.list_(pa.int8(), 2), pa.large_list(pa.int64()), [1, 2], [1]),
    ],
)
def test_a_value_that_would_change_is_refused_with_its_row(wanted, column):
    with raises(EncodeError, "$.x", row=1):
        boxed(wanted)[0].encode_arrow(pa.table({"x": column}))


@pytest.mark.parametrize(
    ("wanted", "column"),
    [
        case(pa.int64(), pa.string(), "007"),
        case(pa.int64(), pa.float64(), 2.0),
        case(pa.int64(), pa.timestamp("s"), 1),
        case(pa.bool_(), pa.int8(), 2),
        case(pa.date32(), pa.timestamp("s"), DAY),
        case(pa.timestamp("ns", "UTC"), pa.timestamp("ns"), 0),
        case(pa.timestamp("s"), pa.timestamp("s", "UTC"), 0),
        case(pa.string(), pa.binary(), b"a"),
        case(pa.string(), pa.int8(), 1),
        case(pa.list_(pa.int32()), pa.int32(), 1),
        case(pa.struct([("a", pa.int8())]), pa.struct([("b", pa.int8())]), {"b": 1}),
    ],
)
def test_a_column_of_another_kind_is_refused(wanted, column):
    with raises(EncodeError, "$.x"):
        boxed(wanted)[0].encode_arrow(pa.table({"x": column}))


def test_a_bad_nested_value_is_named_by_its_place_in_the_row():
    bad = order()
    bad.legs[3].qty = None
    loose = (
        order_codec()
        .schema.field("legs")
        .with_type(pa.list_(pa.struct([("qty", pa.int16()), ("venue", pa.string())])))
    )
    legs = pa.array([attrs.asdict(each)["legs"] for each in (order(), bad)], loose.type)
    table = order_table([order()] * 2).drop_columns("legs").append_column(loose, legs)
    with raises(EncodeError, "$.legs[3].qty", row=1):
        order_codec().encode_arrow(table)


KINDS = [
    strategies.INTEGERS + strategies.FLOATS,
    strategies.DECIMALS,
    [pa.date32(), pa.date64()],
    [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")],
    list(map(pa.duration, NANOS)),
    list(map(pa.timestamp, NANOS)),
]


@st.composite
def casts(draw):
    """Two types of one kind, and plain values of the first."""
    kind = st.sampled_from(draw(st.sampled_from(KINDS[:1] + KINDS)))
    source, wanted = draw(kind), draw(kind)
    values = strategies.plain_values(source)
    if whole := strategies.whole_range(source):
        round_numbers = [n * base**e for n in (1, -1, 3) for base in (2, 10) for e in range(64)]
        near = [n + step for n in round_numbers for step in (-1, 0, 1) if n + step in whole]
        values |= st.sampled_from([0, *near])
    return source, wanted, draw(st.lists(values, min_size=15, max_size=15))


@examples(8)
@given(casts())
def test_arrow_and_objects_take_and_refuse_the_same_values(case):
    source, wanted, values = case
    codec, box = boxed(wanted)
    for value in values:
        table = pa.table({"x": to_array(source, [value])})
        try:
            expected = codec.encode(box(to_python(source, value)))
        except EncodeError:
            with raises(EncodeError, "$.x"):
                codec.encode_arrow(table)
        else:
            assert codec.encode_arrow(table)[0].as_py() == expected
