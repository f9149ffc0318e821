"""Reading and making Python's strings. A maker behaves as those of `pyscalars` do."""

from __future__ import annotations

from rowcodec.jit import cpython
from rowcodec.jit.cpython import readable
from rowcodec.jit.flow import Label, block, call, call_library, diverted, leave, when
from rowcodec.jit.memory import CHUNK, Span, Vector
from rowcodec.jit.pyobjects import (
    Object,
    new_reference,
    release,
    size_of,
    tuple_items,
)
from rowcodec.jit.short import LONGEST, in_pieces
from rowcodec.jit.text import copy_ascii
from rowcodec.jit.values import WORD, Address, Bool, Int, lift

_LETTERS = tuple(map(chr, range(128)))


def is_ascii(text: Object) -> Bool:
    """Whether a str keeps ASCII bytes where `ascii_bytes` looks."""
    if not readable().strings:
        return lift(0) != 0
    state = (text + cpython.STR_STATE).load(1)
    return state & cpython.COMPACT_ASCII == cpython.COMPACT_ASCII


def ascii_bytes(text: Object) -> Span:
    return Span(text + cpython.ASCII_DATA, size_of(text))


def is_same_short_ascii(text: Object, other: Object, unknown: Label) -> Bool:
    """Each is read as the vector that ends with it, which starts inside its own header."""
    size = size_of(text)
    unknown.jump_unless(is_ascii(text) & is_ascii(other) & (size == size_of(other)))
    unknown.jump_if(size > CHUNK)
    first, second = (Vector.load(ascii_bytes(each).start + size - CHUNK) for each in (text, other))
    return first.differences(second) >> CHUNK - size == 0


def make_str(data: Span) -> Object:
    return call(_make_str, _make_str, data.start, data.size)


def _make_str(start: Address, size: Int) -> Object:
    with block() as other:
        other.jump_if(size == 0 if readable().strings else size >= 0)
        with when(size == 1):
            other.jump_if((letter := start.load(1)) < 0)
            leave(new_reference(tuple_items(lift(id(_LETTERS)))[letter * WORD]))
        for pieces in in_pieces(Span(start, size)):
            other.jump_if(pieces.high_bits() != 0)
            pieces.store(ascii_bytes(text := _new_ascii(size)).start)
            leave(text)
        # Text that is not ASCII mostly shows it at once.
        other.jump_if(Vector.load(start, LONGEST).high_bits() != 0)
        text = _new_ascii(size)
        with diverted(lambda: release(text)) as not_ascii:
            copy_ascii(ascii_bytes(text).start, Span(start, size), not_ascii)
            leave(text)
    return call_library("PyUnicode_DecodeUTF8", start, size, 0)


def _new_ascii(size: Int) -> Object:
    text = call_library("PyUnicode_New", size, 127)
    with when(text == 0, rare=True):
        leave(0)
    return text
