"""What a kernel knows while it runs: its tables, its output, and where a check failed."""

from __future__ import annotations

import enum
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from rowcodec.jit import text
from rowcodec.jit.flow import Label, call, diverted, failure, on_failure
from rowcodec.jit.memory import CHUNK, Span
from rowcodec.jit.records import Record, Word
from rowcodec.jit.short import load_short
from rowcodec.jit.values import WORD, Address, Bool, Int, Operand, lift, minimum
from rowcodec.kernels.plan import Member, Step
from rowcodec.schema.tree import MAX_DEPTH


class Context(Record):
    nodes = Word()
    """The source's or the sink's table."""
    stored = Word()
    """The table of the stored version: `StoredEntry`."""
    output = Word()
    capacity = Word()
    buffer = Word()
    """The bytes object that holds the output once it has outgrown the stack."""
    usual_size = Word()
    """The size of the last result, to which the output grows first."""
    row_start = Word()
    held = Word()
    """A Python object that the kernel owns until it needs this word again."""
    row = Word()
    streams = Word()
    """Whether the result is too large for the cache, so that long values should go past it."""
    # The rest is the report of a failure.
    reason = Word()
    node = Word()
    evidence = Word()
    sample_size = Word()
    sample = Word(CHUNK // WORD)
    depth = Word()
    indices = Word(MAX_DEPTH + 1)
    """The position in each enclosing list or map, innermost first.

    A negative one is an owned reference, negated, to the key at that position.
    """


class Reason(enum.IntEnum):
    RAISED = 0
    """Python code raised; the exception says why."""
    NOT_OURS = enum.auto()
    """The caller's iterator raised."""
    NULL = enum.auto()
    INVALID = enum.auto()
    ABSENT = enum.auto()
    NONE_FOR_ABSENT = enum.auto()
    OUT_OF_RANGE = enum.auto()
    INEXACT = enum.auto()
    OUTSIDE_HINT = enum.auto()
    WRONG_LENGTH = enum.auto()
    TOO_LARGE = enum.auto()
    NO_ROOM = enum.auto()
    CHANGED = enum.auto()
    BAD_ARROW = enum.auto()
    NOT_UTF8 = enum.auto()
    TOO_SHORT = enum.auto()
    BAD_COUNT = enum.auto()
    BAD_POINTER = enum.auto()
    BAD_CODE = enum.auto()
    DUPLICATE = enum.auto()
    NOT_A_BUFFER = enum.auto()
    BAD_HEADER = enum.auto()
    BAD_ROW_RANGE = enum.auto()
    MISSING_ROW = enum.auto()


class Evidence(enum.IntEnum):
    """What the report's sample holds."""

    NONE = 0
    INTEGER = enum.auto()
    DOUBLE = enum.auto()
    BYTES = enum.auto()


class Double(NamedTuple):
    bits: Int


Sample = Int | Double | Span | None


class Site(NamedTuple):
    """One step of a plan, at one node of the tree."""

    context: Context
    step: Step
    node: Operand
    nodes: Address
    stored: Address

    @classmethod
    def enter(cls, context: Address, step: Step, node: Operand = 0) -> Site:
        record = Context(context)
        return cls(record, step, node, record.nodes, record.stored)

    @property
    def form(self) -> Any:
        return self.step.form

    @property
    def entry(self) -> Address:
        return self.nodes + self.node

    def at(self, step: Step, distance: Operand) -> Site:
        return self._replace(step=step, node=self.node + distance)

    def child(self, index: int) -> Site:
        member: Member = self.step.members[index]
        return self.at(member.step, member.node)

    def fail(self, reason: Reason, got: Sample = None) -> None:
        evidence, size, value = Evidence.NONE, lift(0), lift(0)
        if isinstance(got, Span):
            evidence, size, value = Evidence.BYTES, lift(got.size), got.start
        elif isinstance(got, Double):
            evidence, value = Evidence.DOUBLE, got.bits
        elif got is not None and got.width > WORD:
            evidence, size = Evidence.INTEGER, lift(CHUNK)
            self.context.sample.store(got, CHUNK)
        elif got is not None:
            evidence, value = Evidence.INTEGER, got
        report = _report_bytes if isinstance(got, Span) else _report
        call(report, report, self.context.address, self.node, reason | evidence << 8, size, value)
        failure().jump()

    def refusing(self, reason: Reason, got: Sample = None) -> AbstractContextManager[Label]:
        """Yield a label at which the kernel fails for `reason`."""
        return diverted(lambda: self.fail(reason, got))

    def require(self, condition: Bool, reason: Reason, got: Sample = None) -> None:
        with self.refusing(reason, got) as refuse:
            refuse.jump_unless(condition)

    def copy_padded(self, target: Address, data: Span, check_text: bool) -> None:
        with self.refusing(Reason.NOT_UTF8, data) as not_utf8:
            streams = self.context.address_of("streams")
            text.copy_padded(target, data, not_utf8 if check_text else None, streams)

    def inside(self, index: Int) -> AbstractContextManager[None]:
        """Add `index` to the path of any failure in the block."""
        return on_failure(lambda: self.add_index(index))

    def add_index(self, index: Int) -> None:
        call(_add_index, _add_index, self.context.address, index)


def _report(address: Address, node: Int, why: Int, size: Int, value: Int) -> int:
    context = Context(address)
    context.reason, context.evidence = why & 0xFF, why >> 8
    context.node, context.depth = node, 0
    context.sample_size = (size == 0).select(WORD, size)
    context.sample[0] = (size == 0).select(value, context.sample[0])
    return 0


def _report_bytes(address: Address, node: Int, why: Int, size: Int, start: Address) -> int:
    sample = load_short(Span(start, minimum(size, CHUNK)))
    call(_report, _report, address, node, why, 0, 0)
    context = Context(address)
    sample.store(context.sample)
    context.sample_size = size
    return 0


def _add_index(address: Address, index: Int) -> int:
    context = Context(address)
    context.indices[context.depth * WORD] = index
    context.depth += 1
    return 0
