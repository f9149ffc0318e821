import abc
import collections
import dataclasses
import enum
import pathlib
import pickle
import sys
import typing
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import (
    Annotated,
    Any,
    ClassVar,
    Final,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NotRequired,
    Required,
    TypedDict,
    TypeVar,
)

import attrs
import numpy as np
import pyarrow as pa
import pytest
from numpy.typing import NDArray

import rowcodec
from rowcodec import SchemaError
from rowcodec.errors import Refusal
from rowcodec.schema.converters import Conversion
from rowcodec.schema.from_arrow import schema_of
from rowcodec.schema.from_python import root_from_annotation
from tests.support.helpers import raises, record_class, required

T = TypeVar("T")
UserId = NewType("UserId", rowcodec.Int32)


class Side(enum.Enum):
    SELL = 1
    BUY = 2
    BID = BUY


class Access(enum.Flag):
    WRITE = 2
    READ = 1
    BOTH = 3


@attrs.frozen
class Box(Generic[T]):
    item: "T"


@dataclasses.dataclass
class Node:
    children: list["Node"]


@dataclasses.dataclass
class Endless(Generic[T]):
    inner: "Endless[list[T]] | None"


@dataclasses.dataclass
class Mutable:
    a: int


def field_of(annotation, *conversions, fory=False):
    return root_from_annotation(record_class(x=annotation), conversions, fory).children[0]


def list_of(arrow, size=-1):
    return pa.list_(required("item", arrow), size)


def struct_of(**types):
    return pa.struct([required(name, arrow) for name, arrow in types.items()])


@pytest.mark.parametrize(
    ("annotation", "arrow"),
    [
        (bool, pa.bool_()),
        (int, pa.int64()),
        (float, pa.float64()),
        (str, pa.string()),
        (bytes, pa.binary()),
        (date, pa.date32()),
        (time, pa.time64("us")),
        (timedelta, pa.duration("us")),
        (datetime, pa.timestamp("us", "UTC")),
        (rowcodec.NaiveDatetime, pa.timestamp("us")),
        (Decimal, pa.decimal128(38, 18)),
        (uuid.UUID, pa.uuid()),
        (Side, pa.string()),
        (Access, pa.int64()),
        (UserId, pa.int32()),
        ("int", pa.int64()),
        (Annotated[rowcodec.Int32, "doc", pa.int8()], pa.int8()),
        (Annotated[bytes, pa.binary(3)], pa.binary(3)),
        (Annotated[str, pa.dictionary(pa.int8(), pa.utf8())], pa.dictionary(pa.int8(), pa.utf8())),
        (Sequence[int], list_of(pa.int64())),
        (tuple[int, ...], list_of(pa.int64())),
        (set[tuple[int, str]], list_of(struct_of(f0=pa.int64(), f1=pa.string()))),
        (tuple[()], pa.struct([])),
        (list[int | None], pa.list_(pa.int64())),
        (Annotated[list[int], pa.list_(pa.int8(), 2)], list_of(pa.int8(), 2)),
        (Annotated[list, pa.large_list(pa.int8())], pa.large_list(pa.int8())),
        (Annotated[Mutable, pa.struct([("a", pa.int8())])], struct_of(a=pa.int8())),
        (Mapping[str, int | None], pa.map_(pa.string(), pa.int64())),
        (NDArray[np.float32], list_of(pa.float32())),
        (NDArray[np.bool_], list_of(pa.bool_())),
        (Annotated[np.ndarray, pa.list_(pa.float16(), 8)], list_of(pa.float16(), 8)),
        (Annotated[NDArray, pa.list_(pa.int8())], list_of(pa.int8())),
        (Box[Box[date]], struct_of(item=struct_of(item=pa.date32()))),
    ],
    ids=str,
)
def test_the_arrow_type_of_an_annotation(annotation, arrow):
    assert field_of(annotation).arrow == required("x", arrow)
    assert field_of(typing.Optional[annotation]).arrow == pa.field("x", arrow)  # noqa: UP045


@pytest.mark.parametrize(
    ("annotation", "words"),
    [
        (Any, ["$.x", "convert"]),
        (pathlib.Path, ["$.x", "Path", "convert"]),
        (collections.deque[int], ["deque", "convert"]),
        (int | str, ["union"]),
        (list, ["$.x[]", "list[T]"]),
        (Box, ["$.x.item", "type variable"]),
        ("Undefined", ["cannot resolve", "Undefined"]),
        (Node, ["$.x.children[]", "contains itself"]),
        (Endless[int], ["64 levels"]),
        (set[list[int]], ["$.x[]", "hashed"]),
        (dict[Mutable, int], ["$.x[key]", "hashed"]),
        (frozenset[Box[tuple[int, dict[str, int]]]], ["$.x[].item.f1", "hashed"]),
        (dict[str | None, int], ["$.x[key]", "null"]),
        (list[tuple[()]], ["zero width"]),
        (Annotated[int, pa.float64()], ["int cannot be stored as double"]),
        (Annotated[date, pa.timestamp("s")], ["cannot be stored"]),
        (Annotated[str, pa.list_(pa.int8())], ["cannot be stored"]),
        (Annotated[dict[int, int], pa.list_(pa.int8())], ["cannot be stored"]),
        (Annotated[Mutable, pa.struct([("b", pa.int8())])], ["same names"]),
        (Annotated[NDArray[np.int8], pa.list_(pa.int16())], ["cannot be stored"]),
        (Annotated[Literal[300], pa.int8()], ["300", "out of range"]),
        (np.ndarray, ["NDArray"]),
        (NDArray[np.floating], ["NDArray"]),
        (NDArray[np.complex64], ["$.x"]),
        (NDArray[np.str_], ["$.x"]),
        (TypedDict("Odd", {"\ud800": int}), ["UTF-8"]),
        (Literal[1, "a"], ["choices"]),
        (Literal[1, True], ["choices"]),
        (enum.Enum("Empty", []), ["members"]),
        (enum.Flag("Wide", {"TOP": 1 << 63}), ["uint64"]),
        (collections.namedtuple("Untyped", "a"), ["$.x.a", "annotate"]),
    ],
    ids=str,
)
def test_refused_annotations(annotation, words):
    with raises(SchemaError, *words):
        field_of(annotation)


@pytest.mark.parametrize("source", [int, Mutable | None, Mutable(1), None, [int]], ids=str)
def test_refused_roots(source):
    with raises(SchemaError, "$"):
        root_from_annotation(source)


@pytest.mark.parametrize("base", [dict, list, Exception, int, collections.deque])
def test_a_record_cannot_derive_from_a_builtin(base):
    with raises(SchemaError, "derives from"):
        field_of(dataclasses.make_dataclass("Odd", [("a", int)], bases=(base,)))


def test_abstract_classes_and_required_init_vars_are_refused():
    @dataclasses.dataclass
    class Shape(abc.ABC):
        @abc.abstractmethod
        def area(self): ...

    @dataclasses.dataclass
    class Seeded:
        seed: dataclasses.InitVar[int]

    with raises(SchemaError, "abstract"):
        field_of(Shape)
    with raises(SchemaError, "$.x.seed", "InitVar"):
        field_of(Seeded)


def test_annotations_past_the_limits_are_refused():
    doubling = deep = int
    for _ in range(40):
        doubling = record_class(left=doubling, right=doubling)
    for _ in range(3000):
        deep = list[deep]
    with raises(SchemaError, "65,535"):
        root_from_annotation(doubling)
    with raises(SchemaError, "64 levels"):
        root_from_annotation(deep)


def test_choices_are_sorted():
    side = field_of(Side).type
    assert (side.known, side.members, side.closed) == (
        (b"BUY", b"SELL"),
        (Side.BUY, Side.SELL),
        True,
    )
    assert field_of(Literal[Side.SELL]).type.members == (Side.SELL,)
    assert field_of(Annotated[Literal[2, -1], pa.int8()]).type.known == (b"\xff", b"\x02")
    merged = field_of(Literal["q", None] | Literal["p", ""])
    assert (merged.type.known, merged.nullable) == ((b"", b"p", b"q"), True)


def test_a_flag_is_its_integer():
    field = field_of(Access)
    assert field.type.flags == (("READ", 1), ("WRITE", 2))
    assert (field.converter.encode(Access.BOTH), field.converter.decode(3)) == (3, Access.BOTH)
    with raises(Refusal, "Access"):
        field.converter.encode(3)
    with raises(Refusal, "bits of Access"):
        field.converter.decode(4)


def test_a_datetime_in_a_nanosecond_field_comes_back_as_a_datetime():
    decode = field_of(Annotated[datetime, pa.timestamp("ns", "UTC")]).converter.decode
    assert decode(np.datetime64(1000, "ns")) == datetime(1970, 1, 1, microsecond=1, tzinfo=UTC)
    with raises(Refusal, "decode_arrow"):
        decode(np.datetime64(1, "ns"))


@pytest.mark.parametrize("decorate", [attrs.define, dataclasses.dataclass(slots=True)])
def test_inherited_generic_fields_and_string_annotations(decorate):
    @decorate
    class Base(Generic[T]):
        first: Final[T]
        second: "int"

    @decorate
    class Middle(Base[list[T]], Generic[T]):
        third: "T"

    @decorate
    class Leaf(Middle[str]):
        class Inner(NamedTuple):
            a: bool

        unused: "ClassVar[Undefined]"  # noqa: F821
        inner: "Inner"
        date: "date" = None

    assert field_of(Leaf).arrow.type == struct_of(
        first=list_of(pa.string()),
        second=pa.int64(),
        third=pa.string(),
        inner=struct_of(a=pa.bool_()),
        date=pa.date32(),
    )


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the type statement")
def test_type_statements_and_parameters():
    names = {"attrs": attrs, "__name__": __name__}
    exec(
        "type Pair[A] = tuple[A, 'A']\ntype Loop = Loop | None\ntype Tree = list[Tree]\n"
        "@attrs.define\nclass Holder[B]:\n    pair: Pair[B]\n    other: 'B'",
        names,
    )
    pair = struct_of(f0=pa.int64(), f1=pa.int64())
    assert field_of(names["Holder"][int]).arrow.type == struct_of(pair=pair, other=pa.int64())
    for name in ("Loop", "Tree"):
        with raises(SchemaError, "$.x"):
            field_of(names[name])


def test_defaults_are_what_init_would_give():
    @attrs.define
    class Old:
        plain: int
        converted: int = attrs.field(default="7", converter=int)
        fresh: list[int] = attrs.Factory(list)
        derived: str = attrs.field(
            default=attrs.Factory(lambda self: self.plain + 1, takes_self=True), converter=str
        )

    class Pair(NamedTuple):
        a: int = 4

    plain, converted, fresh, derived = (f.default for f in root_from_annotation(Old).children)
    assert plain is None
    assert converted.make() == 7
    assert fresh.make() == [] and fresh.make() is not fresh.make()
    assert derived.takes_record and derived.make(Old(1)) == "2"
    assert root_from_annotation(Pair).children[0].default.make() == 4


def test_absent_typed_dict_keys_are_null():
    class Base(TypedDict, Generic[T], total=False):
        maybe: T
        surely: "Required[int | None]"

    class Event(Base[str]):
        id: int
        note: "NotRequired[str]"

    class Either(TypedDict):
        note: NotRequired[str | None]

    root = root_from_annotation(Event)
    assert [field.nullable for field in root.children] == [True, True, False, True]
    codec, event = rowcodec.builder(Event).build(), {"surely": None, "id": 1, "note": "n"}
    assert codec.decode(codec.encode(event)) == event
    with raises(rowcodec.EncodeError, "$.note", "leave the key out"):
        codec.encode({"id": 1, "note": None})
    either = rowcodec.builder(Either).build()
    assert either.decode(either.encode({})) == {"note": None}


PATH = Conversion(pathlib.PurePosixPath, str, str, pathlib.PurePosixPath)
TEXT = Conversion(str, pa.binary(), str.encode, bytes.decode)


def test_conversions_apply_everywhere_and_chain():
    conversions = pickle.loads(pickle.dumps([PATH, TEXT]))
    key, value = field_of(dict[PATH.cls, list[PATH.cls | None]], *conversions).children
    element = value.children[0]
    assert (key.arrow.type, key.nullable, element.nullable) == (pa.binary(), False, True)
    assert key.converter.encode(PATH.cls("/a")) == b"/a"
    assert element.converter.decode(b"/a") == PATH.cls("/a")


def test_conversions_of_generic_classes_and_new_types():
    queue = Conversion(collections.deque, list[int], list, collections.deque)
    assert field_of(collections.deque[int], queue).arrow.type == list_of(pa.int64())
    assert field_of(UserId, Conversion(UserId, str, str, int)).arrow.type == pa.string()


def test_conversions_that_cannot_work():
    with raises(SchemaError, "$.x[]", "leads back"):
        field_of(str, Conversion(str, list[PATH.cls], list, str), PATH)
    with raises(SchemaError, "nullable"):
        field_of(complex, Conversion(complex, str | None, str, complex))
    with raises(Refusal, "returned None"):
        field_of(complex, Conversion(complex, str, lambda _: None, complex)).converter.encode(1j)


def test_a_class_as_fory_reads_it():
    root = root_from_annotation(record_class(f2=Decimal, f10=Side | None, a=str), fory=True)
    fields = [
        ("a", pa.string()),
        ("f10", pa.string()),
        ("f2", pa.decimal256(38, 18)),
    ]
    assert schema_of(root).equals(pa.schema(fields), check_metadata=True)
    side = root.children[1].converter
    assert (side.encode(Side.BUY), side.decode("SELL")) == ("BUY", Side.SELL)
    with raises(Refusal, "one of Side.BUY, Side.SELL", "'HOLD'"):
        side.decode("HOLD")
    with raises(Refusal, "one of 'a'"):
        field_of(Literal["a"], fory=True).converter.encode("b")
    with raises(SchemaError, "$.x", "Fory has no uuid"):
        field_of(uuid.UUID, fory=True)


def test_to_fory_only_primitives_and_keys_are_required():
    assert field_of(float, fory=True).arrow == required("x", pa.float64())
    assert field_of(list[int], fory=True).arrow == pa.field("x", list_of(pa.int64()))
    assert field_of(list[str], fory=True).arrow.type == pa.list_(pa.string())
    assert field_of(dict[str, int], fory=True).arrow.type == pa.map_(pa.string(), pa.int64())


def test_a_named_tuple_is_sorted_for_fory():
    class Row(NamedTuple):
        c: int
        a: int
        b: int

    converter = root_from_annotation(Row, fory=True).converter
    assert converter.encode(Row(c=3, a=1, b=2)) == (1, 2, 3)
    assert converter.decode((1, 2, 3))._asdict() == {"a": 1, "b": 2, "c": 3}
