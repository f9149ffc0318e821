"""Visiting a struct's members: one after another if they are few, and in loops if they are many."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rowcodec.jit.flow import constant_words, for_range, switch
from rowcodec.jit.values import WORD, Operand
from rowcodec.kernels.context import Site
from rowcodec.kernels.plan import Member, Step

# Unrolled code compiles in worse than linear time.
MOST_UNROLLED = 32


class Position(NamedTuple):
    """Where a value is, from the start of its row or array."""

    offset: Operand
    null_bit: Operand | None
    """None if there is no bitmap."""


def _numbers(member: Member) -> tuple[int, int, int]:
    slot = member.slot
    return (member.node, slot.offset, slot.null_bit or 0) if slot else (member.node, 0, 0)


def each_member(
    parent: Site, members: Sequence[Member], targets_in_order: bool
) -> Iterator[tuple[Site, Position]]:
    """Iterate over what needs code. The loop's body runs once for each of `members`."""
    has_bitmap = any(member.slot and member.slot.null_bit is not None for member in members)
    if len(members) <= MOST_UNROLLED:
        for member in members:
            node, offset, null_bit = _numbers(member)
            yield parent.at(member.step, node), Position(offset, null_bit if has_bitmap else None)
        return

    cases: dict[Step, int] = {}
    numbered = [(cases.setdefault(member.step, len(cases)), member) for member in members]
    # The sort is stable: it gathers like members, and leaves those with targets as they are.
    numbered.sort(
        key=lambda pair: len(cases) if targets_in_order and pair[1].step.width is None else pair[0]
    )
    row_size = 3 * WORD
    runs, end = [], 0
    for case, run in groupby(case for case, _ in numbered):
        start, end = end, end + row_size * len(list(run))
        runs.append((case, start, end))
    run_table = constant_words(runs)
    table = constant_words([_numbers(member) for _, member in numbered])
    steps = list(cases)

    with for_range(run_table, run_table + row_size * len(runs), row_size) as entry:
        first, last = table + entry[WORD], table + entry[2 * WORD]
        for case in switch(entry[0], len(steps)):
            with for_range(first, last, row_size) as row:
                position = Position(row[WORD], row[2 * WORD] if has_bitmap else None)
                yield parent.at(steps[case], row[0]), position
