"""Reading sets and maps, whose elements and keys must stay distinct once they are stored."""

from __future__ import annotations

import datetime as dt
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from decimal import Decimal

from rowcodec.jit import cpython
from rowcodec.jit.flow import (
    FAILED,
    Label,
    Variable,
    call,
    call_library,
    checked,
    diverted,
    failure,
    finally_,
    for_range,
    loop,
    on_failure,
    scratch,
    when,
)
from rowcodec.jit.pyobjects import (
    NONE,
    Object,
    has_type,
    list_items,
    new_reference,
    owning,
    release,
    released_on_failure,
    size_of,
    tuple_items,
)
from rowcodec.jit.values import WORD, Address, Int
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.objects.calls import apply, hold, made, site_at
from rowcodec.kernels.objects.forms import Entry, Form, Shape
from rowcodec.kernels.writer import Items, Order
from rowcodec.schema.primitives import Kind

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
_ANY_TYPE, _NO_TYPE = 0, NONE


def _distinct_type(form: Form) -> int:
    kind = form.plain_kind
    return id(_DISTINCT_TYPES[kind]) if kind in _DISTINCT_TYPES else _NO_TYPE


def set_elements(site: Site, value: Object, other: Label) -> Object:
    """A set as a list, held, if the writer can tell from their bytes that its elements differ."""
    other.jump_unless(has_type(value, set) | has_type(value, frozenset))
    if not site.form.bytes_decide:
        other.jump()
    with owning(new_reference(value)):
        if not cpython.readable().sets:
            return hold(site.context, made(site, call_library("PySequence_List", value)))
        items = made(site, call_library("PyList_New", value[cpython.SET_USED]))
        with released_on_failure(items):  # Making the list may have run a finalizer.
            site.require(size_of(items) == value[cpython.SET_USED], Reason.CHANGED)
        call(_copy_members, _copy_members, value, list_items(items))
        return hold(site.context, items)


def _copy_members(members: Object, items: Address) -> int:
    """Walk a set's table with no branch for each entry, since its gaps lie at random."""
    end = items + members[cpython.SET_USED] * WORD
    entry, item = Variable(members[cpython.SET_TABLE]), Variable(items)
    with loop() as full:
        full.jump_if(item.get() == end)
        item.get()[0] = key = entry.get()[0]
        is_kept = (key != 0) & (entry.get()[cpython.SET_ENTRY_HASH] != cpython.REMOVED_HASH)
        item.set(item.get() + is_kept.as_int() * WORD)
        entry.set(entry.get() + cpython.SET_ENTRY)
    with for_range(items, end, WORD) as each:
        new_reference(each[0])
    return 0


@contextmanager
def map_entries(site: Site, value: Object) -> Iterator[tuple[Items, Items]]:
    """Read from a private copy of the pairs, which no user code can change."""
    key_type, order = _distinct_type(site.child(0).form), Order.ANY
    if key_type == _NO_TYPE and site.form.bytes_decide and site.form.shape is Shape.MAP:
        key_type, order = _ANY_TYPE, Order.DISTINCT
    copy = checked(call(_copy_of, _copy_of, site.context.address, site.node, value, key_type))
    count, pairs = copy[0], copy + WORD

    def key(index: Int) -> Object:
        return pairs[index * (2 * WORD)]

    def labelled(index: Int) -> AbstractContextManager[None]:
        return on_failure(lambda: site.add_index(-new_reference(key(index))))

    with finally_(lambda: call(_free, _free, copy)):
        values = Items(count, lambda index: pairs[index * (2 * WORD) + WORD], label=labelled)
        yield Items(count, key, order=order), values


def _copy_of(context: Address, node: Int, entries: Object, key_type: Object) -> Address:
    site = site_at(context, node)
    copy = Variable(call(_copy_plain, _copy_plain, entries, key_type))
    with when(copy.get() == FAILED, rare=True):
        pairs = apply(site, Entry(site.entry).fallback, entries)
        site.require(has_type(pairs, list), Reason.CHANGED)
        copy.set(call(_copy_plain, _copy_plain, pairs, key_type))
        with when(copy.get() == FAILED):
            call_library("PyErr_NoMemory")
            site.fail(Reason.RAISED)
    return copy.get()


def _copy_plain(entries: Object, key_type: Object) -> Address:
    """A count, and then the pairs of a dict or a list, owned. No user code runs.

    Fails for what Python must look at: keys that could collide, and anything but pairs.
    """
    count = size_of(entries)
    copy = call_library("PyMem_Malloc", count * (2 * WORD) + WORD)
    failure().jump_if(copy == 0)
    cursor, copy[0] = scratch(WORD), 0
    cursor[0] = 0
    with on_failure(lambda: call(_free, _free, copy)), for_range(0, count) as index:
        pair = copy + WORD + index * (2 * WORD)
        with diverted(lambda: _read_pair(entries, index, pair), rare=False) as is_list:
            is_list.jump_if(has_type(entries, list))
            call_library("PyDict_Next", entries, cursor, pair, pair + WORD)
            failure().jump_unless(has_type(pair[0], key_type) | (key_type == _ANY_TYPE))
        new_reference(pair[0])
        new_reference(pair[WORD])
        copy[0] = index + 1
    return copy


def _read_pair(pairs: Object, index: Int, target: Address) -> None:
    pair = list_items(pairs)[index * WORD]
    failure().jump_unless(has_type(pair, tuple))
    failure().jump_if(size_of(pair) != 2)
    target[0], target[WORD] = tuple_items(pair)[0], tuple_items(pair)[WORD]


def _free(copy: Address) -> int:
    with for_range(0, copy[0] * 2) as index:
        release(copy[index * WORD + WORD])
    call_library("PyMem_Free", copy)
    return 0
