"""Many rows as ranges of memory: what every kernel that reads a batch takes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowcodec.jit.flow import Label, Variable, diverted, for_range, on_failure, when
from rowcodec.jit.memory import Span, prefetch
from rowcodec.jit.records import Record, Word, address_of
from rowcodec.jit.values import WORD, Address, Int, minimum
from rowcodec.kernels.context import Reason, Site
from rowcodec.kernels.versions import VersionEntry

_ROWS_AHEAD, _BYTES_AHEAD = 16, 2048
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
            base + limit if base and versions is None and present is None else 0,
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
    plain_end = Word()
    """Where the buffer ends, if all rows are present in it and have no `versions`; otherwise 0."""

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
        start, end, base = self.starts[index * WORD], self.ends[index * WORD], self.base
        version, buffer_end = Variable(first), Variable(self.plain_end)

        def look_further() -> None:
            present, versions = self.present, self.versions
            with when(present != 0):
                missing.jump_if((present + index).load(1) == 0)
            with when(versions != 0):
                number = versions[index * WORD]
                site.require(number.below(self.version_count), Reason.BAD_ROW_RANGE)
                version.set(first + number * VersionEntry.size)
            buffer_end.set((base == 0).select(end, base + self.limit))
            # Rows that were picked at random would otherwise miss the cache one after another.
            ahead = self.starts[minimum(index + _ROWS_AHEAD, self.count - 1) * WORD]
            prefetch(base + ahead, site.step.fixed_size)

        with diverted(look_further, rare=False) as other:
            other.jump_if(buffer_end.get() == 0)
            distance = max(_BYTES_AHEAD, site.step.fixed_size * _ROWS_AHEAD)
            prefetch(base + start + distance, site.step.fixed_size)
        site.require(end.at_most(self.limit) & start.at_most(end), Reason.BAD_ROW_RANGE)
        return version.get(), Span(base + start, end - start, buffer_end.get())
