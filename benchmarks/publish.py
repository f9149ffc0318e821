"""Writes the results into docs/benchmarks.md, and draws the chart."""

import os
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import polars as pl
import psutil
from tabulate import tabulate

from benchmarks import data, report
from benchmarks.measure import ROOT, Result

PAGE = ROOT / "docs" / "benchmarks.md"
CHART = ROOT / "docs" / "benchmarks.svg"
LIBRARIES = ("rowcodec", "llvmlite", "pyarrow", "numpy", "msgspec", "pyfory", "polars", "pylance")
CHARTED = {
    "objects/encode": "Encode a record · msgspec Struct",
    "objects/decode": "Decode a record · msgspec Struct",
    "kinds/encode/dataclass": "Encode a dataclass · msgspec",
    "kinds/decode/dataclass": "Decode a dataclass · msgspec",
    "standard/encode": "Encode Fory's standard rows · pyfory",
    "standard/decode": "Decode Fory's standard rows · pyfory",
    "access/getter": "Read one field · msgspec, pyfory",
    "arrow/encode": "Arrow to rows · Polars",
    "arrow/decode": "Rows to Arrow · Polars",
    "arrow/256-rows-3-columns": "256 rows to 3 Arrow columns · msgspec",
    "files/lookup": "File: one random row · LMDB + msgspec",
    "files/take-256/ipc": "File: 256 random rows · Arrow IPC",
    "files/take-256/lance": "File: 256 random rows · Lance",
    "files/write": "File: write · Parquet, Lance",
    "files/scan": "File: full scan · Parquet, Lance",
}


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return named[1] if named else platform.machine()


def _machine() -> str:
    memory = psutil.virtual_memory().total / 2**30
    versions = ", ".join(f"{name} {version(name)}" for name in (*LIBRARIES, "lmdb"))
    return (
        f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}. "
        f"CPython {platform.python_version()}, {versions}. "
        f"Threads on each side in the Arrow cases: {pl.thread_pool_size()}."
    )


def _table(results: Iterable[Result]) -> str:
    rows = list(map(report.cells, results))
    if not rows:
        return "None."
    return tabulate(rows, report.HEADINGS, tablefmt="github", disable_numparse=True)


def _section(result: Result) -> str:
    """Each result is listed once, in the first section that it belongs to."""
    if result.below_floor:
        return "Floors not reached"
    if result.ratio < 1 and not result.case.baseline:
        return "Cases that rowcodec loses"
    if result.case.floor or result.case.aim:
        return "Cases with targets"
    return "Against a yardstick" if result.case.baseline else "Other cases"


def _text(results: list[Result]) -> str:
    titles = (
        "Cases with targets",
        "Floors not reached",
        "Cases that rowcodec loses",
        "Other cases",
        "Against a yardstick",
    )
    parts = [_machine()]
    for title in titles:
        parts += [f"### {title}", _table(each for each in results if _section(each) == title)]
    return "\n\n".join(parts)


def draw(ratios: dict[str, float], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 7), layout="constrained")
    axes = figure.subplots()
    series = {"TPC-H lineitem": "#1f5fa8", "nycflights13": "#e69f00"}
    for shift, shape, (label, colour) in zip((-0.2, 0.2), data.REAL, series.items(), strict=True):
        values = [ratios[f"{name}/{shape}"] for name in CHARTED]
        places = [n + shift for n in range(len(values))]
        widths = [value - 1 for value in values]
        bars = axes.barh(places, widths, 0.38, left=1, color=colour, label=label)
        labels = [f"{value:.1f}" if value < 10 else f"{value:.0f}" for value in values]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xticks([0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200])
    axes.xaxis.set_major_formatter("{x:g}")
    shown = [ratios[f"{name}/{shape}"] for name in CHARTED for shape in data.REAL]
    axes.set_xlim(min(*shown, 1) / 1.4, max(shown) * 1.4)
    axes.set_yticks(range(len(CHARTED)), CHARTED.values())
    axes.set_ylim(len(CHARTED) - 0.4, -0.6)
    axes.set_xlabel("Times as fast as the fastest peer named (log scale; under 1 is slower)")
    axes.axvline(1, color="black", linewidth=1)
    axes.minorticks_off()
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_title("rowcodec beside its peers", loc="left", fontweight="bold")
    axes.legend(frameon=False, loc="upper right")
    with rc_context({"svg.hashsalt": "rowcodec"}):
        figure.savefig(path, metadata={"Date": None})


def publish(results: list[Result]) -> None:
    start, end = "<!-- results -->", "<!-- /results -->"
    page = PAGE.read_text(encoding="utf-8")
    before, after = page[: page.index(start)], page[page.index(end) :]
    PAGE.write_text(f"{before}{start}\n\n{_text(results)}\n\n{after}", encoding="utf-8")
    draw({result.case.name: result.ratio for result in results}, CHART)
