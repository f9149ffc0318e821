"""Data for the tests of files, and a second reading of docs/file-format.md to forge files with."""

import functools
import struct
from pathlib import Path
from typing import Literal

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import xxhash

import rowcodec

BLOCK = 4096
TRAILER = struct.Struct("<5qQ2I8s")
TRAILER_FIELDS = (
    *("rows", "pages", "index_start", "footer_start", "body_size"),
    *("identity", "compression", "version", "magic"),
)
PAGE_ENTRY = np.dtype(
    [("offset", "<i8"), ("size", "<u4"), ("raw_size", "<u4"), ("rows", "<u4"), ("layout", "<u4")]
)


@attrs.define
class Trade:
    id: int
    price: float
    side: Literal["buy", "sell"]
    note: str | None = None


def trades(count, start=0):
    return [
        Trade(i, i / 4, ("buy", "sell")[i % 2], f"note {i}" if i % 3 else None)
        for i in range(start, start + count)
    ]


@functools.cache
def events(count, start=0):
    """A sorted key, a column of three values, and text with nulls."""
    ids = range(start, start + count)
    return pa.table(
        {
            "id": pa.array([2**40 + i for i in ids], pa.int64()),
            "kind": pa.array([("click", "view", "purchase")[i % 3] for i in ids], pa.string()),
            "text": pa.array([f"event number {i}" if i % 7 else None for i in ids], pa.string()),
        }
    )


def written(folder, data, name="data.rows", **options):
    rowcodec.write(folder / name, data, **options)
    return folder / name


def read(path, **options):
    with rowcodec.open(path, **options) as file:
        return file.scan().read_all()


def filtered(table, filters):
    return table.filter(pq.filters_to_expression(filters))


class Forgery:
    """A file taken apart. `save` gives whatever was changed the right checksums."""

    def __init__(self, path):
        data = Path(path).read_bytes()
        self.trailer = dict(zip(TRAILER_FIELDS, TRAILER.unpack(data[-TRAILER.size :]), strict=True))
        self.body = bytearray(data[: self.trailer["body_size"]])

    @property
    def pages(self):
        start, count = self.trailer["index_start"], self.trailer["pages"]
        return np.frombuffer(self.body, PAGE_ENTRY, count, start)

    def row_offsets(self, page):
        entry = self.pages[page]
        return np.frombuffer(self.body, "<u4", entry["rows"] + 1, entry["offset"])

    @property
    def footer(self):
        items, at = [], self.trailer["footer_start"]
        while at < len(self.body):
            end = at + 8 + struct.unpack_from("<Q", self.body, at)[0]
            items.append(bytes(self.body[at + 8 : end]))
            at = end
        return items

    @footer.setter
    def footer(self, items):
        packed = b"".join(struct.pack("<Q", len(item)) + item for item in items)
        self.body = self.body[: self.trailer["footer_start"]] + packed
        self.trailer["body_size"] = len(self.body)

    @property
    def layouts(self):
        return [pa.ipc.read_schema(pa.py_buffer(message)) for message in self.footer[2:]]

    def hints(self, column):
        """How each layout stores a column."""
        found = [layout.field(column).metadata or {} for layout in self.layouts]
        return [
            "codes"
            if b"rowcodec.values" in keys
            else keys.get(b"rowcodec.stored_as", b"plain").decode()
            for keys in found
        ]

    def to_bytes(self):
        starts = range(0, len(self.body), BLOCK)
        hashes = [xxhash.xxh3_64_intdigest(self.body[at : at + BLOCK]) for at in starts]
        identity = xxhash.xxh3_64_intdigest(np.array(hashes, "<u8").tobytes())
        checksums = np.array([each ^ identity for each in hashes], "<u8").tobytes()
        fields = TRAILER.pack(*(self.trailer | {"identity": identity}).values())
        seal = struct.pack("<Q", xxhash.xxh3_64_intdigest(fields))
        return bytes(self.body) + checksums + seal + fields

    def save(self, path):
        path.unlink(missing_ok=True)
        path.write_bytes(self.to_bytes())
        return path


class _WatchedFile:
    def __init__(self, file, watcher):
        self._file, self._watcher = file, watcher

    def __getattr__(self, name):
        return getattr(self._file, name)

    def read(self, size):
        self._watcher.reads.append((self._file.tell(), size))
        return self._file.read(size)

    def write(self, data):
        self._watcher.before_write()
        return self._file.write(data)


class Watched(pyarrow.fs.FSSpecHandler):
    """The local disk as a pyarrow file system that notes reads, and whose writes can be held up."""

    def __init__(self, before_write=lambda: None):
        import fsspec

        super().__init__(fsspec.filesystem("file"))
        self.reads, self.before_write = [], before_write
        self.filesystem = pyarrow.fs.PyFileSystem(self)

    def open_input_file(self, path):
        return pa.PythonFile(_WatchedFile(open(path, "rb"), self), "r")

    def open_output_stream(self, path, metadata):
        return pa.PythonFile(_WatchedFile(open(path, "wb"), self), "w")

    def bytes_read_by(self, action):
        self.reads.clear()
        action()
        return sum(size for _, size in self.reads)
