"""What a case is, and how its sides are measured."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

ROOT = Path(__file__).parent.parent
MOST_ROUNDS = 100


@dataclass
class Timed:
    """Seconds for each item that `call` handles. `reset` runs before it, off the clock."""

    call: Callable[[], object]
    items: int = 1
    reset: Callable[[], object] = lambda: None
    unit: ClassVar = "seconds"

    def measure(self) -> float:
        self.reset()
        start = time.perf_counter()
        self.call()
        return (time.perf_counter() - start) / self.items


@dataclass
class Cold:
    """Seconds that `code` takes in a new process, after `setup`."""

    code: str
    setup: str = ""
    unit: ClassVar = "seconds"

    def measure(self) -> float:
        timing = f"timeit.timeit({self.code!r}, {self.setup!r}, number=1)"
        return float(in_new_process(f"import timeit; print({timing})"))


@dataclass
class Size:
    """A number of bytes."""

    value: float
    unit: ClassVar = "bytes"

    def measure(self) -> float:
        return self.value


Side = Timed | Cold | Size
Sides = tuple[Side, dict[str, Side]]
"""Our side, and each peer's by name."""


@dataclass(frozen=True)
class Case:
    """One comparison. Its ratio is the best peer's figure over ours, so higher is better.

    A `baseline` case compares with a yardstick, such as a plain copy or our own single thread,
    and not with a library that one could use instead.
    """

    name: str
    prepare: Callable[[], Sides]
    floor: float | None = None
    aim: float | None = None
    baseline: bool = False


@dataclass(frozen=True)
class Result:
    case: Case
    unit: str
    ours: float
    peers: dict[str, float]

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.best_peer] / self.ours

    @property
    def below_floor(self) -> bool:
        return self.ratio < (self.case.floor or 0)


def run(case: Case, seconds: float = 0.3, least_rounds: int = 4) -> Result:
    """Measure the sides in turn, round after round, and keep each one's best.

    The first round pays for compiling and for cold caches, so it is outside the time allowed.
    """
    ours, peers = case.prepare()
    sides = [ours, *peers.values()]
    gc.freeze()  # The collector stays on, but need not walk the inputs.
    try:
        rounds = [[side.measure() for side in sides]]
        end = time.perf_counter() + seconds
        while len(rounds) < least_rounds or (
            len(rounds) < MOST_ROUNDS and time.perf_counter() < end
        ):
            rounds.append([side.measure() for side in sides])
    finally:
        gc.unfreeze()
    best, *others = map(min, zip(*rounds, strict=True))
    return Result(case, ours.unit, best, dict(zip(peers, others, strict=True)))


def loop(step: str, values: Sequence[object], rows_each: int = 1, **names: object) -> Timed:
    """Time an expression in `x` for each of the values.

    It is compiled into a plain `for` loop, so that no side pays for a wrapper around its call.
    """
    source = f"def call(values, {', '.join(names)}):\n    for x in values:\n        {step}"
    scope: dict[str, Callable[..., None]] = {}
    exec(source, scope)
    return Timed(lambda: scope["call"](values, **names), len(values) * rows_each)


def each(function: Callable[..., object], values: Sequence[object], rows_each: int = 1) -> Timed:
    """Time one call for each of the values."""
    return loop("function(x)", values, rows_each, function=function)


def in_new_process(code: str) -> str:
    # The checkout comes last on the path, so that it never hides the rowcodec that asv installed.
    code = f"import sys; sys.path.append({str(ROOT)!r})\n{code}"
    return subprocess.check_output([sys.executable, "-c", code], text=True)
