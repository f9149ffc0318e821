"""Finds each text column's type from all of its values, by ruling readings out."""

import re
import threading
from bisect import bisect_left

import pyarrow as pa
import pyarrow.compute as pc

from rowcodec.cli.options import InputError
from rowcodec.cli.readers.readings import (
    DAY_FIRST,
    DECIMAL_COMMA,
    DECIMAL_POINT,
    MONTH_FIRST,
    TEXT,
    Reading,
    is_number,
)

MISSING_MARKS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
_PROBE = 8  # values that rule out most readings, before a whole block is tried
_TWIN_VALUES = 1000
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_LOOKS_TYPED = re.compile(
    rf"\W{{0,3}}\d([\W\d]|[eET](?=\d))*+\w{{0,3}}|(\d\d?\W)?{_MONTH}\W+\d[\W\d]*+([AP]M)?"
)
_MAY_BE_TYPED = re.compile(r"\d|^(true|false|[+-]?(nan|inf))", re.IGNORECASE)
_NO_NUMBER = re.compile(r"\d+[-/:]")
_FRACTION = r"\.|,|[eE][+-]"
_CODE_OR_NAME = r"^(\d+[eE]\d+|Nan|Inf)$"
_PLAIN_VALUE = r"^(-?(0|[1-9]\d{0,14})(\.\d{1,15})?|\d{4}-\d\d-\d\d.*)$"


class Column:
    """The readings that fit every value so far. Blocks may be read from several threads."""

    def __init__(
        self,
        name: str,
        readings: list[Reading],
        *,
        in_csv: bool = False,
        delimiter: str | None = None,
    ) -> None:
        """`delimiter` hints at the decimal mark; it is None once the user has given the mark."""
        self.name = name
        self._readings = readings
        self._blanks = ("", *MISSING_MARKS) if in_csv else ()
        self._delimiter = delimiter
        self._lock = threading.Lock()
        self._has_values = False
        self._changes = 0
        self._disputed: str | None = None
        self._misfit: str | None = None
        self._has_fractions = not in_csv
        self._code: str | None = None
        self._twins: tuple[str, str] | None = None
        self._missing: set[str] = set()

    @property
    def reading(self) -> Reading:
        """The best reading. A column that has had no value yet is text, unless it has a type."""
        return self._readings[0] if self._has_values or self._readings[0].chosen else TEXT

    @property
    def plan(self) -> tuple[int, Reading]:
        """Never the same twice, though a column that had no value can be text once more."""
        return self._changes, self.reading

    def note_twins(self, text: pa.Array, values: pa.Array) -> None:
        """Look for two spellings of one float among the first values of a block."""
        if self._twins is None and values.type == pa.float64() and not self.reading.chosen:
            present = text.filter(values.is_valid()) if values.null_count else text
            present = self._without_blanks(present[:_TWIN_VALUES])
            self._twins = _twins(present, values.drop_null()[:_TWIN_VALUES])

    def read(self, text: pa.Array) -> pa.Array:
        """The values of one block. `reading` changes if they do not fit it."""
        settled = self._has_values and not self._rivals(self._readings)
        reading = self.reading
        settled = settled and (self._has_fractions or not _is_guessed_float(reading))
        if settled and (values := _attempt(reading, text)) is not None:
            return values
        cleaned = self._without_blanks(text)
        if settled and (values := _attempt(reading, cleaned)) is not None:
            return values
        with self._lock:
            return self._narrow(text, cleaned)

    def _without_blanks(self, text: pa.Array) -> pa.Array:
        if not self._blanks:
            return text
        text = pc.utf8_trim_whitespace(text)
        blank = pc.is_in(text, pa.array(self._blanks))
        if not blank.true_count:
            return text
        self._missing.update(pc.unique(text.filter(blank)).to_pylist())
        return pc.if_else(blank, None, text)

    def _narrow(self, text: pa.Array, cleaned: pa.Array) -> pa.Array:
        present = cleaned.drop_null()
        earlier = self.reading
        if not len(present):
            return text if _keeps_text(earlier) else pa.nulls(len(text), earlier.type)
        readings = self._readings
        if not readings[0].chosen:
            readings = _not_ruled_out(readings, present[0].as_py())
        while (values := _attempt_with_probe(readings[0], present, cleaned)) is None:
            if len(readings) == 1:
                raise InputError(
                    f"column {self.name!r} has {_first_misfit(earlier, present)!r}, which is not "
                    f"{earlier.type}; give another --type, or --null for a missing value's mark"
                )
            readings = readings[1:]
        best = readings[0]
        for rival in self._rivals(readings):
            other = _attempt_with_probe(rival, present, cleaned)
            if other is None:
                readings = [reading for reading in readings if reading != rival]
            elif self._disputed is None:
                self._disputed = _first(text, pc.not_equal(_comparable(values), _comparable(other)))
        # Where commas part the fields, 1,5 in quotes is as often a list as a number.
        if best.spelling == DECIMAL_COMMA and self._delimiter == "," and not best.chosen:
            self._disputed = self._disputed or _first(text, pc.match_substring_regex(text, "[.,]"))
        if _is_guessed_float(best) and not self._has_fractions:
            self._has_fractions = bool(pc.match_substring_regex(present, _FRACTION).true_count)
            if self._has_fractions:
                self.note_twins(text, values)
            elif self._code is None:
                self._code = _first(present, pc.match_substring_regex(present, _CODE_OR_NAME))
        if best == TEXT and self._misfit is None:
            self._misfit = _reason_for_text(earlier, present)
        self._changes += best != earlier
        self._readings = readings
        self._has_values = True
        return text.cast(best.type) if _keeps_text(best) else values

    def _rivals(self, readings: list[Reading]) -> list[Reading]:
        """The readings that would give other values than the best one, and are as likely."""
        best = readings[0]
        if best.spelling == DAY_FIRST:
            return [r for r in readings if r.spelling == MONTH_FIRST and r.type == best.type]
        may_group = best.spelling == DECIMAL_POINT or (
            best.spelling is None
            and self._delimiter not in (None, ",")
            and pa.types.is_floating(best.type)
        )
        if may_group:
            # 1.234 is a whole number if its point marks thousands, and 1,234 is not one otherwise.
            kind = pa.float64() if best.spelling else pa.int64()
            kinds = {best.type} if best.chosen else {kind}
            return [r for r in readings if r.spelling == DECIMAL_COMMA and r.type in kinds]
        return []

    def conclude(self, beside_decimal_commas: bool = False) -> list[str]:
        """Refuse a column that can still be read in two ways, and tell what was not plain."""
        reading, name = self.reading, f"column {self.name!r}"
        as_text = f"--type {self.name}=string"
        if self._misfit is not None:
            return [
                f"{name} is text because of {self._misfit!r}; see --type, --null and --date-format"
            ]
        if _keeps_text(reading):
            return []
        rivalled = self._rivals(self._readings)
        if self._disputed and rivalled and reading.spelling == DAY_FIRST:
            raise InputError(
                f"{name} has ambiguous dates such as {self._disputed!r}, day or month first; "
                f"give --date-order dmy, --date-order mdy or {as_text}"
            )
        if reading.spelling is None and self._delimiter != ";" and not beside_decimal_commas:
            rivalled = []  # nothing about this file suggests that 1.234 is over a thousand
        listlike = reading.spelling == DECIMAL_COMMA and self._delimiter == ","
        if self._disputed and (rivalled or (listlike and not reading.chosen)):
            raise InputError(
                f"{name} has ambiguous numbers such as {self._disputed!r}, where a mark may part "
                f"decimals or thousands; give --decimal ',', --decimal '.' or {as_text}"
            )
        if self._code and not self._has_fractions:
            raise InputError(
                f"{name} has {self._code!r} and no fraction, so it may hold codes or names; "
                f"give --type {self.name}=float64 or {as_text}"
            )
        notes = [f"{name} was read with {reading.spelling.description}"] if reading.spelling else []
        if self._twins:
            notes.append(f"{name} has one number for {' and '.join(self._twins)}; see {as_text}")
        if marks := sorted(self._missing - {""}):
            notes.append(f"{name} has null for {', '.join(marks)}; {as_text} keeps the text")
        return notes


def _not_ruled_out(readings: list[Reading], value: str) -> list[Reading]:
    """A glance at one value spares trying each reading, which compiles its patterns."""
    if not _MAY_BE_TYPED.search(value):
        return [TEXT]
    if _NO_NUMBER.match(value):
        return [reading for reading in readings if not is_number(reading.type)]
    return readings


def _keeps_text(reading: Reading) -> bool:
    return not (
        is_number(reading.type) or pa.types.is_temporal(reading.type) or reading.type == pa.bool_()
    )


def _is_guessed_float(reading: Reading) -> bool:
    return reading.type == pa.float64() and not reading.chosen


def _twins(text: pa.Array, floats: pa.Array) -> tuple[str, str] | None:
    """Two fractions such as 1.1 and 1.10, which differ if they are versions."""
    if len(text.unique()) == len(floats.unique()):
        return None
    spellings: dict[float, str] = {}
    for written, value in zip(text.to_pylist(), floats.to_pylist(), strict=True):
        if "." in written and (first := spellings.setdefault(value, written)) != written:
            return first, written
    return None


def _attempt(reading: Reading, text: pa.Array) -> pa.Array | None:
    try:
        return reading.apply(text)
    except ValueError:
        return None


def _attempt_with_probe(reading: Reading, present: pa.Array, text: pa.Array) -> pa.Array | None:
    return None if _attempt(reading, present[:_PROBE]) is None else _attempt(reading, text)


def _first_misfit(reading: Reading, text: pa.Array) -> str:
    ends = range(1, len(text))
    index = bisect_left(ends, True, key=lambda end: _attempt(reading, text[:end]) is None)
    return _shorten(text[index].as_py())


def _reason_for_text(earlier: Reading, text: pa.Array) -> str | None:
    """A value that keeps the column from a type which it had, or which most of it suggests."""
    if earlier != TEXT:
        return _first_misfit(earlier, text)
    sample = text[:100].to_pylist()
    if sum(bool(_LOOKS_TYPED.fullmatch(value)) for value in sample) * 2 < len(sample):
        return None
    odd = pc.invert(pc.match_substring_regex(text, _PLAIN_VALUE))
    return _first(text, odd) or _shorten(text[0].as_py())


def _comparable(values: pa.Array) -> pa.Array:
    return values.cast(pa.float64(), safe=False) if is_number(values.type) else values


def _first(text: pa.Array, where: pa.Array) -> str | None:
    return _shorten(text.filter(where)[0].as_py()) if where.true_count else None


def _shorten(value: str) -> str:
    return value if len(value) <= 60 else value[:57] + "..."
