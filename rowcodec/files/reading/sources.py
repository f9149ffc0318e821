"""A file's bytes, mapped or fetched by range, and checked before anything uses them."""

from __future__ import annotations

import errno
import os
import pickle
import stat
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from rowcodec.drivers.parallel import in_order
from rowcodec.errors import DecodeError
from rowcodec.files.checksums import hash_blocks
from rowcodec.files.format import (
    BLOCK_SIZE,
    CHECKSUM,
    TRAILER_SIZE,
    Bytes,
    Integers,
    Trailer,
    block_count,
    damaged,
)
from rowcodec.files.locations import Location

_MERGED_GAP_BLOCKS = 2
_CHECKSUMS_PER_FETCH = 512
_CONCURRENT_FETCHES = 8
_BYTES_PER_VERIFY_STEP = 2048 * BLOCK_SIZE


def open_source(location: Location, verify: bool) -> Source:
    return (MappedSource if location.filesystem is None else RangedSource)(location, verify)


def _merged(firsts: Integers, stops: Integers, gap: int = 0) -> tuple[Integers, Integers]:
    """Sorted ranges that cover the given ones, joining those at most `gap` apart."""
    order = np.argsort(firsts, kind="stable")
    firsts, stops = firsts[order], np.maximum.accumulate(stops[order])
    apart = firsts[1:] > stops[:-1] + gap
    return firsts[np.append(True, apart)], stops[np.append(apart, True)]


def _numbers_in(firsts: Integers, stops: Integers) -> Integers:
    """Every number of each range."""
    if len(firsts) == 1:
        return np.arange(firsts[0], stops[0])
    counts = stops - firsts
    numbers: Integers = np.repeat(stops - counts.cumsum(), counts) + np.arange(counts.sum())
    return numbers


def _block_ranges(starts: Integers, ends: Integers, gap: int = 0) -> tuple[Integers, Integers]:
    return _merged(starts // BLOCK_SIZE, -(-ends // BLOCK_SIZE), gap)


class Source(ABC):
    name: str
    trailer: Trailer

    @abstractmethod
    def load(self, starts: Integers, ends: Integers) -> tuple[Bytes, Integers]:
        """Memory that holds one or more ranges of the body, and where each starts in it."""

    @abstractmethod
    def read(self, start: int, end: int, recheck: bool = False) -> Bytes:
        """One range of the body."""

    def verify(self) -> None:
        """Check every block, whatever was checked before."""
        size = self.trailer.body_size
        for start in range(0, size, _BYTES_PER_VERIFY_STEP):
            self.read(start, min(start + _BYTES_PER_VERIFY_STEP, size), recheck=True)

    def _compare(self, blocks: Integers, hashes: Any, checksums: Any) -> None:
        wrong = blocks[hashes ^ checksums != self.trailer.identity]
        if len(wrong):
            raise self._mismatch(wrong[0])

    def _mismatch(self, block: int) -> DecodeError:
        start = block * BLOCK_SIZE
        return damaged(self.name, f"the block at byte {start} does not match its checksum")


class MappedSource(Source):
    """A local file. The mapping holds no descriptor, and lasts while anything refers to it."""

    def __init__(self, location: Location, verify: bool) -> None:
        self.name = location.path
        mode = os.stat(self.name).st_mode
        if stat.S_ISDIR(mode):
            raise IsADirectoryError(errno.EISDIR, "Open a folder with rowcodec.Dataset", self.name)
        if not stat.S_ISREG(mode):
            raise DecodeError(f"{self.name} is a pipe or a device, and not a row file")
        with pa.memory_map(os.fsencode(self.name)) as file:
            whole = np.frombuffer(file.read_buffer(), np.uint8)
        self.trailer = Trailer.parse(whole[-TRAILER_SIZE:].tobytes(), len(whole), self.name)
        self.body = whole[: self.trailer.body_size]
        self._checksums = whole[len(self.body) : -TRAILER_SIZE].view(CHECKSUM)
        self.trusted = (np.zeros if verify else np.ones)(len(self._checksums), np.bool_)
        """For each block, whether it needs no further check."""

    def load(self, starts: Integers, ends: Integers) -> tuple[Bytes, Integers]:
        if self.trusted[starts.min() // BLOCK_SIZE : block_count(ends.max())].all():
            return self.body, starts
        blocks = _numbers_in(*_block_ranges(starts, ends))
        blocks = blocks[~self.trusted[blocks]]
        hashes = hash_blocks(self.body, blocks)
        self._compare(blocks, hashes, self._checksums[blocks])
        self.trusted[blocks] = True
        return self.body, starts

    def read(self, start: int, end: int, recheck: bool = False) -> Bytes:
        # A single row's first touch comes this way, and NumPy would cost it more than the hash.
        for block in range(start // BLOCK_SIZE, block_count(end)):
            if recheck or not self.trusted[block]:
                data = self.body[block * BLOCK_SIZE : (block + 1) * BLOCK_SIZE]
                if (
                    xxh3_64_intdigest(data.data) ^ self._checksums.item(block)
                    != self.trailer.identity
                ):
                    raise self._mismatch(block)
                self.trusted[block] = True
        return self.body[start:end]


class RangedSource(Source):
    """A file on another file system. Nothing is kept but the checksums that were needed."""

    def __init__(self, location: Location, verify: bool) -> None:
        self.name = location.path
        self._filesystem, self._verify = location.filesystem, verify
        self._process = os.getpid()
        size, self._read_at = _connect(self._filesystem, self.name, self)
        tail = self._fetch([(max(size - TRAILER_SIZE, 0), size)])[0]
        self.trailer = Trailer.parse(bytes(tail), size, self.name)
        self._checksums = np.zeros(block_count(self.trailer.body_size), CHECKSUM)
        self._fetched = np.zeros(len(self._checksums) // _CHECKSUMS_PER_FETCH + 1, np.bool_)

    def load(
        self, starts: Integers, ends: Integers, recheck: bool = False
    ) -> tuple[Bytes, Integers]:
        firsts, stops = _block_ranges(starts, ends, _MERGED_GAP_BLOCKS)
        lows = firsts * BLOCK_SIZE
        highs = np.minimum(stops * BLOCK_SIZE, self.trailer.body_size)
        pieces = self._fetch(list(zip(lows.tolist(), highs.tolist(), strict=True)))
        memory = np.frombuffer(b"".join(pieces), np.uint8)
        if self._verify or recheck:
            blocks = _numbers_in(firsts, stops)
            self._compare(blocks, hash_blocks(memory), self._checksums_of(blocks, recheck))
        shifts = (highs - lows).cumsum() - highs
        return memory, starts + shifts[np.searchsorted(lows, starts, "right") - 1]

    def read(self, start: int, end: int, recheck: bool = False) -> Bytes:
        memory, (at,) = self.load(np.array([start]), np.array([end]), recheck)
        return memory[at : at + end - start]

    def _checksums_of(self, blocks: Integers, afresh: bool) -> Any:
        groups = np.unique(blocks // _CHECKSUMS_PER_FETCH)
        if not afresh:
            groups = groups[~self._fetched[groups]]
        if len(groups):
            table = self._checksums.view(np.uint8)
            bounds = (
                np.array(_merged(groups, groups + 1)) * _CHECKSUMS_PER_FETCH * CHECKSUM.itemsize
            )
            spans = np.minimum(bounds, len(table)).T
            pieces = self._fetch((spans + self.trailer.body_size).tolist())
            for (start, end), piece in zip(spans, pieces, strict=True):
                table[start:end] = np.frombuffer(piece, np.uint8)
            self._fetched[groups] = True
        return self._checksums[blocks]

    def _fetch(self, ranges: list[tuple[int, int]]) -> list[bytes]:
        if self._process != os.getpid():
            # A forked child must not share its parent's connections or file positions.
            filesystem = pickle.loads(pickle.dumps(self._filesystem))
            self._read_at, self._process = _connect(filesystem, self.name, self)[1], os.getpid()
        return list(in_order(self._fetch_one, ranges, _CONCURRENT_FETCHES))

    def _fetch_one(self, span: tuple[int, int]) -> bytes:
        start, end = span
        data = self._read_at(end - start, start) if start < end else b""
        if len(data) != end - start:
            raise DecodeError(
                f"{self.name}: asked for {end - start} bytes at {start} and got {len(data)}: "
                "the file has changed, or its server does not answer range requests"
            )
        return data


def _connect(filesystem: Any, path: str, owner: object) -> tuple[int, Callable[[int, int], bytes]]:
    """A file's size, and a thread-safe function from a count and an offset to those bytes."""
    from pyarrow.fs import FSSpecHandler

    handler: Any = getattr(filesystem, "handler", None)
    if type(handler) is not FSSpecHandler:
        file = filesystem.open_input_file(path)
        weakref.finalize(owner, file.close)
        return file.size(), file.read_at
    # Through pyarrow, fsspec would read megabytes ahead of every request.
    store = handler.fs
    options = {} if store.async_impl else {"cache_type": "none"}
    size = store.size(path)
    if size is None:
        raise DecodeError(f"{path}: its server gives no size, so it cannot be read by ranges")
    return size, lambda count, at: store.cat_file(path, start=at, end=at + count, **options)
