"""The run-time tables of the object source and sink, which hold the addresses of Python objects."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rowcodec.errors import Refusal
from rowcodec.jit.cpython import require_supported_platform
from rowcodec.jit.records import address_of
from rowcodec.jit.values import WORD
from rowcodec.kernels.dictionary import StoredTable, dictionary_data
from rowcodec.kernels.objects.adapters import RoundTrip, adapter
from rowcodec.kernels.objects.forms import (
    FLAGS_KEPT,
    Entry,
    Form,
    Holder,
    Shape,
    forms_of,
    late_defaults,
)
from rowcodec.kernels.plan import Node, Plan
from rowcodec.schema.numpy_types import number_dtype
from rowcodec.schema.temporal import tzinfo_of
from rowcodec.schema.tree import Converter, Field, Scalar, Struct
from rowcodec.schema.values import describe, packer, unpacker

_COLUMNS = Entry.dtype.names or ()
_NOT_MADE_YET = object()


class ObjectTable:
    """An `Entry` for each node, and the objects that the entries point to."""

    def __init__(self, nodes: Sequence[Node], members_of: Callable[..., dict[str, Any]]) -> None:
        require_supported_platform()
        self.forms, wheres = forms_of(nodes)
        self.keep: list[object] = []
        self.members: list[dict[str, Any]] = []
        words = []
        for number, (node, where) in enumerate(zip(nodes, wheres, strict=True)):
            members = members_of(self, node.field, number)
            members["name"] = sys.intern(str(node.field.name))
            self.members.append(members)
            row = {name: id(value) for name, value in members.items() if value is not None}
            row["where"] = where
            if "addresses" in members:
                row["cls"] = address_of(members["addresses"])
            words.append([row.get(name, 0) for name in _COLUMNS])
        self._entries = np.array(words, np.int64)
        self.address = address_of(self._entries)


def _class_of(field: Any, form: Form) -> object:
    if form.shape is Shape.NDARRAY:
        return number_dtype(field.type.element.type.primitive)
    return getattr(field.type, "cls", None)


def source_table(nodes: Sequence[Node], round_trip: RoundTrip) -> ObjectTable:
    def members_of(table: ObjectTable, field: Field, number: int) -> dict[str, Any]:
        members: dict[str, Any] = {"converter": field.converter and field.converter.encode}
        if not isinstance(field.type, Scalar):
            cls = _class_of(field, table.forms[number])
            return members | {"cls": cls, "fallback": adapter(field, round_trip)}
        if field.type.members is None:
            return members | {
                "cls": field.converter and field.converter.flag,
                "fallback": packer(field.type),
            }
        addresses = tuple(id(member).to_bytes(WORD, "little") for member in field.type.members)
        table.keep.append(data := dictionary_data(addresses, searchable=True))
        fallback = partial(_code_of_member, field.type)
        return members | {"addresses": np.array(data.words), "fallback": fallback}

    return ObjectTable(nodes, members_of)


def _code_of_member(scalar: Scalar, value: object) -> bytes | None:
    name, known = packer(scalar)(value), scalar.known or ()
    if name is not None and name not in known:
        raise Refusal(f"expected {describe(scalar)}, got {value!r}")
    return name and known.index(name).to_bytes(WORD, "little")


def sink_table(nodes: Sequence[Node]) -> ObjectTable:
    def members_of(table: ObjectTable, field: Field, number: int) -> dict[str, Any]:
        members: dict[str, Any] = {"converter": field.converter and field.converter.decode}
        if field.converter and field.converter.flag:
            flags, bits = [None] * FLAGS_KEPT, np.zeros(FLAGS_KEPT, np.uint64)
            decode = partial(_decode_flag, field.converter, flags, bits)
            members = {"converter": decode, "template": flags, "cls": bits}
        if default := field.default:
            members["default"] = (lambda: _NOT_MADE_YET) if default.takes_record else default.make
        if isinstance(field.type, Scalar):
            if table.forms[number].has_other_zone:
                with suppress(Refusal):  # an unknown zone is an error only once a value needs it
                    members["cls"] = tzinfo_of(field.type.zone)
            return members | {"fallback": unpacker(field.type)}
        members["cls"] = _class_of(field, table.forms[number])
        if isinstance(field.type, Struct):
            members |= {"template": {}, "finish": _finish(field, field.type)}
        return members

    table = ObjectTable(nodes, members_of)
    for node, form in zip(nodes, table.forms, strict=True):
        if form.holder in (Holder.KEY, Holder.INSTANCE_DICT):
            table.members[node.parent]["template"][sys.intern(str(node.field.name))] = None
    return table


def _decode_flag(converter: Converter, flags: list[Any], words: Any, bits: int) -> object:
    flag, word = converter.decode(bits), bits % 2**64
    at = word % FLAGS_KEPT
    if flags[at] is None:  # An entry never changes, so no thread can see half of one.
        words[at], flags[at] = word, flag
    return flag


def _finish(field: Field, struct: Struct) -> Callable[[Any], object] | None:
    late = late_defaults(field)
    if not late:
        return struct.finish

    def finish(record: Any) -> None:
        for child in late:
            if child.default and getattr(record, child.name) is _NOT_MADE_YET:
                object.__setattr__(record, child.name, child.default.make(record))
        if struct.finish:
            struct.finish(record)

    return finish


def add_known_objects(stored: StoredTable, plan: Plan, nodes: Sequence[Node]) -> None:
    """Give each coded node the list in which the sink keeps its values as objects."""
    for number, scalar in plan.coded.items():
        wanted, known = nodes[number].field.type, scalar.known or ()
        objects: list[object] = [None] * len(known)
        if isinstance(wanted, Scalar) and wanted.members:
            by_name = dict(zip(wanted.known or (), wanted.members, strict=True))
            objects = [by_name[name] for name in known]
        stored.set_objects(number, objects)
