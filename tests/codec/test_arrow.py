"""Arrow to rows and back: what is taken as input, and what comes out."""

import enum
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rowcodec import DecodeError, EncodeError, RowCodecError, SchemaError
from tests.support.classes import Colour
from tests.support.helpers import both_layouts, boxed, build, raises, record_class, required
from tests.support.reference import Reference
from tests.support.samples import Point, order, order_codec, order_table
from tests.support.values import exact

WORDS = pa.dictionary(pa.int8(), pa.string())
PEOPLE = pa.schema([required("id", pa.int64()), ("name", pa.string()), ("n", pa.list_(pa.int32()))])
RECORDS = [{"id": 1, "name": "a", "n": [1, None]}, {"id": 2, "name": None, "n": None}]
TABLE = pa.Table.from_pylist(RECORDS, PEOPLE)
CODEC = build(PEOPLE, header="none")
ROWS = [Reference(PEOPLE).encode(record) for record in RECORDS]


class Stream:
    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.__arrow_c_stream__(requested_schema)


INPUTS = {
    "batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(max_chunksize=1),
    "stream": Stream,
    "other order": lambda: TABLE.select(["n", "id", "name"]),
    "empty chunks": lambda: pa.concat_tables([TABLE[:0], TABLE[:1], TABLE[:0], TABLE[1:]]),
    "inferred types": lambda: pa.Table.from_pylist(RECORDS),
    "polars": lambda: pl.DataFrame(RECORDS),
    "pandas": lambda: pd.DataFrame(RECORDS),
    "duckdb": lambda: duckdb.sql(
        "from (values (1, 'a', [1, null]), (2, null, null)) t(id, name, n)"
    ),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_inputs(kind):
    assert CODEC.encode_arrow(INPUTS[kind]()).to_pylist() == ROWS


def test_a_filtered_pandas_frame_is_its_columns_without_its_index():
    frame = pd.DataFrame(RECORDS, index=[7, 3])
    assert CODEC.encode_arrow(frame).to_pylist() == ROWS


def test_what_is_not_arrow_is_refused():
    with pytest.raises((TypeError, EncodeError)):
        CODEC.encode_arrow(RECORDS)
    for rows in (pa.array([1]), [ROWS[0], "text"], ROWS[0], 3):
        with pytest.raises((TypeError, DecodeError)):
            CODEC.decode_arrow(rows)


def test_no_rows():
    for table in (TABLE[:0], PEOPLE.empty_table(), pa.Table.from_batches([], PEOPLE)):
        rows = CODEC.encode_arrow(table)
        assert (len(rows), rows.type) == (0, pa.large_binary())
    for nothing in (rows, [], pa.array([], pa.binary())):
        assert CODEC.decode_arrow(nothing) == PEOPLE.empty_table()


def test_a_missing_extra_or_repeated_column_is_named():
    with raises(EncodeError, "name"):
        CODEC.encode_arrow(TABLE.drop_columns("name"))
    with raises(EncodeError, "surplus"):
        CODEC.encode_arrow(TABLE.append_column("surplus", TABLE["id"]))
    with raises(EncodeError, "name"):
        CODEC.encode_arrow(TABLE.append_column("name", TABLE["name"]))


def test_a_null_in_a_required_column_is_named_with_its_row_across_chunks():
    ids = pa.chunked_array([[1, 2], [3, None]])
    table = pa.concat_tables([TABLE, TABLE]).set_column(0, "id", ids)
    for data in (table, table.to_reader()):
        with raises(EncodeError, "$.id", row=3):
            CODEC.encode_arrow(data)


ROW_FORMS = {
    "binary": lambda: pa.array(ROWS, pa.binary()),
    "view": lambda: pa.array(ROWS, pa.binary_view()),
    "sliced": lambda: pa.array([b"junk", None, *ROWS, b""], pa.large_binary())[2:4],
    "chunked": lambda: pa.chunked_array([[ROWS[0]], [], [ROWS[1]]], pa.binary()),
    "fixed size": lambda: pa.array([row.ljust(64, b"\xff") for row in ROWS], pa.binary(64)),
    "iterator": lambda: iter(ROWS),
    "buffers": lambda: (memoryview(ROWS[0]), bytearray(ROWS[1])),
    "object array": lambda: np.array(ROWS, object),
    "polars": lambda: pl.Series(ROWS),
}


@pytest.mark.parametrize("form", ROW_FORMS)
def test_forms_of_rows(form):
    assert CODEC.decode_arrow(ROW_FORMS[form]()) == TABLE
    assert CODEC.decode_many(ROW_FORMS[form]()) == RECORDS


@pytest.mark.parametrize("wrap", [list, pa.array])
def test_a_missing_row_is_an_error_or_a_row_of_nulls(wrap):
    rows = wrap([ROWS[0], None, ROWS[1]])
    with raises(DecodeError, "missing=", row=1):
        CODEC.decode_arrow(rows)
    table = CODEC.decode_arrow(rows, missing="null")
    table.validate(full=True)
    assert table.to_pylist() == [RECORDS[0], dict.fromkeys(PEOPLE.names), RECORDS[1]]
    assert all(field.nullable for field in table.schema)


def test_only_missing_rows_and_an_unknown_choice():
    table = order_codec().decode_arrow([None] * 2, missing="null")
    table.validate(full=True)
    assert [column.null_count for column in table.columns] == [2] * len(order_codec().schema)
    with raises(RowCodecError, "missing", "null"):
        CODEC.decode_arrow(ROWS, missing="skip")


@both_layouts
def test_a_class_s_codec_gives_the_same_bytes_for_arrow(layout):
    codec, orders = order_codec(layout), [order(1), order(2, at=None, first=None, fee=None)]
    rows = codec.encode_arrow(order_table(orders))
    assert rows.to_pylist() == list(map(codec.encode, orders))
    assert codec.decode_arrow(rows) == order_table(orders)


def test_an_enum_is_a_column_of_its_names():
    codec, box = boxed(Colour)
    rows = [codec.encode(box(Colour.RED)), codec.encode(box(Colour.BLUE))]
    names = pa.array(["RED", "BLUE"])
    assert codec.decode_arrow(rows)["x"].chunk(0) == names
    for column in (names, names.dictionary_encode()):
        assert codec.encode_arrow(pa.table({"x": column})).to_pylist() == rows
    with raises(EncodeError, "$.x", "PINK", row=1):
        codec.encode_arrow(pa.table({"x": ["RED", "PINK"]}))


def test_columns_come_flat_and_in_the_order_asked():
    codec = order_codec()
    rows = codec.encode_many([order(1, at=Point(1, 2)), order(2, at=None, legs=[])])
    table = codec.decode_arrow(rows, columns=["at.y", "legs.qty", "id", "at.x"])
    table.validate(full=True)
    expected = {"at.y": [2, None], "legs.qty": [[0, 1, 2, 3], []], "id": [1, 2], "at.x": [1, None]}
    assert exact(table.to_pydict()) == exact(expected)
    assert [field.nullable for field in table.schema] == [True, False, False, True]
    assert codec.decode_arrow(rows, columns=[]).shape == (2, 0)


def test_columns_that_are_not_asked_for_are_not_read():
    codec = order_codec()
    row = codec.encode(order()).replace(b"first venue", b"\xff" * 11)
    assert codec.decode_arrow([row], columns=["first.qty"]).to_pydict() == {"first.qty": [9]}


@pytest.mark.parametrize("path", ["prise", "at.z", "id.x"])
def test_an_unknown_column_is_named(path):
    with raises(SchemaError, path.rpartition(".")[2]):
        order_codec().decode_arrow([], columns=["id", path])


def test_a_column_with_a_dot_in_its_name():
    codec = build(pa.schema([("a.b", pa.int8()), ("c", pa.int8())]))
    row = codec.encode({"a.b": 1, "c": 2})
    assert codec.decode_arrow([row], columns=["a.b"]).to_pydict() == {"a.b": [1]}
    assert codec.getter("a.b")(row) == 1


def round_trip(column):
    """The column's rows, once they have been read back as the column."""
    codec = boxed(column.type)[0]
    rows = codec.encode_arrow(pa.table({"x": column}))
    decoded = codec.decode_arrow(rows)["x"]
    decoded.validate(full=True)
    assert decoded.type == column.type
    assert decoded.to_pylist() == column.to_pylist()
    return rows.to_pylist()


TENSORS = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12.0).reshape(3, 2, 2))
COLUMNS = {
    "list of dictionary": pa.array([["a", None], None, ["b", "a"]], pa.list_(WORDS)),
    "fixed list of dictionary": pa.array([["a", None], None, ["b", "a"]], pa.list_(WORDS, 2)),
    "null map": pa.array([None, [], [("a", 1)]], pa.map_(pa.string(), pa.int8())),
    "nanoseconds": pa.array([1, None, 2**63 - 1], pa.timestamp("ns", "UTC")),
    "tensor": TENSORS[1:],
    "bool8": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1, 0, None], pa.int8())),
    "null in the dictionary": pa.DictionaryArray.from_arrays(
        pa.array([1, 0], pa.int8()), ["a", None]
    ),
    "a dictionary for each chunk": pa.chunked_array([pa.array([word], WORDS) for word in "ab"]),
    "more words than an index counts": pa.chunked_array(
        [pa.array(map(str, range(start, start + 100)), WORDS) for start in (0, 100, 200)]
    ),
    "overlapping list views": pa.ListViewArray.from_arrays([0, 0, 1], [3, 3, 1], ["a", "b", "c"]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_columns_that_others_got_wrong(name):
    assert len(round_trip(COLUMNS[name])) == len(COLUMNS[name])


def test_lists_of_null_type_stay_distinct():
    assert len(set(round_trip(pa.array([[], None, [None, None]], pa.list_(pa.null()))))) == 3


def test_a_null_wide_decimal_is_the_same_through_objects():
    column = pa.array([Decimal(10**37), None], pa.decimal128(38, 0))
    assert round_trip(column)[1] == boxed(column.type)[0].encode({"x": None}) == bytes(16) + b"\1"


def test_values_beyond_python_s_range_pass_through_arrow():
    table = pa.table({"x": pa.array([2**31 - 1, -(2**31)], pa.date32())})
    codec = boxed(pa.date32())[0]
    assert codec.decode_arrow(codec.encode_arrow(table)) == table


def test_one_row_sliced_from_a_million_costs_one_row():
    count = 10**6
    lists = pa.ListArray.from_arrays(np.arange(count + 1) * 2, np.arange(2 * count))
    codec = boxed(pa.list_(pa.int32()))[0]
    table = pa.table({"x": lists[777_777:777_778]})
    before = pa.default_memory_pool().total_bytes_allocated()
    rows = codec.encode_arrow(table).to_pylist()
    assert rows == [codec.encode({"x": [1_555_554, 1_555_555]})]
    assert pa.default_memory_pool().total_bytes_allocated() - before < 2**17


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (set[int], [1, 2], [1, 1]),
        (dict[int, int], [(1, 1), (2, 1)], [(1, 1), (1, 2)]),
    ],
    ids=["set", "dict"],
)
def test_a_repeated_set_element_or_dict_key_is_refused(kind, good, bad):
    codec = boxed(kind)[0]
    with raises(EncodeError, "$.x", row=1):
        codec.encode_arrow(pa.table({"x": [good, bad]}, codec.schema))


def test_an_invalid_array_is_refused():
    offsets = pa.array([0, 10**9, 1], pa.int32()).buffers()[1]
    words, numbers = pa.array(["a"]), pa.array([1], pa.int32())
    columns = [
        pa.DictionaryArray.from_arrays(pa.array([10**9]), words, safe=False),
        pa.Array.from_buffers(pa.string(), 2, [None, offsets, words.buffers()[2]]),
        pa.Array.from_buffers(pa.list_(pa.int32()), 2, [None, offsets], children=[numbers]),
    ]
    for column in columns:
        with raises(EncodeError, "$.x", row=0):
            boxed(column.type)[0].encode_arrow(pa.table({"x": column}))
    with raises(DecodeError, row=0):
        CODEC.decode_arrow(columns[1].view(pa.binary()))


def test_arrow_cannot_write_bits_that_a_flag_lacks():
    flag = enum.Flag("Access", ["READ", "WRITE"])
    codec = build(record_class(access=flag))
    assert codec.decode_many(codec.encode_arrow(pa.table({"access": [3]})))[0].access == flag(3)
    with raises(EncodeError, "$.access, row 1"):
        codec.encode_arrow(pa.table({"access": [3, 4]}))
