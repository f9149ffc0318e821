import enum
import uuid
from datetime import datetime
from decimal import Decimal
from typing import Literal

import pyarrow as pa
import pytest
from hypothesis import given

from rowcodec import hint
from rowcodec.schema.fingerprint import description, fingerprint
from rowcodec.schema.from_arrow import root_from_arrow, schema_of
from rowcodec.schema.from_python import root_from_annotation
from tests.support import classes
from tests.support.helpers import record_class, required

Side = enum.Enum("Side", "SELL BUY")
Access = enum.Flag("Access", "WRITE READ")
RECORD = record_class(
    id=uuid.UUID, side=Side, access=Access, at=datetime | None, fees=dict[str, list[Decimal]]
)
NUMBER = pa.field("x", pa.int64())
SCHEMA = pa.schema(
    [
        hint(pa.field("é", pa.float64()), stored_as=pa.uint8()),
        hint(required("a b", pa.int16()), values=[-1, 256]),
        ("v", pa.list_(pa.bool_(), 3)),
        ("t", pa.struct([("d", pa.date32()), ("t", pa.time32("s")), ("u", pa.duration("ns"))])),
        ("b", pa.map_(pa.binary(), pa.binary(2))),
        ("i", pa.month_day_nano_interval()),
        ("n", pa.null()),
    ]
)


def of(*fields):
    return fingerprint(root_from_arrow(pa.schema(fields)), "compact")


@pytest.mark.parametrize(
    ("root", "layout", "text", "number"),
    [
        (
            root_from_annotation(RECORD),
            "compact",
            "rowcodec 1 compact required struct 5 2:id required uuid 16 "
            "4:side required string 0 values 2 x425559 x53454c4c "
            "6:access required int 8 flags 2 4:READ 2 5:WRITE 1 "
            "2:at optional timestamp 8 1000 zoned "
            "4:fees required map required string 0 required list required decimal 16 38 18",
            0x389F5BB8F82B7E50,
        ),
        (
            root_from_arrow(SCHEMA),
            "standard",
            "rowcodec 1 standard required struct 7 2:é optional float 8 as uint 1 "
            "3:a b required int 2 values 2 xffff x0001 1:v optional fixed_list 3 optional bool 1 "
            "1:t optional struct 3 1:d optional date 4 86400000000000 "
            "1:t optional time 4 1000000000 "
            "1:u optional duration 8 1 1:b optional map required binary 0 optional fixed_binary 2 "
            "1:i optional interval 16 1:n optional null 0",
            0x100DA541196813FB,
        ),
    ],
    ids=["class", "schema"],
)
def test_golden(root, layout, text, number):
    assert description(root, layout).decode() == text
    assert fingerprint(root, layout) == number


@given(classes.records())
def test_a_class_and_its_stored_schema_agree(shape):
    root = root_from_annotation(shape.annotation)
    stored = pa.ipc.read_schema(schema_of(root).serialize())
    assert fingerprint(root_from_arrow(stored), "compact") == fingerprint(root, "compact")


def test_whatever_gives_bytes_their_meaning_counts():
    types = [pa.int32(), pa.uint64(), pa.float64(), pa.binary(16), pa.uuid(), pa.decimal128(9, 2)]
    types += [
        pa.decimal128(9, 3),
        pa.timestamp("us"),
        pa.timestamp("ms"),
        pa.timestamp("us", "UTC"),
    ]
    types += [pa.list_(pa.int8()), pa.list_(pa.int8(), 2), pa.list_(required("item", pa.int8()))]
    fields = [NUMBER, NUMBER.with_name("y"), NUMBER.with_nullable(False)]
    fields += [hint(NUMBER, values=values) for values in ([1, 2], [2, 1])]
    fields += [hint(NUMBER, stored_as=pa.int32()), *map(NUMBER.with_type, types)]
    prints = [*map(of, fields), of(*fields[:2]), of(*fields[1::-1])]
    assert len(set(prints)) == len(prints)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (pa.string(), pa.dictionary(pa.int8(), pa.large_string())),
        (pa.list_(pa.binary()), pa.large_list_view(pa.field("element", pa.binary_view()))),
        (pa.timestamp("s", "UTC"), pa.timestamp("s", "Asia/Tokyo")),
    ],
    ids=str,
)
def test_nothing_else_counts(one, other):
    assert of(pa.field("x", one)) == of(pa.field("x", other, metadata={"note": "any"}))


def test_the_order_of_a_literal_does_not_count():
    roots = map(root_from_annotation, (list[Literal["p", "q"]], list[Literal["q", "p"]]))
    assert len({fingerprint(root, "compact") for root in roots}) == 1
