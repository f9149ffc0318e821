"""The `rowcodec` command."""

import signal
import sys

_EXTRA = ("click", "tabulate")


class _WithoutPandas:
    """pyarrow imports pandas if it can, which takes longer than most commands and serves none."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def main() -> None:
    # Leaving through an exception removes the unfinished output.
    for stop in signal.Signals:
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    sys.meta_path.insert(0, _WithoutPandas())
    try:
        from rowcodec.cli.commands import run
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        sys.exit("rowcodec: the command needs its extra: pip install 'rowcodec[cli]'")
    sys.exit(run(sys.argv[1:]))
