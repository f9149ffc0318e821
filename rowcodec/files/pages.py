"""A page: the offsets of its rows, then the rows, all optionally compressed."""

from __future__ import annotations

import struct
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.files.format import (
    MAX_COMPRESSION_RATIO,
    PAGE_ENTRY,
    ROW_OFFSET,
    Bytes,
    Compression,
    Integers,
)
from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import Variable, for_range, leave, when
from rowcodec.jit.memory import Span, copy
from rowcodec.jit.records import address_of
from rowcodec.jit.values import WORD, Address, Int
from rowcodec.layout.frames import Count, round_up

PAGE_BYTES = 2**20
"""A page ends with the row that takes it past this size."""

_SKIPPABLE_FRAME = struct.Struct("<II")
_SKIPPABLE_MAGIC = 0x184D2A50


class Pages(NamedTuple):
    data: Bytes
    entries: NDArray[np.void]
    """Their part of the page table, with offsets that count from `data`."""


def page_bounds(offsets: Integers, page_rows: int) -> Integers:
    """The first row of each page, and then the number of rows."""
    bounds, count = [0], len(offsets) - 1
    while (first := bounds[-1]) < count:
        full = int(offsets.searchsorted(offsets[first] + PAGE_BYTES))
        bounds.append(min(first + page_rows, full, count))
    return np.array(bounds)


def build_pages(rows: int, offsets: Integers, bounds: Integers, compression: Compression) -> Pages:
    """Row i starts at `rows + offsets[i]`, and page p has the rows bounds[p] to bounds[p + 1]."""
    entries, counts = np.zeros(len(bounds) - 1, PAGE_ENTRY), np.diff(bounds)
    sizes = raw_sizes = _head_size(counts) + np.diff(offsets[bounds])
    places = _places(sizes)
    data = np.frombuffer(pa.allocate_buffer(places[-1]), np.uint8)
    tables = address_of(data), address_of(places), address_of(offsets), address_of(bounds)
    compiled(_fill_pages, 6)(*tables, len(entries), rows)
    if compression:
        spans = zip(places, raw_sizes, strict=False)
        packed = [_compress(data[at : at + size].data, compression) for at, size in spans]
        sizes = np.array(list(map(len, packed)))
        places = _places(sizes)
        data = np.frombuffer(b"".join(page + bytes(-len(page) % WORD) for page in packed), np.uint8)
    entries["offset"], entries["rows"] = places[:-1], counts
    entries["size"], entries["raw_size"] = sizes, raw_sizes
    return Pages(data, entries)


def _head_size(rows: Count) -> Count:
    return round_up((rows + 1) * ROW_OFFSET.itemsize)  # type: ignore[no-any-return]


def _places(sizes: Integers) -> Integers:
    return np.append(0, round_up(sizes).cumsum())


def _fill_pages(
    target: Address, places: Address, offsets: Address, bounds: Address, count: Int, rows: Address
) -> int:
    width = ROW_OFFSET.itemsize
    with for_range(0, count * WORD, WORD) as at:
        page, first, stop = target + places[at], bounds[at], bounds[at + WORD]
        head_size, start = _head_size(stop - first), offsets[first * WORD]
        page[head_size - WORD] = target[places[at + WORD] - WORD] = 0  # the padding
        with for_range(first, stop + 1) as row:
            (page + (row - first) * width).store(offsets[row * WORD] - start + head_size, width)
        copy(page + head_size, Span(rows + start, offsets[stop * WORD] - start))
    return 0


def _compress(raw: memoryview, compression: str) -> bytes:
    packed: bytes = pa.compress(raw, compression, asbytes=True)
    shortfall = -(-len(raw) // MAX_COMPRESSION_RATIO) - len(packed)
    if shortfall > 0:
        # Readers refuse a page that expands further. Both formats skip a frame like this one.
        packed += _SKIPPABLE_FRAME.pack(_SKIPPABLE_MAGIC, shortfall) + bytes(shortfall)
    return packed


def decompress_into(raw: Bytes, packed: Bytes, compression: str) -> bool:
    """Fill `raw`, and tell whether `packed` held exactly that much."""
    try:
        with pa.CompressedInputStream(pa.BufferReader(packed.data), compression) as stream:
            return stream.readinto(raw.data) == len(raw) and not stream.read(1)
    except (OSError, pa.ArrowInvalid):
        return False


def row_ranges(
    memory: Bytes, places: Integers, counts: Integers, sizes: Integers
) -> Integers | int:
    """The starts and the ends of the rows of pages in `memory`; or which page has bad offsets."""
    pages = np.array([places, counts, sizes]).T.copy()
    ranges = np.empty((2, counts.sum()), np.int64)
    arguments = address_of(memory), address_of(pages), len(pages), *map(address_of, ranges)
    sound = compiled(_find_rows, 5)(*arguments)
    return ranges if sound == len(pages) else sound


def _find_rows(memory: Address, pages: Address, count: Int, starts: Address, ends: Address) -> Int:
    done, width = Variable(0), ROW_OFFSET.itemsize
    with for_range(0, count) as number:
        place, rows, size = (pages[(3 * number + member) * WORD] for member in range(3))
        start, first = Variable((memory + place).load(width, signed=False)), done.get()
        with for_range(0, rows) as row:
            end = (memory + place + (row + 1) * width).load(width, signed=False)
            with when((end < start.get()) | (end > size), rare=True):
                leave(number)
            starts[(first + row) * WORD], ends[(first + row) * WORD] = (
                place + start.get(),
                place + end,
            )
            start.set(end)
        done.set(first + rows)
    return count
