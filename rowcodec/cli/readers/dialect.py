"""Works out a CSV file's delimiter and header from its first lines, or says why it cannot."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse, islice

import attrs

from rowcodec.cli.options import InputError, Options
from rowcodec.cli.readers.blocks import MAX_RECORD
from rowcodec.cli.readers.columns import MISSING_MARKS

_DELIMITERS = ",;\t|"
_SAMPLE_RECORDS = 200
_DATA_CELL = re.compile(r"[+-]?\d[\d.,:/ TZ+-]*")

csv.field_size_limit(MAX_RECORD)


@attrs.frozen
class Dialect:
    delimiter: str
    padded: bool
    """Whether spaces follow each delimiter."""
    names: list[str | None]
    """One for each field of a row. None stands for an empty column after the last."""
    start: int
    """The size in bytes of all that comes before the first row."""
    notes: list[str]
    has_numbers: bool
    """Whether some rows hold numbers or dates, so that none could equal the header by chance."""


@attrs.frozen
class _Record:
    cells: list[str]
    first_line: int
    end_line: int

    @cached_property
    def extent(self) -> int:
        """The number of cells up to the last that holds something."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)

    @property
    def has_data(self) -> bool:
        return any(_DATA_CELL.fullmatch(cell.strip()) for cell in self.cells)

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")


def sniff(head: str, options: Options, suffix: str) -> Dialect:
    lines = io.StringIO(head, newline="").readlines()
    if lines and "\0" in lines[0]:
        raise InputError("line 1 holds NUL bytes; give --encoding utf-16-le, or another --format")
    first, delimiter = options.skip or 0, options.delimiter
    if lines and (hint := re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0])):
        first, delimiter = first or 1, delimiter or hint[1]
    delimiter = delimiter or _find_delimiter(lines, first, options, suffix)
    records = _records(lines, first, delimiter, options)
    if not records:
        raise InputError("the file is empty" + (" after --skip" if options.skip else ""))
    at = 0 if options.skip is not None else _find_table(records)
    top, rows = records[at], records[at + 1 :]
    notes = []
    if at:
        title = lines[records[0].first_line].strip()[:60]
        notes.append(f"skipped {top.first_line} lines above the table, from {title!r}; see --skip")
    if options.header is False:
        names: list[str | None] = [f"column{n}" for n in range(1, len(top.cells) + 1)]
    else:
        names = _names(top, rows, options, notes)
    unquoted = re.sub(r'"[^"]*"', "", lines[top.first_line])
    padded = delimiter not in " \t" and unquoted.count(delimiter + " ") == len(top.cells) - 1 > 0
    start = top.first_line if options.header is False else top.end_line
    if options.header is not False and options.units != "keep" and _are_units(rows):
        if options.units is None:
            raise InputError(
                f"line {rows[0].first_line + 1} may hold units, as it has no number where the rows "
                "below have them; give --units drop or --units keep"
            )
        start = rows[0].end_line
        notes.append(f"dropped the units in line {rows[0].first_line + 1}")
    size = len("".join(lines[:start]).encode())
    return Dialect(delimiter, padded, names, size, notes, any(row.has_data for row in rows))


def _records(lines: list[str], first: int, delimiter: str, options: Options) -> list[_Record]:
    """The first records that hold something."""
    reader = csv.reader(
        islice(lines, first, None),
        delimiter=delimiter,
        escapechar=options.escape,
        skipinitialspace=delimiter != " ",
    )
    records: list[_Record] = []
    line = first
    with suppress(csv.Error):  # the parser proper reports it, with its line
        for cells in reader:
            record = _Record(cells, line, first + reader.line_num)
            line = record.end_line
            if record.extent:
                records.append(record)
            if len(records) == _SAMPLE_RECORDS:
                break
    return records


def _usual_width(records: list[_Record]) -> tuple[int, float]:
    """The commonest number of fields above one, and the share of the records that have it."""
    widths = [len(record.cells) for record in records if record.extent > 1 or not record.is_comment]
    start = next((n for n, width in enumerate(widths) if width > 1), None)
    if start is None:
        return 1, 0.0
    width, count = Counter(width for width in widths if width > 1).most_common(1)[0]
    if start and (count < 2 or count * 2 <= len(widths) - start):
        return 1, 0.0  # one column, in which some values hold the delimiter
    return width, count / len(widths)


def _find_delimiter(lines: list[str], first: int, options: Options, suffix: str) -> str:
    text, shares = "".join(lines), dict.fromkeys(_DELIMITERS, 0.0)
    for each in filter(text.__contains__, _DELIMITERS):
        shares[each] = _usual_width(_records(lines, first, each, options))[1]
    best = [d for d in _DELIMITERS if shares[d] == max(shares.values())]
    if suffix == ".tsv" and "\t" in best:
        return "\t"
    if len(best) > 1 and shares[best[0]]:
        choices = " and ".join(map(repr, best))
        raise InputError(f"the delimiter is ambiguous: {choices} fit alike; give --delimiter")
    return best[0]


def _find_table(records: list[_Record]) -> int:
    """The index of the table's first record. Only what cannot be a header may come before it."""
    width, _ = _usual_width(records)
    extent = max((r.extent for r in records if len(r.cells) == width), default=1)

    def header_follows(n: int) -> bool:
        return [record.has_data for record in records[n + 1 : n + 3]] == [False, True]

    def is_above_table(n: int) -> bool:
        record, below = records[n], records[min(n + 1, len(records) - 1)]
        if record.is_comment and len(record.cells) != width:
            return True
        # A header may start with # too, as in `#id,name`.
        is_followed = below is not record and (below.is_comment or header_follows(n))
        if record.cells[0].startswith("# ") and is_followed:
            return True
        if record.end_line < below.first_line and header_follows(n):
            return True
        return len(record.cells) < extent or record.extent == 1 < extent

    at = next(filterfalse(is_above_table, range(len(records))), 0)
    if not at:
        return 0
    set_apart = records[at - 1].end_line < records[at].first_line
    for record in records[:at]:
        is_title = len(record.cells) == 1 and extent > (1 if set_apart else 2)
        is_label = set_apart and record.extent * 2 <= extent
        if not (record.is_comment or is_title or is_label):
            raise InputError(
                f"line {record.first_line + 1} may be a title; it fills {record.extent} of the "
                f"{extent} fields; give --skip {records[at].first_line} if the table starts below "
                "it, --skip 0 if it is the header, or another --delimiter"
            )
    return at


def _are_units(rows: list[_Record]) -> bool:
    """Whether the first row has words above the numbers of the others, and no number itself."""
    if len(rows) < 3 or any(re.match(r"\W*\d", cell) for cell in rows[0].cells):
        return False
    numbers: list[str] = []
    texts: list[str] = []
    for first, *below in zip(*(row.cells for row in rows), strict=False):
        if first.strip() not in ("", *MISSING_MARKS):
            is_data = [_DATA_CELL.fullmatch(cell.strip()) for cell in below if cell.strip()]
            (numbers if is_data and all(is_data) else texts).append(first)
    return len(numbers) > 1 or (len(numbers) == 1 and not texts and len(rows[0].cells) > 1)


def _names(
    header: _Record, rows: list[_Record], options: Options, notes: list[str]
) -> list[str | None]:
    line = header.first_line + 1
    cells = [cell.strip() for cell in header.cells]
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else len(cells)
    extent = max((row.extent for row in rows if len(row.cells) == width), default=0)
    # A delimiter at the end of the header alone, or of the rows alone, adds no column.
    if header.extent <= width and extent <= len(cells):
        cells = (cells + [""] * width)[:width]
    used = max(header.extent, min(extent, len(cells)))
    if options.header:
        used = max(used, min(len(header.cells), len(cells)))
    else:
        if data := next(filter(_DATA_CELL.fullmatch, cells), None):
            raise InputError(
                f"line {line} may be data, not a header, as it holds {data!r}; "
                "give --header or --no-header"
            )
        if "" in cells[1:used]:
            raise InputError(
                f"column {cells.index('', 1) + 1} has no name in line {line}; give --skip "
                f"{header.end_line} if the header is the next line, or --header if it is this one"
            )
    names: dict[str, None] = {}
    written = set(cells)
    for number, cell in enumerate(cells[:used], 1):
        name = cell
        while not name or name in names or (name != cell and name in written):
            name = f"{name}_{number}" if name else f"column{number}"
        if name != cell:
            notes.append(f"column {number}, headed {cell!r}, is named {name!r}")
        names[name] = None
    return [*names, *[None] * (len(cells) - used)]
