"""Equal sets give equal bytes, from objects and from Arrow."""

import datetime as dt
import random
from decimal import Decimal
from typing import Annotated, Literal

import pyarrow as pa
import pytest

from rowcodec import EncodeError, Float32, Int8, UInt64
from tests.support.helpers import both_layouts, build, raises, record_class


def word(draw):
    return draw.choice(["", "a", "shared prefix "]) + "".join(
        draw.choices("\0az\xe9\U0001f600", k=draw.randrange(5))
    )


def optional(make):
    return lambda draw: make(draw) if draw.random() < 0.8 else None


ELEMENTS = {
    "int8": (Int8, lambda draw: draw.randrange(-128, 128)),
    "int": (int | None, optional(lambda draw: draw.randrange(-(2**63), 2**63))),
    "uint64": (UInt64, lambda draw: draw.randrange(2**64)),
    "str": (str | None, optional(word)),
    "bytes": (bytes, lambda draw: word(draw).encode()),
    "date": (dt.date, lambda draw: dt.date.fromordinal(draw.randrange(1, 10**6))),
    "literal": (Literal["c", "a", "b"], lambda draw: draw.choice("abc")),
    "float32": (Float32, lambda draw: draw.randrange(-999, 999) / 4),
    "decimal": (Decimal, lambda draw: Decimal(draw.randrange(-999, 999)) / 8),
    "fixed": (Annotated[bytes, pa.binary(3)], lambda draw: draw.randbytes(3)),
    "tuple": (tuple[int, str] | None, optional(lambda draw: (draw.randrange(3), word(draw)))),
    "list": (tuple[Int8, ...], lambda draw: tuple(draw.choices(range(-3, 3), k=draw.randrange(4)))),
    "set": (frozenset[str], lambda draw: frozenset(word(draw) for _ in range(draw.randrange(4)))),
}
BY_VALUE = "int8", "int", "uint64", "str", "bytes", "date", "literal"


@both_layouts
@pytest.mark.parametrize("name", ELEMENTS)
def test_the_order_of_the_input_does_not_matter(name, layout):
    (kind, make), draw = ELEMENTS[name], random.Random(name)
    cls = record_class(members=frozenset[kind], after=str)
    codec = build(cls, layout)
    sets = [frozenset(make(draw) for _ in range(size)) for size in [*range(40), 3000]]
    records = [cls(members, "end") for members in sets]
    rows = list(map(codec.encode, records))
    assert codec.decode_many(rows) == records

    def shuffled(value):
        if isinstance(value, frozenset):
            return draw.sample(list(map(shuffled, value)), len(value))
        return value

    def encoded(lists):
        plain = pa.array(lists, pa.list_(pa.string())) if name == "literal" else None
        column = plain or pa.array(lists, codec.schema.field("members").type)
        return codec.encode_arrow(pa.table({"members": column, "after": ["end"] * len(lists)}))

    lists = list(map(shuffled, sets))
    assert encoded(lists).to_pylist() == rows
    for members in lists[5], lists[-1]:
        for repeated in [members[0], *([None] if None in members else [])]:
            with raises(EncodeError, "$.members", "distinct", row=1):
                encoded([members, [*members, repeated]])
    if name in BY_VALUE:
        in_order = [sorted(each, key=lambda value: (value is not None, value)) for each in sets]
        assert codec.decode_arrow(rows)["members"].to_pylist() == in_order


@both_layouts
def test_a_set_of_a_fixed_size(layout):
    cls = record_class(members=Annotated[set[int | None], pa.list_(pa.int16(), 3)], after=str)
    codec = build(cls, layout)
    table = pa.table({"members": [[7, None, -1]], "after": ["end"]})
    (row,) = codec.encode_arrow(table).to_pylist()
    assert row == codec.encode(cls({-1, 7, None}, "end"))
    assert codec.decode_arrow([row]).to_pylist() == [{"members": [None, -1, 7], "after": "end"}]


def test_what_was_removed_from_a_set_is_not_written():
    cls, members = record_class(members=set[int]), set(range(100))
    codec = build(cls)
    for gone in range(100):
        members.remove(gone)
        assert codec.decode(codec.encode(cls(members))).members == set(range(gone + 1, 100))


@both_layouts
@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (set[float | None], [None, -0.0, 2.0], [0.0, 2.0, -0.0]),
        (set[Float32], [-0.0, 2.0, -2.0], [0.0, 2.0, -0.0]),
        (dict[float, int], [(-0.0, 0), (2.0, 0)], [(0.0, 1), (-0.0, 2)]),
    ],
)
def test_both_zeros_are_one_key(kind, good, bad, layout):
    codec = build(record_class(x=kind), layout)
    rows = codec.encode_arrow(pa.table({"x": [good]}, codec.schema))
    assert len(codec.decode_many(rows)[0].x) == len(good)
    with raises(EncodeError, "$.x", "distinct", row=1):
        codec.encode_arrow(pa.table({"x": [good, bad]}, codec.schema))
