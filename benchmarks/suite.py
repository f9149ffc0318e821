"""The table of cases as asv benchmarks: one class for each group, one parameter for each case."""

from functools import cache

from benchmarks import data
from benchmarks.cases import CASES
from benchmarks.cases.memory import JOBS
from benchmarks.measure import Side, run


def _names(group: str) -> list[str]:
    return [name.partition("/")[2] for name in CASES if name.startswith(f"{group}/")]


@cache
def _our_side(name: str) -> Side:
    ours, _ = CASES[name].prepare()
    ours.measure()  # Compile, and warm the caches.
    return ours


class _Group:
    param_names = ("case",)
    timeout = 600

    def __init_subclass__(cls) -> None:
        cls.group = cls.__name__.lower()
        cls.params = _names(cls.group)

    def track_cost_over_peer(self, name: str) -> float:
        """The inverse of the ratio, because asv takes a rise for a regression."""
        return 1 / run(CASES[f"{self.group}/{name}"]).ratio

    track_cost_over_peer.unit = "ours / best peer"


class _TimedGroup(_Group):
    # One call a sample, so that setup resets the side before each.
    number, repeat, warmup_time = 1, (5, 25, 2.0), 0

    def setup(self, name: str) -> None:
        self.ours = _our_side(f"{self.group}/{name}")
        self.ours.reset()

    def time_pass(self, name: str) -> None:
        """One pass over all of the case's records."""
        self.ours.call()


class Objects(_TimedGroup): ...


class Kinds(_TimedGroup): ...


class Standard(_TimedGroup): ...


class Types(_TimedGroup): ...


class Access(_TimedGroup): ...


class Arrow(_TimedGroup): ...


class Files(_TimedGroup): ...


class Cli(_TimedGroup): ...


class Memory(_Group): ...


class Size(_Group):
    def track_bytes_per_row(self, name: str) -> float:
        return _our_side(f"size/{name}").measure()

    track_bytes_per_row.unit = "bytes"


class Start(_Group):
    def timeraw_new_process(self, name: str) -> tuple[str, str]:
        ours, _ = CASES[f"start/{name}"].prepare()
        return ours.code, ours.setup


class Process:
    """The peak of the whole process, which includes the imports and the input."""

    param_names = ("job", "rows")
    params = (list(JOBS), [1_000_000, 10_000_000])
    timeout = 600

    def setup_cache(self) -> None:
        data.arrow_file("lineitem")  # Generating it would set the peak.

    def setup(self, job: str, rows: int) -> None:
        self.job, _ = JOBS[job](data.scaled(rows))

    def peakmem_job(self, job: str, rows: int) -> None:
        self.job()
