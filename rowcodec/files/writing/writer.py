"""Writing a row file from tables, streams and objects."""

from __future__ import annotations

from types import TracebackType
from typing import Any, Self

from rowcodec.files.format import Compression
from rowcodec.files.locations import Location, PathLike
from rowcodec.files.writing.assembly import Options
from rowcodec.files.writing.drafts import start_draft
from rowcodec.files.writing.intake import Intake, with_schema


class Writer:
    """Streams records into a row file, which appears when the writer is closed.

    Leaving a `with` block by an exception, or dropping the writer, commits nothing. Use a writer
    from one thread at a time.

    Args:
        path: A local path, a URL, or a path on `filesystem`.
        schema: A record class, a `pa.Schema`, or a `Codec` whose converters should apply.
        overwrite: Replace a file that exists. Without it, that is a `FileExistsError`.
        compression: `"zstd"` or `"lz4"` for each page. A lookup then decompresses a whole page.
        page_rows: The most rows in a page, the unit that filters skip. Pages also end at 1 MiB.
        sample_rate: The share of the first batch, and at least 1,024 rows, from which the writer
            guesses which columns to store as dictionary codes or as narrower integers.
        threads: How many threads encode. The default is one for each core.
        sync: Wait until the file and its name are on the disk. The bytes of a file that replaces
            another are always synced.
        filesystem: A `pyarrow.fs` or fsspec file system.
    """

    def __init__(
        self,
        path: PathLike,
        schema: Any,
        *,
        overwrite: bool = False,
        compression: Compression = None,
        page_rows: int = 4096,
        sample_rate: float = 0.001,
        threads: int | None = None,
        sync: bool = False,
        filesystem: Any = None,
    ) -> None:
        options = Options(compression, page_rows, sample_rate, threads)
        location = Location.of(path, filesystem)
        self._intake = Intake(schema, options, lambda: start_draft(location, overwrite, sync))

    def write(self, data: Any) -> None:
        """Add a table, a batch, a stream, one record, or an iterable of records or of batches.

        `data` may be changed or reused once this returns. If it raises, none of its rows is added.
        """
        self._intake.write(data)

    def close(self) -> None:
        """Commit the file. A second call does nothing."""
        if self._intake.end.alive:
            try:
                self._intake.finish()
                self._intake.draft.publish()
            finally:
                self._intake.end()

    def abort(self) -> None:
        """Drop what was written, unless it has been committed."""
        self._intake.end()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()


def write(path: PathLike, data: Any, schema: Any = None, **options: Any) -> None:
    """Write a row file, which appears whole or not at all.

    Args:
        path: A local path, a URL, or a path on the `filesystem` option.
        data: A table, a batch, any `__arrow_c_stream__` object, or an iterable of batches or of
            records. A stream is written in bounded memory.
        schema: A record class, a `pa.Schema` or a `Codec`. Arrow data and instances of a class
            bring their own.
        **options: Those of `Writer`.
    """
    data, schema = with_schema(data, schema)
    with Writer(path, schema, **options) as writer:
        writer._intake.write(data, is_last=True)
