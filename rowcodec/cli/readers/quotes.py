"""Finds which bytes of a CSV block lie inside quotes, without parsing it."""

import enum

import numpy as np
from numpy.typing import NDArray

from rowcodec.cli.readers.blocks import after_last_line
from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import Variable, for_range
from rowcodec.jit.memory import BLOCK, Span, lane_bits
from rowcodec.jit.records import address_of
from rowcodec.jit.short import load_block
from rowcodec.jit.values import Address, Int, lift, minimum

_QUOTE = ord('"')
_NONE = np.empty(0, np.intp)


def _is_among(marks: str, data: NDArray[np.uint8], at: NDArray[np.intp]) -> NDArray[np.bool]:
    """Whether each of the ascending positions holds a mark or a line end, or is past an end."""
    table = np.zeros(256, bool)
    table[list(f"{marks}\r\n".encode())] = True
    found = table.take(data.take(at, mode="clip"))
    found[: at.searchsorted(0)] = found[at.searchsorted(len(data)) :] = True
    return found


def quoted_spans(block: bytearray, delimiter: str) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The start and end of each quoted field. The last lacks an end if it is still open.

    A run of quotes with an even length changes nothing. An odd run closes an open field; otherwise
    it opens one if it starts a field, and is mere text, as in `5" nail`, if it does not.
    """
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    if not len(quotes):
        return _NONE, _NONE
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    lengths = np.diff(firsts, append=len(quotes))
    starts = quotes[firsts]
    odd = (lengths & 1).astype(bool)
    at_field = _is_among(delimiter, data, starts - 1)
    toggles = np.cumsum(odd & at_field)
    at_last_reset = np.maximum.accumulate(toggles * (odd & ~at_field))
    open_after = ((toggles - at_last_reset) & 1).astype(bool)
    open_before = np.concatenate([[False], open_after[:-1]])
    opens = at_field & ~open_before
    closes = (open_before | opens) & ~open_after
    return starts[opens], (starts + lengths)[closes]


class Oddity(enum.IntFlag):
    QUOTES = enum.auto()
    """They do not just open and close in turn, each beside a delimiter, a line end or another."""
    APOSTROPHES = enum.auto()
    NOT_ASCII = enum.auto()
    GAPS = enum.auto()
    """A delimiter with nothing before it or after it, in quotes or not."""


def oddities(block: bytearray, delimiter: str) -> Oddity:
    """What a block holds that needs a closer look, found in one pass."""
    data = np.frombuffer(block, np.uint8)
    return Oddity(compiled(_find_oddities, 2, ord(delimiter))(address_of(data), len(data)))


def _find_oddities(delimiter: int, start: Address, size: Int) -> Int:
    apostrophes, high_bits = Variable(0), Variable(0)
    gaps, after_end, after_delimiter = Variable(0), Variable(1), Variable(0)
    wrong, inside, after_mark, after_close = Variable(0), Variable(0), Variable(1), Variable(0)
    with for_range(0, size, BLOCK) as offset:
        count = minimum(size - offset, BLOCK)
        vector = load_block(Span(start + offset, size - offset))
        apostrophes.set(apostrophes.get() | lane_bits(vector.equals(ord("'"))))
        high_bits.set(high_bits.get() | vector.high_bits())
        quotes = lane_bits(vector.equals(_QUOTE))
        delimiters = lane_bits(vector.equals(delimiter))
        line_ends = lane_bits(vector.equals(ord("\r")) | vector.equals(ord("\n")))
        ends = delimiters | line_ends | (count < BLOCK).select(-1 << count, 0)
        gaps.set(gaps.get() | delimiters & (ends << 1 | after_end.get()))
        gaps.set(gaps.get() | ends & (delimiters << 1 | after_delimiter.get()))
        after_end.set(ends >> BLOCK - 1)
        after_delimiter.set(delimiters >> BLOCK - 1)
        marks, is_open = quotes | ends, quotes
        for distance in 1, 2, 4, 8, 16, 32:  # until each bit is the parity of those up to it
            is_open ^= is_open << distance
        is_open ^= -inside.get()
        opening, closing = quotes & is_open, quotes & (is_open ^ -1)
        wrong.set(wrong.get() | opening & ((marks << 1 | after_mark.get()) ^ -1))
        wrong.set(wrong.get() | (closing << 1 | after_close.get()) & (marks ^ -1))
        for carry, bits in (inside, is_open), (after_mark, marks), (after_close, closing):
            carry.set(bits >> BLOCK - 1)
    odd_quotes, any_gaps = wrong.get() | inside.get(), gaps.get() | after_delimiter.get()
    found = zip(Oddity, (odd_quotes, apostrophes.get(), high_bits.get(), any_gaps), strict=True)
    return sum(((bits != 0).as_int() * oddity.value for oddity, bits in found), lift(0))


def first_bad_quote(block: bytearray, delimiter: str) -> int | None:
    """The start of the first quoted field that is never closed, or has text after its quote."""
    data = np.frombuffer(block, np.uint8)
    starts, ends = quoted_spans(block, delimiter)
    bad = np.flatnonzero(~_is_among(delimiter, data, ends))
    index = bad[0] if len(bad) else len(ends)
    return int(starts[index]) if index < len(starts) else None


def after_last_record(block: bytearray, delimiter: str) -> int:
    """The position after the last line end that is not inside quotes, or 0."""
    end = after_last_line(block)
    last = block.rfind(b'"', 0, end)
    # A lone quote in mid-field leaves no field open, and that is how most blocks end.
    if last < 0 or (last > 0 and block[last - 1] not in f'"\r\n{delimiter}'.encode()):
        return end
    starts, ends = quoted_spans(block[:end], delimiter)
    while end and (count := np.searchsorted(starts, end)):
        if count <= len(ends) and ends[count - 1] < end:
            break
        end = after_last_line(block, int(starts[count - 1]) + 1)
    return end
