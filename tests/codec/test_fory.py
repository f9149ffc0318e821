"""Exchange with Apache Fory: classes that mirror Java beans, and the real pyfory."""

import dataclasses
import datetime as dt
import enum
import sys
from decimal import Decimal
from typing import Annotated, Optional

import pyarrow as pa
import pytest

import rowcodec
from rowcodec import Float32, Int8, Int16, Int32, SchemaError, SchemaMismatchError
from tests.support.helpers import LONG, raises, record_class
from tests.support.values import exact, to_python
from tests.support.vectors import GROUPS

if sys.version_info < (3, 15):
    import pyfory.format

needs_pyfory = pytest.mark.skipif(sys.version_info >= (3, 15), reason="pyfory has no release yet")

pytestmark = pytest.mark.filterwarnings("ignore:enum class CTypeId")  # from within pyfory

ANNOTATIONS = {
    pa.bool_(): bool,
    pa.int8(): Int8,
    pa.int16(): Int16,
    pa.int32(): Int32,
    pa.int64(): int,
    pa.float32(): Float32,
    pa.float64(): float,
    pa.string(): str,
    pa.binary(): bytes,
    pa.date32(): dt.date,
    pa.timestamp("us", "UTC"): dt.datetime,
    pa.duration("us"): dt.timedelta,
    pa.decimal256(38, 18): Decimal,
}


def mirror(arrow):
    """The annotation that a user would write for a Java type, and a maker of its values."""
    if pa.types.is_struct(arrow):
        # Declared backwards, because Fory goes by name.
        parts = {field.name: mirror_field(field) for field in reversed(list(arrow))}
        hints = [(name, hint) for name, (hint, _) in parts.items()]
        cls = dataclasses.make_dataclass("Bean", hints, frozen=True)
        return cls, lambda row: cls(*(make(row[name]) for name, (_, make) in parts.items()))
    if pa.types.is_map(arrow):
        (key, make_key), (item, make) = mirror(arrow.key_type), mirror_field(arrow.item_field)
        return dict[key, item], lambda pairs: {make_key(k): make(v) for k, v in pairs}
    if pa.types.is_list(arrow):
        element, make = mirror_field(arrow.value_field)
        return list[element], lambda values: list(map(make, values))
    other = Annotated[Decimal if pa.types.is_decimal(arrow) else bytes, arrow]
    return ANNOTATIONS.get(arrow, other), lambda value: to_python(arrow, value)


def mirror_field(field):
    hint, make = mirror(field.type)
    return hint | None if field.nullable else hint, lambda v: None if v is None else make(v)


def java_could_declare(arrow):
    """Whether only numbers are required, as in a bean that has no annotation on its fields."""
    fields = [arrow.field(i) for i in range(arrow.num_fields)]
    if pa.types.is_map(arrow):
        return java_could_declare(arrow.key_type) and java_could_declare(
            pa.struct([arrow.item_field])
        )
    return all(
        (field.nullable or field.type in list(ANNOTATIONS)[:7]) and java_could_declare(field.type)
        for field in fields
    )


BEANS = [
    name
    for name, (vector, *_) in GROUPS.items()
    if not name.startswith("random_")
    and vector.layout == "compact"
    and java_could_declare(vector.type)
]


@pytest.mark.parametrize("name", BEANS)
def test_a_class_reproduces_the_java_vector(name):
    annotation, make = mirror(GROUPS[name][0].type)
    codec = rowcodec.builder(annotation).fory().build()
    for vector in GROUPS[name]:
        assert codec.encode(make(vector.value)) == vector.header + vector.short
        if LONG or vector.java != vector.short:
            assert exact(codec.decode(vector.header + vector.java)) == exact(make(vector.value))


def test_an_enum_is_stored_as_its_name():
    colour = enum.Enum("Colour", "RED GREEN")
    cls = record_class(b=colour | None, a=colour)
    codec, (vector,) = rowcodec.builder(cls).fory().build(), GROUPS["enum_is_name_string.compact"]
    assert codec.encode(cls(None, colour.GREEN)) == vector.header + vector.java
    assert codec.decode(vector.header + vector.java) == cls(None, colour.GREEN)


@pytest.mark.parametrize(
    ("name", "hints"),
    [
        ("sort_ties_keep_schema_order", {"d": float, "c": str, "b": int, "a": str}),
        ("primitive_int_array", {"a": list[Int32], "b": str}),
        ("map_empty_and_null", {"a": dict[str, int], "b": dict[int, str]}),
    ],
)
def test_what_java_stores_as_nullable_needs_no_optional(name, hints):
    cls, vector = record_class(**hints), GROUPS[f"{name}.compact"][0]
    value = mirror(vector.type)[1](vector.value)
    data = rowcodec.builder(cls).fory().build().encode(cls(**vars(value)))
    assert data == vector.header + vector.short


@pytest.mark.parametrize(
    "kind",
    [rowcodec.UInt32, rowcodec.Float16, dt.time, Annotated[dt.timedelta, pa.duration("s")]],
    ids=str,
)
def test_a_type_that_fory_lacks_is_refused(kind):
    with raises(SchemaError, "$.x", "Fory"):
        rowcodec.builder(record_class(x=kind)).fory().build()


@dataclasses.dataclass
class Address:
    street: str
    number: int


@dataclasses.dataclass
class Person:
    name: str
    age: int
    height: float
    active: bool
    photo: bytes
    born: dt.date
    home: Address
    former: list[Address]
    scores: list[int]
    tags: dict[str, int]
    nickname: Optional[str] = "Al"  # noqa: UP045 (pyfory knows no other spelling)


PERSON = Person(
    "Zoë 漢",
    -41,
    1.75,
    True,
    b"\x00\xff",
    dt.date(1969, 7, 20),
    Address("High Street", 1),
    [Address("", 2), Address("12345678", 3)],
    list(range(70)),
    {"b": 1, "a": 2},
)


def from_pyfory(value):
    """pyfory decodes into classes of its own."""
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(Person)}
    home, *former = (Address(at.street, at.number) for at in [value.home, *value.former])
    return Person(**fields | {"home": home, "former": former})


@needs_pyfory
def test_rows_pass_to_and_from_pyfory():
    codec = rowcodec.builder(Person).layout("standard").fory().build()
    peer = pyfory.format.encoder(Person)
    for value in (PERSON, dataclasses.replace(PERSON, nickname=None, former=[], tags={})):
        assert codec.decode(peer.encode(value)) == value
        assert from_pyfory(peer.decode(codec.encode(value))) == value
    assert codec.view(peer.encode(PERSON)).former[1].street == "12345678"
    assert codec.decode_arrow([peer.encode(PERSON)])["age"].to_pylist() == [-41]
    with pytest.raises(SchemaMismatchError):
        codec.decode(pyfory.format.encoder(Address).encode(PERSON.home))


@needs_pyfory
def test_the_bytes_are_pyfory_s_where_it_leaves_no_garbage():
    codec = rowcodec.builder(Address).layout("standard").fory().build()
    assert codec.encode(PERSON.home) == pyfory.format.encoder(Address).encode(PERSON.home)


@needs_pyfory
def test_timestamps_pass_to_and_from_pyfory():
    cls = dataclasses.make_dataclass("Event", [("at", dt.datetime)])
    codec, peer = (
        rowcodec.builder(cls).layout("standard").fory().build(),
        pyfory.format.encoder(cls),
    )
    value = cls(dt.datetime(2024, 6, 1, 12, 0, 0, 500_000, dt.UTC))
    assert codec.decode(peer.encode(value)) == value
    assert peer.decode(codec.encode(value)).at.timestamp() == value.at.timestamp()
