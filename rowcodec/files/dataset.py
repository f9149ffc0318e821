"""A folder of immutable row files, one for each version, that many processes can append to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, overload

import pyarrow as pa
from xxhash import xxh3_64_intdigest

from rowcodec.errors import BadOption, DecodeError, RowCodecError
from rowcodec.files.locations import Location, PathLike
from rowcodec.files.merging import merged_schema
from rowcodec.files.reading.part import Part
from rowcodec.files.reading.reader import Reader, scan_from
from rowcodec.files.reading.snapshot import Snapshot
from rowcodec.files.writing.assembly import Options
from rowcodec.files.writing.drafts import LocalDraft, make_folder, sync_folder
from rowcodec.files.writing.intake import Intake, with_schema
from rowcodec.schema.from_arrow import root_from_arrow, schema_of
from rowcodec.schema.wording import shown

T = TypeVar("T")

_FILE_NAME = re.compile(r"([0-9]{12})\.rows")


def _file_name(version: int) -> str:
    return f"{version:012}.rows"


class _History(NamedTuple):
    """The first versions of a dataset."""

    folder: Location
    verify: bool
    parts: tuple[Part, ...] = ()
    schema: pa.Schema | None = None

    def newest(self) -> _History:
        # A listing can miss a file that is being added, so only its highest number is believed.
        names = list(self.folder.names())
        matches = map(_FILE_NAME.fullmatch, names)
        version = max((int(match[1]) for match in matches if match), default=0)
        if not version and (others := [name for name in names if name.endswith(".rows")]):
            raise BadOption(
                f"{self.folder.path} holds {others[0]}, but is not a dataset; open that file with "
                "rowcodec.open, or append it to a dataset in another folder"
            )
        if self.parts and self._open(len(self.parts)).trailer != self.parts[-1].trailer:
            raise DecodeError(f"{self.folder.path} has been replaced since it was opened")
        return self.up_to(version)

    def up_to(self, version: int) -> _History:
        parts, schema = list(self.parts), self.schema
        for number in range(len(parts) + 1, version + 1):
            part = self._open(number)
            if not parts or part.footer.schema != parts[-1].footer.schema:
                own = schema_of(part.root)
                schema = own if schema is None else merged_schema(schema, own)
            parts.append(part)
        return self._replace(parts=tuple(parts), schema=schema)

    def _open(self, version: int) -> Part:
        try:
            return Part(self.folder.child(_file_name(version)), self.verify)
        except FileNotFoundError:
            raise self._missing(version) from None

    def _missing(self, version: int) -> DecodeError:
        return DecodeError(
            f"{self.folder.path} lacks {_file_name(version)}, the file of version {version}; "
            "restore it, since a dataset's files must never be removed or renamed"
        )

    def version_of(self, key: bytes) -> int | None:
        keyed = (n for n, part in enumerate(self.parts, 1) if part.footer.key == key)
        return next(keyed, None) if key else None

    def require_fit(self, schema: pa.Schema) -> None:
        if self.schema is not None and not self.schema.equals(schema):
            root_from_arrow(merged_schema(self.schema, schema))

    @property
    def identity(self) -> int:
        return xxh3_64_intdigest(b"".join(part.trailer.pack() for part in self.parts))


class Dataset(Reader[T]):
    """A snapshot of a folder of row files, which reads like one file.

    A folder that does not exist yet is an empty dataset, of version 0. Pickling a dataset sends
    its path and its version.

    Args:
        path: A local path, a URL, or a path on `filesystem`.
        as_type: As for `rowcodec.open`. Without it, rows have every field that any file has.
        filesystem: A `pyarrow.fs` or fsspec file system. Such a dataset can only be read.
        verify: Check each block against its checksum before it is first used.
    """

    @overload
    def __init__(
        self, path: PathLike, as_type: type[T], *, filesystem: Any = None, verify: bool = True
    ) -> None: ...
    @overload
    def __init__(
        self: Dataset[Any],
        path: PathLike,
        as_type: Any = None,
        *,
        filesystem: Any = None,
        verify: bool = True,
    ) -> None: ...
    def __init__(
        self, path: PathLike, as_type: Any = None, *, filesystem: Any = None, verify: bool = True
    ) -> None:
        self._as_type = as_type
        self._show(_History(Location.of(path, filesystem), verify).newest())

    def _show(self, history: _History) -> None:
        stored = root_from_arrow(pa.schema([]) if history.schema is None else history.schema)
        self._move_to(Snapshot(history.parts, stored, self._as_type))
        self._known = history
        """The versions seen so far. An append can take this past the snapshot."""

    @property
    def version(self) -> int:
        """The number of appends in this snapshot. Keep it as the cursor for `scan(since=...)`."""
        return len(self._snapshot.parts)

    def refresh(self) -> None:
        """Move the snapshot to the newest version. Nothing else moves it, not even `append`."""
        version, history = self.version, self._known.newest()
        if len(history.parts) > version:
            self._show(history)

    def scan(
        self,
        columns: Sequence[str] | None = None,
        filters: Any = None,
        rows: Any = None,
        threads: int | None = None,
        *,
        since: int = 0,
    ) -> pa.RecordBatchReader:
        """As for a file; with `since`, only the rows that the versions after that one added.

        `rows` counts from the first row of the dataset, whatever `since` is.
        """
        snapshot = self._snapshot
        if not 0 <= since <= len(snapshot.parts):
            raise BadOption(
                f"expected since to be a version from 0 to {len(snapshot.parts)}, got {since}; "
                "call refresh() if the cursor comes from a newer snapshot"
            )
        if not snapshot.parts and self._as_type is None:
            columns = filters = None  # No column is known until the first append.
        return scan_from(snapshot, since, columns, filters, rows, threads)

    def append(
        self, data: Any, key: str | None = None, *, schema: Any = None, **options: Any
    ) -> int:
        """Commit `data` as the next version, synced and atomically, and return that version.

        Args:
            data: What `rowcodec.write` takes. It may add fields, widen them, or leave out
                nullable ones; any other change is a `SchemaError`.
            key: If a version already has this key, nothing is added and that version is returned.
            schema: As for `rowcodec.write`. The default is `as_type`, then the data's
                own, and for dicts the dataset's.
            **options: `compression`, `page_rows`, `sample_rate` and `threads`, as for `Writer`.
        """
        self._snapshot  # noqa: B018  (refuses a closed dataset)
        folder, tag, settings = self._known.folder, _tag(key), Options(**options)
        if folder.filesystem is not None:
            raise RowCodecError(
                f"{folder.path}: an append needs the atomic links of a local or mounted file system"
            )
        history = self._known = self._known.newest()
        version = history.version_of(tag)
        if version is None:
            data, schema = with_schema(
                data, self._as_type if schema is None else schema, history.schema
            )
            last = history.parts[-1] if history.parts else None
            earlier = last.layout(len(last.footer.layouts) - 1) if last else None
            intake = Intake(schema, settings, lambda: _start_draft(folder), earlier)
            try:
                history.require_fit(intake.schema)
                intake.write(data, is_last=True)
                intake.finish(tag)
                version = self._commit(intake, tag)
            finally:
                intake.end()
        # Also for a repeated key, whose first writer may have died before this step.
        sync_folder(folder.path)
        return version

    def _commit(self, intake: Intake[LocalDraft], tag: bytes) -> int:
        """A name is claimed only once all before it are known, so no rival's key can be missed."""
        history = self._known.newest()
        while (version := history.version_of(tag)) is None:
            history.require_fit(intake.schema)
            version = len(history.parts) + 1
            if intake.draft.claim(history.folder.child(_file_name(version)).path):
                break
            history = history.up_to(version).newest()
        self._known = history
        return version

    def close(self) -> None:
        """Let go of the files. Views and running scans keep what they need."""
        super().close()
        self._known = _History(self._known.folder, self._known.verify)

    def __getstate__(self) -> tuple[Any, ...]:
        shown_part = self._known._replace(parts=tuple(self._snapshot.parts))
        return (
            self._known.folder,
            self._known.verify,
            self._as_type,
            self.version,
            shown_part.identity,
        )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        folder, verify, self._as_type, version, identity = state
        history = _History(folder, verify).up_to(version)
        if history.identity != identity:
            raise DecodeError(f"{folder.path} has been replaced since it was opened")
        self._show(history)

    def __repr__(self) -> str:
        closed = self._open_snapshot is None
        state = "closed" if closed else f"version {self.version}, {len(self):,} rows"
        return f"<rowcodec.Dataset {self._known.folder.path!r}, {state}>"


def _tag(key: str | None) -> bytes:
    """A key as its file's footer holds it. No key is empty there, and the empty key is not."""
    if key is None:
        return b""
    if not isinstance(key, str):
        raise TypeError(f"expected key to be a string, got {shown(key)}")
    return b"=" + key.encode(errors="surrogatepass")


def _start_draft(folder: Location) -> LocalDraft:
    make_folder(folder.path)
    return LocalDraft(folder.child(_file_name(0)).path, overwrite=False, sync=True)


def keys_in(dataset: Dataset[Any]) -> set[str]:
    tags = (part.footer.key for part in dataset._snapshot.parts)
    return {tag[1:].decode(errors="surrogatepass") for tag in tags if tag}
