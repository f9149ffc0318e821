"""Plans: all that generated code depends on, and nothing else.

Names, classes and dictionaries stay out of a plan. The code finds them at run time, in tables with
an entry for each node of the wanted tree, so schemas of one shape share their machine code.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import attrs

from rowcodec.layout.frames import ArrayFrame, Layout, MapFrame, RowFrame, Slot
from rowcodec.layout.rules import lay_out
from rowcodec.schema.primitives import VARIABLE, Primitive
from rowcodec.schema.tree import Field, LayoutName, Match, Scalar

ENTRY_SIZE = 64
"""Bytes for each node in every table, so one offset finds a node in all of them."""


class Node(NamedTuple):
    field: Field
    parent: int
    """The parent's number; -1 for the root."""
    position: int


def nodes_of(root: Field) -> list[Node]:
    """The fields of a tree, numbered with each parent before its children."""
    nodes: list[Node] = []

    def visit(field: Field, parent: int, position: int) -> None:
        number = len(nodes)
        nodes.append(Node(field, parent, position))
        for index, child in enumerate(field.children):
            visit(child, number, index)

    visit(root, -1, 0)
    return nodes


class Action(enum.Enum):
    SCALAR = enum.auto()
    NESTED = enum.auto()
    PICK = enum.auto()
    """Read one member of a struct in place of the struct."""
    CONSTANT = enum.auto()
    """The same, from a struct that the schema holds."""
    MISSING = enum.auto()
    """The stored version has no such field, so it is null."""
    DEFAULT = enum.auto()
    """The same, but it has a default."""
    DEFER = enum.auto()
    """Hand over a nested value's bytes unread."""


@attrs.frozen(cache_hash=True)
class Storage:
    declared: Primitive
    stored: Primitive
    coded: bool


@attrs.frozen
class Member:
    step: Step
    node: int
    """The distance from the parent's table entry to this one's."""
    slot: Slot | None = None


class _Identity:
    """Shared by equal steps, so that comparing them takes no recursion and no stack."""


_identities: WeakValueDictionary[Hashable, _Identity] = WeakValueDictionary()


@attrs.frozen(eq=False)
class Step:
    action: Action
    form: Any
    """How the source or the sink holds this value."""
    nullable: bool = False
    width: int | None = None
    """Its size if it sits in its slot; None if the slot holds a pointer."""
    storage: Storage | None = None
    fixed_size: int = 0
    """A struct's slots, bitmap and padding."""
    arrays: tuple[ArrayFrame, ...] = ()
    """A list's one array, or a map's two."""
    members: tuple[Member, ...] = ()
    _identity: _Identity = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        members = [(id(member.step._identity), member.node, member.slot) for member in self.members]
        key = *_own_parts(self), *members
        object.__setattr__(self, "_identity", _identities.setdefault(key, _Identity()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self._identity is other._identity

    def __hash__(self) -> int:
        return id(self._identity)

    @property
    def has_empty_value(self) -> bool:
        """Whether a null can be handled as a zero or an empty string, which needs no branch."""
        if self.storage is None or self.storage.coded:
            return False
        stored = self.storage.stored
        return stored.kind in VARIABLE or (stored.is_number and self.width is not None)


_own_parts = attrgetter(
    *(part.name for part in attrs.fields(Step) if part.name not in ("members", "_identity"))
)


def _frame_of(layout: Layout) -> dict[str, Any]:
    match layout.frame:
        case RowFrame(size=size):
            return {"fixed_size": size}
        case MapFrame(keys, values):
            return {"arrays": (keys, values)}
    return {"arrays": (layout.frame,)}


def deferred_step(layout: Layout, nullable: bool) -> Step:
    return Step(Action.DEFER, None, nullable, layout.width, **_frame_of(layout))


class Plan(NamedTuple):
    """The steps for one stored version, and the data that they need at run time, by node."""

    root: Step
    node_count: int
    coded: dict[int, Scalar]
    constants: dict[int, bytes]

    @classmethod
    def of(
        cls, match: Match, layout: Layout | None, name: LayoutName, forms: Sequence[Hashable]
    ) -> Plan:
        planner = _Planner(name, forms)
        return cls(planner.step(match, layout), len(forms), planner.coded, planner.constants)

    @classmethod
    def deferring(cls, match: Match, layout: Layout) -> Plan:
        return cls(deferred_step(layout, bool(match.stored and match.stored.nullable)), 1, {}, {})


class _Planner:
    def __init__(self, name: LayoutName, forms: Sequence[Hashable]) -> None:
        self._name, self._forms = name, forms
        self.node_count = 0
        self.coded: dict[int, Scalar] = {}
        self.constants: dict[int, bytes] = {}

    def step(self, match: Match, layout: Layout | None) -> Step:
        number, stored = self.node_count, match.stored
        form = self._forms[number]
        if stored is not None and match.constant is not None:
            self.constants[number] = match.constant
            layout = lay_out(stored, self._name)
        self.node_count += not match.picks
        if stored is None or layout is None:
            action = Action.MISSING if match.wanted.default is None else Action.DEFAULT
            children = tuple([Match(child, None) for child in match.wanted.children])
            return Step(action, form, members=self._members(number, children, None))
        common = form, stored.nullable, layout.width
        if isinstance(stored.type, Scalar):
            if coded := stored.type.known is not None:
                self.coded[number] = stored.type
            declared, held = stored.type.primitive, stored.type.stored
            if declared.scale and not coded:  # a hint's integer counts the decimal's own units
                held = attrs.evolve(held, scale=declared.scale)
            storage = Storage(declared, held, coded)
            return Step(Action.SCALAR, *common, storage)
        members = self._members(number, match.children, layout)
        picking = Action.PICK if match.constant is None else Action.CONSTANT
        action = picking if match.picks else Action.NESTED
        return Step(action, *common, members=members, **_frame_of(layout))

    def _members(
        self, parent: int, matches: tuple[Match, ...], layout: Layout | None
    ) -> tuple[Member, ...]:
        members = []
        for match in matches:
            node = (self.node_count - parent) * ENTRY_SIZE
            child, slot = None, None
            if layout is not None and match.stored is not None and match.constant is None:
                child = layout.children[match.position]
                if isinstance(layout.frame, RowFrame):
                    slot = layout.frame.slots[match.position]
            members.append(Member(self.step(match, child), node, slot))
        return tuple(members)
