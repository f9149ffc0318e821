"""One open row file: its index, and where each of its rows lies."""

from __future__ import annotations

import struct
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.errors import DecodeError, SchemaError
from rowcodec.files.format import (
    COMPRESSIONS,
    MAGIC,
    MAX_COMPRESSION_RATIO,
    MAX_PAGE_ROWS,
    PAGE_ENTRY,
    ROW_OFFSET,
    Bytes,
    Footer,
    Integers,
    damaged,
)
from rowcodec.files.locations import Location
from rowcodec.files.pages import decompress_into, row_ranges
from rowcodec.files.reading.memo import Memo
from rowcodec.files.reading.sources import open_source
from rowcodec.files.reading.stored_schema import read_schema
from rowcodec.files.statistics import entry_type, key_width
from rowcodec.jit.cpython import require_supported_platform
from rowcodec.jit.records import address_of
from rowcodec.kernels.rows import Rows
from rowcodec.schema.from_arrow import root_from_arrow
from rowcodec.schema.tree import MAX_ROW_SIZE, Field, List, Map, Scalar

_OFFSET_PAIR = struct.Struct("<II")
_CACHED_SCHEMAS = 32


class Index(NamedTuple):
    """The page table, as an array for each member."""

    offsets: Integers
    sizes: Integers
    raw_sizes: Integers
    rows: Integers
    layouts: Integers
    first_rows: Integers
    """One more than there are pages."""


class Located(NamedTuple):
    """Rows as ranges of checked memory."""

    memory: Bytes
    starts: Integers
    ends: Integers

    def rows(self, first_row: int) -> Rows:
        memory, starts, ends = self
        return Rows(address_of(memory), len(memory), starts, ends, None, None, memory, first_row)


@lru_cache(_CACHED_SCHEMAS)
def _tree_of(message: bytes) -> Field:
    return root_from_arrow(read_schema(message))


@lru_cache(_CACHED_SCHEMAS)
def _entry_places(root: Field) -> tuple[dict[str, tuple[Field, int]], int]:
    """Each column with the size of one page's statistics before it, and the size of them all."""
    places, size = {}, 0
    for field in root.children:
        places[field.name] = field, size
        size += entry_type(key_width(field)).itemsize
    return places, size


def _growth(field: Field) -> int:
    if isinstance(field.type, Scalar):
        if field.type.known is not None:
            return max(map(len, field.type.known))
        return field.type.primitive.width if field.type.narrowed else 0
    inner = sum(map(_growth, field.children))
    # Arrow gives even a null all the elements of a fixed-size list.
    size = field.type.size if isinstance(field.type, List) else None
    return inner if size is None else min(size * (inner + field.nullable), MAX_ROW_SIZE)


def _growth_per_byte(field: Field) -> int:
    """The same for lists and maps of any length, where one byte can be an element."""
    is_repeated = isinstance(field.type, List | Map) and getattr(field.type, "size", None) is None
    own = _growth(field) if is_repeated else 0
    return max([own, *map(_growth_per_byte, field.children)])


@lru_cache(_CACHED_SCHEMAS)
def _root_growth(root: Field) -> tuple[int, int]:
    return _growth(root), _growth_per_byte(root)


class Part:
    def __init__(self, location: Location, verify: bool) -> None:
        require_supported_platform()
        self.location = location
        self.source = open_source(location, verify)
        self.name, self.trailer = self.source.name, self.source.trailer
        self.compression = COMPRESSIONS[self.trailer.compression]
        footer = self.source.read(self.trailer.footer_start, self.trailer.body_size)
        self.footer = Footer.parse(footer.data, self.name)
        self.root = self._parse(self.footer.schema)
        self._memo = Memo()
        self._last_page: tuple[int, Bytes] | None = None

    def _parse(self, message: bytes) -> Field:
        try:
            return _tree_of(message)
        except (SchemaError, UnicodeDecodeError) as error:
            raise damaged(self.name, f"its schema is not valid: {error}") from None

    def layout(self, number: int) -> Field:
        """The tree of the rows in pages of one layout."""

        def parse() -> Field:
            stored = self._parse(self.footer.layouts[number])
            if stored.arrow.type != self.root.arrow.type:
                raise damaged(self.name, f"layout {number} does not match its schema")
            return stored

        return self._memo.get(number, parse)

    @property
    def index(self) -> Index:
        return self._memo.get("index", self._read_index)

    def _read_index(self) -> Index:
        trailer = self.trailer
        entries = self.source.read(trailer.index_start, trailer.statistics_start).view(PAGE_ENTRY)
        offsets, sizes, raw_sizes, rows, layouts = (
            entries[name].astype(np.int64) for name in PAGE_ENTRY.names or ()
        )
        first_rows = np.append(0, rows.cumsum())
        room = np.append(offsets[1:], trailer.index_start) - offsets
        expansion = MAX_COMPRESSION_RATIO if self.compression else 1
        for wrong, problem in (
            ((offsets < len(MAGIC)) | (offsets > trailer.index_start), "lies outside the file"),
            (sizes > room, "runs into what follows it"),
            ((rows == 0) | (rows > MAX_PAGE_ROWS), "has an impossible number of rows"),
            (raw_sizes < (rows + 1) * ROW_OFFSET.itemsize, "is too small for its rows"),
            (raw_sizes > sizes * expansion, "claims more bytes than it can hold"),
            ((raw_sizes != sizes) & (expansion == 1), "has two sizes"),
            (layouts >= len(self.footer.layouts), "has an unknown layout"),
        ):
            if wrong.any():
                raise damaged(self.name, f"page {wrong.argmax()} {problem}")
        if first_rows[-1] != trailer.rows:
            raise damaged(self.name, f"it claims {trailer.rows} rows and holds {first_rows[-1]}")
        return Index(offsets, sizes, raw_sizes, rows, layouts, first_rows)

    def statistics(self, name: str) -> tuple[Field, NDArray[np.void]]:
        """A column and its entry for each page."""
        field, before = self._statistics_places()[name]
        kind, pages = entry_type(key_width(field)), self.trailer.pages
        start = self.trailer.statistics_start + pages * before
        end = start + pages * kind.itemsize
        return field, self._memo.get(field, lambda: self.source.read(start, end).view(kind))

    def _statistics_places(self) -> dict[str, tuple[Field, int]]:
        places, size = _entry_places(self.root)
        if self.trailer.statistics_start + self.trailer.pages * size != self.trailer.footer_start:
            raise damaged(self.name, "its statistics do not match its schema")
        return places

    def growth(self, layout: int) -> tuple[int, int]:
        """About how many bytes decoding can add in this layout: for a row, and for a byte."""
        return _root_growth(self.layout(layout))

    def verify_index(self) -> None:
        self._statistics_places()
        for number in range(len(self.footer.layouts)):
            self.layout(number)

    def pages_of(self, rows: Integers) -> Integers:
        return self.index.first_rows.searchsorted(rows, "right") - 1

    def row(self, row: int) -> tuple[int, memoryview]:
        """One row's layout and bytes."""
        index = self.index
        page = bisect_right(index.first_rows.data, row) - 1
        entry = (row - index.first_rows.item(page)) * ROW_OFFSET.itemsize
        start, end = _OFFSET_PAIR.unpack(self._read_page(page, entry, entry + _OFFSET_PAIR.size))
        if not start <= end <= index.raw_sizes.item(page):
            raise self._bad_offsets(page)
        return index.layouts.item(page), self._read_page(page, start, end)

    def _read_page(self, page: int, start: int, end: int) -> memoryview:
        if not self.compression:
            offset = self.index.offsets.item(page)
            return self.source.read(offset + start, offset + end).data
        last = self._last_page
        if last is None or last[0] != page:
            last = self._last_page = page, self._load_pages(np.array([page]))[0]
        return last[1].data[start:end].toreadonly()

    def locate(self, rows: Integers) -> Located:
        """Rows in any order, at a cost in proportion to their number."""
        index, pages = self.index, self.pages_of(rows)
        positions = rows - index.first_rows[pages]
        if self.compression:
            return self._extract(pages, positions)
        offsets = index.offsets[pages]
        entries = offsets + positions * ROW_OFFSET.itemsize
        memory, at = self.source.load(entries, entries + _OFFSET_PAIR.size)
        count = len(memory) - _OFFSET_PAIR.size + 1
        pairs = np.ndarray((count, 2), ROW_OFFSET, memory, strides=(1, ROW_OFFSET.itemsize))
        starts, ends = pairs[at].astype(np.int64).T
        wrong = (starts > ends) | (ends > index.sizes[pages])
        if wrong.any():
            raise self._bad_offsets(pages[wrong.argmax()])
        memory, at = self.source.load(offsets + starts, offsets + ends)
        return Located(memory, at, at + (ends - starts))

    def _extract(self, pages: Integers, positions: Integers) -> Located:
        """Copy rows out of compressed pages, holding one page at a time."""
        order = pages.argsort(kind="stable")
        copies: list[bytes] = []
        for group in np.split(order, np.flatnonzero(np.diff(pages[order])) + 1):
            memory, starts, ends = self.locate_pages(pages[group[:1]])
            page, picked = memory.data, positions[group]
            ranges = zip(starts[picked].tolist(), ends[picked].tolist(), strict=True)
            copies += [bytes(page[start:end]) for start, end in ranges]
        bounds = np.cumsum([0, *map(len, copies)])
        starts, ends = np.empty((2, len(order)), np.int64)
        starts[order], ends[order] = bounds[:-1], bounds[1:]
        return Located(np.frombuffer(b"".join(copies), np.uint8), starts, ends)

    def locate_pages(self, pages: Integers) -> Located:
        """Every row of these pages."""
        memory, places = self._load_pages(pages)
        ranges = row_ranges(memory, places, self.index.rows[pages], self.index.raw_sizes[pages])
        if isinstance(ranges, int):
            raise self._bad_offsets(pages[ranges])
        return Located(memory, *ranges)

    def _load_pages(self, pages: Integers) -> tuple[Bytes, Integers]:
        """Memory that holds these pages uncompressed, and where each starts in it."""
        index = self.index
        offsets, sizes, raw_sizes = index.offsets[pages], index.sizes[pages], index.raw_sizes[pages]
        stored, places = self.source.load(offsets, offsets + sizes)
        if not self.compression:
            return stored, places
        raw_places = raw_sizes.cumsum() - raw_sizes
        memory = np.frombuffer(pa.allocate_buffer(raw_sizes.sum()), np.uint8)
        for page, at, size, raw_at, raw_size in zip(
            pages, places, sizes, raw_places, raw_sizes, strict=True
        ):
            raw, packed = memory[raw_at : raw_at + raw_size], stored[at : at + size]
            if not decompress_into(raw, packed, self.compression):
                raise damaged(self.name, f"page {page} does not decompress to {raw_size} bytes")
        return memory, raw_places

    def _bad_offsets(self, page: int) -> DecodeError:
        return damaged(self.name, f"the row offsets of page {page} decrease or point outside it")
