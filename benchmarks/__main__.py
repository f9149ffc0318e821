"""Print rowcodec's ratios beside its peers. A ratio over 1 is a win; `!` marks a missed floor."""

import argparse
import os
import re

from benchmarks import data, report
from benchmarks.cases import CASES
from benchmarks.measure import run
from benchmarks.publish import publish


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", type=re.compile, help="run the cases that match any of these")
    add("--list", action="store_true", help="print the names of the cases, and run nothing")
    add("--targets", action="store_true", help="run only the cases that have a floor or an aim")
    add("--quick", action="store_true", help="a twentieth of the data, and fewer rounds")
    add("--sort", action="store_true", help="end with the results by ratio, the worst last")
    add("--seconds", type=float, default=0.3, help="go on measuring each case for this long")
    add("--publish", action="store_true", help="write docs/benchmarks.md's tables and its chart")
    options = parser.parse_args()
    scaled_down = data.SCALE_VARIABLE in os.environ
    if options.publish and (options.patterns or options.targets or options.quick or scaled_down):
        parser.error("--publish runs every case at full size")
    cases = [
        case
        for case in CASES.values()
        if not options.patterns or any(pattern.search(case.name) for pattern in options.patterns)
        if not options.targets or case.floor or case.aim
    ]
    if not cases:
        parser.error("no case matches; --list prints their names")
    if options.list:
        print("\n".join(case.name for case in cases))
        return
    if options.quick:
        os.environ.setdefault(data.SCALE_VARIABLE, "0.05")

    print(report.line(report.HEADINGS))
    results = []
    for case in cases:
        results.append(run(case, 0, 2) if options.quick else run(case, options.seconds))
        print(report.line(report.cells(results[-1])), flush=True)
    if options.publish:
        publish(results)
    if options.sort:
        print("\n" + report.line(report.HEADINGS))
        for result in sorted(results, key=lambda result: -result.ratio):
            print(report.line(report.cells(result)))


if __name__ == "__main__":
    main()
