"""Many rows as ranges of memory: what every kernel that reads a batch takes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowcodec.jit.flow import Label, either, for_range, on_failure
from rowcodec.jit.memory import Span, prefetch
from rowcodec.jit.records import Record, Word, address_of
from rowcodec.jit.values import WORD, Address, Int, minimum
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.versions import VersionEntry

_ROWS_AHEAD = 16
_INT64, _BOOL = np.dtype(np.int64), np.dtype(bool)


class Rows(NamedTuple):
    """Row `i` is the bytes from `base + starts[i]` up to `base + ends[i]`.

    Ranges are checked against `limit`, the size of the memory at `base`, as they are read. Rows
    that share no buffer have a `base` of 0, and a `limit` of ANY_ADDRESS.
    """

    base: int
    limit: int
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    versions: NDArray[np.int64] | None = None
    """The index of each row's version. Without it, the header decides."""
    present: NDArray[np.bool_] | None = None
    keep: object = None
    """What keeps the memory alive."""
    first_row: int = 0
    """The index that messages give to row 0."""

    @property
    def length(self) -> int:
        return len(self.starts)

    def part(self, start: int, stop: int) -> Rows:
        return self._replace(
            starts=self.starts[start:stop],
            ends=self.ends[start:stop],
            versions=None if self.versions is None else self.versions[start:stop],
            present=None if self.present is None else self.present[start:stop],
            first_row=self.first_row + start,
        )

    def sample(self, step: int) -> Rows:
        arrays = self.starts, self.ends, self.versions, self.present
        picked: Any = [None if array is None else array[::step].copy() for array in arrays]
        return Rows(self.base, self.limit, *picked)

    def words(self, version_count: int) -> tuple[int, ...]:
        """The members of `RowRanges`."""
        base, limit, starts, ends, versions, present, _, first_row = self
        count = len(starts)
        return (
            base,
            limit,
            _address(starts, _INT64, count),
            _address(ends, _INT64, count),
            0 if versions is None else _address(versions, _INT64, count),
            0 if present is None else _address(present, _BOOL, count),
            count,
            version_count,
            first_row,
        )


def _address(array: NDArray[Any], dtype: np.dtype[Any], count: int) -> int:
    if array.dtype != dtype or array.size != count or not array.flags.c_contiguous:
        raise ValueError(f"expected a contiguous array of {count} {dtype} values")
    return address_of(array)


class RowRanges(Record):
    base = Word()
    limit = Word()
    starts = Word()
    ends = Word()
    versions = Word()
    present = Word()
    count = Word()
    version_count = Word()
    first_row = Word()

    @contextmanager
    def each(self, site: Site) -> Iterator[Int]:
        """Loop over the rows' indices, and name the row in any failure."""
        with (
            for_range(0, self.count) as index,
            on_failure(lambda: setattr(site.context, "row", self.first_row + index)),
        ):
            yield index

    def row(self, site: Site, index: Int, first: Address, missing: Label) -> tuple[Address, Span]:
        """The row's first possible `VersionEntry`, and its bytes."""
        present, versions, base = self.present, self.versions, self.base
        missing.jump_if(either(present == 0, lambda: 1, lambda: (present + index).load(1)) == 0)
        start, end = self.starts[index * WORD], self.ends[index * WORD]
        version = either(versions == 0, lambda: 0, lambda: versions[index * WORD])
        is_inside = end.at_most(self.limit) & start.at_most(end) & version.below(self.version_count)
        site.require(is_inside, Reason.BAD_ROW_RANGE)
        # Rows that were picked at random would otherwise miss the cache one after another.
        ahead = base + self.starts[minimum(index + _ROWS_AHEAD, self.count - 1) * WORD]
        prefetch(ahead, site.step.fixed_size)
        buffer_end = (base == 0).select(end, base + self.limit)
        return first + version * VersionEntry.size, Span(base + start, end - start, buffer_end)
