"""A scan: the pages worth reading, gathered into tasks that threads turn into batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.drivers.parallel import in_order
from rowcodec.drivers.tasks import even_share, task_bytes
from rowcodec.files.format import Integers
from rowcodec.files.reading.filters import Filter
from rowcodec.files.reading.part import Located, Part
from rowcodec.files.reading.positions import Selection
from rowcodec.files.reading.snapshot import Snapshot
from rowcodec.kernels.faults import NO_ROW

_SPARSE = 16
"""With fewer than one row in this many selected, rows are fetched one by one and not by page."""


class _Task(NamedTuple):
    part: Part
    version: int
    pages: Integers
    picks: Integers | None
    """The rows to read, numbered within the file; None for all the rows of `pages`."""


class Scan:
    def __init__(
        self, snapshot: Snapshot, columns: Sequence[str] | None, filters: Any, rows: Any
    ) -> None:
        self._snapshot = snapshot
        self._selection = Selection(rows, snapshot)
        self._budget = task_bytes(len(snapshot.columns))
        decoder = (
            snapshot.decoder(snapshot.versions[-1].item(-1))
            if snapshot.parts
            else snapshot.any_decoder
        )
        self._columns = columns if columns is None or isinstance(columns, str) else tuple(columns)
        self.schema = decoder.arrow(self._columns).schema
        self._filter = None if filters is None else Filter(filters, snapshot.columns)
        if self._filter is not None:
            self._filter.check(decoder.arrow(self._filter.columns).schema)

    def batches(self, first_part: int, threads: int) -> Iterator[pa.RecordBatch]:
        numbers = range(first_part, len(self._snapshot.parts))
        tasks = (task for number in numbers for task in self._tasks(number, threads))
        results = in_order(self._run, tasks, threads)
        try:
            for batches in results:
                yield from batches
        finally:
            results.close()

    def _tasks(self, number: int, threads: int) -> Iterator[_Task]:
        snapshot, selection = self._snapshot, self._selection
        part, first_row = snapshot.parts[number], snapshot.first_rows[number]
        if selection.is_empty_in(first_row, snapshot.first_rows[number + 1]):
            return
        index, versions = part.index, snapshot.versions[number]
        before = selection.count_before(index.first_rows + first_row)
        counts = before[1:] - before[:-1]
        wanted = counts > 0
        if self._filter is not None:
            wanted &= self._filter.pages(part, snapshot.stored_names(versions.item(0)))
        is_whole = counts == index.rows
        for group, weight in self._groups(part, wanted.nonzero()[0], counts, threads):
            version = versions.item(index.layouts.item(group[0]))
            shares = weight // (2 * self._budget) + 1
            if shares == 1 and is_whole[group].all():
                yield _Task(part, version, group, None)
                continue
            picks = np.concatenate([selection.between(before[p], before[p + 1]) for p in group])
            for share in np.array_split(picks - first_row, min(shares, len(picks))):
                yield _Task(part, version, np.unique(part.pages_of(share)), share)

    def _groups(
        self, part: Part, pages: Integers, counts: Integers, threads: int
    ) -> Iterator[tuple[Integers, int]]:
        """Runs of pages in one layout, and the most bytes that each is likely to take up."""
        index = part.index
        for run in (pages[span] for span in _runs(index.layouts[pages])):
            per_row, per_byte = map(float, part.growth(index.layouts.item(run[0])))
            weights = index.raw_sizes[run] * (1 + per_byte) + counts[run] * per_row
            ends = weights.cumsum()
            share = even_share(int(ends[-1]), self._budget, threads)
            for span in _runs((ends - weights / 2) // share):
                yield run[span], int(weights[span].sum())

    def _run(self, task: _Task) -> list[pa.RecordBatch]:
        decoder = self._snapshot.decoder(task.version)
        pages = task.pages
        is_one_run = task.picks is None and pages[-1] - pages[0] == len(pages) - 1
        rows = _locate(task).rows(
            task.part.index.first_rows.item(pages[0]) if is_one_run else NO_ROW
        )
        if self._filter is not None:
            # Only the rows that pass are decoded in full.
            tested = pa.Table.from_batches(decoder.to_batches(rows, self._filter.columns))
            passing = self._filter.passing(tested).nonzero()[0]
            starts, ends = rows.starts[passing], rows.ends[passing]
            rows = rows._replace(starts=starts, ends=ends, first_row=NO_ROW)
        return decoder.to_batches(rows, self._columns) if rows.length else []


def _runs(values: NDArray[Any]) -> Iterator[slice]:
    """Where each stretch of equal values lies."""
    changes = ((values[1:] != values[:-1]).nonzero()[0] + 1).tolist()
    return starmap(slice, pairwise([0, *changes, len(values)] if len(values) else []))


def _locate(task: _Task) -> Located:
    part, _, pages, picks = task
    if picks is None:
        return part.locate_pages(pages)
    counts, first_rows = part.index.rows[pages], part.index.first_rows[pages]
    if len(picks) * _SPARSE < counts.sum():
        return part.locate(picks)
    memory, starts, ends = part.locate_pages(pages)
    shifts = counts.cumsum() - counts - first_rows
    places = picks + np.repeat(shifts, np.diff(picks.searchsorted(first_rows), append=len(picks)))
    return Located(memory, starts[places], ends[places])
