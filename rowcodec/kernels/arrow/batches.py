"""The kernels that turn a range of Arrow rows into rows of bytes, and back. They need no GIL."""

from __future__ import annotations

from rowcodec.jit.flow import diverted, for_range, on_failure
from rowcodec.jit.values import WORD, Address, Int
from rowcodec.kernels.arrow.sink import ArrowSink, MeasuringSink
from rowcodec.kernels.arrow.source import ArrowSource
from rowcodec.kernels.context import Context, Reason, Site
from rowcodec.kernels.output import Output
from rowcodec.kernels.plan import Step
from rowcodec.kernels.rows import RowRanges
from rowcodec.kernels.versions import Cases, read_row, root_site
from rowcodec.kernels.writer import Writer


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
    """Return the size of the rows from `start` to `stop`, and note where each begins and ends."""
    site = Site.enter(context, step)
    writer = Writer(ArrowSource(), output(site.context, 0))
    if output.stores:
        offsets[0] = 0
    with for_range(start, stop) as row, on_failure(lambda: setattr(site.context, "row", row)):
        writer.row(site, row, header if has_header else None)
        if output.stores:
            offsets[(row - start + 1) * WORD] = writer.output.end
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
        version, data = ranges.row(site, index, versions, missing)
        read_row(sink, site, cases, version, index, data)
    return 0
