"""Python objects as the reader's sink. Each result is an owned reference."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from rowcodec.jit import cpython, pycalendar
from rowcodec.jit.flow import (
    Label,
    Variable,
    c_int,
    call_address,
    call_library,
    diverted,
    either,
    for_range,
    on_failure,
    scratch,
    when,
)
from rowcodec.jit.memory import Span
from rowcodec.jit.pyobjects import (
    NONE,
    Object,
    call_python,
    dict_entries,
    hidden,
    list_items,
    new_reference,
    release,
    release_none,
    released_on_failure,
    size_of,
    tuple_items,
)
from rowcodec.jit.pyscalars import make_int
from rowcodec.jit.values import WORD, Bool, Int, Operand, lift
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.dictionary import StoredEntry
from rowcodec.kernels.members import each_member
from rowcodec.kernels.objects.calls import made, transform
from rowcodec.kernels.objects.forms import FLAGS_KEPT, Entry, Holder, Shape
from rowcodec.kernels.objects.raw_view import make_view
from rowcodec.kernels.objects.scalars import CONVERSIONS, make_bytes
from rowcodec.kernels.plan import Action, Step
from rowcodec.kernels.reader import Receiver, Receiving
from rowcodec.schema.primitives import Kind, Primitive

_DICT = sys.intern("__dict__")
Receivers = Iterator[tuple[Receiver, ...]]


class ObjectSink:
    def wants(self, step: Step) -> bool:
        return True

    def primitive(self, step: Step) -> Primitive:
        return step.form.primitive  # type: ignore[no-any-return]

    def null_marker(self, site: Site) -> Callable[[Int, Bool], None] | None:
        return None

    def null(self, site: Site, place: Int) -> Object:
        return new_reference(NONE)

    def default(self, site: Site, place: Int) -> Object:
        return made(site, call_library("PyObject_CallNoArgs", Entry(site.entry).default))

    def scalar(self, site: Site, place: Int, value: Int | Span) -> Object:
        primitive, result = site.form.primitive, Variable()
        if site.form.holder is Holder.BUFFER and isinstance(value, Int):
            place.store(value, primitive.width)
            return lift(0)
        if site.form.is_flag and isinstance(value, Int):
            return _flag(site, value)

        def unpack() -> None:
            data = value
            if isinstance(data, Int):
                data = Span(scratch(primitive.width), primitive.width)
                data.start.store(value, primitive.width)  # type: ignore[arg-type]
            result.set(transform(site, Entry(site.entry).fallback, made(site, make_bytes(data))))

        with diverted(unpack) as other:
            result.set(made(site, CONVERSIONS[primitive.kind].make(value, primitive, other)))
            if site.form.has_other_zone:
                result.set(_in_zone(site, result.get(), other))
        return result.get()

    def known(self, site: Site, code: Int, read: Callable[[], Object]) -> Object:
        if site.form.holder is Holder.BUFFER:
            return read()
        cell = list_items(StoredEntry(site.stored + site.node).objects) + code * WORD
        if site.form.shape is not Shape.ENUM:  # whose members are all there from the start
            with when(cell[0] == NONE, rare=True):
                value = read()
                previous, cell[0] = cell[0], value
                release(previous)
        return new_reference(cell[0])

    def deferred(self, site: Site, place: Int, data: Span) -> Object:
        return made(site, make_view(StoredEntry(site.stored + site.node).objects, place, data))

    def finish(self, site: Site, result: Object) -> Object:
        if not site.form.has_converter or site.form.is_flag:
            return result
        return transform(site, Entry(site.entry).converter, result)

    def nested(self, site: Site, place: Int, count: Operand, result: Variable) -> Receiving:
        return contextmanager(_BUILDERS[site.form.shape])(site, count, result)


def _flag(site: Site, bits: Int) -> Object:
    """The converter notes each Flag that it makes, at the remainder of its bits."""
    entry, word = Entry(site.entry), bits.resize(WORD)
    at = word % FLAGS_KEPT * WORD
    flag = list_items(entry.template)[at]
    return either(
        (flag != NONE) & (entry.cls[cpython.ARRAY_DATA][at] == word),
        lambda: new_reference(flag),
        lambda: transform(site, entry.converter, made(site, make_int(bits))),
        rare=True,
    )


def _in_zone(site: Site, moment: Object, other: Label) -> Object:
    zone = Entry(site.entry).cls
    with when(zone == 0, rare=True):
        release(moment)
        other.jump()
    local = pycalendar.in_zone(moment, zone)
    with when(local == 0, rare=True):
        call_library("PyErr_Clear")  # Python will meet the same problem, and word it
        other.jump()
    return local


def _receiver(put: Callable[[Site, Operand, Object], object]) -> tuple[Receiver]:
    return (Receiver(lambda index: lift(0), put),)


def _succeed(site: Site, status: Int, *used: Object) -> None:
    for value in used:
        release(value)
    site.require(c_int(status) == 0, Reason.RAISED)


def _holds_only_atoms(site: Site) -> bool:
    """Whether no member can be part of a reference cycle."""
    return all(
        step.action is Action.SCALAR
        and step.form.shape is Shape.SCALAR
        and not step.form.has_converter
        and step.form.primitive.kind not in (Kind.UUID, Kind.INTERVAL)
        for step in (member.step for member in site.step.members)
    )


@contextmanager
def _filling_dict(site: Site) -> Iterator[tuple[Object, Callable[[Site, Object], None]]]:
    """Yield a copy of the struct's template, and how to put a member in it."""
    mapping = made(site, call_library("PyDict_Copy", Entry(site.entry).template))
    entries = dict_entries(mapping)

    def put_in_place(member: Site, value: Object) -> None:
        entries[Entry(member.entry).where * cpython.DICT_ENTRY + WORD] = value
        release_none()

    def put_by_name(member: Site, value: Object) -> None:
        name = Entry(member.entry).name
        _succeed(member, call_library("PyDict_SetItem", mapping, name, value), value)

    if cpython.readable().dicts:
        with hidden(mapping, track=cpython.TRACKS_EVERY_DICT or not _holds_only_atoms(site)):
            yield mapping, put_in_place
    else:
        with released_on_failure(mapping):
            yield mapping, put_by_name


def _dict(site: Site, count: Operand, result: Variable) -> Receivers:
    with _filling_dict(site) as (mapping, put):
        yield _receiver(lambda member, _, value: put(member, value))
    optional = [member for member in site.step.members if member.step.form.null_is_absent]
    with released_on_failure(mapping):
        for member, _ in each_member(site, optional, targets_in_order=False):
            name = Entry(member.entry).name
            with when(call_library("PyDict_GetItem", mapping, name) == NONE):
                _succeed(member, call_library("PyDict_DelItem", mapping, name))
    result.set(mapping)


def _instance(site: Site, count: Operand, result: Variable) -> Receivers:
    entry = Entry(site.entry)
    instance = made(site, call_library("PyType_GenericAlloc", entry.cls, 0))
    members = [member.step for member in site.step.members]
    has_dict = any(step.form.holder is Holder.INSTANCE_DICT for step in members)

    def put(member: Site, _: Operand, value: Object) -> None:
        if member.form.holder is Holder.INSTANCE_DICT:
            put_in_dict(member, value)
        elif member.form.holder is Holder.SLOT and not has_setters:
            instance[Entry(member.entry).where] = value
        else:
            name = Entry(member.entry).name
            _succeed(member, call_library("PyObject_GenericSetAttr", instance, name, value), value)

    has_setters = any(step.form.holder is Holder.DESCRIPTOR for step in members)
    with released_on_failure(instance):
        with ExitStack() as stack:
            if has_dict:
                attributes, put_in_dict = stack.enter_context(_filling_dict(site))
            yield _receiver(put)
        if has_dict:
            # On 3.13, `PyObject_GenericSetDict` leaves the instance's inline values in charge.
            status = call_library("PyObject_GenericSetAttr", instance, id(_DICT), attributes)
            _succeed(site, status, attributes)
        if site.form.has_finish or any(step.action is Action.DEFAULT for step in members):
            with when(entry.finish != 0):
                release(made(site, call_python(entry.finish, instance)))
    result.set(instance)


def _tuple(site: Site, count: Operand, result: Variable) -> Receivers:
    size, cls = len(site.step.members), Entry(site.entry).cls

    def named() -> Object:
        record = made(site, call_library("PyType_GenericAlloc", cls, size))
        if cpython.TUPLE_HASH is not None:
            record[cpython.TUPLE_HASH] = -1
        return record

    record = either(cls != id(tuple), named, lambda: made(site, call_library("PyTuple_New", size)))
    yield from _filling_tuple(record, size, result)


def _list(site: Site, count: Operand, result: Variable) -> Receivers:
    values = made(site, call_library("PyList_New", count))
    items = list_items(values)
    with hidden(values):
        yield _receiver(lambda _, index, value: items.__setitem__(index * WORD, value))
    result.set(values)


def _tuple_list(site: Site, count: Operand, result: Variable) -> Receivers:
    yield from _filling_tuple(made(site, call_library("PyTuple_New", count)), count, result)


def _filling_tuple(values: Object, count: Operand, result: Variable) -> Receivers:
    def put(member: Site, index: Operand, value: Object) -> None:
        is_field = member.form.holder is Holder.ITEM
        values[Entry(member.entry).where if is_field else index * WORD + cpython.TUPLE_ITEMS] = (
            value
        )

    def fill_holes() -> None:  # for the `__del__` that a NamedTuple may have
        with for_range(0, lift(count) * WORD, WORD) as at, when(tuple_items(values)[at] == 0):
            tuple_items(values)[at] = new_reference(NONE)

    with hidden(values, track=False), on_failure(fill_holes):
        yield _receiver(put)
    with when(lift(count) != 0):  # the empty tuple is shared, and never tracked
        call_library("PyObject_GC_Track", values)
    result.set(values)


def _set(site: Site, count: Operand, result: Variable) -> Receivers:
    maker = "PySet_New" if site.form.shape is Shape.SET else "PyFrozenSet_New"
    values = made(site, call_library(maker, 0))

    def add(member: Site, _: Operand, value: Object) -> None:
        _succeed(member, call_library("PySet_Add", values, value), value)

    with released_on_failure(values):
        yield _receiver(add)
        site.require(call_library("PySet_Size", values) == count, Reason.DUPLICATE)
    result.set(values)


def _ndarray(site: Site, count: Operand, result: Variable) -> Receivers:
    shape, width = scratch(WORD), site.child(0).form.primitive.width
    shape[0] = count
    dtype = new_reference(Entry(site.entry).cls)
    arguments = id(np.ndarray), dtype, 1, shape, 0, 0, 0, 0
    array = made(site, call_address(cpython.array_constructor(), *arguments))
    data = array[cpython.ARRAY_DATA]
    with released_on_failure(array):
        yield (Receiver(lambda index: data + index * width, packed=data),)
    result.set(array)


def _map(site: Site, count: Operand, result: Variable) -> Receivers:
    keys, is_dict = made(site, call_library("PyList_New", count)), site.form.shape is Shape.MAP
    items = list_items(keys)

    def put_in_dict(member: Site, index: Operand, value: Object) -> None:
        _succeed(member, call_library("PyDict_SetItem", mapping, items[index * WORD], value), value)

    def pair_with_key(member: Site, index: Operand, value: Object) -> None:
        with released_on_failure(value):
            pair = made(member, call_library("PyTuple_New", 2))
        tuple_items(pair)[0], tuple_items(pair)[WORD] = items[index * WORD], value
        items[index * WORD] = pair

    put_key = _receiver(lambda _, index, key: items.__setitem__(index * WORD, key))
    with hidden(keys, track=not is_dict):
        if is_dict:
            mapping = made(site, call_library("PyDict_New"))
            with released_on_failure(mapping):
                yield put_key + _receiver(put_in_dict)
                site.require(size_of(mapping) == count, Reason.DUPLICATE)
        else:
            yield put_key + _receiver(pair_with_key)
    if is_dict:
        release(keys)
    result.set(mapping if is_dict else keys)


_BUILDERS = {
    Shape.INSTANCE: _instance,
    Shape.DICT: _dict,
    Shape.TUPLE: _tuple,
    Shape.LIST: _list,
    Shape.TUPLE_LIST: _tuple_list,
    Shape.SET: _set,
    Shape.FROZENSET: _set,
    Shape.NDARRAY: _ndarray,
    Shape.MAP: _map,
    Shape.PAIRS: _map,
}
