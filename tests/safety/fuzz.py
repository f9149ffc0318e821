"""The fuzzer: `python -m tests.safety.fuzz`. See docs/safety.md.

Each seed gives one schema, and is run in a process of its own under caps on memory and time.
"""

import argparse
import gc
import json
import os
import signal
import sys
import tempfile
import time
from collections import Counter

from rowcodec.jit import engine
from tests.safety.child import MIB, cap_address_space, exit_code
from tests.safety.fuzz_arrow import fuzz_arrow
from tests.safety.fuzz_files import fuzz_files
from tests.safety.fuzz_rows import fuzz_rows

TARGETS = {
    # name: (fuzzer, inputs in a full run, inputs for each schema)
    "rows": (fuzz_rows, 10_000_000, 80_000),
    "files": (fuzz_files, 100_000, 2_000),
    "arrow": (fuzz_arrow, 100_000, 2_000),
}


def compile_for_the_oldest_processor():
    """What ROWCODEC_CPU=generic does, in a process that may have compiled already."""
    os.environ["ROWCODEC_CPU"] = "generic"
    for cached in engine.cpu, engine._machine, engine.compiled:
        cached.cache_clear()


def run_seed(fuzzer, seed, count):
    """The exit code of one schema's process, and what it counted."""
    with tempfile.TemporaryFile("w+") as report:

        def work():
            cap_address_space(4096 * MIB)
            if seed % 3 == 1:
                compile_for_the_oldest_processor()
            print(json.dumps(fuzzer(seed, count)), file=report, flush=True)

        code = exit_code(work, seconds=120)
        report.seek(0)
        return code, Counter(json.loads(report.read() or "{}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TARGETS)
    parser.add_argument("--seed", type=int, default=0, help="the first schema's seed")
    parser.add_argument("--schemas", type=int, help="stop after this many")
    options = parser.parse_args()
    fuzz_files(1, 20)  # so that each process inherits the imports and the shared kernels
    gc.freeze()
    failures = 0
    for name in [options.only] if options.only else TARGETS:
        fuzzer, total, each = TARGETS[name]
        tally, start = Counter(), time.monotonic()
        for seed in range(options.seed, options.seed + (options.schemas or total // each)):
            code, counted = run_seed(fuzzer, seed, each)
            tally += counted + Counter(schemas=1)
            if code:
                failures += 1
                cause = signal.strsignal(-code) if code < 0 else "an exception"
                print(f"FAILED by {cause}: --only {name} --seed {seed} --schemas 1", flush=True)
        print(f"{name}, in {time.monotonic() - start:.0f} s")
        for what, count in tally.most_common():
            print(f"{count:>14,} {what}", flush=True)
    print(f"{failures} failures")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
