"""The native part of a view: some bytes, what keeps them alive, and what kind of value they are."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from rowcodec.jit import cpython
from rowcodec.jit.engine import Code
from rowcodec.jit.flow import FAILED, call_address, call_library, either, leave, when
from rowcodec.jit.heap_types import Slot, native_type
from rowcodec.jit.memory import Span
from rowcodec.jit.pyobjects import (
    Object,
    call_python,
    new_reference,
    release,
    release_if_any,
    tuple_items,
)
from rowcodec.jit.records import Record, Word
from rowcodec.jit.values import WORD, Address, Int

_PREFIX = "rowcodec."
"""Keeps the members' names apart from any that a field could have as an attribute."""


class ViewRecord(Record):
    head = Word(2)
    owner = Word()
    """A bytes object, or a memoryview that no one else can release."""
    kind = Word()
    start = Word()
    length = Word()
    owner_start = Word()
    writable = Word()


class ViewKind(NamedTuple):
    """What all the views of one node, in one stored version, have in common."""

    cls: type
    readers: dict[str, Callable[[Any], Any]]
    """For a struct, the function that reads each field that has been asked for."""
    writers: dict[str, Callable[[Any, Any], None]]
    """Likewise for each field that has been assigned to."""
    other_assignment: Callable[..., None]
    """Takes a view, a name and a value; no value for a deletion."""
    other_attribute: Callable[[Any, str], Any]
    other_item: Callable[[Any, Any], Any]
    node: Any


def _part(kind: Object, name: str) -> Object:
    return tuple_items(kind)[WORD * ViewKind._fields.index(name)]


def make_view(kind: Object, parent: Address, data: Span) -> Object:
    """A view of `data`, which lies in the same buffer as `parent`."""
    created = call_library("PyType_GenericAlloc", _part(kind, "cls"), 0)
    with when(created != 0):
        view, outer = ViewRecord(created), ViewRecord(parent)
        view.owner, view.kind = new_reference(outer.owner), new_reference(kind)
        view.start, view.length = data.start, data.size
        view.owner_start, view.writable = outer.owner_start, outer.writable
    return created


def bytes_of_view(view: Object) -> Span:
    return Span(ViewRecord(view).start, ViewRecord(view).length)


def _free(view: Object) -> int:
    cls, owner, kind = view[cpython.TYPE], ViewRecord(view).owner, ViewRecord(view).kind
    call_address(call_library("PyType_GetSlot", cls, Slot.FREE), view)
    for value in owner, kind, cls:
        release(value)
    return 0


def _field(otherwise: str, view: Object, name: Object) -> Object:
    kind = ViewRecord(view).kind
    reader = call_library("PyDict_GetItemWithError", _part(kind, "readers"), name)
    with when(reader == 0, rare=True):
        call_library("PyErr_Clear")  # an unhashable key, which Python refuses in its own words
        leave(call_python(_part(kind, otherwise), view, name))
    return call_library("PyObject_CallOneArg", reader, view)


def _assign_field(view: Object, name: Object, value: Object) -> Int:
    kind = ViewRecord(view).kind
    writer = call_library("PyDict_GetItem", _part(kind, "writers"), name)

    def ask_python() -> Object:
        other = _part(kind, "other_assignment")
        return either(
            value != 0,
            lambda: call_python(other, view, name, value),
            lambda: call_python(other, view, name),
        )

    result = either(
        (writer != 0) & (value != 0), lambda: call_python(writer, view, value), ask_python
    )
    release_if_any(result)
    return (result == 0).select(FAILED, 0)


@cache
def view_base() -> type:
    members = {
        _PREFIX + name: (ViewRecord.offset_of(name), name in ("owner", "kind"))
        for name in ViewRecord.dtype.names or ()
        if name != "head"
    }
    return native_type("rowcodec.View", ViewRecord.size, {Slot.DEALLOC: Code(_free, 1)}, members)


def new_struct_view_type() -> type:
    slots = {
        Slot.DEALLOC: Code(_free, 1),
        Slot.GETATTRO: Code(partial(_field, "other_attribute"), 2),
        Slot.SETATTRO: Code(_assign_field, 3),
        Slot.SUBSCRIPT: Code(partial(_field, "other_item"), 2),
    }
    return native_type("rowcodec.StructView", ViewRecord.size, slots, {}, view_base())


@cache
def _getter(name: str) -> Callable[[Any], Any]:
    return vars(view_base())[_PREFIX + name].__get__  # type: ignore[no-any-return]


def member(view: Any, name: str) -> Any:
    return _getter(name)(view)


def is_view(value: object) -> bool:
    return hasattr(type(value), _PREFIX + "kind")


def node_of(view: Any) -> Any:
    return _getter("kind")(view).node


def memory_of(view: Any, before: int = 0) -> memoryview:
    """The view's bytes, and that many before them."""
    offset = member(view, "start") - member(view, "owner_start")
    owner = memoryview(member(view, "owner")).cast("B")
    return owner[offset - before : offset + member(view, "length")]


def materialize(view: Any) -> Any:
    """The full value that a view stands for, as `decode` would give it.

    Any other value comes back as it is, so this can be applied to whatever a field holds.
    """
    return node_of(view).decode(view) if is_view(view) else view
