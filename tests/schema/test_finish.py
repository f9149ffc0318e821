import dataclasses
import functools

import attrs
import numpy as np
import pytest
from numpy.typing import NDArray

from rowcodec.errors import Refusal
from rowcodec.schema.from_python import root_from_annotation
from tests.support.helpers import raises


def rebuilt(original, **changes):
    """An instance made as the reader makes it. It shares its fields' values with the original."""
    struct = root_from_annotation(type(original)).type
    instance = object.__new__(struct.cls)
    for field in struct.fields:
        value = changes.get(field.name, getattr(original, field.name))
        object.__setattr__(instance, field.name, value)
    if struct.finish:
        struct.finish(instance)
    return instance


def test_no_hook_runs_where_nothing_can_be_derived():
    @attrs.define
    class Slotted:
        price: int

        def __attrs_post_init__(self):
            self.price *= 100

    plain = dataclasses.make_dataclass("Plain", [("a", int)])
    assert [root_from_annotation(cls).type.finish for cls in (Slotted, plain)] == [None, None]


def test_a_hook_that_changes_a_field_is_not_applied_twice():
    subclasses = []

    @dataclasses.dataclass
    class Base:
        price: int

        def __init_subclass__(cls):
            subclasses.append(cls)

        def __post_init__(self):
            self.price *= 100

    @dataclasses.dataclass
    class Item(Base):
        factor: dataclasses.InitVar[int] = 2

        def __post_init__(self, factor):
            super().__post_init__()
            self.double = self.times(factor)
            self.callback = self.times
            self.latest = lambda: (self.price, self.double)
            self.label = f"{self!r} {type(self).__name__}"

        def times(self, factor):
            return self.price * factor

    original = Item(3)
    item = rebuilt(original)
    assert (item.price, item.double, item.label) == (300, 600, original.label)
    assert item.callback.__self__ is item
    assert vars(item).keys() == vars(original).keys()
    item.price, item.double = 1, 2
    assert item.latest() == (1, 2)
    assert (subclasses, Item.__subclasses__()) == ([Item], [])


def test_frozen_classes_and_the_cached_hash():
    class Spare:
        __slots__ = ("double",)

    @attrs.frozen(cache_hash=True)
    class Item(Spare):
        price: int

        def __attrs_post_init__(self):
            object.__setattr__(self, "price", self.price * 100)
            object.__setattr__(self, "double", self.price * 2)

    @attrs.frozen(cache_hash=True)
    class Key:
        name: str

    item = rebuilt(Item(3))
    assert (item.price, item.double, hash(item)) == (300, 600, hash(Item(3)))
    assert hash(rebuilt(Key("k"))) == hash(Key("k"))


@dataclasses.dataclass
class Leg:
    qty: int


def test_mutation_in_place_is_undone_at_any_depth():
    @dataclasses.dataclass
    class Order:
        tags: list[str]
        legs: dict[str, Leg]
        weights: NDArray[np.float64]

        def __post_init__(self):
            self.tags.append("new")
            for leg in self.legs.values():
                leg.qty *= 2
            self.weights *= 3
            self.summary = len(self.tags), self.legs["a"].qty, self.total

        @functools.cached_property
        def total(self):
            return self.weights.sum()

    order = rebuilt(Order(["old"], {"a": Leg(1)}, np.ones(2)))
    assert (order.tags, order.legs, list(order.weights)) == (["old", "new"], {"a": Leg(2)}, [3, 3])
    assert (order.summary, order.total) == ((2, 2, 6), 6)


def test_a_hook_that_changes_nothing_runs_once_on_the_real_objects():
    calls = []

    @dataclasses.dataclass
    class Order:
        name: str
        legs: list[Leg]

        def __post_init__(self):
            calls.append(1)
            self.name = self.name.lower()
            self.first = self.legs[0]
            self.first.order = self

    order = rebuilt(Order("ABC", [Leg(1)]))
    assert order.first is order.legs[0] and order.first.order is order
    assert len(calls) == 2


def test_a_hook_that_raises():
    @dataclasses.dataclass
    class Checked:
        price: int

        def __post_init__(self):
            self.price = 1 // self.price

    @dataclasses.dataclass
    class Deriving:
        price: int

        def __post_init__(self):
            self.inverse = 1 / self.price

    assert rebuilt(Checked(1), price=0).price == 0
    with raises(Refusal, "ZeroDivisionError", "'inverse'", "init=False"):
        rebuilt(Deriving(1), price=0)


@pytest.mark.parametrize("changes", [{"angle": 400}, {"queue": [1]}], ids=str)
def test_a_loop_that_waits_for_a_field_to_change_ends(changes):
    @dataclasses.dataclass
    class Turn:
        angle: int
        queue: list[int]

        def __post_init__(self):
            while self.angle > 360:
                self.angle -= 360
            while self.queue:
                self.queue.pop()
            self.half = self.angle / 2

    with raises(Refusal, "too often"):
        rebuilt(Turn(0, []), **changes)
