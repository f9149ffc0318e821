"""What the views of each node share: the readers of their children, each made on first use."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import attrs

from rowcodec.drivers.decoder import Decoder
from rowcodec.errors import DecodeError
from rowcodec.jit.builtin import Binding, lazy_builtin
from rowcodec.jit.engine import compiled
from rowcodec.jit.records import address_of
from rowcodec.kernels.dictionary import stored_table
from rowcodec.kernels.faults import Reporter
from rowcodec.kernels.objects import viewing
from rowcodec.kernels.objects.raw_view import ViewKind, memory_of
from rowcodec.kernels.objects.running import binding
from rowcodec.kernels.objects.tables import add_known_objects, sink_table
from rowcodec.kernels.plan import Node, Plan, deferred_step, nodes_of
from rowcodec.kernels.versions import Version, VersionTable
from rowcodec.layout.frames import Layout, RowFrame
from rowcodec.schema.tree import Field, LayoutName, List, Map, Match, Scalar, Struct, child_paths
from rowcodec.schema.wording import shown
from rowcodec.views.classes import ListView, MapView, StructView
from rowcodec.views.updates import updater

_CLASSES = {Struct: StructView, List: ListView, Map: MapView}


class _MadeOnUse(dict[Any, Any]):
    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make

    def __missing__(self, key: Any) -> Any:
        return self.setdefault(key, self._make(key))


class ViewNode:
    """One struct, list or map of one stored version."""

    def __init__(
        self,
        match: Match,
        layout: Layout,
        layout_name: LayoutName,
        path: str,
        locked: str | None,
        header_size: int | None = None,
    ) -> None:
        """`locked` says why nothing here can be updated. Only a root has a `header_size`."""
        self.match, self.layout, self.layout_name = match, layout, layout_name
        self.field, self.path = match.wanted, path
        self.locked, self.header_size = locked, header_size
        self.paths = [child_path for _, child_path in child_paths(self.field, path)]
        self.positions = {child.name: index for index, child in enumerate(self.field.children)}
        self.kind = ViewKind(
            _CLASSES[type(self.field.type)], {}, {}, self._assign, self._attribute, self._item, self
        )
        self._decode = Decoder(
            self.field, [Version(match, layout)], layout_name, root_path=path
        ).decode
        self.updaters = _MadeOnUse(partial(updater, self))
        if isinstance(self.field.type, Struct):
            return
        self.arrays = deferred_step(layout, nullable=False)
        self.length = lazy_builtin("length", "", self._bind_length)
        self.elements = [
            lazy_builtin("element", "", partial(self._bind_element, which), takes_many=True)
            for which in range(len(self.paths))
        ]
        if isinstance(self.field.type, Map):
            keys = attrs.evolve(self.field, type=List(self.field.type.key), converter=None)
            version = Version(attrs.evolve(match, wanted=keys, children=match.children[:1]), layout)
            self.decode_keys = Decoder(keys, [version], layout_name, root_path=path).decode

    def decode(self, view: Any) -> Any:
        return self._decode(memory_of(view))

    def child_layout(self, index: int) -> Layout:
        return self.layout.children[self.match.children[index].position]

    def _attribute(self, view: Any, name: str) -> Any:
        if name in self.positions:
            return self._item(view, name)
        if name.startswith("__"):
            return object.__getattribute__(view, name)
        raise AttributeError(f"{self.path} has no field {name!r}", name=name, obj=view)

    def _item(self, view: Any, name: Any) -> Any:
        if not isinstance(name, str) or name not in self.positions:
            raise KeyError(name)
        index = self.positions[name]
        child = self.match.children[index]
        name, default = child.wanted.name, child.wanted.default
        if child.stored is None and default and default.takes_record:
            return getattr(self.decode(view), name)
        reader = lazy_builtin("field", "", partial(self._bind_field, index))
        return self.kind.readers.setdefault(sys.intern(str(name)), reader)(view)

    def _assign(self, view: Any, name: str, *value: object) -> None:
        if name not in self.positions:
            raise AttributeError(f"{self.path} has no field {name!r}", name=name, obj=view)
        if not value:
            del view[name]
        update = self.updaters[self.positions[name]]
        self.kind.writers.setdefault(sys.intern(str(name)), update)(view, *value)

    def slot_words(self, index: int) -> dict[str, int]:
        """Where a struct's field is, as members of `Bound`."""
        frame, child = self.layout.frame, self.match.children[index]
        assert isinstance(frame, RowFrame)
        if child.stored is None:
            return {"fixed_size": frame.size}
        slot = frame.slots[child.position]
        return {
            "fixed_size": frame.size,
            "slot_offset": slot.offset,
            "null_bit": slot.null_bit or 0,
        }

    def _bind_field(self, index: int) -> Binding:
        has_bitmap = isinstance(self.layout.frame, RowFrame) and bool(self.layout.frame.bitmap)
        return self._bind_child(
            index, viewing.read_field, 2, (has_bitmap,), None, **self.slot_words(index)
        )

    def _bind_element(self, which: int) -> Binding:
        def other_index(view: Any, index: Any) -> Any:
            count = self.length(view)
            if isinstance(index, slice):
                return [self.elements[which](view, each) for each in range(*index.indices(count))]
            if not -count <= operator.index(index) < count:
                raise IndexError(f"{self.path}: index {shown(index)} is not in a list of {count}")
            return self.elements[which](view, int(operator.index(index)))

        static = self.arrays, which
        return self._bind_child(which, viewing.read_element, 4, static, other_index)

    def _bind_length(self) -> Binding:
        reporter = Reporter(DecodeError, [Node(self.field, -1, 0)], self.path)
        return binding(compiled(viewing.count_elements, 2, self.arrays), reporter, None)

    def _bind_child(
        self,
        index: int,
        body: Any,
        arity: int,
        static: tuple[Any, ...] = (),
        slow_call: object = None,
        **words: int,
    ) -> Binding:
        child, path = self.match.children[index], self.paths[index]
        layout = None if child.stored is None else self.child_layout(index)
        if layout is not None and _is_lazy(child.wanted):
            nodes, plan = [Node(child.wanted, -1, 0)], Plan.deferring(child, layout)
            table, stored = None, stored_table(plan, searchable=False)
            node = ViewNode(child, layout, self.layout_name, path, self.why_locked(index))
            stored.set_objects(0, node.kind)
        else:
            table = sink_table(nodes := nodes_of(child.wanted))
            plan = Plan.of(child, layout, self.layout_name, table.forms)
            add_known_objects(stored := stored_table(plan, searchable=False), plan, nodes)
        return binding(
            compiled(body, arity, *static, plan.root),
            Reporter(DecodeError, nodes, path),
            (table, stored, slow_call),
            nodes=table.address if table else 0,
            stored=address_of(stored.table),
            slow_call=id(slow_call),
            **words,
        )

    def why_locked(self, index: int) -> str | None:
        kind = self.field.type
        if isinstance(kind, Map) and index == 0:
            return "it is part of a map's key, which could then collide with another"
        if isinstance(kind, List) and kind.cls in (set, frozenset):
            return "it is part of a set, whose elements must stay distinct and in order"
        return self.locked


def _is_lazy(field: Field) -> bool:
    """A converter needs the whole value."""
    return not isinstance(field.type, Scalar) and field.converter is None


def bind_root(decoder: Decoder, writable: bool, slow_call: object) -> Binding:
    plans = [Plan.deferring(version.match, version.layout) for version in decoder.versions]
    table = VersionTable(decoder.versions, plans)
    for index, (version, stored) in enumerate(zip(decoder.versions, table.stored, strict=True)):
        locked = "the row is of an earlier version" if index else None
        place = decoder.layout_name, "$", locked, len(version.header)
        stored.set_objects(0, ViewNode(version.match, version.layout, *place).kind)
    reporter = Reporter(DecodeError, [Node(decoder.wanted, -1, 0)], "$", table.headers)
    code = compiled(viewing.open_view, 4, table.cases, writable)
    return binding(
        code, reporter, (table, slow_call), stored=table.address, slow_call=id(slow_call)
    )
