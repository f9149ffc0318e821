"""Staged Python objects: references, containers and buffers. An object is its address."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from rowcodec.jit import cpython
from rowcodec.jit.flow import (
    Label,
    Variable,
    block,
    c_int,
    call_library,
    diverted,
    finally_,
    on_failure,
    scratch,
    when,
)
from rowcodec.jit.memory import Span
from rowcodec.jit.values import WORD, Address, Bool, Int, Operand, lift

Object = Int
NONE = id(None)
"""Only objects that outlive all code may be compiled in by their address."""

_COUNT_WIDTH = 4 if cpython.HAS_IMMORTALS else WORD


def has_type(value: Object, cls: type | Object) -> Bool:
    return value[cpython.TYPE] == (cls if isinstance(cls, Int) else id(cls))


def size_of(value: Object) -> Int:
    return value[cpython.SIZE]


def new_reference(value: Operand) -> Object:
    value = lift(value)
    count = value.load(_COUNT_WIDTH)
    value.store(count + ((count >= 0).as_int() if cpython.HAS_IMMORTALS else 1), _COUNT_WIDTH)
    return value


def release(value: Object) -> None:
    count = value.load(_COUNT_WIDTH)
    with block() as done:
        if cpython.HAS_IMMORTALS:
            done.jump_if(count < 0)
        value.store(count - 1, _COUNT_WIDTH)
        with when(count == 1, rare=True):
            call_library("_Py_Dealloc", value)


def release_if_any(value: Object) -> None:
    with when(value != 0, rare=True):
        call_library("Py_DecRef", value)


def release_none() -> None:
    if not cpython.HAS_IMMORTALS:
        lift(NONE)[0] -= 1


def released_on_failure(value: Object) -> AbstractContextManager[None]:
    return on_failure(lambda: call_library("Py_DecRef", value))


@contextmanager
def owning(value: Object) -> Iterator[None]:
    """Release a reference however the block ends."""
    with released_on_failure(value):
        yield
    release(value)


@contextmanager
def hidden(container: Object, track: bool = True) -> Iterator[None]:
    """Own a new container, and keep it from the collector and `gc.get_objects` until it is full."""
    call_library("PyObject_GC_UnTrack", container)
    with released_on_failure(container):
        yield
    if track:
        call_library("PyObject_GC_Track", container)


def tuple_items(value: Object) -> Address:
    return value + cpython.TUPLE_ITEMS


def list_items(value: Object) -> Address:
    return value[cpython.LIST_ITEMS]


def bytes_of(value: Object) -> Span:
    return Span(value + cpython.BYTES_DATA, size_of(value))


def truncate_bytes(value: Object, size: Int) -> None:
    """Shorten a new bytes object, and let it keep its memory."""
    value[cpython.SIZE] = size
    (bytes_of(value).start + size).store(0, 1)


def memoryview_bytes(value: Object) -> Span:
    """The bytes of a contiguous memoryview."""
    buffer = value + cpython.MEMORYVIEW_BUFFER
    return Span(buffer[cpython.BUFFER_START], buffer[cpython.BUFFER_LENGTH])


def is_contiguous_memoryview(value: Object) -> Bool:
    buffer = value + cpython.MEMORYVIEW_BUFFER
    return c_int(call_library("PyBuffer_IsContiguous", buffer, ord("C"))) != 0


def dict_entries(mapping: Object) -> Address:
    """The key and value pairs of a dict whose keys are all strings."""
    keys = mapping[cpython.DICT_KEYS]
    index_bits = (keys + cpython.KEYS_INDEX_BITS).load(1, signed=False)
    return keys + (1 << index_bits) + cpython.KEYS_INDEX


def dict_item_at(mapping: Object, position: Int, unknown: Label) -> tuple[Object, Object]:
    """The key and value that were inserted at `position`, borrowed."""
    if not cpython.readable().dicts:
        unknown.jump()
    keys, shared = mapping[cpython.DICT_KEYS], mapping[cpython.DICT_VALUES]
    unknown.jump_if((keys + cpython.KEYS_KIND).load(1) == 0)
    unknown.jump_unless(position < keys[cpython.KEYS_COUNT])
    entry = dict_entries(mapping) + position * cpython.DICT_ENTRY
    value = Variable(entry[WORD])
    with when(shared != 0):
        if cpython.SHARED_VALUES:  # these begin with their capacity
            unknown.jump_unless(position < shared.load(1, signed=False))
        value.set(shared[position * WORD + cpython.SHARED_VALUES])
    unknown.jump_if(value.get() == 0)
    return entry[0], value.get()


@contextmanager
def exported(value: Object, flags: int, refused: Label) -> Iterator[Address]:
    """Yield the object's `Py_buffer`. At `refused`, an exception is set."""
    buffer = scratch(cpython.BUFFER_RECORD)
    refused.jump_if(c_int(call_library("PyObject_GetBuffer", value, buffer, flags)) != 0)
    with finally_(lambda: call_library("PyBuffer_Release", buffer)):
        yield buffer


@contextmanager
def borrowed_bytes(value: Object, refused: Label) -> Iterator[Span]:
    """Yield the bytes of any contiguous buffer. At `refused`, an exception is set."""
    buffer, start, size = scratch(cpython.BUFFER_RECORD), Variable(), Variable()
    is_exported = ~has_type(value, bytes)

    def export() -> None:
        refused.jump_if(c_int(call_library("PyObject_GetBuffer", value, buffer, 0)) != 0)
        start.set(buffer[cpython.BUFFER_START])
        size.set(buffer[cpython.BUFFER_LENGTH])

    def end_export() -> None:
        with when(is_exported):
            call_library("PyBuffer_Release", buffer)

    with diverted(export, rare=False) as other:
        other.jump_if(is_exported)
        start.set(bytes_of(value).start)
        size.set(size_of(value))
    with finally_(end_export):
        yield Span(start.get(), size.get())


def take_exception() -> Object:
    """Clear the pending exception and return it, owned; or a new reference to None."""
    parts = scratch(3 * WORD)
    for name in "PyErr_Fetch", "PyErr_NormalizeException":
        call_library(name, parts, parts + WORD, parts + 2 * WORD)
    kind, error, traceback = parts[0], parts[WORD], parts[2 * WORD]
    with when(traceback != 0):
        call_library("PyException_SetTraceback", error, traceback)
    release_if_any(kind)
    release_if_any(traceback)
    with when(error == 0):
        parts[WORD] = new_reference(NONE)
    return parts[WORD]


def call_python(function: Object, *arguments: Operand) -> Object:
    """The result, owned; or 0 with an exception set."""
    stack = scratch(WORD * len(arguments))
    for index, argument in enumerate(arguments):
        stack[WORD * index] = argument
    return call_library("PyObject_Vectorcall", function, stack, len(arguments), 0)
