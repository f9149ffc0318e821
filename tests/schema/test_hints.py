from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowcodec import SchemaError, fit, hint
from rowcodec.schema.from_arrow import root_from_arrow
from rowcodec.schema.hints import without_hints
from rowcodec.schema.values import describe
from tests.support import strategies
from tests.support.helpers import examples, raises
from tests.support.values import to_table

NAN = float("nan")


def leaves(field):
    if not field.children:
        return [describe(field.type)]
    return [leaf for child in field.children for leaf in leaves(child)]


def fitted(array):
    return leaves(root_from_arrow(fit(pa.table({"x": array}))))


@pytest.mark.parametrize(
    ("arrow", "options", "metadata"),
    [
        (pa.int64(), {"stored_as": pa.uint16()}, {b"rowcodec.stored_as": b"uint16"}),
        (pa.float64(), {"stored_as": pa.float16()}, {b"rowcodec.stored_as": b"float16"}),
        (pa.string(), {"values": ["é", None, ""]}, {b"rowcodec.values": '["é",""]'.encode()}),
        (pa.date32(), {"values": [date(1969, 12, 31)]}, {b"rowcodec.values": b"[-1]"}),
        (pa.decimal128(5, 2), {"values": [Decimal("1.5")]}, {b"rowcodec.values": b"[150]"}),
        (pa.float16(), {"values": [0.0, -0.0]}, {b"rowcodec.values": b'["0000","0080"]'}),
        (pa.binary(), {"values": pa.array([b"\xff"])}, {b"rowcodec.values": b'["ff"]'}),
    ],
    ids=str,
)
def test_the_metadata_of_a_hint_is_pinned(arrow, options, metadata):
    field = hint(pa.field("x", arrow, metadata={"unit": "kg"}), **options)
    assert field.metadata == {b"unit": b"kg", **metadata}
    assert hint(field).metadata == {b"unit": b"kg"}


@pytest.mark.parametrize(
    ("arrow", "options", "word"),
    [
        (pa.string(), {"stored_as": pa.int8()}, "cannot be stored"),
        (pa.int64(), {"stored_as": pa.float32()}, "cannot be stored"),
        (pa.float32(), {"stored_as": pa.float64()}, "cannot be stored"),
        (pa.int64(), {"stored_as": "int8"}, "Arrow integer"),
        (pa.int64(), {"stored_as": pa.int8(), "values": [1]}, "either"),
        (pa.int64(), {"values": []}, "at least one"),
        (pa.int64(), {"values": [1, 1]}, "twice"),
        (pa.int8(), {"values": [300]}, "range"),
        (pa.string(), {"values": "abc"}, "list of values"),
        (pa.string(), {"values": {"a", "b"}}, "fixed order"),
        (pa.list_(pa.int8()), {"values": [1]}, "only scalars"),
    ],
    ids=str,
)
def test_bad_hints(arrow, options, word):
    with raises(SchemaError, "$.x", word):
        hint(pa.field("x", arrow), **options)


@pytest.mark.parametrize("key", ["rowcodec.stored_as", "rowcodec.values", "rowcodec.flags"])
@pytest.mark.parametrize(
    "text", [b"\xff", b"", b"[1.5]", b'{"a":"b"}', b'["zz"]', b"[" * 5000], ids=len
)
def test_damaged_hints(key, text):
    for arrow in (pa.int16(), pa.binary(), pa.list_(pa.int8())):
        with raises(SchemaError, "$.x", "hint"):
            root_from_arrow(pa.schema([pa.field("x", arrow, metadata={key: text})]))


MANY = np.arange(300)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([-128, None, 127]), "int64 stored as int8"),
        (pa.array([0, 255]), "int64 stored as uint8"),
        (pa.array([-1, 255]), "one of 255, -1"),
        (pa.array(MANY), "int64 stored as int16"),
        (pa.array(MANY + 2**31), "int64 stored as uint32"),
        (pa.array(MANY + 2**32), "int64"),
        (pa.array(MANY, pa.timestamp("s")), "timestamp[s] stored as int16"),
        (
            pa.array(map(Decimal, range(-300, 0)), pa.decimal256(9, 2)),
            "decimal256(9, 2) stored as int16",
        ),
        (pa.array([Decimal(2**63 + n) for n in range(300)]), "decimal128(19, 0) stored as uint64"),
        (pa.array([Decimal(2**64 + n) for n in range(300)]), "decimal128(20, 0)"),
        (pa.array([1.0, 2.0]), "float64 stored as int8"),
        (pa.array([0.0, -0.0]), "one of 0.0, -0.0"),
        (pa.array([*MANY * 1.0, NAN, -0.0]), "float64 stored as float16"),
        (pa.array(MANY + 2.0**-12), "float64 stored as float32"),
        (pa.array(MANY / 10), "float64"),
        (pa.array([True]), "bool"),
        (pa.array(["b", None, "a"], pa.string_view()), "one of 'a', 'b'"),
        (pa.array(MANY.astype(str)), "string"),
        (pa.array(["x" * 2**21]), "string"),
        (pa.nulls(2, pa.string()), "one of ''"),
        (pa.array(["a", "unused"]).dictionary_encode()[:1], "one of 'a'"),
        (pa.array([[1], [2**40]])[:1], "int64 stored as int8"),
        (pa.chunked_array([[0] * 70_000, [], MANY], pa.int64()), "int64 stored as int16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fit_picks_the_smallest_exact_form(array, expected):
    assert fitted(array) == [expected]


@examples(60)
@given(strategies.with_rows(strategies.schemas()), st.randoms(use_true_random=False))
def test_fit_changes_only_hints_and_sees_only_values(case, mess):
    schema, rows = case
    result = fit(to_table(schema, rows))
    assert pa.schema(map(without_hints, result)).serialize() == schema.serialize()
    assert leaves(root_from_arrow(fit(to_table(schema, rows, mess)))) == leaves(
        root_from_arrow(result)
    )


def test_fit_keeps_the_order_of_an_ordered_dictionary():
    def coded(*values):
        return pa.DictionaryArray.from_arrays([0, 0], pa.array(values), ordered=True)

    chunks = pa.chunked_array([coded("low", "high"), coded("low", "mid", "high")])
    assert fitted(chunks) == ["one of 'low', 'mid', 'high'"]
    inside = pa.StructArray.from_arrays([coded(3, 2, 1)], ["a"], mask=pa.array([True, False]))
    assert fitted(inside) == ["one of 3, 2, 1"]
    assert fitted(coded(*range(300, 0, -1)))[0].endswith("293 and 292 more")


def test_fit_reads_batches_and_streams_and_ignores_their_hints():
    field = pa.field("x", pa.int64(), nullable=False, metadata={"rowcodec.values": "damaged"})
    batch = pa.record_batch([[1, 2]], schema=pa.schema([field], {"owner": "desk"}))
    expected = pa.schema([hint(field.remove_metadata(), stored_as=pa.int8())], {"owner": "desk"})
    for data in (batch, pa.RecordBatchReader.from_batches(batch.schema, [batch])):
        assert fit(data).equals(expected, check_metadata=True)
    with raises(SchemaError, "pa.table"):
        fit([{"x": 1}])
