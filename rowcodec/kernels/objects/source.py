"""Python objects as the writer's source. A value is a borrowed reference.

User code can run at any call into Python, and may change or free whatever it can reach. So each
container is owned while it is read, and is looked into afresh for each value.
"""

from __future__ import annotations

import datetime as dt
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from decimal import Decimal

import numpy as np

from rowcodec.jit import cpython
from rowcodec.jit.flow import (
    Label,
    Variable,
    block,
    c_int,
    call,
    call_library,
    checked,
    diverted,
    failure,
    for_range,
    leave,
    on_failure,
    scratch,
    when,
)
from rowcodec.jit.memory import CHUNK, Span, Vector
from rowcodec.jit.pyobjects import (
    NONE,
    Object,
    bytes_of,
    dict_item_at,
    has_type,
    list_items,
    new_reference,
    owning,
    released_on_failure,
    size_of,
    tuple_items,
)
from rowcodec.jit.pyscalars import ascii_bytes, is_ascii
from rowcodec.jit.records import address_of
from rowcodec.jit.values import WORD, Address, Bool, Int, lift, signed_width
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.dictionary import Dictionary
from rowcodec.kernels.numbers import load_number
from rowcodec.kernels.objects.calls import apply, hold, made, site_at
from rowcodec.kernels.objects.forms import LARGEST_INSTANCE, Entry, Form, Holder, Shape
from rowcodec.kernels.objects.scalars import CONVERSIONS
from rowcodec.kernels.writer import Code, Items
from rowcodec.schema.primitives import VARIABLE, Kind

_DISTINCT_TYPES = {
    Kind.BOOL: bool,
    Kind.INT: int,
    Kind.STRING: str,
    Kind.BINARY: bytes,
    Kind.FIXED_BINARY: bytes,
    Kind.DATE: dt.date,
    Kind.DURATION: dt.timedelta,
    Kind.DECIMAL: Decimal,
    Kind.UUID: uuid.UUID,
}
"""Types whose unequal values are still unequal once stored and decoded."""
ORDERED_KINDS = frozenset({Kind.INT, Kind.STRING, Kind.BINARY})
"""A set of these is written in order of value, and any other in order of its bytes."""
_ANY_TYPE = 0
_NO_SLOTS = np.zeros(LARGEST_INSTANCE, np.uint8)


class ObjectSource:
    trusts_text = True

    def scalar_or_empty(self, site: Site, value: Int) -> tuple[Int | Span, Bool] | None:
        return None

    def scalar(self, site: Site, value: Object, null: Label) -> Int | Span | Code:
        primitive = site.form.primitive
        if site.form.holder is Holder.BUFFER:
            number = load_number(value, primitive)
            return (number != 0).as_int() if primitive.kind is Kind.BOOL else number
        value = _converted(site, value, null)
        if site.form.shape is Shape.ENUM:
            return Code(_member_code(site, value, null))
        if not primitive.zoned:
            return _read_scalar(site, value, null)
        # A zone's `utcoffset` is user code.
        return _read_scalar(site, hold(site.context, new_reference(value)), null)

    def nested(self, site: Site, value: Object, null: Label) -> Object:
        value, result = _converted(site, value, null), Variable()

        def adapt() -> None:
            result.set(apply(site, Entry(site.entry).fallback, value))
            null.jump_if(result.get() == NONE)

        with diverted(adapt) as other:
            if site.form.shape in (Shape.SET, Shape.FROZENSET):
                result.set(_sorted_set(site, value, other))
            else:
                _require_native(site, value, other)
                result.set(value)
        return result.get()

    @contextmanager
    def record(self, site: Site, value: Object) -> Iterator[Callable[[Site], Object]]:
        with ExitStack() as stack:
            stack.enter_context(owning(new_reference(value)))
            if site.form.shape is Shape.TUPLE:
                yield lambda member: value[Entry(member.entry).where]
            elif site.form.shape is Shape.DICT:
                absent = Variable(0)
                yield lambda member: _dict_member(site, member, value, absent)
                with when(size_of(value) + absent.get() != len(site.step.members), rare=True):
                    _refuse_unknown_keys(site, value)
                    site.fail(Reason.CHANGED)
            else:
                attributes = lift(0)
                if any(m.step.form.holder is Holder.INSTANCE_DICT for m in site.step.members):
                    attributes = made(site, call_library("PyObject_GenericGetDict", value, 0))
                    stack.enter_context(owning(attributes))
                is_exact = has_type(value, Entry(site.entry).cls)
                slots = is_exact.select(value, address_of(_NO_SLOTS))
                yield lambda member: _attribute(member, value, slots, attributes)

    @contextmanager
    def elements(self, site: Site, value: Object) -> Iterator[Items]:
        with owning(new_reference(value)):
            if site.form.shape is Shape.NDARRAY:
                yield _array_items(site, value)
            elif site.form.shape is not Shape.TUPLE_LIST:
                count = size_of(value)

                def at(index: Int) -> Object:
                    site.require(index < size_of(value), Reason.CHANGED)
                    return list_items(value)[index * WORD]

                yield Items(count, at)
                site.require(size_of(value) == count, Reason.CHANGED)
            else:
                yield Items(size_of(value), lambda index: tuple_items(value)[index * WORD])

    @contextmanager
    def entries(self, site: Site, value: Object) -> Iterator[tuple[Items, Items]]:
        """Read from a tuple of all the keys and then all the values, which nothing can change."""
        flat = Variable()
        with diverted(lambda: flat.set(new_reference(value))) as is_flat:
            is_flat.jump_if(has_type(value, tuple))
            with owning(new_reference(value)):
                flat.set(_flatten(site, value))
        with owning(flat.get()):
            count, keys = size_of(flat.get()) >> 1, tuple_items(flat.get())
            values = keys + count * WORD

            def labelled(index: Int) -> AbstractContextManager[None]:
                return on_failure(lambda: site.add_index(-new_reference(keys[index * WORD])))

            yield (
                Items(count, lambda index: keys[index * WORD]),
                Items(count, lambda index: values[index * WORD], label=labelled),
            )


def _converted(site: Site, value: Object, null: Label) -> Object:
    if site.form.has_converter:
        null.jump_if(value == NONE)
        value = apply(site, Entry(site.entry).converter, value)
    if site.step.nullable:  # elsewhere None is just one more wrong type
        null.jump_if(value == NONE)
    return value


def _packed(site: Site, value: Object, width: int, null: Label) -> Span:
    """The value's bytes, from Python. A `width` of 0 stands for any."""
    packed = checked(call(_pack, _pack, site.context.address, site.node, value, width))
    null.jump_if(packed == NONE)
    return bytes_of(packed)


def _pack(context: Address, node: Int, value: Object, width: Int) -> Object:
    site = site_at(context, node)
    site.require(call_library("PyErr_Occurred") == 0, Reason.RAISED)
    packed = apply(site, Entry(site.entry).fallback, value)
    with when(packed != NONE):
        site.require(has_type(packed, bytes), Reason.CHANGED)
        site.require((width == 0) | (size_of(packed) == width), Reason.CHANGED)
    return packed


def _read_scalar(site: Site, value: Object, null: Label) -> Int | Span:
    primitive = site.form.primitive
    is_wide = primitive.is_number and primitive.kind is not Kind.FLOAT
    first, size = Variable(width=signed_width(*primitive.bounds) if is_wide else WORD), Variable()

    def keep(result: Int | Span) -> None:
        first.set(result if isinstance(result, Int) else result.start)
        if isinstance(result, Span):
            size.set(result.size)

    def pack() -> None:
        data = _packed(site, value, primitive.width, null)
        keep(load_number(data.start, primitive) if primitive.is_number else data)

    with diverted(pack) as other:
        keep(CONVERSIONS[primitive.kind].read(site, value, primitive, other))
    if primitive.is_number:
        return first.get()
    return Span(first.get(), size.get() if primitive.kind in VARIABLE else primitive.width)


def _member_code(site: Site, value: Object, null: Label) -> Int:
    code = Variable()
    with diverted(lambda: code.set(_packed(site, value, WORD, null).start.load())) as other:
        code.set(Dictionary(Entry(site.entry).cls).code_of_number(value, WORD, other))
    return code.get()


def _require_native(site: Site, value: Object, other: Label) -> None:
    """Jump to `other` unless the value can be read as it is."""
    shape, cls = site.form.shape, Entry(site.entry).cls
    if shape in (Shape.INSTANCE, Shape.TUPLE):
        other.jump_unless(has_type(value, cls))
        if shape is Shape.TUPLE:
            other.jump_if(size_of(value) != len(site.step.members))
    elif shape is Shape.NDARRAY:
        other.jump_unless(has_type(value, np.ndarray))
        other.jump_unless(_is_plain_array(value, cls))
    elif shape is Shape.PAIRS:
        other.jump_unless(has_type(value, list) | has_type(value, dict))
    else:
        other.jump_unless(
            has_type(value, {Shape.LIST: list, Shape.TUPLE_LIST: tuple}.get(shape, dict))
        )


def _sorted_set(site: Site, value: Object, other: Label) -> Object:
    """A set of plain values as a list in order, held."""
    element = site.child(0).form
    if element.shape is not Shape.SCALAR or element.primitive.kind not in ORDERED_KINDS:
        other.jump()
    other.jump_unless(has_type(value, set) | has_type(value, frozenset))
    arguments = site.context.address, site.node, value, _distinct_type(element)
    return checked(call(_sort_set, _sort_set, *arguments))


def _sort_set(context: Address, node: Int, elements: Object, cls: Object) -> Object:
    site = site_at(context, node)
    with (
        owning(new_reference(elements)),
        diverted(lambda: apply(site, Entry(site.entry).fallback, elements)) as other,
    ):
        items = hold(site.context, made(site, call_library("PySequence_List", elements)))
        with for_range(0, size_of(items)) as index:
            other.jump_unless(has_type(list_items(items)[index * WORD], cls))
        site.require(c_int(call_library("PyList_Sort", items)) == 0, Reason.RAISED)
    return site.context.held


def _is_plain_array(array: Object, dtype: Object) -> Bool:
    is_contiguous = (array + cpython.ARRAY_FLAGS).load(4) & cpython.ARRAY_CONTIGUOUS != 0
    is_flat = (array + cpython.ARRAY_NDIM).load(4) == 1
    return (array[cpython.ARRAY_DTYPE] == dtype) & is_flat & is_contiguous


def _array_items(site: Site, array: Object) -> Items:
    site.require(_is_plain_array(array, Entry(site.entry).cls), Reason.CHANGED)
    primitive, data = site.child(0).form.primitive, array[cpython.ARRAY_DATA]
    packed = None if primitive.kind is Kind.BOOL else data
    return Items(
        array[cpython.ARRAY_SHAPE][0], lambda index: data + index * primitive.width, packed
    )


def _attribute(site: Site, instance: Object, slots: Address, attributes: Object) -> Object:
    """A subclass may have made any field a property, so its `slots` are all empty."""
    value, where = Variable(), Entry(site.entry).where

    def get_attribute() -> None:
        arguments = site.context.address, site.node, instance
        value.set(checked(call(_get_attribute, _get_attribute, *arguments)))

    with diverted(get_attribute) as other:
        if site.form.holder is Holder.SLOT:
            value.set(slots[where])
        elif site.form.holder is Holder.INSTANCE_DICT:
            other.jump_if(slots != instance)
            value.set(_dict_item(site, attributes))
        else:
            other.jump()
        other.jump_if(value.get() == 0)
    return value.get()


def _get_attribute(context: Address, node: Int, instance: Object) -> Object:
    site = site_at(context, node)
    value = call_library("PyObject_GetAttr", instance, Entry(site.entry).name)
    return hold(site.context, made(site, value))


def _dict_item(site: Site, mapping: Object) -> Object:
    """The value under the node's name, or 0. It is usually at the field's own position."""
    return checked(call(_look_up, _look_up, site.context.address, site.node, mapping))


def _look_up(context: Address, node: Int, mapping: Object) -> Object:
    site = site_at(context, node)
    name = Entry(site.entry).name
    with block(rare=True) as elsewhere:
        key, value = dict_item_at(mapping, Entry(site.entry).where, elsewhere)
        with when(key != name):
            elsewhere.jump_unless(is_ascii(key) & is_ascii(name) & (size_of(key) == size_of(name)))
            elsewhere.jump_if(size_of(key) > CHUNK)
            elsewhere.jump_if(
                Vector.load_short(ascii_bytes(key)).differs(Vector.load_short(ascii_bytes(name)))
            )
        leave(value)
    value = call_library("PyDict_GetItemWithError", mapping, name)
    with when(value == 0):
        site.require(call_library("PyErr_Occurred") == 0, Reason.RAISED)
    return value


def _dict_member(parent: Site, site: Site, mapping: Object, absent: Variable) -> Object:
    value = Variable(_dict_item(site, mapping))
    with when(value.get() == 0, rare=True):
        if not site.step.nullable:
            _refuse_unknown_keys(parent, mapping)
            site.fail(Reason.ABSENT)
        absent.set(absent.get() + 1)
        value.set(NONE)
    return value.get()


def _refuse_unknown_keys(site: Site, mapping: Object) -> None:
    apply(site, Entry(site.entry).fallback, mapping)


def _distinct_type(form: Form) -> int:
    """The address of the type whose keys cannot collide, which is `_ANY_TYPE` for an Enum."""
    if form.has_converter or form.primitive is None:
        return NONE
    return _ANY_TYPE if form.shape is Shape.ENUM else id(_DISTINCT_TYPES.get(form.primitive.kind))


def _flatten(site: Site, entries: Object) -> Object:
    """A dict, or a list of pairs, as a new tuple of its keys and then its values."""
    key_type = _distinct_type(site.child(0).form)
    flat = Variable(call(_flatten_plain, _flatten_plain, entries, key_type))
    with when(flat.get() < 0, rare=True):
        site.require(call_library("PyErr_Occurred") == 0, Reason.RAISED)
        flat.set(new_reference(apply(site, Entry(site.entry).fallback, entries)))
    return flat.get()


def _flatten_plain(entries: Object, key_type: Object) -> Object:
    """Fails for what Python must look at: keys that could collide, and anything but pairs."""
    count = size_of(entries)
    flat = call_library("PyTuple_New", count * 2)
    failure().jump_if(flat == 0)
    with released_on_failure(flat):
        failure().jump_if(size_of(entries) != count)  # allocating may have run user code
        cursor, key, value = scratch(WORD), scratch(WORD), scratch(WORD)
        cursor[0] = 0
        with for_range(0, count) as index:
            with diverted(lambda: _read_pair(entries, index, key, value), rare=False) as is_list:
                is_list.jump_if(has_type(entries, list))
                call_library("PyDict_Next", entries, cursor, key, value)
                failure().jump_unless(has_type(key[0], key_type) | (key_type == _ANY_TYPE))
            tuple_items(flat)[index * WORD] = new_reference(key[0])
            tuple_items(flat)[(count + index) * WORD] = new_reference(value[0])
    return flat


def _read_pair(pairs: Object, index: Int, key: Address, value: Address) -> None:
    pair = list_items(pairs)[index * WORD]
    failure().jump_unless(has_type(pair, tuple))
    failure().jump_if(size_of(pair) != 2)
    key[0], value[0] = tuple_items(pair)[0], tuple_items(pair)[WORD]
