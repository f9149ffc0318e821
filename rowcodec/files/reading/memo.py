"""Values that are made on first use and shared by all threads."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """Makes each value once, however many threads ask, and cannot hang a forked child."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[int, threading.RLock] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._values:
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                if key not in self._values:
                    self._values[key] = make()
        return self._values[key]  # type: ignore[no-any-return]
