"""A fixed list of open files, read as one sequence of rows of one wanted type."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from rowcodec.drivers.decoder import Decoder
from rowcodec.errors import SchemaError
from rowcodec.files.format import ROW_LAYOUT, Integers
from rowcodec.files.reading.lookup import Directory, Shortcut
from rowcodec.files.reading.memo import Memo
from rowcodec.files.reading.part import Part
from rowcodec.files.records import bare_schema, record_codec
from rowcodec.jit.memory import ANY_ADDRESS
from rowcodec.jit.records import address_of
from rowcodec.kernels.rows import Rows
from rowcodec.kernels.versions import Version
from rowcodec.layout.rules import lay_out
from rowcodec.schema.evolution import resolve
from rowcodec.schema.from_arrow import schema_of
from rowcodec.schema.tree import Field
from rowcodec.views.opening import viewer

Access = Literal["decode", "view"]

_DECODERS_KEPT = 16


# Files with equal footers share their trees, so opening one again builds no decoder.
@lru_cache(_DECODERS_KEPT)
def _version(stored: Field, wanted: Field, renamed: tuple[tuple[str, str], ...]) -> Version:
    return Version(resolve(stored, wanted, dict(renamed)), lay_out(stored, ROW_LAYOUT))


@lru_cache(_DECODERS_KEPT)
def _decoder(wanted: Field, versions: tuple[Version, ...]) -> Decoder:
    return Decoder(wanted, versions, ROW_LAYOUT)


class Snapshot:
    def __init__(self, parts: Sequence[Part], stored: Field, as_type: Any) -> None:
        """Without `as_type`, rows are read as `stored`."""
        self.parts, self.wanted = parts, stored
        self.first_rows = [0, *accumulate(part.trailer.rows for part in parts)]
        self.length = self.first_rows[-1]
        self._memo = Memo()
        self._renames: list[dict[str, str]] = []
        # Each distinct layout is a version, and is named by the first file that has it.
        self._examples: list[tuple[Part, int]] = []
        numbers: dict[bytes, int] = {}
        for part in parts:
            for layout, message in enumerate(part.footer.layouts):
                if numbers.setdefault(message, len(numbers)) == len(self._examples):
                    self._examples.append((part, layout))
        self.versions = [np.array([numbers[m] for m in part.footer.layouts]) for part in parts]
        """For each file, the version of each of its layouts."""
        self._is_local = all(part.location.filesystem is None for part in parts)
        if as_type is not None:
            codec = record_codec(as_type)
            self.wanted = codec._root
            self._renames = [each.renamed for each in codec._builder._accepted if each.renamed]
            for version in range(len(self._examples)):
                self.version(version)

    @property
    def schema(self) -> pa.Schema:
        return self._memo.get("schema", lambda: bare_schema(schema_of(self.wanted)))

    @property
    def columns(self) -> dict[str, Field]:
        return self._memo.get("columns", lambda: {f.name: f for f in self.wanted.children})

    def version(self, version: int) -> Version:
        def make() -> Version:
            part, layout = self._examples[version]
            stored = part.layout(layout)
            try:
                return self._resolve(stored)
            except SchemaError as error:
                raise SchemaError(
                    f"{part.name} cannot be read as this type: {error}. If it was written from a "
                    "table, write it with this type as schema="
                ) from None

        return self._memo.get(("version", version), make)

    def _resolve(self, stored: Field) -> Version:
        if self._renames and stored.arrow.type != self.wanted.arrow.type:
            for renamed in self._renames:
                with suppress(SchemaError):
                    return _version(stored, self.wanted, tuple(renamed.items()))
        return _version(stored, self.wanted, ())

    def stored_names(self, version: int) -> dict[str, str]:
        """What a version calls each wanted column that it has."""
        matches = self.version(version).match.children
        return self._memo.get(
            ("names", version), lambda: {m.wanted.name: m.stored.name for m in matches if m.stored}
        )

    def decoder(self, *versions: int) -> Decoder:
        return self._memo.get(
            ("decoder", versions),
            lambda: _decoder(self.wanted, tuple(map(self.version, versions))),
        )

    @property
    def any_decoder(self) -> Decoder:
        """The decoder of `locate`'s rows."""
        return self._memo.get("any", self._make_any_decoder)

    def _make_any_decoder(self) -> Decoder:
        if self.parts:
            return self.decoder(*range(len(self._examples)))
        return record_codec(self.schema)._decoder

    def _directory(self) -> Directory:
        return self._memo.get("directory", lambda: Directory(self.parts, self.versions))

    def shortcut(self, access: Access) -> Shortcut | None:
        if not self._is_local:
            return None
        return self._memo.get(("shortcut", access), lambda: self._directory().shortcut())

    def open_row(self, row: int, access: Access) -> Any:
        """One row as a value or as a view, checking the blocks that it needs."""
        number = bisect_right(self.first_rows, row) - 1
        layout, data = self.parts[number].row(row - self.first_rows[number])
        version = self.versions[number].item(layout)
        return self._memo.get((access, version), lambda: self._opener(access, version))(data)

    def _opener(self, access: Access, version: int) -> Callable[[Any], Any]:
        decoder = self.decoder(version)
        opener: Callable[[Any], Any] = viewer(decoder) if access == "view" else decoder.decode
        if shortcut := self.shortcut(access):
            shortcut.install(version, opener)
        return opener

    def locate(self, rows: Integers) -> Rows:
        """Rows in any order. `rows` is contiguous."""
        if self._is_local and (found := self._directory().locate(rows)) is not None:
            return Rows(0, ANY_ADDRESS, found[0], found[1], found[2], None, self)
        starts, ends, versions = np.empty((3, len(rows)), np.int64)
        self.require_rows(rows)
        numbers, keep = np.searchsorted(self.first_rows, rows, "right") - 1, []
        order = numbers.argsort(kind="stable")
        for group in (
            np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(rows) else ()
        ):
            number = numbers[group[0]]
            part, own = self.parts[number], rows[group] - self.first_rows[number]
            memory, *bounds = part.locate(own)
            starts[group], ends[group] = np.add(bounds, address_of(memory))
            versions[group] = self.versions[number][part.index.layouts[part.pages_of(own)]]
            keep.append(memory)
        return Rows(0, ANY_ADDRESS, starts, ends, versions, None, keep)

    def records(self) -> Iterator[Any]:
        """Every row as a value, decoded a page at a time."""
        for part, versions in zip(self.parts, self.versions, strict=True):
            for page, layout in enumerate(part.index.layouts):
                rows = part.locate_pages(np.array([page])).rows(part.index.first_rows.item(page))
                yield from self.decoder(versions.item(layout)).decode_many(rows)

    def require_rows(self, rows: Integers) -> None:
        outside = (rows < 0) | (rows >= self.length)
        if outside.any():
            raise self.no_such_row(rows[outside.argmax()])

    def no_such_row(self, row: int) -> IndexError:
        return IndexError(f"there is no row {row}: expected at least 0 and less than {self.length}")
