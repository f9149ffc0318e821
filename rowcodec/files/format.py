"""The fixed parts of a row file: its trailer, its footer and the entries of its page table."""

from __future__ import annotations

import struct
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from rowcodec.errors import DecodeError
from rowcodec.schema.tree import LayoutName

Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Compression = Literal["zstd", "lz4"] | None

MAGIC = b"ROWCODEC"
FORMAT_VERSION = 1
ROW_LAYOUT: LayoutName = "compact"
COMPRESSIONS: tuple[Compression, ...] = (None, "zstd", "lz4")

BLOCK_SIZE = 4096
"""Bytes under one checksum. A lookup hashes whole blocks, so they are far smaller than pages."""
CHECKSUM = np.dtype("<u8")
ROW_OFFSET = np.dtype("<u4")
PAGE_ENTRY = np.dtype(
    [("offset", "<i8"), ("size", "<u4"), ("raw_size", "<u4"), ("rows", "<u4"), ("layout", "<u4")]
)

MAX_LAYOUTS = 8
MAX_PAGE_ROWS = 65_536
MAX_COMPRESSION_RATIO = 1024

_TRAILER = struct.Struct("<5qQ2I8s")
_LENGTH = struct.Struct("<Q")
TRAILER_SIZE = CHECKSUM.itemsize + _TRAILER.size


def damaged(name: str, problem: str) -> DecodeError:
    return DecodeError(f"{name} is damaged: {problem}. Restore it from a copy or write it again")


def block_count(size: int) -> int:
    return -(-size // BLOCK_SIZE)


class Trailer(NamedTuple):
    rows: int
    pages: int
    index_start: int
    footer_start: int
    body_size: int
    """Everything before the checksums."""
    identity: int
    """The hash of the blocks' hashes. It tells this file from one that took its place."""
    compression: int

    def pack(self) -> bytes:
        fields = _TRAILER.pack(*self, FORMAT_VERSION, MAGIC)
        return _LENGTH.pack(xxh3_64_intdigest(fields)) + fields

    @classmethod
    def parse(cls, tail: bytes, file_size: int, name: str) -> Self:
        if len(tail) != TRAILER_SIZE or not tail.endswith(MAGIC):
            raise DecodeError(
                f"{name} is not a row file, or was cut short: it does not end in {MAGIC.decode()}"
            )
        *fields, version, _ = _TRAILER.unpack_from(tail, _LENGTH.size)
        if version != FORMAT_VERSION:
            raise DecodeError(
                f"{name} has format version {version}, and this release reads version "
                f"{FORMAT_VERSION}: upgrade rowcodec, unless the file is damaged"
            )
        if _LENGTH.unpack_from(tail)[0] != xxh3_64_intdigest(tail[_LENGTH.size :]):
            raise damaged(name, "its trailer does not match its checksum")
        trailer = cls(*fields)
        trailer._check(file_size, name)
        return trailer

    def _check(self, file_size: int, name: str) -> None:
        size = self.body_size + block_count(self.body_size) * CHECKSUM.itemsize + TRAILER_SIZE
        if size != file_size:
            raise damaged(name, f"it should have {size} bytes, and has {file_size}")
        if not len(MAGIC) <= self.index_start <= self.statistics_start <= self.footer_start:
            raise damaged(name, f"its index of {self.pages} pages lies outside it")
        if self.footer_start > self.body_size:
            raise damaged(name, "its footer lies past its end")
        if not self.pages <= self.rows <= self.pages * MAX_PAGE_ROWS:
            raise damaged(name, f"it claims {self.rows} rows in {self.pages} pages")
        if self.compression >= len(COMPRESSIONS):
            raise damaged(name, f"it names the unknown compression {self.compression}")

    @property
    def statistics_start(self) -> int:
        return self.index_start + self.pages * PAGE_ENTRY.itemsize


class Footer(NamedTuple):
    key: bytes
    """What the file was appended to a dataset under, or empty."""
    schema: bytes
    layouts: tuple[bytes, ...]
    """The schema again for each way in which rows are stored, with its storage hints."""

    def pack(self) -> bytes:
        items = self.key, self.schema, *self.layouts
        return b"".join(_LENGTH.pack(len(item)) + item for item in items)

    @classmethod
    def parse(cls, data: memoryview, name: str) -> Self:
        items: list[bytes] = []
        while data:
            end = _LENGTH.size + int.from_bytes(data[: _LENGTH.size], "little")
            if end > len(data) or len(items) == 2 + MAX_LAYOUTS:
                raise damaged(name, "its footer is malformed")
            items.append(bytes(data[_LENGTH.size : end]))
            data = data[end:]
        if len(items) < 3:
            raise damaged(name, "its footer lacks a schema")
        return cls(items[0], items[1], tuple(items[2:]))
