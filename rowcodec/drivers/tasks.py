"""Splitting rows into tasks for threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain
from numbers import Integral
from typing import TypeVar

import pyarrow as pa

from rowcodec.drivers.parallel import in_order
from rowcodec.errors import BadOption

Item = TypeVar("Item")
Result = TypeVar("Result")

TASK_BYTES = 12 << 20
"""Enough to make Python's share of a task small, and little enough to stay in the cache."""
CACHE_BYTES = 16 << 20
"""With its input, a result larger than this has left the cache before anyone reads it."""
_FEWEST_ROWS, _MOST_ROWS, _MOST_BYTES = 4096, 131_072, 64 << 20
_BYTES_PER_COLUMN = 1 << 14
_LARGEST_SHARE = 1.4
_SMALLEST_SHARE = 4
"""No task is cut to less than one in this many of a full one."""


def rows_per_task(row_size: float) -> int:
    """Wide rows get larger tasks, because each task has a cost for each column."""
    size = min(max(TASK_BYTES, _FEWEST_ROWS * row_size), _MOST_BYTES)
    return int(min(max(size // max(row_size, 1), 1), _MOST_ROWS))


def task_bytes(columns: int) -> int:
    """For the same reason, the bytes in a task where there are that many columns."""
    return max(TASK_BYTES, _BYTES_PER_COLUMN * columns)


def even_share(total: int, most: int, threads: int) -> int:
    """The size of equal tasks, of about `most` or less, that leave no thread idle at the end."""
    count = max((total + most // 2) // most, 1)
    if count > 1:
        fewer, more = count - count % threads, count + -count % threads
        fits_fewer = total <= fewer * most * _LARGEST_SHARE
        count = fewer if fits_fewer else max(min(more, total * _SMALLEST_SHARE // most), count)
    return -(-total // count)


def split(rows: int, most: int, threads: int) -> Iterator[tuple[int, int, float]]:
    """The start and the stop of each piece, and its share of a full task."""
    step = even_share(rows, most, threads)
    for start in range(0, rows, step):
        yield start, min(start + step, rows), 1 if step < rows else rows / most


def thread_count(threads: int | None) -> int:
    if threads is None:
        return int(pa.cpu_count())
    if not isinstance(threads, Integral) or threads < 1:
        raise BadOption(f"expected threads to be 1 or more, got {threads!r}")
    return int(threads)


def run_tasks(
    function: Callable[[Item], list[Result]],
    pieces: Iterable[tuple[Item, float]],
    threads: int | None,
) -> list[Result]:
    """Join the results for each piece, in order. A piece comes with its share of a full task."""

    def run(task: list[Item]) -> list[Result]:
        return [result for item in task for result in function(item)]

    with closing(in_order(run, _gathered(pieces), thread_count(threads))) as results:
        return list(chain.from_iterable(results))


def _gathered(pieces: Iterable[tuple[Item, float]]) -> Iterator[list[Item]]:
    task: list[Item] = []
    total = 0.0
    for item, share in pieces:
        task.append(item)
        total += share
        if total >= 0.75:
            yield task
            task, total = [], 0.0
    if task:
        yield task
