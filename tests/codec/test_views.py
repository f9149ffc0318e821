"""Views and getters: reading a part of a row, and changing one in place."""

import datetime as dt
import gc
import mmap
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import rowcodec
from rowcodec import DecodeError, EncodeError, SchemaError
from tests.support.helpers import both_layouts, build, raises, record_class
from tests.support.reference import Reference, node_of
from tests.support.samples import Leg, Point, edge_rows, every_scalar, order, order_codec
from tests.support.values import exact, to_python

CODEC = order_codec()


def view_of(value, codec=CODEC):
    return codec.view(codec.encode(value))


@both_layouts
def test_access_by_attribute_and_by_key(layout):
    view = view_of(order(), order_codec(layout))
    assert exact([view.id, view["price"], view.side, view.fee, view.blob, view.at.y]) == exact(
        [1, 1.5, "sell", Decimal("1.25"), b"\x00\xff\x10", None]
    )
    assert (view.legs[3].qty, view["legs"][-1]["venue"], view.tags["a"]) == (3, "v" * 9, -2.0)
    with pytest.raises(AttributeError):
        _ = view.prise
    with pytest.raises(KeyError):
        view["prise"]


def test_a_list_is_a_sequence():
    marks = view_of(order()).marks
    assert isinstance(marks, Sequence)
    assert (len(marks), list(marks), list(reversed(marks))) == (3, [1, None, 3], [3, None, 1])
    assert (3 in marks, 4 in marks, marks.index(None), marks.count(1)) == (True, False, 1, 1)
    assert (list(marks[1:]), list(marks[::-2]), marks[np.int64(2)]) == ([None, 3], [3, 1], 3)
    assert not view_of(order(marks=[])).marks
    for index in (3, -4, 2**32, 2**70):
        with pytest.raises(IndexError):
            marks[index]
    with pytest.raises(TypeError):
        marks["0"]


def test_a_map_is_a_mapping():
    tags = view_of(order()).tags
    assert isinstance(tags, Mapping)
    assert (len(tags), list(tags), list(tags.values())) == (2, ["b", "a"], [1.5, -2.0])
    assert ("a" in tags, "c" in tags, 1 in tags, tags.get("c", 0)) == (True, False, False, 0)
    with pytest.raises(KeyError):
        tags["c"]


def test_list_and_map_roots():
    assert view_of([Leg(1, "a")], build(list[Leg]))[0].venue == "a"
    assert view_of({7: 8}, build(dict[int, int]))[7] == 8


@both_layouts
def test_asarray_of_a_numeric_list_copies_nothing(layout):
    codec = order_codec(layout)
    data = bytearray(codec.encode(order()))
    array = np.asarray(codec.view(data).sizes)
    assert (array.dtype, array.tolist()) == (np.int64, [10, 2**40, -30])
    assert np.shares_memory(array, np.frombuffer(data, np.uint8))
    assert not array.flags.writeable
    assert not np.shares_memory(np.array(codec.view(data).sizes), array)


def test_asarray_never_turns_a_null_into_a_number():
    try:
        array = np.asarray(view_of(order()).marks)
    except (DecodeError, ValueError):
        return
    assert array.tolist() == [1, None, 3]


def test_views_compare_by_value():
    one, other = view_of(order()), view_of(order(), order_codec("standard"))
    assert one == other == order()
    assert order() == one
    assert one != view_of(order(2))
    assert (one.first, one.legs, one.tags) == (order().first, order().legs, order().tags)
    assert one.sizes != [10]


def test_the_full_value_and_the_bytes():
    data = CODEC.encode(order())
    view = CODEC.view(data)
    assert exact(rowcodec.materialize(view)) == exact(CODEC.decode(data))
    assert exact(rowcodec.materialize(view.legs)) == exact(order().legs)
    assert bytes(view) == data


def test_a_view_is_encoded_as_a_value_of_its_type():
    view = view_of(order(), order_codec("standard"))
    mixed = order(first=view.first, legs=view.legs, sizes=view.sizes, tags=view.tags)
    assert CODEC.encode(view) == CODEC.encode(mixed) == CODEC.encode(order())
    with raises(EncodeError, "$.first"):
        CODEC.encode(order(first=view.at))


def test_no_attribute_hides_a_field():
    names = [
        "schema",
        "buffer",
        "keys",
        "items",
        "get",
        "index",
        "_data",
        "_view",
        "__len__",
        "a b",
    ]
    codec = build(pa.schema([(name, pa.int8()) for name in names]))
    view = view_of({name: i for i, name in enumerate(names)}, codec)
    assert [view[name] for name in names] == list(range(10))
    assert [getattr(view, name) for name in names[:8]] == list(range(8))
    assert [name for name in dir(view_of(order()).at) if not name.startswith("_")] == ["x", "y"]


def test_repr_is_readable_with_binary_as_hex_cut_at_256_bytes():
    text = repr(view_of(order()))
    assert all(part in text for part in ("price", "1.5", "'first venue'", "00ff10"))
    text = repr(view_of(order(blob=b"\xab" * 256 + b"\xcd" * 100)))
    assert "ab" * 256 in text
    assert "abcd" not in text


@pytest.mark.parametrize("length", [0, 7, 8, 9])
def test_strings_around_a_word_in_a_nested_struct(length):
    value = order(first=Leg(1, "s" * length))
    assert view_of(value).first.venue == "s" * length


def test_a_child_view_keeps_the_buffer_alive():
    leg = CODEC.view(bytearray(CODEC.encode(order()))).legs[2]
    sizes = np.asarray(CODEC.view(bytearray(CODEC.encode(order()))).sizes)
    gc.collect(0)
    litter = [bytearray(b"\xff" * len(CODEC.encode(order()))) for _ in range(100)]
    assert (leg.qty, leg.venue, sizes[0], len(litter)) == (2, "vvvvvv", 10, 100)


def test_a_buffer_cannot_close_or_shrink_under_a_view():
    data = bytearray(CODEC.encode(order()))
    mapped = mmap.mmap(-1, len(data))
    mapped.write(data)
    for buffer, release in ((mapped, mapped.close), (data, data.clear)):
        child = CODEC.view(buffer).legs[1]
        with pytest.raises(BufferError):
            release()
        assert child.qty == 1
        del child
        release()


def test_a_buffer_overwritten_under_a_view_is_checked_again():
    data = bytearray(CODEC.encode(order()))
    view = CODEC.view(data)
    leg, legs = view.first, view.legs
    data[8:] = b"\x7f" * (len(data) - 8)
    for read in (lambda: view.blob, lambda: leg.venue, lambda: legs[3].venue):
        with pytest.raises(DecodeError):
            read()


def test_a_view_cannot_be_made_or_borrowed_without_its_row():
    view = view_of(order())
    for child in (view, view.legs, view.tags):
        with pytest.raises(TypeError):
            type(child)()[0]
    with pytest.raises((TypeError, AttributeError)):
        type(view.legs).__getitem__(bytes(100), 0)


def test_damage_affects_only_the_field_that_is_read():
    data = CODEC.encode(order()).replace(b"v" * 9, b"\xff" * 9)
    view = CODEC.view(data)
    assert (view.legs[3].qty, view.legs[2].venue, CODEC.getter("id")(data)) == (3, "v" * 6, 1)
    with raises(DecodeError, "venue"):
        _ = view.legs[3].venue


def test_getters():
    data, empty = CODEC.encode(order()), CODEC.encode(order(first=None))
    assert CODEC.getter("first.venue")(data) == "first venue"
    assert CODEC.getter("first.venue")(memoryview(empty)) is None
    assert exact(CODEC.getter("legs")(data)) == exact(order().legs)
    with raises(SchemaError, "venu"):
        CODEC.getter("first.venu")


def test_every_scalar_type_through_a_view_and_updated_in_place():
    schema = every_scalar()
    codec, fixed = build(schema), [field.name for field in schema if is_inline(field.type)]
    first, *others = (to_python(schema, row) for row in edge_rows(schema))
    data = bytearray(codec.encode(first))
    view = codec.view(data, writable=True)
    assert exact({name: view[name] for name in schema.names}) == exact(first)
    for other in others:
        for name in fixed:
            view[name] = first[name] = other[name]
        assert data == codec.encode(first)


def is_inline(arrow):
    return Reference(arrow).inline_width(node_of(arrow)) is not None


def assign(target, path, value):
    *parents, last = path
    for step in parents:
        target = getattr(target, step) if isinstance(step, str) else target[step]
    if isinstance(last, str):
        setattr(target, last, value)
    else:
        target[last] = value


@both_layouts
def test_updates_give_the_bytes_of_a_fresh_encode(layout):
    codec, value = order_codec(layout), order()
    data = bytearray(codec.encode(value))
    view = codec.view(data, writable=True)
    updates = [
        (["id"], -(2**63)),
        (["price"], None),
        (["price"], np.float32(2)),
        (["open"], False),
        (["side"], "buy"),
        (["day"], dt.date.min),
        (["at", "y"], -1),
        (["at", "y"], None),
        (["legs", 2, "qty"], -1),
        (["sizes", -1], 7),
        (["marks", 1], -2),
        (["marks", 0], None),
    ]
    if layout == "compact":  # these are inline only there
        updates += [(["at"], None), (["at"], Point(5, 6)), (["fee"], None), (["fee"], Decimal(-1))]
    for path, new in updates:
        assign(view, path, new)
        assign(value, path, new)
        assert data == codec.encode(value), path
    assert view == value


@pytest.mark.parametrize(
    ("path", "new"),
    [
        (["id"], None),
        (["id"], 1.5),
        (["side"], "hold"),
        (["at"], Point(7, "half done")),
        (["sizes", 0], None),
        (["marks", 1], 2**15),
        (["note"], "né 2"),
        (["note"], None),
        (["first"], Leg(9, "first venue")),
        (["sizes"], [1, 2, 3]),
        (["legs", 0], Leg(0, "")),
    ],
    ids=str,
)
def test_a_refused_update_changes_nothing(path, new):
    data = bytearray(CODEC.encode(order()))
    with raises(EncodeError, path[0]):
        assign(CODEC.view(data, writable=True), path, new)
    assert data == CODEC.encode(order())


def test_an_update_past_the_end_or_a_deletion_changes_nothing():
    data = bytearray(CODEC.encode(order()))
    view = CODEC.view(data, writable=True)
    with pytest.raises(IndexError):
        view.sizes[3] = 1
    with pytest.raises(AttributeError):
        view.prise = 1
    with pytest.raises(EncodeError):
        del view.price
    with pytest.raises(EncodeError):
        del view.sizes[0]
    assert data == CODEC.encode(order())


def test_views_are_read_only_unless_asked():
    data = bytearray(CODEC.encode(order()))
    for path in (["id"], ["at", "x"], ["sizes", 0]):
        with raises(TypeError, "writable"):
            assign(CODEC.view(data), path, 2)
    assert data == CODEC.encode(order())
    with pytest.raises((TypeError, BufferError)):
        CODEC.view(bytes(data), writable=True)


def test_keys_and_set_elements_cannot_be_updated():
    cls = record_class(members=set[int], by_key=dict[tuple[int, int], Point])
    codec, value = build(cls), cls({1, 2}, {(1, 2): Point(3, 4)})
    data = bytearray(codec.encode(value))
    view = codec.view(data, writable=True)
    assert (view.members, 2 in view.members) == ({1, 2}, True)
    with pytest.raises((EncodeError, TypeError)):
        view.members[0] = 2
    with pytest.raises((EncodeError, TypeError)):
        next(iter(view.by_key))[0] = 2
    assert data == codec.encode(value)
    view.by_key[1, 2].x = value.by_key[1, 2].x = 9
    assert data == codec.encode(value)
