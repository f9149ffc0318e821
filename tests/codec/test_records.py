"""Record classes of every kind, and user code that runs while they are encoded or decoded."""

import dataclasses
import datetime as dt
import gc
from decimal import Decimal
from typing import Final, Generic, NamedTuple, NewType, TypedDict, TypeVar

import attrs
import pyarrow as pa
import pytest

from rowcodec import EncodeError
from tests.support.helpers import both_layouts, boxed, build, raises, record_class, required
from tests.support.samples import Leg, Point, order, order_codec
from tests.support.values import exact

T = TypeVar("T")
UserId = NewType("UserId", int)


def round_trip(value, source=None):
    codec = build(source or type(value))
    decoded = codec.decode(codec.encode(value))
    assert exact(decoded) == exact(value)
    return decoded


@attrs.frozen(cache_hash=True)
class Frozen:
    _private: int
    name: str = attrs.field(kw_only=True, alias="title")


@dataclasses.dataclass
class Base(Generic[T]):
    item: T


@dataclasses.dataclass
class Derived(Base[UserId]):
    limit: Final[int]
    inner: "Base[str] | None"


class Pair(NamedTuple):
    left: int
    right: str


class Profile(TypedDict):
    name: str
    age: int | None


def test_a_frozen_attrs_class_keeps_its_private_field_and_its_hash():
    value = Frozen(1, title="a")
    assert hash(round_trip(value)) == hash(value)


def test_generic_inherited_and_string_annotations():
    round_trip(Derived(UserId(1), 2, Base("a")))


def test_a_named_tuple_hashes_as_it_should():
    assert round_trip(Pair(1, "a")) in {Pair(1, "a")}


def test_hooks_do_not_apply_twice_and_derived_attributes_are_present():
    @dataclasses.dataclass
    class Priced:
        price: int
        serial: int = dataclasses.field(init=False, default=0)

        def __post_init__(self):
            self.price *= 100
            self.label = "derived"

    value = Priced(2)
    value.serial = 7
    assert round_trip(value).label == "derived"


def test_attrs_converters_and_validators_do_not_apply_twice():
    @attrs.define
    class Priced:
        price: int = attrs.field(converter=lambda price: price * 100)
        size: int = attrs.field(validator=attrs.validators.gt(0))

    with attrs.validators.disabled():
        value = Priced(2, -1)
    round_trip(value)


def test_a_hook_cannot_change_a_decoded_list():
    @dataclasses.dataclass
    class Trail:
        steps: list[int]

        def __post_init__(self):
            self.steps.append(0)

    assert round_trip(Trail([1])).steps == [1, 0]


def test_an_absent_key_is_null_only_where_that_is_allowed():
    codec = build(Profile)
    assert codec.decode(codec.encode({"name": "a"})) == {"name": "a", "age": None}
    with raises(EncodeError, "$.name"):
        codec.encode({"age": 1})


@pytest.mark.parametrize("width", [2, 40])
def test_dict_keys_in_any_order_and_no_others(width):
    codec = build(pa.schema([(f"field_{i}", pa.int64()) for i in range(width)]))
    value = {f"field_{i}": i for i in range(width)}
    assert codec.encode(dict(reversed(value.items()))) == codec.encode(value)
    misspelt = {key.replace("field_0", "feild_0"): item for key, item in value.items()}
    for wrong in (misspelt, value | {"feild_0": 1}, {"feild_0": None}):
        with raises(EncodeError, "feild_0"):
            codec.encode(wrong)


def test_names_that_are_not_identifiers():
    names = ["", "a b", "a.b", "名", '"\n%s{0}', "\0", "class"]
    value = {name: i for i, name in enumerate(names)}
    round_trip(value, pa.schema([required(name, pa.int8()) for name in names]))


def test_a_subclass_is_taken_unless_it_adds_fields():
    class Plain(Leg):
        pass

    @attrs.define
    class Extended(Leg):
        extra: int

    codec = order_codec()
    assert codec.encode(order(first=Plain(1, "a"))) == codec.encode(order(first=Leg(1, "a")))
    with raises(EncodeError, "$.first", "extra"):
        codec.encode(order(first=Extended(1, "a", 2)))


@pytest.mark.parametrize("value", [None, 3, Point(1, 2), [order()]], ids=lambda v: type(v).__name__)
def test_a_root_of_another_type_is_refused(value):
    with raises(EncodeError, "Order"):
        order_codec().encode(value)


def test_an_unset_attribute_is_refused():
    value = order()
    del value.legs[1].venue
    with raises(EncodeError, "$.legs[1].venue"):
        order_codec().encode(value)


def test_a_message_says_where_what_was_expected_and_what_came():
    value = order()
    value.legs[3].qty = 70_000
    with raises(EncodeError, "$.legs[3].qty", "int16", "70000"):
        order_codec().encode(value)
    with raises(EncodeError, "$.legs[3].qty", row=2):
        order_codec().encode_many([order(), None, value])
    with raises(EncodeError, "$.tags", "float", "cheap"):
        order_codec().encode(order(tags={"a": 1.0, "b": "cheap"}))


def test_a_message_stays_short_for_a_huge_value():
    with raises(EncodeError, "$.id") as caught:
        order_codec().encode(order(id="x" * 10**6))
    assert len(str(caught.value)) < 1000


def test_a_message_names_the_right_field_of_a_wide_record():
    cls = record_class(**{f"f{i}": (int, str)[i % 2] for i in range(50)})
    codec, good = build(cls), cls(*[0, ""] * 25)
    for name in ("f0", "f31", "f48", "f49"):
        with raises(EncodeError, f"$.{name}"):
            codec.encode(attrs.evolve(good, **{name: 1.5}))


@both_layouts
def test_nothing_of_an_earlier_row_remains(layout):
    codec = order_codec(layout)
    small = order(note=None, fee=Decimal(1), at=None, legs=[], marks=[None])
    expected = codec.encode(small)
    for size in (100, 100_000):
        large = order(note="\x7f" * size, fee=Decimal("-" + "9" * 20 + "." + "9" * 18))
        assert codec.decode(codec.encode(large)) == large
        assert codec.encode(small) == expected
    assert b"\x7f" not in expected[8:]


def test_rows_of_every_size_as_the_buffer_grows():
    codec = order_codec()
    sizes = [2**power + step for power in range(5, 18) for step in range(-400, 40, 8)]
    values = [order(note="n" * max(size, 0)) for size in sizes]
    assert [codec.decode(codec.encode(value)) for value in values] == values
    assert codec.decode_many(codec.encode_many(values)) == values


def leg_whose_qty_runs(action):
    class Computed(Leg):
        qty = property(lambda self: action(), lambda self, value: None)

    return Computed(0, "venue")


def test_a_property_may_use_the_codec_itself():
    codec = order_codec()
    leg = leg_whose_qty_runs(lambda: codec.decode(codec.encode(order(5, note="x" * 9000))).id)
    assert codec.encode(order(first=leg)) == codec.encode(order(first=Leg(5, "venue")))


def test_an_exception_from_a_property_is_the_cause():
    with raises(EncodeError, "$.first.qty") as caught:
        order_codec().encode(order(first=leg_whose_qty_runs(lambda: 1 // 0)))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_interruption_passes_through(error):
    def interrupt():
        raise error

    with pytest.raises(error):
        order_codec().encode(order(first=leg_whose_qty_runs(interrupt)))


class MeddlingZone(dt.tzinfo):
    def __init__(self, meddle):
        self.meddle = meddle

    def utcoffset(self, moment):
        self.meddle()
        gc.collect(0)
        return dt.timedelta(0)


@pytest.mark.parametrize("change", ["clear", "grow", "drop"])
@pytest.mark.parametrize("container", [list, dict])
def test_a_container_that_changes_while_encoded_gives_a_sound_row_or_an_error(container, change):
    def meddle():
        if change == "drop":
            value.x = None
        elif value.x and change == "clear":
            value.x.clear()
        elif 0 < len(value.x) < 1000:
            more = dict.fromkeys(range(100, 2000), plain)
            value.x.extend(more.values()) if container is list else value.x.update(more)

    plain = dt.datetime(2020, 1, 1, tzinfo=dt.UTC)
    codec, box = boxed(list[dt.datetime] if container is list else dict[int, dt.datetime])
    moments = (plain.replace(tzinfo=MeddlingZone(meddle)) for _ in range(50))
    value = box(list(moments) if container is list else dict(enumerate(moments)))
    try:
        data = codec.encode(value)
    except EncodeError:
        return
    decoded = codec.decode(data).x
    assert set(decoded if container is list else decoded.values()) == {plain}


def test_decoded_records_in_a_cycle_are_collected():
    class Witness:
        def __del__(self):
            collected.append(True)

    collected = []
    decoded = order_codec().decode(order_codec().encode(order()))
    decoded.at.x = [decoded, Witness()]
    del decoded
    gc.collect()
    assert collected
