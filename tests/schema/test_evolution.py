import enum
from typing import Annotated, Literal

import attrs
import pyarrow as pa
import pytest
from hypothesis import given

import rowcodec
from rowcodec import SchemaError, hint
from rowcodec.schema.evolution import resolve
from rowcodec.schema.from_arrow import root_from_arrow
from rowcodec.schema.from_python import root_from_annotation
from tests.support import strategies
from tests.support.helpers import raises, record_class

NUMBER = pa.field("x", pa.int64())


def root_of(kind):
    if isinstance(kind, pa.DataType):
        kind = pa.field("x", kind)
    if isinstance(kind, pa.Field):
        return root_from_arrow(pa.schema([kind]))
    return root_from_annotation(record_class(x=kind))


def ints(names, **others):
    return record_class(**dict.fromkeys(names, int | None), **others)


def sources(match):
    """The stored name that supplies each wanted field of a struct."""
    return {child.wanted.name: child.stored and child.stored.name for child in match.children}


def matched(old, new, /, **renamed):
    return resolve(root_from_annotation(old), root_from_annotation(new), renamed)


@given(strategies.root_types())
def test_a_tree_matches_itself(source):
    def check(match):
        assert match.stored is match.wanted
        assert [child.position for child in match.children] == [*range(len(match.wanted.children))]
        for child in match.children:
            check(child)

    root = root_from_arrow(source)
    check(resolve(root, root, {}))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (pa.int32(), pa.int64()),
        (pa.uint32(), pa.int64()),
        (pa.int32(), pa.float64()),
        (pa.uint8(), pa.float16()),
        (pa.float16(), pa.float32()),
        (pa.decimal32(5, 2), pa.decimal256(7, 3)),
        (pa.date32(), pa.date64()),
        (pa.time32("s"), pa.time64("ns")),
        (pa.list_(pa.int8(), 3), pa.list_(pa.int16())),
        (pa.map_(pa.int8(), pa.int8()), pa.map_(pa.int16(), pa.int8())),
        (int, int | None),
        (Literal["a"], str),
        (Literal["b"], Literal["a", "b"]),
        (Annotated[Literal[-1], pa.int8()], Literal[-1, 5]),
        (enum.Enum("Old", "B"), enum.Enum("New", "A B")),
        (enum.Flag("Old", "A"), enum.Flag("New", "A B")),
        (enum.Flag("Old", "A"), int),
    ],
    ids=str,
)
def test_changes_that_are_exact_one_way_only(old, new):
    assert sources(resolve(root_of(old), root_of(new), {})) == {"x": "x"}
    with raises(SchemaError, "$.x", "earlier version"):
        resolve(root_of(new), root_of(old), {})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (pa.int64(), pa.float64()),
        (pa.int8(), pa.uint8()),
        (pa.bool_(), pa.int8()),
        (pa.string(), pa.binary()),
        (pa.binary(2), pa.binary(3)),
        (pa.decimal128(5, 2), pa.decimal128(5, 3)),
        (pa.timestamp("us"), pa.timestamp("ns")),
        (pa.timestamp("us"), pa.timestamp("us", "UTC")),
        (pa.list_(pa.int8(), 2), pa.list_(pa.int8(), 3)),
        (pa.list_(pa.int8()), pa.struct([])),
        (enum.Flag("Old", "A B"), enum.Flag("New", "B A")),
    ],
    ids=str,
)
def test_changes_that_are_exact_neither_way(one, other):
    for old, new in ((one, other), (other, one)):
        with raises(SchemaError, "$.x"):
            resolve(root_of(old), root_of(new), {})


def test_hints_do_not_matter():
    roots = [
        root_of(f) for f in (NUMBER, hint(NUMBER, values=[1]), hint(NUMBER, stored_as=pa.int8()))
    ]
    assert all(resolve(old, new, {}).children[0].stored for old in roots for new in roots)


def test_added_removed_and_moved_fields():
    @attrs.define
    class New:
        b: int | None
        optional: str | None
        defaulted: rowcodec.Int8 = 3

    match = matched(ints("ab"), New)
    assert sources(match) == {"b": "b", "optional": None, "defaulted": None}
    assert match.children[0].position == 1
    with raises(SchemaError, "$.legs[].qty", "default", "renamed"):
        matched(ints("", legs=list[ints("a")]), ints("", legs=list[ints("a", qty=int)]))


def test_a_column_of_nulls_is_null_in_any_type():
    assert sources(resolve(root_of(pa.null()), root_of(pa.list_(pa.int8())), {})) == {"x": None}


def test_renames():
    assert sources(matched(ints("ab"), ints("ab"), a="b", b="a")) == {"a": "b", "b": "a"}
    assert sources(matched(ints("a"), ints("ab"), a="b")) == {"a": None, "b": "a"}
    assert sources(matched(ints("ab"), ints("b"), **{"$.a": "b"})) == {"b": "a"}


@pytest.mark.parametrize(
    ("rule", "outer", "inner"),
    [("a", "a", "a"), ("$.a", "a", None), ("old.a", None, "a"), ("$.old[].a", None, "a")],
)
def test_a_name_applies_at_any_depth_and_a_path_at_one(rule, outer, inner):
    old, new = ints("a", old=list[ints("a")]), ints("b", new=list[ints("b")])
    match = matched(old, new, old="new", **{rule: "b"})
    assert sources(match)["b"] == outer
    assert sources(match.children[1].children[0]) == {"b": inner}


def test_a_rename_leaves_alone_a_struct_that_always_had_both_names():
    match = matched(ints("a", inner=ints("ab")), ints("b", inner=ints("ab")), a="b")
    assert sources(match.children[1]) == {"a": "a", "b": "b"}


@pytest.mark.parametrize(
    ("old", "renamed", "word"),
    [
        ("a", {"typo": "c"}, "'typo'"),
        ("a", {"a": "typo"}, "'typo'"),
        ("a", {"c": "a"}, "old names to new"),
        ("a", {"a": 1}, "names to names"),
        ("ab", {"a": "c", "b": "c"}, "both"),
        ("ac", {"a": "c"}, "both"),
    ],
)
def test_renames_that_cannot_work(old, renamed, word):
    with raises(SchemaError, word):
        matched(ints(old), ints("c"), **renamed)
