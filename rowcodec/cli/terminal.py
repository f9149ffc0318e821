"""What the commands print. No text from a file reaches the terminal as a control sequence."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
from tabulate import tabulate

_STEPS = 1000


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(text: str = "") -> None:
    click.echo(printable(text))


def warn(text: str) -> None:
    click.echo(f"rowcodec: {printable(text)}", err=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Integers go to the right, and all else is shown as the text that it is."""

    rows = list(rows)
    cells = [[f"{c:,}" if isinstance(c, int) else printable(c) for c in row] for row in rows]
    sides = ["right" if isinstance(cell, int) else "left" for cell in rows[0]] if rows else None
    click.echo(tabulate(cells, headers, disable_numparse=True, colalign=sides))


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """A function that shows the share done, if a terminal is watching."""
    hidden = not sys.stderr.isatty()
    with click.progressbar(length=_STEPS, label=label, file=sys.stderr, hidden=hidden) as bar:
        yield lambda share: bar.update(round(share * _STEPS) - bar.pos)
