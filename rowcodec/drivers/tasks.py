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

TASK_BYTES = 8 << 20
"""Enough to make Python's share of a task small, and little enough to stay in the cache."""
_FEWEST_ROWS, _MOST_ROWS, _MOST_BYTES = 4096, 131_072, 64 << 20


def rows_per_task(row_size: float) -> int:
    """Wide rows get larger tasks, because each task has a cost for each column."""
    size = min(max(TASK_BYTES, _FEWEST_ROWS * row_size), _MOST_BYTES)
    return int(min(max(size // max(row_size, 1), 1), _MOST_ROWS))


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
