"""Cuts a text file into blocks of whole records, so that each core can parse one."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa

from rowcodec.cli.formats import compression_of
from rowcodec.cli.options import InputError

BLOCK_SIZE = 8 << 20
HEAD_SIZE = 64 << 10
MAX_RECORD = 256 << 20
_REUSED_MEMORY = 31 << 20
BOM = "\ufeff".encode()
_unfilled_bytearray = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyByteArray_FromStringAndSize", ctypes.pythonapi)
)


@attrs.frozen
class Block:
    data: bytearray
    lines_before: Callable[[], int]
    """Called only for a message, because counting lines costs a tenth of parsing them."""
    progress: float = 0.0
    """The share of the file that has been read."""

    def line_at(self, position: int) -> int:
        return self._lines_before(position) + 1

    def _lines_before(self, position: int) -> int:
        return self.lines_before() + _count_lines(self.data[:position])

    def head(self, cut: Callable[[bytearray], int]) -> "Block":
        """Its first few records. `cut` finds the end of the last whole one, or gives 0."""
        end = cut(self.data[: HEAD_SIZE // 2]) or len(self.data)
        return Block(self.data[:end], self.lines_before)

    def pieces(self, cut: Callable[[bytearray], int]) -> Iterator["Block"]:
        """The same records in small blocks."""
        start, size = 0, 4 * HEAD_SIZE
        while data := self.data[start : start + size]:
            end = cut(data) or (len(data) if len(data) < size else 0)
            if end:
                yield Block(data[:end], partial(self._lines_before, start))
            start, size = start + end, 4 * HEAD_SIZE if end else 2 * size

    def require_utf8(self) -> None:
        offsets = pa.py_buffer(np.array([0, len(self.data)], np.int32))
        try:
            pa.StringArray.from_buffers(1, offsets, pa.py_buffer(self.data)).validate(full=True)
        except pa.ArrowInvalid:
            self.text()

    def text(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            raise InputError(
                f"line {self.line_at(error.start)} is not UTF-8; "
                "give --encoding, such as --encoding cp1252 or --encoding utf-16"
            ) from None


def _count_lines(data: bytearray) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def block_size(columns: int) -> int:
    """Wide files get larger blocks, as each column of a block has a fixed cost."""
    return BLOCK_SIZE * min(columns // 512 + 1, 16)


def after_last_line(data: bytearray, end: int | None = None) -> int:
    """The position after the last line end before `end`, or 0. It never parts CR from LF."""
    end = len(data) if end is None else end
    return data.rfind(b"\n", 0, end) + 1 or data.rfind(b"\r", 0, max(end - 1, 0)) + 1


class TextFile:
    """A file's text as UTF-8, decompressed, with no byte order mark."""

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self._raw = pa.OSFile(str(path))
        stream = pa.input_stream(self._raw, compression=compression_of(path))
        self._stream = pa.transcoding_input_stream(stream, encoding, "utf-8")
        self._pending = bytearray()
        self._offset = 0
        self._read(len(BOM))
        self._pending = self._pending.removeprefix(BOM)

    def close(self) -> None:
        self._stream.close()

    def peek(self, lines: int) -> Block:
        """A sample of whole lines from the start, and no fewer than `lines`."""
        while self._read(max(HEAD_SIZE, len(self._pending))):
            held = len(self._pending)
            if held > MAX_RECORD or (held > HEAD_SIZE and _count_lines(self._pending) > lines):
                return Block(self._pending[: after_last_line(self._pending)], lambda: 0)
        return Block(self._pending.copy(), lambda: 0)

    def take(self, size: int) -> Block:
        """Pass over bytes that have been read."""
        data, self._pending = self._pending, self._pending[size:]
        del data[size:]
        lines_before = partial(self._lines_before, self._offset)
        self._offset += size
        return Block(data, lines_before, self._raw.tell() / self._raw.size())

    def blocks(self, size: int, cut: Callable[[bytearray], int]) -> Iterator[Block]:
        """The rest of the file. `cut` finds the end of the last whole record, or gives 0."""
        # Once it has freed this much, glibc reuses the blocks' memory and spares the page faults.
        np.empty(_REUSED_MEMORY, np.uint8)
        while self._read(max(self._tapered(size), len(self._pending))):
            while end := cut(self._pending):
                yield self.take(end)
            if len(self._pending) > MAX_RECORD:
                raise InputError(
                    f"the record at line {self._lines_before(self._offset) + 1} is over "
                    f"{MAX_RECORD >> 20} MiB; look there for a quote that is never closed"
                )
        if self._pending:
            yield self.take(len(self._pending))

    def _tapered(self, size: int) -> int:
        """Smaller blocks near the end, so that the cores finish together."""
        done = self._raw.tell()
        left = (self._raw.size() - done) * (self._offset + len(self._pending)) // max(done, 1)
        return int(min(max(left // (pa.cpu_count() + 1), size // 4), size))

    def _read(self, size: int) -> int:
        held = len(self._pending)
        data: bytearray = _unfilled_bytearray(None, held + size)
        data[:held] = self._pending
        try:
            with memoryview(data) as view:
                count: int = self._stream.readinto(view[held:])
        except UnicodeError as error:
            raise InputError(f"{error}; check --encoding") from None
        del data[held + count :]
        self._pending = data
        return count

    def _lines_before(self, offset: int) -> int:
        count = 0
        with closing(TextFile(self._path, self._encoding)) as file:
            for block in file.blocks(1 << 20, after_last_line):
                count += _count_lines(block.data[:offset])
                if (offset := offset - len(block.data)) <= 0:
                    break
        return count
