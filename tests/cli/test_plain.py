"""The quick readers of plain text give what the general ones give, or step aside."""

import random
import re
from datetime import date, timedelta

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowcodec.cli.readers.plain import read_plain
from rowcodec.cli.readers.readings import Reading
from rowcodec.cli.readers.rounding import Digits

INT, FLOAT, DATE = pa.int64(), pa.float64(), pa.date32()


def is_read(texts, kind):
    """Whether the texts are plain, in which case the general reader must agree to the bit."""
    array = pa.array(texts, pa.string())
    if (plain := read_plain(array, kind)) is not None:
        bits = pa.binary(kind.byte_width)
        assert plain.view(bits).equals(Reading(kind).cast(array).view(bits)), texts
    for after in "0" * 32, ".5" * 16:  # The bytes of the next values are loaded too.
        followed = read_plain(pa.array([*texts, after, after])[: len(texts)], kind)
        assert followed == plain
    return plain is not None


@pytest.mark.parametrize(
    ("kind", "plain", "others"),
    [
        (INT, "0 -0 7 -12 1234567 12345678 -999999999999999999", "007 -01 +1 0x1f 1.0 - 1- 1e3"),
        (INT, "1", "9223372036854775808 99999999999999999999 1234567a 12345678901/ \xe9"),
        (FLOAT, "0 -0.0 0.5 17 25424.52 57732.840000000004 0.30000000000000004", "01.5 .5 1. -"),
        (FLOAT, "12345678 123456789 1234567.8 12345678.9 -0.1234567", "12345678. 1234567-8 00.5"),
        (FLOAT, "1.0000000000000000", "1.2.3 1.2345678.9 0.30000000000000001 9007199254740993"),
        (DATE, "0001-01-01 2024-02-29 9999-11-30", "2023-02-29 2024-13-01 2024-00-10 2024-1-31"),
        (DATE, "1970-01-01", "2024-04-31 2024-01-00 2024/01/31 20240131xx 2024-01-3a"),
    ],
)
def test_what_is_plain(kind, plain, others):
    assert is_read([*plain.split(), None], kind)
    assert [
        text
        for text in ["", *others.split()]
        if is_read(["1970-01-01", text][kind != DATE :], kind)
    ] == []


@settings(max_examples=2000)
@given(
    st.text("0019-.e +", max_size=12)
    | st.from_regex(r"-?[0-9]{1,20}(\.[0-9]{1,24})?", fullmatch=True)
)
def test_any_text_is_read_alike_or_not_at_all(text):
    is_integer = is_read([text], INT)
    assert is_read([text], FLOAT) or not is_integer or len(text) > 15


def test_long_floats_are_rounded_as_python_rounds_them():
    draw = random.Random(1)
    numbers = [draw.random() * 10 ** draw.randint(-3, 13) for _ in range(30_000)]
    numbers += [
        2.0**power * (1 + step * 2.0**-53) for power in range(-9, 40) for step in range(-4, 5)
    ]
    texts = [form.format(each) for each in numbers for form in ("{!r}", "{:.17g}", "{:.16g}")]
    texts += [text[:-1] + draw.choice("123456789") for text in texts[:9000]]
    assert sum(is_read([text], FLOAT) for text in texts[::7] + texts[90_000:]) > 15_000


def test_every_day_of_four_centuries():
    assert is_read([str(date(1800, 1, 1) + timedelta(days)) for days in range(146_097)], DATE)


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(["0", "0000", "7", "123456", ".", ",", "/", "\xe9"]), max_size=40))
def test_long_fractions_are_found_wherever_they_lie(pieces):
    text = "".join(pieces)
    digits = Digits.of(bytearray(text, "utf-8"))
    is_long = re.search(r"\.0*[1-9]\d{17}|[1-9](?=\d{0,17}\.)[\d.]{18}", text) is not None
    assert digits.has_long_fraction == is_long
    assert is_long or digits.is_ascii == text.isascii()
