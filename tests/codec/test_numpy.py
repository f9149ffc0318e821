"""Structured arrays to rows and back."""

import enum
import functools
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import rowcodec
from rowcodec import DecodeError, EncodeError, SchemaError, SchemaMismatchError
from tests.support.helpers import both_layouts, boxed, build, raises, record_class, required

POINT = pa.struct([required("x", pa.int16()), ("y", pa.float32())])
FIXED = pa.schema(
    [
        required("id", pa.int64()),
        ("ok", pa.bool_()),
        ("at", pa.timestamp("us", "UTC")),
        ("point", POINT),
        ("grid", pa.list_(required("item", pa.list_(required("item", pa.uint8()), 2)), 2)),
    ]
)
FIXED_DTYPE = np.dtype(
    [
        ("id", "i8"),
        ("ok", "?"),
        ("at", "M8[us]"),
        ("point", [("x", "i2"), ("y", "f4")]),
        ("grid", "u1", (2, 2)),
    ]
)


@functools.cache
def fixed_codec(layout="compact"):
    return build(FIXED, layout)


def fixed_record(n):
    at = datetime(1970, 1, 1, second=n, tzinfo=UTC)
    point = {"x": -n, "y": n / 2}
    return {"id": n, "ok": n % 2 == 1, "at": at, "point": point, "grid": [[n, 1], [2, 3]]}


def fixed_array(count=3):
    rows = [(n, n % 2, n * 10**6, (-n, n / 2), [[n, 1], [2, 3]]) for n in range(count)]
    return np.array(rows, FIXED_DTYPE)


def column(values, dtype):
    array = np.empty(len(values), [("x", dtype)])
    for index, value in enumerate(values):
        array["x"][index] = value
    return array


def shares_memory(array, rows):
    return np.shares_memory(array, np.frombuffer(rows.buffers()[-1], np.uint8))


@both_layouts
def test_an_array_gives_the_bytes_of_its_records_and_comes_back(layout):
    codec, array = fixed_codec(layout), fixed_array()
    rows = codec.encode_numpy(array)
    assert rows.to_pylist() == [codec.encode(fixed_record(n)) for n in range(3)]
    for given in (rows, rows.to_pylist(), pa.chunked_array([rows.chunk(0)[:1], rows.chunk(0)[1:]])):
        assert (codec.decode_numpy(given) == array).all()
        assert codec.encode_numpy(codec.decode_numpy(given)) == rows
    assert codec.decode_numpy(codec.encode_numpy(array[:0])).dtype == FIXED_DTYPE


def test_order_strides_and_byte_order_do_not_matter():
    codec, array = fixed_codec(), fixed_array(6)
    other = array.astype(FIXED_DTYPE.newbyteorder())[list(reversed(FIXED.names))].view(np.recarray)
    assert codec.encode_numpy(other[::-2]) == codec.encode_numpy(array[::-2].copy())


def test_contiguous_rows_are_not_copied():
    codec = fixed_codec()
    large = codec.encode_numpy(fixed_array(4)).chunk(0)
    for rows in (large, large.cast(pa.binary()), large.cast(pa.binary(len(large[0].as_py())))):
        array = codec.decode_numpy(rows[1:])
        assert shares_memory(array, rows) and not array.flags.writeable
        assert (array == fixed_array(4)[1:]).all()


@both_layouts
def test_chosen_columns_are_not_copied_even_beside_a_null(layout):
    codec = fixed_codec(layout)
    rows = codec.encode_many([fixed_record(n) | {"at": None} for n in (1, 2)]).chunk(0)
    array = codec.decode_numpy(rows, ["ok", "id"])
    assert array.tolist() == [(True, 1), (False, 2)] and shares_memory(array, rows)
    assert codec.decode_numpy(rows, ["point.y"])["point.y"].tolist() == [0.5, 1.0]


def test_rows_seen_in_place_are_checked_like_any_others():
    codec = fixed_codec()
    good = codec.encode(fixed_record(0))
    true = codec.encode(fixed_record(0) | {"ok": True})
    with raises(SchemaMismatchError, row=1):
        codec.decode_numpy(pa.array([good, bytes(8) + good[8:]]))
    with raises(DecodeError, "$.ok", row=1):
        codec.decode_numpy(
            pa.array([good, bytes(a + 2 * (b - a) for a, b in zip(good, true, strict=True))])
        )
    with raises(DecodeError, row=0):
        codec.decode_numpy(pa.array([good[:-1]] * 2))
    with raises(DecodeError, "$.point.y", "fill=", row=1):
        codec.decode_numpy(pa.array([good, codec.encode(fixed_record(0) | {"point": {"x": 1}})]))


@pytest.mark.parametrize(
    ("arrow", "values", "array"),
    [
        (pa.string(), ["", "a\0b", "é漢😀"], column(["", "a\0b", "é漢😀"], "U3")),
        (pa.string(), ["a\0"], column(["a\0"], "O")),
        (pa.dictionary(pa.int8(), pa.string()), ["b", "b"], column(["b", "b"], "U1")),
        (pa.binary(), [b"a\0"], column([b"a\0"], "O")),
        (pa.uuid(), [uuid.UUID(int=0)], column([bytes(16)], "V16")),
        (pa.date32(), [date.min], column([date.min], "M8[D]")),
        (pa.time32("s"), [time(0, 1)], column([60], "m8[s]")),
        (pa.decimal128(5, 2), [Decimal("1.25")], column([Decimal("1.25")], "O")),
        (pa.map_(pa.string(), pa.int8()), [[("k", None)]], column([[("k", None)]], "O")),
        (
            pa.month_day_nano_interval(),
            [(1, 2, 3)],
            column([(1, 2, 3)], [("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")]),
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_the_numpy_form_of_a_type(arrow, values, array):
    codec, box = boxed(arrow)
    rows = codec.encode_numpy(array)
    assert rows.to_pylist() == [codec.encode(box(value)) for value in values]
    decoded = codec.decode_numpy(rows)
    assert (decoded["x"].dtype, decoded.tolist()) == (array["x"].dtype, array.tolist())


@pytest.mark.parametrize(
    ("arrow", "array", "values"),
    [
        (pa.int64(), column([7], "u1"), [7]),
        (pa.binary(), column([b"a", b"a\0b"], "S3"), [b"a", b"a\0b"]),
        (pa.date32(), column(["2024-06", "NaT"], "M8[M]"), [date(2024, 6, 1), None]),
        (pa.duration("us"), column([3], "m8[10m]"), [timedelta(minutes=30)]),
        (pa.string(), column([None, None], "O"), [None, None]),
        (pa.list_(pa.string()), column([np.array(["a", None], object)], "O"), [["a", None]]),
        (pa.list_(pa.int8()), column([[1, 2]], ("i8", 2)), [[1, 2]]),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_other_numpy_types_are_taken_at_their_value(arrow, array, values):
    codec, box = boxed(arrow)
    assert codec.encode_numpy(array).to_pylist() == [codec.encode(box(value)) for value in values]


@pytest.mark.parametrize(
    ("arrow", "array", "row"),
    [
        (pa.int64(), column([0, 2**63], "u8"), 1),
        (pa.int64(), column([1.0], "f8"), None),
        (pa.int64(), column([1j], "c8"), None),
        (pa.int64(), column([1, "007"], "O"), 1),
        (pa.int64(), column([1, True], "O"), 1),
        (pa.string(), column(["a", "\ud800"], "U1"), 1),
        (pa.date32(), column([0, 2**40], "M8[D]"), 1),
        (pa.date32(), column([1], "M8[s]"), None),
        (pa.duration("us"), column([0, 1], "m8[ns]"), 1),
        (pa.duration("us"), column([0, 1], "m8[ps]"), 1),
        (pa.duration("us"), column([2**62], "m8[D]"), None),
        (pa.duration("us"), column([1], "m8[M]"), 0),
        (pa.time32("s"), column([0, 86_400], "m8[s]"), 1),
    ],
    ids=lambda value: str(getattr(value, "dtype", value)),
)
def test_values_that_would_change_are_refused(arrow, array, row):
    with raises(EncodeError, "x", row=row):
        boxed(arrow)[0].encode_numpy(array)


def test_arrays_of_the_wrong_shape_or_fields_are_refused():
    codec = fixed_codec()
    for array in (np.zeros(3), fixed_array(4).reshape(2, 2), [1]):
        with raises(EncodeError, "structured array"):
            codec.encode_numpy(array)
    with raises(EncodeError, "id"):
        codec.encode_numpy(fixed_array()[FIXED.names[1:]])
    with raises(EncodeError, "extra"):
        boxed(pa.int64())[0].encode_numpy(np.zeros(1, [("x", "i8"), ("extra", "i8")]))


def test_masked_values_are_nulls_both_ways():
    codec = fixed_codec()
    records = [fixed_record(0) | {"ok": None, "grid": None}, fixed_record(1) | {"point": None}]
    records.append(fixed_record(2) | {"point": {"x": 1, "y": None}})
    rows = codec.encode_many(records)
    masked = codec.decode_numpy(rows, fill=np.ma.masked)
    assert masked["ok"].tolist() == [None, True, False]
    assert masked["point"]["x"].tolist() == [0, None, 1]
    assert codec.encode_numpy(masked) == rows
    masked["id"][1] = np.ma.masked
    with raises(EncodeError, "id", row=1):
        codec.encode_numpy(masked)


def test_fill_takes_the_place_of_nulls_and_missing_rows():
    codec = fixed_codec()
    rows = [codec.encode(fixed_record(1)), None]
    decode = functools.partial(codec.decode_numpy, rows, missing="null")
    assert decode(["id", "point"], fill=-1).tolist() == [(1, (-1, 0.5)), (-1, (-1, -1.0))]
    array = decode(["id", "at", "point"], fill={"id": 9, "at": np.nan, "point": 0, "point.y": 0.25})
    assert array[1].tolist() == (9, None, (0, 0.25))
    for name, fill in [
        ("id", np.nan),
        ("id", 0.5),
        ("id", "1"),
        ("grid", -1),
        ("ok", 2),
        ("point.y", 1e300),
    ]:
        with raises(DecodeError, name, "cannot hold", row=1):
            decode([name], fill=fill)
    with raises(SchemaError, "idd"):
        decode(fill={"idd": 0})
    with raises(DecodeError, row=1):
        codec.decode_numpy(rows, fill=0)


def test_a_fill_may_be_longer_than_any_text():
    codec, box = boxed(pa.string())
    rows = codec.encode_many([box("a"), box(None)])
    assert codec.decode_numpy(rows, fill="unknown")["x"].tolist() == ["a", "unknown"]


def test_one_long_text_does_not_pad_every_row():
    codec, box = boxed(pa.string())
    values = ["x" * 10**6] + ["y"] * 1000
    array = codec.decode_numpy(codec.encode_many(map(box, values)))
    assert array.dtype["x"] == np.dtype(object) and array["x"].tolist() == values


def test_lists_of_numbers_are_arrays():
    codec, box = boxed(pa.list_(pa.int8()))
    rows = codec.encode_many([box([1]), box([]), box([2, None])])
    assert [cell.tolist() for cell in codec.decode_numpy(rows, fill=0)["x"]] == [[1], [], [2, 0]]
    with raises(DecodeError, "$.x[]", row=2):
        codec.decode_numpy(rows)


def test_codes_hints_and_earlier_versions_come_back_as_declared():
    side = enum.Enum("Side", "BUY SELL")
    old = pa.schema([rowcodec.hint(required("n", pa.int64()), stored_as=pa.int8())])
    earlier = build(old).encode_numpy(np.array([(5,)], [("n", "i8")]))
    assert build(old).decode_numpy(earlier).dtype == [("n", "i8")]
    codec = rowcodec.builder(record_class(n=int, side=side | None)).accept(old).build()
    assert codec.decode_numpy(earlier, ["n"]).tolist() == [(5,)]
    rows = codec.encode_numpy(np.array([(1, side.SELL), (2, "BUY")], [("n", "i8"), ("side", "O")]))
    assert codec.decode_numpy(rows).tolist() == [(1, "SELL"), (2, "BUY")]


def test_many_fixed_size_rows_are_one_chunk_and_decode_without_a_copy():
    array = np.zeros(700_001, [("id", np.int64), ("x", np.float32)])
    array["id"], array["x"] = np.arange(len(array)), np.arange(len(array)) % 7
    fields = [pa.field("id", pa.int64(), False), pa.field("x", pa.float32(), False)]
    codec = rowcodec.builder(pa.schema(fields)).build()
    rows = codec.encode_numpy(array, threads=2)
    rows.validate(full=True)
    decoded = codec.decode_numpy(rows)
    assert np.shares_memory(decoded, np.frombuffer(rows.chunk(0).buffers()[2], np.uint8))
    assert (decoded["id"] == array["id"]).all() and (decoded["x"] == array["x"]).all()
