"""The kernels that turn a range of Arrow rows into rows of bytes, and back. They need no GIL."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from rowcodec.jit.flow import diverted, for_range, on_failure
from rowcodec.jit.memory import finish_streaming, prefetch
from rowcodec.jit.values import WORD, Address, Int, lift, minimum
from rowcodec.kernels.arrow.sink import ArrowSink, MeasuringSink
from rowcodec.kernels.arrow.source import ArrowSource
from rowcodec.kernels.context import Context, Reason, Site
from rowcodec.kernels.members import MOST_UNROLLED, Position, each_member
from rowcodec.kernels.output import NullBits, Output
from rowcodec.kernels.plan import Step
from rowcodec.kernels.rows import RowRanges
from rowcodec.kernels.versions import Cases, read_row, root_site
from rowcodec.kernels.writer import Writer
from rowcodec.layout.frames import HEADER_SIZE

_ROWS_IN_A_BLOCK = 64
_BYTES_AHEAD = 2048


def write_rows(
    step: Step,
    has_header: bool,
    output: type[Output],
    context: Address,
    header: Int,
    start: Int,
    stop: Int,
    offsets: Address,
) -> Int:
    """Write rows `start` to `stop` at `row_start`, note their offsets, and return the end.

    Reading very many columns in step would thrash the processor's cache. So a wide table's inline
    fields are left out of each block of rows, and filled in afterwards, column by column.
    """
    is_wide = len(step.members) > MOST_UNROLLED
    inline = [member for member in step.members if is_wide and member.step.width is not None]
    others = tuple(member for member in step.members if not is_wide or member.step.width is None)
    site = Site.enter(context, attrs.evolve(step, members=others))
    source, row_starts = ArrowSource(), offsets - start * WORD
    writer = Writer(source, output(site.context, site.context.row_start))
    header_size = HEADER_SIZE if has_header else 0

    @contextmanager
    def each_row() -> Iterator[Int]:
        with for_range(first, last) as row, on_failure(lambda: setattr(site.context, "row", row)):
            yield row

    if output.stores:
        offsets[0] = writer.output.end
    with for_range(start, stop, _ROWS_IN_A_BLOCK) as first:
        last = minimum(first + _ROWS_IN_A_BLOCK, stop)
        if not (is_wide or step.arrays):
            source.begin_block(site, first, last)
        with each_row() as row:
            writer.row(site, row, header if has_header else None)
            if output.stores:
                row_starts[(row + 1) * WORD] = writer.output.end
                prefetch(writer.output.address(writer.output.end) + _BYTES_AHEAD, step.fixed_size)
        if output.stores:
            for member, position in each_member(site, inline, targets_in_order=False):
                with each_row() as row:
                    nulls = NullBits(writer.output, row_starts[row * WORD] + header_size)
                    null_bit = None if position.null_bit is None else lift(position.null_bit)
                    writer.slot(member, row, nulls, Position(position.offset, null_bit))
    finish_streaming()
    return writer.output.end


def read_rows(
    cases: Cases,
    sink_type: type[MeasuringSink | ArrowSink],
    allows_missing: bool,
    context: Address,
    rows: Address,
    versions: Address,
) -> int:
    site, ranges, sink = root_site(Context(context), cases), RowRanges(rows), sink_type()

    def fill_in() -> None:
        if allows_missing:
            sink.null(site, index)
        else:
            site.fail(Reason.MISSING_ROW)

    with ranges.each(site) as index, diverted(fill_in) as missing:
        sink.look_ahead(site, index)
        version, data = ranges.row(site, index, versions, missing)
        read_row(sink, site, cases, version, index, data)
    finish_streaming()
    return 0
