"""The `rowcodec` command."""

import signal
import sys

_EXTRA = ("click", "tabulate")


def main() -> None:
    # Leaving through an exception removes the unfinished output.
    for stop in signal.Signals:
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        from rowcodec.cli.commands import run
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        sys.exit("rowcodec: the command needs its extra: pip install 'rowcodec[cli]'")
    sys.exit(run(sys.argv[1:]))
