"""Records and tables that several test modules share, so that their codecs compile once."""

import datetime as dt
import functools
import random
from decimal import Decimal
from typing import Literal

import attrs
import pyarrow as pa
from pyarrow import types

import rowcodec
from tests.support import strategies
from tests.support.helpers import build
from tests.support.reference import storage_of


@attrs.define
class Leg:
    qty: rowcodec.Int16
    venue: str


@attrs.define
class Point:
    x: rowcodec.Int32
    y: rowcodec.Int32 | None


@attrs.define
class Order:
    id: int
    price: float | None
    open: bool
    side: Literal["buy", "sell"]
    day: dt.date
    fee: Decimal | None
    note: str | None
    blob: bytes
    at: Point | None
    first: Leg | None
    legs: list[Leg]
    sizes: list[int]
    marks: list[rowcodec.Int16 | None]
    tags: dict[str, float]


def order(number=1, **changes):
    value = Order(
        id=number,
        price=number + 0.5,
        open=True,
        side="sell",
        day=dt.date(2020, 2, 29),
        fee=Decimal("1.25"),
        note=f"né {number}",
        blob=b"\x00\xff\x10",
        at=Point(3, None),
        first=Leg(9, "first venue"),
        legs=[Leg(i, "v" * 3 * i) for i in range(4)],
        sizes=[10, 2**40, -30],
        marks=[1, None, 3],
        tags={"b": 1.5, "a": -2.0},
    )
    return attrs.evolve(value, **changes)


@functools.cache
def order_codec(layout="compact"):
    return build(Order, layout)


def order_table(orders):
    return pa.Table.from_pylist([attrs.asdict(each) for each in orders], order_codec().schema)


def every_scalar():
    """A schema with a field of every scalar type, in turn nullable and required."""
    return pa.schema(
        pa.field(f"f{i}", arrow, nullable=i % 2 == 0 or arrow == pa.null())
        for i, arrow in enumerate(strategies.SCALARS)
    )


def edge_values(arrow):
    """Three plain values of a scalar type, with its extremes where it has any."""
    arrow = storage_of(arrow)
    if bounds := strategies.whole_range(arrow):
        return [bounds[0], bounds[-1], bounds[3]]
    if types.is_floating(arrow):
        return [-0.0, float("nan"), 1.5]
    if arrow in strategies.TEXTS:
        return ["", "twelve bytes", "é漢😀" * 9]
    if arrow in strategies.BINARIES:
        return [b"", b"\xff" * 13, bytes(range(70))]
    if arrow == pa.bool_():
        return [True, False, True]
    if arrow == pa.null():
        return [None] * 3
    return [random.Random(seed).randbytes(arrow.byte_width) for seed in range(3)]


def edge_rows(schema):
    """Plain rows of a flat schema: each field's edge values, then a null where one is allowed."""
    columns = [edge_values(field.type) for field in schema]
    for field, column in zip(schema, columns, strict=True):
        column.append(None if field.nullable else column[0])
    return [dict(zip(schema.names, row, strict=True)) for row in zip(*columns, strict=True)]
