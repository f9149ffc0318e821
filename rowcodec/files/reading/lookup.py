"""Finding rows in mapped, uncompressed pages by machine code.

This is only a short cut. Whatever it cannot vouch for (an unchecked block, a bad offset, a row
that does not exist) it leaves to `Part`, which checks the block or words the error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rowcodec.files.format import BLOCK_SIZE, ROW_OFFSET, Integers
from rowcodec.files.reading.part import Part
from rowcodec.files.reading.sources import MappedSource
from rowcodec.jit.builtin import Binding, bound_data, lazy_builtin
from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import (
    FAILED,
    Variable,
    call_library,
    failure,
    for_range,
    leave,
    loop,
    on_failure,
)
from rowcodec.jit.memory import prefetch
from rowcodec.jit.pyobjects import NONE, Object, new_reference, release
from rowcodec.jit.records import Record, Word, address_of
from rowcodec.jit.values import WORD, Address, Int


class _Page(Record):
    first_row = Word()
    body = Word()
    trusted = Word()
    offset = Word()
    length = Word()
    """0 for a page that cannot be read in place."""
    version = Word()
    memory = Word()
    """The file's body as a memoryview."""


class _Header(Record):
    rows = Word()
    pages = Word()
    page_count = Word()
    openers = Word()
    """For each version, the function that takes a row's bytes; 0 until there is one."""


class Directory:
    """The pages of all the files of a snapshot."""

    def __init__(self, parts: Sequence[Part], versions: Sequence[Integers]) -> None:
        """`versions` numbers each part's layouts."""
        self._keep: list[object] = [parts]
        self._pages = _Page.table(sum(part.trailer.pages for part in parts))
        self._version_count = max((int(numbers.max()) + 1 for numbers in versions), default=0)
        first_page = first_row = 0
        for part, numbers in zip(parts, versions, strict=True):
            index, source = part.index, part.source
            pages = self._pages[first_page : first_page + part.trailer.pages]
            pages["first_row"] = index.first_rows[:-1] + first_row
            pages["version"] = numbers[index.layouts]
            if isinstance(source, MappedSource) and not part.compression:
                self._keep.append(memory := source.body.data)
                pages["body"], pages["trusted"] = map(address_of, (source.body, source.trusted))
                pages["offset"], pages["length"] = index.offsets, index.sizes
                pages["memory"] = id(memory)
            first_page += part.trailer.pages
            first_row += part.trailer.rows
        self.header = np.array([first_row, address_of(self._pages), first_page, 0])

    def locate(self, rows: Integers) -> Integers | None:
        """The start address, the end address and the version of each row, as three arrays."""
        found = np.empty((3, len(rows)), np.int64)
        arguments = address_of(self.header), address_of(rows), len(rows), address_of(found)
        return None if compiled(_locate_all, 4)(*arguments) == FAILED else found

    def shortcut(self) -> Shortcut:
        return Shortcut(self, self._version_count)


class Shortcut:
    """`open(row)` passes a row's bytes to the opener of its version, or else returns None."""

    def __init__(self, directory: Directory, version_count: int) -> None:
        self._addresses = np.zeros(version_count, np.int64)
        self._openers: dict[int, object] = {}
        header = np.append(directory.header[:-1], address_of(self._addresses))
        keep = directory, self._addresses, self._openers
        self.open: Callable[[object], Any] = lazy_builtin(
            "open", "", lambda: Binding(compiled(_open_row, 2), header, keep)
        )

    def install(self, version: int, opener: object) -> None:
        self._addresses[version] = id(self._openers.setdefault(version, opener))


def _page_of(directory: _Header, row: Int) -> _Page:
    failure().jump_unless(row.below(directory.rows))
    page, count = Variable(directory.pages), Variable(directory.page_count)
    with loop() as found:
        found.jump_if(count.get() == 1)
        half = count.get() >> 1
        middle = page.get() + half * _Page.size
        page.set((_Page(middle).first_row <= row).select(middle, page.get()))
        count.set(count.get() - half)
    return _Page(page.get())


def _entry(page: _Page, row: Int) -> Int:
    """Where the row's pair of offsets lies in its page."""
    return (row - page.first_row) * ROW_OFFSET.itemsize


def _trusted(page: _Page, start: Int, end: Int) -> Address:
    """The address of a range of a page, if it is one and has been checked."""
    failure().jump_unless(end.at_most(page.length) & (start <= end))
    first, stop = page.offset + start, page.offset + end + (BLOCK_SIZE - 1)
    with for_range(first // BLOCK_SIZE, stop // BLOCK_SIZE) as block:
        failure().jump_if((page.trusted + block).load(1) == 0)
    return page.body + first


def _row_range(page: _Page, row: Int) -> tuple[Address, Int]:
    entry, width = _entry(page, row), ROW_OFFSET.itemsize
    pair = _trusted(page, entry, entry + 2 * width)
    start, end = pair.load(width, signed=False), (pair + width).load(width, signed=False)
    return _trusted(page, start, end), end - start


def _prefetch_row(start: Address, size: Int) -> None:
    for offset in 0, size >> 1, size - 1:
        prefetch(start + offset, 0)


def _locate_all(directory: Address, rows: Address, count: Int, found: Address) -> int:
    starts, ends, versions = (found + count * (WORD * position) for position in range(3))
    # Two passes, so that the cache misses of all the rows overlap.
    with for_range(0, count * WORD, WORD) as at:
        page = _page_of(_Header(directory), rows[at])
        prefetch(page.body + page.offset + _entry(page, rows[at]), 0)
        versions[at] = page.address
    with for_range(0, count * WORD, WORD) as at:
        page = _Page(versions[at])
        start, size = _row_range(page, rows[at])
        _prefetch_row(start, size)
        starts[at], ends[at], versions[at] = start, start + size, page.version
    return 0


def _open_row(owner: Object, position: Object) -> Object:
    directory = _Header(bound_data(owner))
    row = call_library("PyNumber_AsSsize_t", position, 0)

    def give_up() -> None:
        call_library("PyErr_Clear")
        leave(new_reference(NONE))

    with on_failure(give_up):
        page = _page_of(directory, row)
        start, size = _row_range(page, row)
        _prefetch_row(start, size)
        opener = directory.openers[page.version * WORD]
        failure().jump_if(opener == 0)
        first = start - page.body
        data = call_library("PySequence_GetSlice", page.memory, first, first + size)
        failure().jump_if(data == 0)
    result = call_library("PyObject_CallOneArg", opener, data)
    release(data)
    return result
