"""Reading rows that an earlier version of the schema wrote."""

import enum
import pickle
from decimal import Decimal
from typing import Annotated, Literal

import attrs
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import types

import rowcodec
from rowcodec import EncodeError, SchemaError, SchemaMismatchError
from tests.support import strategies
from tests.support.helpers import build, examples, raises, record_class, required
from tests.support.reference import Reference
from tests.support.values import exact, to_plain, to_python


@attrs.define
class First:
    id: rowcodec.Int32
    name: str
    role: Literal["guest", "user"]


@attrs.define
class Second:
    role: Literal["guest", "user"]
    key: int
    score: float


@attrs.define
class Current:
    key: int | None
    role: Literal["admin", "guest", "user"]
    score: float = 0.5
    tags: list[str] = attrs.Factory(list)
    note: str | None = attrs.field(kw_only=True)


# The first version is known only by its stored schema, the second by a codec in another layout.
FIRST, SECOND = build(First), build(Second, "standard")
CODEC = (
    rowcodec.builder(Current)
    .accept(pa.ipc.read_schema(FIRST.schema.serialize()), renamed={"id": "key"})
    .accept(SECOND)
    .build()
)
VALUES = [
    Current(-1, "user", note=None),
    Current(2, "guest", 2.5, note=None),
    Current(None, "admin", 3.5, ["t"], note="n"),
]


@pytest.fixture(scope="module")
def rows():
    first, second = First(-1, "gone", "user"), Second("guest", 2, 2.5)
    return [FIRST.encode(first), SECOND.encode(second), CODEC.encode(VALUES[2])]


def test_each_row_of_a_batch_is_read_by_its_own_schema(rows):
    assert exact(list(map(CODEC.decode, rows))) == exact(VALUES)
    assert exact(CODEC.decode_many(rows * 2)) == exact(VALUES * 2)
    table = CODEC.decode_arrow(pa.array(rows * 2))
    table.validate(full=True)
    assert table == pa.Table.from_pylist(list(map(attrs.asdict, VALUES * 2)), CODEC.schema)
    picked = CODEC.decode_arrow([*rows, None], columns=["score", "key"], missing="null")
    assert picked.to_pydict() == {"score": [0.5, 2.5, 3.5, None], "key": [-1, 2, None, None]}


def test_views_and_getters_read_earlier_versions(rows):
    for row, value in zip(rows, VALUES, strict=True):
        view = CODEC.view(row)
        assert view == value
        assert CODEC.encode(view) == CODEC.encode(value)
        for name, expected in attrs.asdict(value).items():
            assert getattr(view, name) == CODEC.getter(name)(row) == expected
        assert not hasattr(view, "name")


def test_each_record_gets_its_own_default(rows):
    one, other = CODEC.decode_many([rows[0]] * 2)
    assert one.tags is not other.tags


def test_an_earlier_version_s_row_cannot_be_updated(rows):
    data = bytearray(rows[1])
    with raises(EncodeError, "version"):
        CODEC.view(data, writable=True).score = 1.0
    assert data == rows[1]


def test_accepting_changes_nothing_written_and_is_pickled_and_explained(rows):
    assert CODEC.fingerprint == build(Current).fingerprint
    assert pickle.loads(pickle.dumps(CODEC)).decode(rows[0]) == VALUES[0]
    assert "name" in CODEC.explain()


def test_an_unknown_version_s_error_says_how_to_accept_it():
    with raises(SchemaMismatchError, "accept"):
        CODEC.decode(bytes(100))


@pytest.mark.parametrize("header", ["none", "fory"])
def test_accept_needs_the_fingerprint_header(header):
    with raises(SchemaError, "fingerprint"):
        rowcodec.builder(Current).accept(Second).header(header).build()


def test_a_rename_of_an_unknown_field_is_refused():
    with raises(SchemaError, "typo"):
        rowcodec.builder(Current).accept(Second, renamed={"typo": "key"}).build()


def test_a_new_required_field_needs_a_default():
    with raises(SchemaError, "extra", "default"):
        rowcodec.builder(record_class(a=int, extra=int)).accept(record_class(a=int)).build()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (int | None, int),
        (int, float),
        (int, rowcodec.Int32),
        (rowcodec.Int8, rowcodec.UInt64),
        (rowcodec.Int32, rowcodec.Float32),
        (float, rowcodec.Float32),
        (bytes, str),
        (str, Literal["a"]),
        (Literal["a", "b"], Literal["a"]),
        (int, list[int]),
        (list[int | None], list[int]),
    ],
    ids=str,
)
def test_a_change_that_could_lose_a_value_is_refused(old, new):
    with raises(SchemaError, "$.x"):
        rowcodec.builder(record_class(x=new)).accept(record_class(x=old)).build()


def test_added_enum_members_shift_no_value():
    old, new = enum.Enum("Size", "MEDIUM SMALL"), enum.Enum("Size", "SMALL LARGE MEDIUM")
    codec = rowcodec.builder(list[new]).accept(list[old]).build()
    assert codec.decode(build(list[old]).encode(list(old))) == [new.MEDIUM, new.SMALL]


def test_rows_with_other_hints():
    tables = [
        pa.table({"n": [1, 2], "s": ["a", "b"]}),
        pa.table({"n": [2**40, 3], "s": ["b", "c"]}),
    ]
    old, new = map(rowcodec.fit, tables)
    codec = rowcodec.builder(new).accept(old).build()
    rows = [
        *build(old).encode_arrow(tables[0]).to_pylist(),
        *codec.encode_arrow(tables[1]).to_pylist(),
    ]
    assert codec.decode_arrow(rows) == pa.concat_tables(tables)
    assert codec.decode_many(rows) == pa.concat_tables(tables).to_pylist()


def test_two_swapped_names():
    old = pa.schema([required("a", pa.int8()), required("b", pa.int16())])
    new = pa.schema([required("a", pa.int16()), required("b", pa.int16())])
    codec = rowcodec.builder(new).accept(old, renamed={"a": "b", "b": "a"}).build()
    assert codec.decode(build(old).encode({"a": 1, "b": 2})) == {"a": 2, "b": 1}


# For each type, wider ones, and how a plain value changes.
WIDER = {
    pa.int8(): [(pa.int64(), int), (pa.float32(), float)],
    pa.uint8(): [(pa.int16(), int)],
    pa.int32(): [(pa.int64(), int), (pa.float64(), float)],
    pa.uint32(): [(pa.uint64(), int), (pa.int64(), int)],
    pa.float16(): [(pa.float32(), float)],
    pa.float32(): [(pa.float64(), float)],
    pa.string(): [(pa.large_string(), str)],
    pa.decimal32(9, 2): [(pa.decimal128(20, 4), lambda units: units * 100)],
    pa.time32("s"): [(pa.time64("us"), lambda seconds: seconds * 10**6)],
}


@st.composite
def evolved_field(draw, field):
    """A later version of a field, and the function that updates its plain values."""
    arrow, update = draw(evolved(field.type))
    later = pa.field(field.name, arrow, field.nullable or draw(st.booleans()))
    return later, lambda value: None if value is None else update(value)


@st.composite
def evolved(draw, arrow):
    if types.is_struct(arrow):
        kept = [draw(evolved_field(field)) for field in arrow if draw(st.integers(0, 4)) < 4]
        updates = {field.name: update for field, update in kept}
        added = draw(st.lists(strategies.arrow_types(1), min_size=int(not kept), max_size=2))
        fields = [field for field, _ in kept] + [
            pa.field(f"new{i}", t) for i, t in enumerate(added)
        ]
        later = pa.struct(draw(st.permutations(fields)))
        return later, lambda row: {
            name: updates[name](row[name]) if name in updates else None for name in later.names
        }
    if types.is_map(arrow):
        item, update = draw(evolved_field(arrow.item_field))
        return pa.map_(arrow.key_field, item), lambda pairs: [(k, update(v)) for k, v in pairs]
    if types.is_list(arrow) or types.is_fixed_size_list(arrow):
        element, update = draw(evolved_field(arrow.value_field))
        later = pa.list_(element, getattr(arrow, "list_size", -1))
        return later, lambda values: list(map(update, values))
    wider = next((options for narrow, options in WIDER.items() if narrow == arrow), [])
    return draw(st.sampled_from([*wider, (arrow, lambda value: value)]))


def check_evolution(case, layout, data):
    old, rows = case
    later, update = data.draw(evolved(pa.struct(old)))
    new, expected = pa.schema(later), list(map(update, rows))
    codec = rowcodec.builder(new).layout(layout).accept(old).build()
    mixed = []
    for schema, plain_rows in ((old, rows), (new, expected)):
        header = build(schema, layout).fingerprint.to_bytes(8, "little")
        mixed += [header + Reference(schema, layout).encode(row) for row in plain_rows]
    values = [to_python(new, row) for row in expected * 2]
    assert exact(list(map(codec.decode, mixed))) == exact(values)
    table = codec.decode_arrow(mixed)
    table.validate(full=True)
    assert exact(to_plain(table)) == exact(expected * 2)
    name = data.draw(st.sampled_from(new.names))
    assert exact(codec.getter(name)(mixed[0])) == exact(values[0][name])
    assert exact(rowcodec.materialize(codec.view(mixed[0]))) == exact(values[0])


@examples(5)
@given(strategies.with_rows(strategies.schemas()), strategies.layouts, st.data())
def test_drawn_changes(case, layout, data):
    check_evolution(case, layout, data)


@examples(2)
@given(strategies.with_rows(strategies.wide_schemas(), 1, 2), strategies.layouts, st.data())
def test_drawn_changes_to_wide_schemas(case, layout, data):
    check_evolution(case, layout, data)


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        (int, Decimal, -(2**63)),
        (Annotated[Decimal, pa.decimal64(5, 0)], int, Decimal(-99999)),
        (Annotated[bytes, pa.binary(2)], bytes, b"ab"),
        (Literal[1, -2], rowcodec.Int8, -2),
    ],
)
def test_exact_changes_of_kind(old, new, value):
    before, after = record_class(x=old), record_class(x=new)
    row = build(before).encode(before(value))
    codec = rowcodec.builder(after).accept(before).build()
    assert codec.decode(row) == after(value)
    assert codec.decode_arrow([row]).to_pylist() == [{"x": value}]
