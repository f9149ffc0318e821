"""The `rowcodec` command."""

import sys

_EXTRA = ("click", "tabulate")


def main() -> None:
    try:
        from rowcodec.cli.commands import run
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        sys.exit("rowcodec: the command needs its extra: pip install 'rowcodec[cli]'")
    sys.exit(run())
