"""Every way in and out agrees with the reference codec, on drawn and on fixed schemas."""

import random
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowcodec
from tests.support import classes, strategies
from tests.support.helpers import LONG, both_layouts, build, examples, required
from tests.support.reference import Reference, node_of, storage_of
from tests.support.samples import edge_rows, edge_values, every_scalar
from tests.support.values import exact, to_array, to_plain, to_python, to_table

seeds = st.integers(0, 2**16)


def check_objects(codec, source, layout, rows):
    """Returns the rows' bytes."""
    reference, header = Reference(source, layout), codec.fingerprint.to_bytes(8, "little")
    expected = [header + reference.encode(row) for row in rows]
    for row, data in zip(rows, expected, strict=True):
        value = to_python(source, row)
        assert codec.encode(value).hex(" ", -8) == data.hex(" ", -8)
        assert exact(codec.decode(data)) == exact(value)
    return expected


def check_arrow(codec, schema, rows, expected, seed):
    for mess in (None, random.Random(seed)):
        encoded = codec.encode_arrow(to_table(schema, rows, mess))
        encoded.validate(full=True)
        assert encoded.type == pa.large_binary()
        assert encoded.to_pylist() == expected
    table = codec.decode_arrow(encoded)
    table.validate(full=True)
    assert table.schema == schema
    assert exact(to_plain(table)) == exact(rows)


def check_both(schema, layout, rows, seed=0):
    codec = build(schema, layout)
    check_arrow(codec, schema, rows, check_objects(codec, schema, layout, rows), seed)


@examples(8)
@given(strategies.with_rows(strategies.schemas()), strategies.layouts, seeds)
def test_drawn_schemas(case, layout, seed):
    check_both(case[0], layout, case[1], seed)


@examples(3)
@given(strategies.with_rows(strategies.wide_schemas(), 2, 3), strategies.layouts, seeds)
def test_drawn_wide_schemas(case, layout, seed):
    check_both(case[0], layout, case[1], seed)


@examples(4)
@given(strategies.with_rows(strategies.root_types()), strategies.layouts, seeds)
def test_drawn_list_and_map_roots(case, layout, seed):
    root, rows = case
    codec = build(root, layout)
    expected = check_objects(codec, root, layout, rows)
    column = to_array(root, rows, random.Random(seed))
    assert codec.encode_arrow(pa.table({"any name": column})).to_pylist() == expected
    table = codec.decode_arrow(expected)
    table.validate(full=True)
    assert table.column_names == ["value"]
    assert table["value"].type == root
    assert exact(to_plain(table["value"])) == exact(rows)


@both_layouts
def test_every_scalar_type_as_a_field(layout):
    schema = every_scalar()
    check_both(schema, layout, edge_rows(schema))


# One type for each way that an array lays out its elements.
ELEMENTS = [pa.bool_(), pa.decimal128(38, 18), pa.decimal256(76, 10), pa.binary(3), pa.null()]


@both_layouts
@pytest.mark.parametrize("arrow", strategies.SCALARS if LONG else ELEMENTS, ids=str)
def test_scalar_types_as_elements(arrow, layout):
    values = edge_values(arrow)
    element = pa.field("item", arrow, nullable=arrow == pa.null())
    schema = pa.schema([("any", pa.list_(arrow)), ("three", pa.list_(element, 3))])
    rows = [
        {"any": [*values, None] * 17, "three": values},
        {"any": [], "three": None},
        {"any": None, "three": values[::-1]},
    ]
    check_both(schema, layout, rows)


@both_layouts
def test_zero_width_fields(layout):
    empty = pa.struct([])
    schema = pa.schema(
        [
            ("a", pa.int8()),
            ("nothing", pa.null()),
            ("empty", empty),
            ("no_bytes", pa.binary(0)),
            ("no_items", pa.list_(pa.int8(), 0)),
            ("empties", pa.list_(empty)),
            required("b", pa.int16()),
        ]
    )
    row = dict(zip(schema.names, [None, None, {}, b"", [], [{}, None], 2], strict=True))
    check_both(schema, layout, [row, dict.fromkeys(schema.names) | {"a": 1, "b": 3}])


def test_a_thousand_fields():
    kinds = [pa.int64(), pa.string(), pa.float32(), pa.bool_(), pa.date32(), pa.int16()]
    schema = pa.schema(pa.field(f"c{i}", kinds[i % 6], i % 5 == 0) for i in range(1000))
    check_both(schema, "compact", edge_rows(schema))


def check_class(shape, layout, values):
    """The reference reads the value from our bytes, and writes the same bytes for it."""
    codec, reference = build(shape.annotation, layout), Reference(shape.stored, layout)
    for value in values:
        data = codec.encode(value)
        stored = reference.decode(data[8:])
        assert exact(shape.make(stored)) == exact(value)
        assert reference.encode(stored) == data[8:]
        assert exact(codec.decode(data)) == exact(value)
    twin = build(codec.schema, layout)
    assert twin.fingerprint == codec.fingerprint
    return codec, twin


@examples(7)
@given(classes.with_values(classes.records()), strategies.layouts)
def test_drawn_classes(case, layout):
    shape, values = case
    codec, twin = check_class(shape, layout, values)
    rows = codec.encode_many(values)
    assert rows.to_pylist() == [codec.encode(value) for value in values]
    assert exact(codec.decode_many(rows)) == exact(values)
    assert twin.encode_arrow(codec.decode_arrow(rows)).equals(rows)


@examples(3)
@given(classes.with_values(classes.wide_records()), strategies.layouts)
def test_drawn_wide_classes(case, layout):
    check_class(case[0], layout, case[1])


def check_view(view, arrow, value):
    """Walks every path of a view beside the decoded value."""
    if value is None or not pa.types.is_nested(storage_of(arrow)):
        assert exact(view) == exact(value)
        return
    assert exact(rowcodec.materialize(view)) == exact(value)
    if pa.types.is_struct(arrow):
        for field in arrow:
            check_view(view[field.name], field.type, value[field.name])
            check_view(getattr(view, field.name), field.type, value[field.name])
        return
    assert len(view) == len(value)
    if pa.types.is_map(arrow):
        assert isinstance(view, Mapping)
        for (key, item), (key_view, item_view) in zip(value, view.items(), strict=True):
            check_view(key_view, arrow.key_type, key)
            check_view(item_view, arrow.item_type, item)
            check_view(view[key], arrow.item_type, item)
    else:
        assert isinstance(view, Sequence)
        for index, (each, element) in enumerate(zip(view, value, strict=True)):
            check_view(each, arrow.value_type, element)
            check_view(view[index - len(value)], arrow.value_type, element)


def struct_paths(fields):
    for field in fields:
        yield (field.name,)
        if pa.types.is_struct(field.type):
            yield from ((field.name, *rest) for rest in struct_paths(field.type))


def follow(value, path):
    for name in path:
        value = None if value is None else value[name]
    return value


@examples(4)
@given(strategies.with_rows(strategies.schemas(max_size=4)), strategies.layouts)
def test_views_and_getters_agree_on_every_path(case, layout):
    schema, rows = case
    codec, reference = build(schema, layout, header="none"), Reference(schema, layout)
    for row in rows:
        data, value = reference.encode(row), to_python(schema, row)
        check_view(codec.view(data), pa.struct(schema), value)
        for path in struct_paths(schema):
            assert exact(codec.getter(".".join(path))(data)) == exact(follow(value, path))


@examples(4)
@given(strategies.with_rows(strategies.schemas()), strategies.layouts, st.data())
def test_any_selection_of_columns(case, layout, data):
    schema, rows = case
    codec, reference = build(schema, layout, header="none"), Reference(schema, layout)
    paths = data.draw(st.lists(st.sampled_from([*struct_paths(schema)]), min_size=1, unique=True))
    names = [".".join(path) for path in paths]
    table = codec.decode_arrow(map(reference.encode, rows), columns=names)
    table.validate(full=True)
    expected = [{".".join(path): follow(row, path) for path in paths} for row in rows]
    assert exact(to_plain(table)) == exact(expected)


def copy_inline_values(view, arrow, target, donor, reference):
    """Assigns every inline value that `donor` has to the view and to `target`, its plain value."""
    if pa.types.is_struct(arrow):
        places = [(field.name, field.type) for field in arrow]
    else:
        places = [(i, arrow.value_type) for i in range(min(len(target), len(donor)))]
    for key, child in places:
        if reference.inline_width(node_of(child)) is not None:
            view[key], target[key] = to_python(child, donor[key]), donor[key]
        elif target[key] and donor[key] and child.num_fields and is_struct_or_list(child):
            copy_inline_values(view[key], child, target[key], donor[key], reference)


def is_struct_or_list(arrow):
    return arrow == storage_of(arrow) and not pa.types.is_map(arrow)


@examples(4)
@given(strategies.with_rows(strategies.schemas(max_size=4), 2, 2), strategies.layouts)
def test_updates_in_place(case, layout):
    schema, (first, donor) = case
    codec, reference = build(schema, layout, header="none"), Reference(schema, layout)
    data = bytearray(reference.encode(first))
    target = reference.decode(data)
    copy_inline_values(codec.view(data, writable=True), pa.struct(schema), target, donor, reference)
    assert data == reference.encode(target)
