"""What the readers of all formats share."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

import attrs
import pyarrow as pa

from rowcodec.drivers.parallel import in_order

T = TypeVar("T")
R = TypeVar("R")


@attrs.frozen
class Part:
    table: pa.Table
    progress: float
    """The share of the file that has been read."""


class Reader(Protocol):
    @property
    def schema(self) -> pa.Schema:
        """The types that fit all that has been read."""

    @property
    def plan(self) -> object:
        """Changes when a value shows that parts which were already given have the wrong type."""

    def read(self, path: Path) -> Iterator[Part]:
        """The file's rows in order, after an empty part that has the types known so far."""

    def conclude(self) -> list[str]:
        """Once all is read: refuse what is still ambiguous, and say what the user should know."""


def in_parallel(work: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    return in_order(work, items, pa.cpu_count())


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Fetch each item on another thread, while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
