"""Storage hints change how a field is stored, and never what comes back."""

import math
import random
import struct
from decimal import Decimal
from typing import Annotated

import pyarrow as pa
import pytest
from hypothesis import given

import rowcodec
from rowcodec import EncodeError, SchemaError, SchemaMismatchError
from tests.support import strategies
from tests.support.helpers import build, examples, raises, record_class, required
from tests.support.reference import Reference
from tests.support.values import exact, to_plain, to_python, to_table

PLAIN = pa.schema([required("n", pa.int64()), required("f", pa.float64()), ("s", pa.string())])
HINTED = pa.schema(
    [
        rowcodec.hint(PLAIN.field("n"), stored_as=pa.int32()),
        rowcodec.hint(PLAIN.field("f"), stored_as=pa.int16()),
        rowcodec.hint(PLAIN.field("s"), values=["east", "west"]),
    ]
)
CODEC = build(HINTED, header="none")
GOOD = {"n": -5, "f": 3.0, "s": "west"}
ROW = struct.pack("<ihBB", -5, 3, 1, 0)


def test_hinted_fields_are_narrow_and_come_back_as_declared():
    table = pa.Table.from_pylist([GOOD], PLAIN)
    assert CODEC.encode(GOOD) == CODEC.encode_arrow(table)[0].as_py() == ROW
    assert exact(CODEC.decode(ROW)) == exact(GOOD)
    assert exact([CODEC.view(ROW)[name] for name in GOOD]) == exact([*GOOD.values()])
    assert CODEC.decode_arrow([ROW]).equals(table, check_metadata=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [("n", 2**31), ("f", 0.5), ("f", -0.0), ("f", math.nan), ("f", 40_000.0), ("s", "north")],
)
def test_a_value_outside_its_hint_is_refused(name, value):
    with raises(EncodeError, f"$.{name}", "hint"):
        CODEC.encode(GOOD | {name: value})
    with raises(EncodeError, f"$.{name}", "hint", row=1):
        CODEC.encode_arrow(pa.Table.from_pylist([GOOD, GOOD | {name: value}], PLAIN))


def test_a_float32_hint_does_not_round():
    codec = build(pa.schema([rowcodec.hint(PLAIN.field("f"), stored_as=pa.float32())]))
    with raises(EncodeError, "$.f"):
        codec.encode({"f": 0.1})
    with raises(EncodeError, "$.f"):
        codec.encode_arrow(pa.table({"f": [0.1]}))


def test_hints_on_the_input_are_ignored():
    wide = GOOD | {"n": 2**40, "s": "north"}
    rows = build(PLAIN, header="none").encode_arrow(pa.Table.from_pylist([wide], HINTED))
    assert rows.to_pylist() == [Reference(PLAIN).encode(wide)]


def test_hints_are_in_the_fingerprint_and_survive_storing_the_schema():
    codec = build(HINTED)
    assert build(pa.ipc.read_schema(codec.schema.serialize())).fingerprint == codec.fingerprint
    with pytest.raises(SchemaMismatchError):
        build(PLAIN).decode(codec.fingerprint.to_bytes(8, "little") + ROW)


def test_a_hint_that_cannot_apply_is_refused():
    with pytest.raises(SchemaError):
        build(pa.schema([rowcodec.hint(PLAIN.field("s"), stored_as=pa.int8())]))


def test_more_than_256_known_values_take_two_bytes():
    words = [f"{i:04}" for i in range(257)]
    codec = build(
        pa.schema([rowcodec.hint(required("s", pa.string()), values=words)]), header="none"
    )
    rows = codec.encode_arrow(pa.table({"s": words}))
    assert rows.to_pylist() == [struct.pack("<H", code) for code in range(257)]
    assert [row["s"] for row in codec.decode_many(rows)] == words


def test_fit_finds_the_narrowest_storage():
    count = 300
    columns_and_widths = {
        "byte": (pa.array([i % 256 for i in range(count)]), 1),
        "short": (pa.array(range(-150, 150)), 2),
        "few": (pa.array([2**60, -(2**60)] * 150), 1),
        "whole": (pa.array(map(float, range(count))), 2),
        "single": (pa.array([2**20 + i / 4 for i in range(count)]), 4),
        "double": (pa.array([i / 7 for i in range(count)]), 8),
        "zeros": (pa.array([0.0, -0.0, math.nan] * 100), 1),
        "cents": (pa.array([Decimal(i) / 100 for i in range(count)], pa.decimal128(15, 2)), 2),
        "word": (pa.array(["a long word", "another"] * 150), 1),
    }
    schema = pa.schema(required(name, c.type) for name, (c, _) in columns_and_widths.items())
    table = pa.table([column for column, _ in columns_and_widths.values()], schema=schema)
    codec = build(rowcodec.fit(table), header="none")
    rows = codec.encode_arrow(table)
    assert len(rows[0].as_py()) == sum(width for _, width in columns_and_widths.values())
    assert exact(to_plain(codec.decode_arrow(rows))) == exact(to_plain(table))


@examples(4)
@given(strategies.with_rows(strategies.schemas(depth=1)), strategies.layouts)
def test_fit_never_changes_a_value_or_a_type(case, layout):
    schema, rows = case
    table = to_table(schema, rows, random.Random(0))
    codec = build(rowcodec.fit(table), layout)
    encoded = codec.encode_arrow(table)
    values = [to_python(schema, row) for row in rows]
    assert encoded.to_pylist() == list(map(codec.encode, values))
    assert exact(list(map(codec.decode, encoded.to_pylist()))) == exact(values)
    decoded = codec.decode_arrow(encoded)
    decoded.validate(full=True)
    assert decoded.schema.equals(schema, check_metadata=True)
    assert exact(to_plain(decoded)) == exact(rows)


@pytest.mark.parametrize("count", [3, 256, 257, 1000])
def test_dictionary_columns_get_the_codes_of_their_values(count):
    words = [f"word {number}" for number in range(count)]
    codec = build(
        pa.schema([rowcodec.hint(pa.field(name, pa.string()), values=words) for name in "ab"])
    )
    draw = random.Random(count)

    def chunk():
        dictionary = [*draw.sample(words, count), None, "never used"]
        indices = [*range(count + 1), None, *draw.choices(range(count + 1), k=2000)]
        return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int16()), dictionary)

    table = pa.table({name: pa.chunked_array([chunk(), chunk()]) for name in "ab"})
    expected = [codec.encode(row) for row in table.to_pylist()]
    assert codec.encode_arrow(table).to_pylist() == expected
    stranger = pa.array([words[0], words[0], "stranger"]).dictionary_encode()
    with raises(EncodeError, "$.a", "stranger", row=2):
        codec.encode_arrow(pa.table({"a": stranger, "b": stranger}))


def test_each_class_keeps_its_own_hints():
    def stored_size(annotation, value):
        cls = record_class(x=annotation)
        return len(build(cls, header="none").encode(cls(value)))

    for narrow in pa.int8(), pa.int32():
        assert (
            stored_size(Annotated[int, rowcodec.hint(pa.int64(), stored_as=narrow)], 1)
            == narrow.byte_width
        )
        item = rowcodec.hint(required("item", pa.int64()), stored_as=narrow)
        pair = Annotated[list[int], rowcodec.hint(pa.list_(item, 2))]
        assert stored_size(pair, [1, 2]) == 2 * narrow.byte_width
    for cached_by_equality in Annotated[int, item], Annotated[list[int], pa.list_(item)]:
        with raises(SchemaError, "$.x", "rowcodec.hint(type"):
            build(record_class(x=cached_by_equality))
