"""A page: the offsets of its rows, then the rows, all optionally compressed."""

from __future__ import annotations

import struct
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rowcodec.files.format import (
    MAX_COMPRESSION_RATIO,
    ROW_OFFSET,
    Bytes,
    Compression,
    Integers,
)
from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import Variable, for_range, leave, when
from rowcodec.jit.records import address_of
from rowcodec.jit.values import WORD, Address, Int
from rowcodec.layout.frames import round_up

PAGE_BYTES = 2**20
"""A page ends with the row that takes it past this size."""

_SKIPPABLE_FRAME = struct.Struct("<II")
_SKIPPABLE_MAGIC = 0x184D2A50


class Page(NamedTuple):
    pieces: list[memoryview]
    raw_size: int
    rows: int


def page_bounds(offsets: Integers, page_rows: int) -> Integers:
    """The first row of each page, and then the number of rows."""
    bounds, count = [0], len(offsets) - 1
    while (first := bounds[-1]) < count:
        full = int(offsets.searchsorted(offsets[first] + PAGE_BYTES))
        bounds.append(min(first + page_rows, full, count))
    return np.array(bounds)


def build_page(data: memoryview, offsets: Integers, compression: Compression) -> Page:
    """The page of the rows that `offsets` mark out in `data`."""
    head = np.zeros(round_up(len(offsets), 2), ROW_OFFSET)
    np.add(offsets, head.nbytes - offsets[0], head[: len(offsets)], casting="unsafe")
    pieces = [head.data.cast("B"), data[offsets[0] : offsets[-1]]]
    raw_size = sum(map(len, pieces))
    if compression:
        pieces = [memoryview(_compress(b"".join(pieces), compression))]
    return Page(pieces, raw_size, len(offsets) - 1)


def _compress(raw: bytes, compression: str) -> bytes:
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
