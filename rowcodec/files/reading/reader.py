"""Reading rows by number, by batch and as a stream: what files and datasets have in common."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np
import pyarrow as pa

from rowcodec.drivers.tasks import thread_count
from rowcodec.errors import DecodeError
from rowcodec.files.locations import Location, PathLike
from rowcodec.files.reading.part import Part
from rowcodec.files.reading.positions import row_numbers
from rowcodec.files.reading.scan import Scan
from rowcodec.files.reading.snapshot import Access, Snapshot

T = TypeVar("T")


def _no_shortcut(row: object) -> None:
    return None


class Reader(Generic[T]):
    """The rows of a file or of a dataset. Any number of threads and forked processes may read."""

    _open_snapshot: Snapshot | None
    _decode_row: Callable[[object], T | None]
    _view_row: Callable[[object], Any]

    def _move_to(self, snapshot: Snapshot | None) -> None:
        self._open_snapshot = snapshot
        self._decode_row = self._view_row = _no_shortcut

    @property
    def _snapshot(self) -> Snapshot:
        snapshot = self._open_snapshot
        if snapshot is None:
            raise ValueError(f"this {type(self).__name__.lower()} is closed")
        return snapshot

    @property
    def schema(self) -> pa.Schema:
        """The schema of the tables that come back: that of `as_type`, or else as written."""
        return self._snapshot.schema

    def __len__(self) -> int:
        return self._snapshot.length

    @overload
    def __getitem__(self, row: slice) -> list[T]: ...
    @overload
    def __getitem__(self, row: int) -> T: ...
    def __getitem__(self, row: Any) -> Any:
        """One record, or a list of them for a slice. A negative number counts from the end."""
        record = self._decode_row(row)
        if record is not None:
            return record
        if isinstance(row, slice):
            return self.__getitems__(range(len(self))[row])
        return self._open_row(row, "decode")

    def view(self, row: int) -> Any:
        """Lazy, read-only access to one row's fields. It stays valid after `close`."""
        view = self._view_row(row)
        return self._open_row(row, "view") if view is None else view

    def _open_row(self, row: int, access: Access) -> Any:
        snapshot, row = self._snapshot, operator.index(row)
        if not -snapshot.length <= row < snapshot.length:
            raise snapshot.no_such_row(row)
        result = snapshot.open_row(row % snapshot.length, access)
        if (shortcut := snapshot.shortcut(access)) and snapshot is self._open_snapshot:
            setattr(self, f"_{access}_row", shortcut.open)
        return result

    def __getitems__(self, rows: Any) -> list[T]:
        """`[self[row] for row in rows]` in one call, as PyTorch's data loader asks for it."""
        snapshot, numbers = self._snapshot, row_numbers(rows)
        if len(numbers) and -snapshot.length <= numbers.min() < 0:
            numbers = np.where(numbers < 0, numbers + snapshot.length, numbers)
        return snapshot.any_decoder.decode_many(snapshot.locate(numbers))

    def __iter__(self) -> Iterator[T]:
        return self._snapshot.records()

    def take(self, rows: Any, columns: Sequence[str] | None = None) -> pa.Table:
        """A table of these rows, in the order given and with any repeats.

        Args:
            rows: Row numbers from 0, as a list, a range, or a NumPy or Arrow array.
            columns: Names or dotted paths. The default is every column.
        """
        snapshot = self._snapshot
        decoder = snapshot.any_decoder.arrow(columns)
        return decoder.to_table([snapshot.locate(row_numbers(rows))], None)

    def scan(
        self,
        columns: Sequence[str] | None = None,
        filters: Any = None,
        rows: Any = None,
        threads: int | None = None,
    ) -> pa.RecordBatchReader:
        """Stream rows in order, in bounded memory. Pages that cannot contribute are not read.

        Args:
            columns: Names or dotted paths. The default is every column.
            filters: `[(column, operator, value), ...]`, all of which must hold, or a list of such
                lists, one of which must: what `pyarrow.parquet` takes.
            rows: A boolean mask or row numbers, counted before filtering. Each row comes once.
            threads: How many threads decode. The default is one for each core.
        """
        return scan_from(self._snapshot, 0, columns, filters, rows, threads)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def to_dask(self, columns: Sequence[str] | None = None, filters: Any = None) -> Any:
        """A lazy Dask DataFrame of these rows. Needs the `dask` extra."""
        from rowcodec.dask import read

        return read(self, columns=columns, filters=filters)

    def verify(self) -> None:
        """Check every byte against its checksum and decode every row, or raise `DecodeError`."""
        for part in self._snapshot.parts:
            part.source.verify()
            part.verify_index()
            for _ in scan_from(Snapshot([part], part.root, None), 0, None, None, None, None):
                pass

    def close(self) -> None:
        """Let go of the files. Views and running scans keep what they need."""
        self._move_to(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def scan_from(
    snapshot: Snapshot,
    first_part: int,
    columns: Sequence[str] | None,
    filters: Any,
    rows: Any,
    threads: int | None,
) -> pa.RecordBatchReader:
    scan = Scan(snapshot, columns, filters, rows)
    batches = scan.batches(first_part, thread_count(threads))
    return pa.RecordBatchReader.from_batches(scan.schema, batches)


class File(Reader[T]):
    """An open row file. Make one with `rowcodec.open`. Pickling it sends its path, not its rows."""

    def __init__(self, location: Location, as_type: Any, verify: bool) -> None:
        self._location, self._as_type, self._verify = location, as_type, verify
        part = Part(location, verify)
        part.index  # noqa: B018  (so that a wrong length is refused before `len` can give it)
        self._identity = part.trailer.identity
        self._move_to(Snapshot([part], part.root, as_type))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._location, self._as_type, self._verify, self._identity

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *arguments, identity = state
        File.__init__(self, *arguments)
        if self._identity != identity:
            raise DecodeError(f"{self._location.path} has been replaced since it was opened")

    def __repr__(self) -> str:
        state = "closed" if self._open_snapshot is None else f"{len(self):,} rows"
        return f"<rowcodec.File {self._location.path!r}, {state}>"


@overload
def open(
    path: PathLike, as_type: type[T], *, filesystem: Any = None, verify: bool = True
) -> File[T]: ...
@overload
def open(
    path: PathLike, as_type: Any = None, *, filesystem: Any = None, verify: bool = True
) -> File[Any]: ...
def open(
    path: PathLike, as_type: Any = None, *, filesystem: Any = None, verify: bool = True
) -> File[Any]:
    """Open a row file. A local file is memory-mapped; any other is read by ranges.

    Args:
        path: A local path, a URL, or a path on `filesystem`.
        as_type: A record class, a `pa.Schema` or a `Codec` to read the rows as, which may be a
            later version of the one written. Without it, records are dicts.
        filesystem: A `pyarrow.fs` or fsspec file system.
        verify: Check each block against its checksum before it is first used.
    """
    return File(Location.of(path, filesystem), as_type, verify)
