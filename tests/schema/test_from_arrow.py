import pyarrow as pa
import pytest
from hypothesis import given

from rowcodec import SchemaError, hint
from rowcodec.schema.fingerprint import description
from rowcodec.schema.fory import require_fory_types
from rowcodec.schema.from_arrow import root_from_arrow, schema_of
from rowcodec.schema.hints import without_hints
from rowcodec.schema.primitives import Kind
from tests.support import strategies
from tests.support.helpers import raises, required


def tree_of(arrow):
    return root_from_arrow(pa.schema([("x", arrow)])).children[0]


def nested(depth, wrap):
    arrow = pa.int8()
    for _ in range(depth):
        arrow = wrap(arrow)
    return arrow


@given(strategies.schemas())
def test_a_schema_comes_back_as_declared(schema):
    schema = schema.with_metadata({"owner": "desk"})
    root = root_from_arrow(schema)
    assert schema_of(root).equals(schema, check_metadata=True)
    stored = pa.ipc.read_schema(schema_of(root).serialize())
    assert description(root_from_arrow(stored), "compact") == description(root, "compact")


@pytest.mark.parametrize(
    ("arrow", "kind"),
    [
        (pa.dictionary(pa.int8(), pa.string()), Kind.STRING),
        (pa.run_end_encoded(pa.int32(), pa.dictionary(pa.int8(), pa.int64())), Kind.INT),
        (pa.json_(), Kind.STRING),
        (pa.opaque(pa.binary(), "shape", "vendor"), Kind.BINARY),
        (pa.dictionary(pa.int8(), pa.uuid()), Kind.UUID),
    ],
    ids=str,
)
def test_encoded_types_are_their_values(arrow, kind):
    field = tree_of(arrow)
    assert (field.type.primitive.kind, field.arrow.type) == (kind, arrow)


def test_a_tensor_is_its_storage():
    assert tree_of(pa.fixed_shape_tensor(pa.float32(), [2, 3])).type.size == 6


def test_bool8_takes_and_gives_bools():
    converter = tree_of(pa.bool8()).converter
    assert converter.encode(True) == 1
    assert converter.decode(2) is True


@pytest.mark.parametrize(
    ("arrow", "words"),
    [
        (pa.list_(pa.dense_union([pa.field("a", pa.int8())])), ["$.x[]", "union"]),
        (pa.struct([("a", pa.int8()), ("a", pa.int8())]), ["$.x.a", "rename"]),
        (pa.list_(required("item", pa.struct([]))), ["$.x[]", "zero width"]),
        (pa.list_(required("item", pa.binary(0)), 3), ["$.x[]", "zero width"]),
        (pa.list_(required("item", pa.list_(pa.int8(), 0))), ["$.x[]", "zero width"]),
        (pa.map_(pa.struct([]), pa.int8()), ["$.x[key]", "zero width"]),
    ],
    ids=str,
)
def test_refused_types(arrow, words):
    with raises(SchemaError, *words):
        tree_of(arrow)


def test_a_scalar_is_no_root():
    with raises(SchemaError, "int8", "field of a schema"):
        root_from_arrow(pa.int8())


@pytest.mark.parametrize("wrap", [pa.list_, lambda inner: pa.struct([("a", inner)])])
def test_the_limit_on_depth(wrap):
    root_from_arrow(nested(64, wrap))
    for depth in (65, 2000):
        with raises(SchemaError, "64 levels"):
            root_from_arrow(nested(depth, wrap))


def test_the_limit_on_fields():
    fields = [pa.field(f"f{index}", pa.int8()) for index in range(65_534)]
    fields.append(pa.field("embedding", pa.list_(pa.float32(), 100_000)))
    assert len(root_from_arrow(pa.schema(fields)).children) == 65_535
    with raises(SchemaError, "65,535"):
        root_from_arrow(pa.schema([*fields, pa.field("more", pa.int8())]))


def test_hints_are_found_kept_and_removed_at_every_depth():
    def schema(mark):
        def number(name):
            return mark(required(name, pa.int64()).with_metadata({"unit": "kg"}))

        return pa.schema(
            [
                ("map", pa.map_(number("key"), number("value"), keys_sorted=True)),
                ("list", pa.large_list(pa.struct([number("a")]))),
                ("runs", pa.run_end_encoded(pa.int16(), pa.list_(number("item"), 2))),
            ]
        )

    hinted = schema(lambda field: hint(field, stored_as=pa.int8()))
    stored = pa.ipc.read_schema(schema_of(root_from_arrow(hinted)).serialize())
    assert description(root_from_arrow(stored), "compact").count(b"as int 1") == 4
    bare = pa.schema(map(without_hints, stored))
    assert bare.serialize() == schema(lambda field: field).serialize()


@pytest.mark.parametrize(
    "arrow",
    [pa.uint8(), pa.float16(), pa.timestamp("ns"), pa.decimal128(9, 2), pa.list_(pa.int8(), 2)],
    ids=str,
)
def test_types_that_fory_lacks(arrow):
    with raises(SchemaError, "$.x[]", "Fory has no"):
        require_fory_types(root_from_arrow(pa.schema([("x", pa.list_(arrow))])))
