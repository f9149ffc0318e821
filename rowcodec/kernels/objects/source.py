"""Python objects as the writer's source. A value is a borrowed reference.

User code can run at any call into Python, and may change or free whatever it can reach. So each
container is owned while it is read, and is looked into afresh for each value.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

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
    either,
    finally_,
    leave,
    when,
)
from rowcodec.jit.memory import Span
from rowcodec.jit.pyobjects import (
    NONE,
    Object,
    bytes_of,
    dict_item_at,
    has_type,
    list_items,
    new_reference,
    owning,
    size_of,
    tuple_items,
)
from rowcodec.jit.pystrings import is_same_short_ascii
from rowcodec.jit.records import address_of
from rowcodec.jit.values import WORD, Address, Bool, Int, lift, signed_width
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.dictionary import Dictionary
from rowcodec.kernels.numbers import load_number
from rowcodec.kernels.objects.calls import apply, hold, made, site_at
from rowcodec.kernels.objects.forms import LARGEST_INSTANCE, Entry, Holder, Shape
from rowcodec.kernels.objects.keyed import map_entries, set_elements
from rowcodec.kernels.objects.scalars import CONVERSIONS
from rowcodec.kernels.writer import Code, Items, Order
from rowcodec.schema.primitives import VARIABLE, Kind

_CALLS_PER_FRAME = 6
_VALUE = sys.intern("_value_")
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
                result.set(set_elements(site, value, other))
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

                is_set = site.form.shape in (Shape.SET, Shape.FROZENSET)
                yield Items(count, at, order=Order.SORTED if is_set else Order.ANY)
                site.require(size_of(value) == count, Reason.CHANGED)
            else:
                yield Items(size_of(value), lambda index: tuple_items(value)[index * WORD])

    def entries(self, site: Site, value: Object) -> AbstractContextManager[tuple[Items, Items]]:
        return map_entries(site, value)


def _converted(site: Site, value: Object, null: Label) -> Object:
    if site.form.has_converter:
        null.jump_if(value == NONE)
        value = _flag_value(site, value) if site.form.is_flag else _convert(site, value)
    if site.step.nullable:  # elsewhere None is just one more wrong type
        null.jump_if(value == NONE)
    return value


def _convert(site: Site, value: Object) -> Object:
    return apply(site, Entry(site.entry).converter, value)


def _flag_value(site: Site, flag: Object) -> Object:
    def own_value() -> Object:
        arguments = site.context.address, site.node, flag, id(_VALUE)
        return checked(call(_get_attribute, _get_attribute, *arguments))

    return either(has_type(flag, Entry(site.entry).cls), own_value, lambda: _convert(site, flag))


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
        arguments = site.context.address, site.node, instance, Entry(site.entry).name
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


@contextmanager
def _counted_as_several_calls(site: Site) -> Iterator[None]:
    """Some versions allow 10,000 nested C calls, and so many of our frames overflow the stack."""
    with ExitStack() as stack:
        for _ in range(_CALLS_PER_FRAME if cpython.COUNTS_C_CALLS else 0):
            status = call_library("Py_EnterRecursiveCall", id(b"") + cpython.BYTES_DATA)
            site.require(c_int(status) == 0, Reason.RAISED)
            stack.enter_context(finally_(lambda: call_library("Py_LeaveRecursiveCall")))
        yield


def _get_attribute(context: Address, node: Int, instance: Object, name: Object) -> Object:
    site = site_at(context, node)
    with _counted_as_several_calls(site), owning(new_reference(instance)):
        value = call_library("PyObject_GetAttr", instance, name)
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
            elsewhere.jump_unless(is_same_short_ascii(key, name, elsewhere))
        leave(value)
    value = call_library("PyDict_GetItemWithError", mapping, name)
    with when(value == 0):
        site.require(call_library("PyErr_Occurred") == 0, Reason.RAISED)
    return value


def _dict_member(parent: Site, site: Site, mapping: Object, absent: Variable) -> Object:
    value = Variable(_dict_item(site, mapping))
    if site.form.null_is_absent:
        site.require(value.get() != NONE, Reason.NONE_FOR_ABSENT)
    with when(value.get() == 0, rare=True):
        if not site.step.nullable:
            _refuse_unknown_keys(parent, mapping)
            site.fail(Reason.ABSENT)
        absent.set(absent.get() + 1)
        value.set(NONE)
    return value.get()


def _refuse_unknown_keys(site: Site, mapping: Object) -> None:
    apply(site, Entry(site.entry).fallback, mapping)
