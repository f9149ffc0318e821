"""The ways to read a column of text as numbers, dates or booleans. Each is exact or raises."""

import math
from collections.abc import Callable
from decimal import Decimal
from functools import partial

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowcodec.cli.options import Options
from rowcodec.cli.readers.plain import FLOAT_DIGITS, read_plain

_NUMBER_TYPES = (
    pa.int64(),
    pa.uint64(),
    pa.decimal128(38, 0),
    pa.float64(),
    pa.decimal128(38, 18),
)
_DATE_TYPES = (
    pa.date32(),
    pa.timestamp("us"),
    pa.timestamp("us", "UTC"),
    pa.timestamp("ns"),
    pa.timestamp("ns", "UTC"),
)


@attrs.frozen
class Spelling:
    """A local way to write values, and how to turn it into the plain one."""

    description: str
    to_plain: Callable[[pa.Array], pa.Array]


@attrs.frozen
class Reading:
    type: pa.DataType
    spelling: Spelling | None = None
    chosen: bool = False
    """Whether the user asked for the type, and so accepts that 007 is 7 and that floats round."""

    def apply(self, text: pa.Array) -> pa.Array:
        """The values that `text` spells. Raises ValueError if any does not fit."""
        if self.spelling:
            text = self.spelling.to_plain(text)
        plain = read_plain(text, self.type)
        return self.cast(text) if plain is None else plain

    def cast(self, text: pa.Array) -> pa.Array:
        kind = self.type
        if is_number(kind):
            return self._numbers(text)
        if pa.types.is_boolean(kind) and not self.chosen:
            _require(not pc.less(pc.binary_length(text), len("true")).true_count)
        if pa.types.is_time(kind):
            text = pc.binary_replace_slice(text, 0, 0, "1970-01-01T").cast(pa.timestamp("ns"))
        return text.cast(kind)

    def _numbers(self, text: pa.Array) -> pa.Array:
        kind = self.type
        if pa.types.is_decimal(kind):
            # The cast wraps around on too many digits.
            whole = max(kind.precision - kind.scale, 1)
            fraction = rf"(\.\d{{1,{kind.precision}}})?([eE]-\d\d?)?" if kind.scale else ""
            fraction = fraction or (r"(\.0+)?" if self.chosen else "")
            _require_match(text, rf"-?\d{{1,{whole}}}{fraction}")
            numbers = text.cast(pa.decimal256(76, kind.scale)).cast(kind)
        else:
            numbers = text.cast(kind)
        _require(self.chosen or not _has_code_prefix(text))
        if pa.types.is_floating(kind) and not self.chosen:
            _require(_floats_are_exact(text, numbers))
        elif pa.types.is_floating(kind):
            _require(
                not pc.match_substring_regex(text.filter(pc.is_inf(numbers)), r"\d").true_count
            )
        return numbers


TEXT = Reading(pa.string())
PLAIN_NUMBERS = [Reading(kind) for kind in _NUMBER_TYPES]


def is_number(kind: pa.DataType) -> bool:
    return any(f(kind) for f in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("a value does not fit the reading")


def _require_match(text: pa.Array, pattern: str) -> None:
    _require(not pc.match_substring_regex(text, f"^(?:{pattern})$").false_count)


def _has_code_prefix(numbers: pa.Array) -> bool:
    """Whether any value starts as 007, 0x1f or +4930 do. A regex would cost more than the cast."""
    numbers = numbers.drop_null() if numbers.null_count else numbers
    if not len(numbers):
        return False
    _, offset_buffer, data_buffer = numbers.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(numbers) + 1, numbers.offset * 4)
    data = np.frombuffer(data_buffer, np.uint8)
    starts, ends = offsets[:-1], offsets[1:]
    first = data.take(starts)
    if first.min() > ord("0"):
        return False
    if (negative := first == ord("-")).any():
        starts = starts + negative
        first = data.take(starts)
    second: NDArray[np.uint8] = data.take(starts + 1, mode="clip")
    continues = (ends - starts > 1) & (second != ord(".")) & (second | 32 != ord("e"))
    return bool((continues & (first == ord("0")) | (first == ord("+"))).any())


def _floats_are_exact(text: pa.Array, floats: pa.Array) -> bool:
    """Whether printing each float with as many digits as its text has gives that text again."""
    lengths = pc.binary_length(text)
    size = np.abs(floats.to_numpy(zero_copy_only=False))
    extreme = pa.array((size < 1e-300) | (size > 1e300))
    doubtful = pc.greater(lengths, FLOAT_DIGITS)
    if extreme.true_count:
        # Only an exponent takes a short number out of range, and 1e309 has five characters.
        doubtful = pc.or_(doubtful, pc.and_(extreme, pc.greater_equal(lengths, 5)))
    if not doubtful.true_count:
        return True
    text, floats = text.filter(doubtful), floats.filter(doubtful)
    unusual = pc.not_equal(floats.cast(pa.string()), text)
    return all(map(_is_exact, pc.unique(text.filter(unusual)).to_pylist()))


def _is_exact(text: str) -> bool:
    value = float(text)
    try:
        written = Decimal(text)
    except ArithmeticError:
        return False
    if not math.isfinite(value):
        return not written.is_finite()
    digits = len(written.as_tuple().digits)
    return written == Decimal(repr(value)) or written == Decimal(f"{value:.{digits - 1}e}")


def _from_grouped(thousands: str, point: str, text: pa.Array) -> pa.Array:
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    # Not the plain space: digits parted by it are as often a phone number.
    mark = rf"[{thousands}'\x{{a0}}\x{{202f}}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({mark}\d{{3}})+"
    _require_match(text, rf"-?({whole})(\{point}\d+)?([eE][+-]?\d+)?")
    return pc.replace_substring(pc.replace_substring_regex(text, mark, ""), point, ".")


def _from_numeric_date(pattern: str, replacement: str, text: pa.Array) -> pa.Array:
    _require_match(text, pattern + "([ T].*)?")
    text = pc.replace_substring_regex(text, "^" + pattern, replacement)
    return pc.replace_substring_regex(text, r"([- T])(\d)\b", r"\10\2")


def _from_strptime(pattern: str, text: pa.Array) -> pa.Array:
    moments = pc.strptime(text, pattern, "s")
    _require(not pc.less(pc.year(moments), 1000).true_count)  # %Y takes 24 for the year 24
    if "%d" in pattern and "%z" not in pattern:
        # Older versions of pyarrow take 31 February for a day in March. January has every day.
        january = pc.strptime(pc.binary_join_element_wise(text, "01", "|"), pattern + "|%m", "s")
        _require(not pc.not_equal(pc.day(january), pc.day(moments)).true_count)
    has_time = any(f"%{code}" in pattern for code in "HIRT")
    return (moments if has_time else moments.cast(pa.date32())).cast(pa.string())


def _date_format(pattern: str) -> Spelling:
    return Spelling(f"dates as {pattern}", partial(_from_strptime, pattern))


_YEAR_LAST = r"(\d\d?)[/.-](\d\d?)[/.-](\d{4})"
DECIMAL_POINT = Spelling(
    "a decimal point, and thousands marks or minus signs", partial(_from_grouped, ",", ".")
)
DECIMAL_COMMA = Spelling("a decimal comma", partial(_from_grouped, ".", ","))
DAY_FIRST = Spelling("day-first dates", partial(_from_numeric_date, _YEAR_LAST, r"\3-\2-\1"))
MONTH_FIRST = Spelling("month-first dates", partial(_from_numeric_date, _YEAR_LAST, r"\3-\1-\2"))
_YEAR_FIRST = Spelling(
    "year-first dates", partial(_from_numeric_date, r"(\d{4})[/.-](\d\d?)[/.-](\d\d?)", r"\1-\2-\3")
)
_MONTH_NAMES = [
    _date_format(day + time)
    for time in ("", " %H:%M:%S", " %H:%M")
    for day in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
]


def number_spellings(options: Options) -> list[Spelling | None]:
    by_mark: dict[str | None, list[Spelling | None]] = {
        ".": [None, DECIMAL_POINT],
        ",": [DECIMAL_COMMA],
        None: [None, DECIMAL_POINT, DECIMAL_COMMA],
    }
    return by_mark[options.decimal]


def date_spellings(options: Options) -> list[Spelling | None]:
    by_order = {"dmy": [DAY_FIRST], "mdy": [MONTH_FIRST], None: [DAY_FIRST, MONTH_FIRST]}
    return [None, *by_order[options.date_order], _YEAR_FIRST, *_MONTH_NAMES]


def chosen_dates(options: Options) -> list[Spelling | None]:
    return [_date_format(options.date_format)] if options.date_format else []


def readings_of_type(kind: pa.DataType, options: Options) -> list[Reading]:
    """The readings of a column whose type the user gave."""
    spellings: list[Spelling | None] = [None]
    if is_number(kind):
        spellings = number_spellings(options)
    elif pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        spellings = chosen_dates(options) + date_spellings(options)
    return [Reading(kind, spelling, chosen=True) for spelling in spellings]


def _dates(spellings: list[Spelling | None]) -> list[Reading]:
    return [Reading(kind, spelling) for spelling in spellings for kind in _DATE_TYPES]


def readings_of_strings(options: Options) -> list[Reading]:
    """The readings of a JSON string, best first."""
    return [*_dates(chosen_dates(options) + date_spellings(options)), TEXT]


def readings_of_cells(options: Options) -> list[Reading]:
    """The readings of a CSV cell, best first."""
    numbers = [Reading(kind, s) for s in number_spellings(options) for kind in _NUMBER_TYPES]
    dates = _dates(date_spellings(options))
    return [*_dates(chosen_dates(options)), *numbers, Reading(pa.bool_()), *dates, TEXT]
