"""Results as lines for a terminal."""

from benchmarks.measure import Result

_STEPS = {
    "seconds": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "bytes": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")],
}
HEADINGS = ("case", "ratio", "floor", "aim", "rowcodec", "peers, best first")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def amount(value: float, unit: str) -> str:
    steps = _STEPS[unit]
    size, name = next((step for step in steps if value >= step[0]), steps[-1])
    return f"{number(value / size)} {name}"


def cells(result: Result) -> tuple[str, ...]:
    case = result.case
    peers = sorted(result.peers.items(), key=lambda peer: peer[1])
    return (
        case.name,
        number(result.ratio) + (" !" if result.below_floor else ""),
        *(number(target) if target else "" for target in (case.floor, case.aim)),
        amount(result.ours, result.unit),
        "; ".join(f"{name}: {amount(value, result.unit)}" for name, value in peers),
    )


def line(row: tuple[str, ...]) -> str:
    return "{:<42} {:<9} {:<6} {:<6} {:>9}  {}".format(*row)
