"""Work on several threads whose results come back in order."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from itertools import chain, islice
from typing import Generic, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_AHEAD_PER_THREAD = 2


class _Crew(Generic[Task, Result]):
    """Threads that end as soon as no task waits, so that an abandoned crew needs no clean-up."""

    def __init__(self, work: Callable[[Task], Result], size: int) -> None:
        self._work = work
        self._vacancies = size
        self._waiting: deque[tuple[Task, Future[Result]]] = deque()
        self._lock = threading.Lock()

    def submit(self, task: Task) -> Future[Result]:
        future: Future[Result] = Future()
        with self._lock:
            self._waiting.append((task, future))
            hire = self._vacancies > 0
            self._vacancies -= hire
        if hire:
            threading.Thread(target=self._serve, name="rowcodec-worker").start()
        return future

    def wait_for(self, future: Future[Result]) -> Result:
        """Lend a hand meanwhile: to be woken for each result costs a tenth of a task."""
        while not future.done():
            try:
                task, other = self._waiting.popleft()
            except IndexError:
                break
            self._run(task, other, Exception)
        return future.result()

    def _run(self, task: Task, future: Future[Result], caught: type[BaseException]) -> None:
        try:
            future.set_result(self._work(task))
        except caught as error:
            future.set_exception(error)

    def drop_waiting(self) -> None:
        # No lock: the garbage collector can call this on a thread that holds it.
        self._waiting.clear()

    def _serve(self) -> None:
        while True:
            with self._lock:
                try:
                    task, future = self._waiting.popleft()
                except IndexError:
                    self._vacancies += 1
                    return
            self._run(task, future, BaseException)


def in_order(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Generator[Result, None, None]:
    """Like `map`, on `threads` threads, the caller's among them, and only a few tasks ahead."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2 if threads > 1 else 0))
    if len(first) < 2:
        yield from map(work, chain(first, tasks))
        return
    crew, process = _Crew(work, threads - 1), os.getpid()
    try:
        others = chain([first.pop()], islice(tasks, threads * _TASKS_AHEAD_PER_THREAD - 2))
        ahead = deque((task, crew.submit(task)) for task in others)
        del others
        # The caller takes the first task, or its result would wait for a later one to end.
        yield work(first.pop())
        while ahead and os.getpid() == process:
            result = crew.wait_for(ahead.popleft()[1])
            ahead.extend((task, crew.submit(task)) for task in islice(tasks, 1))
            yield result
    finally:
        crew.drop_waiting()
    # Tasks are left only in a forked child, which has none of the crew's threads.
    yield from in_order(work, chain([task for task, _ in ahead], tasks), threads)
