"""Strings of every length and form. Each range of lengths is copied and checked in its own way."""

import itertools
import struct

import pyarrow as pa
import pytest

from rowcodec import DecodeError, EncodeError, hint
from tests.support.helpers import Fence, build, raises, required, run_python
from tests.support.reference import Reference

FENCE = Fence()
SCHEMA = pa.schema([required("x", pa.string())])
CODEC = build(SCHEMA, header="none")
TEXTS = [
    ("abcdefghijk" * 20)[:length] + end for length in range(200) for end in ("", "é", "漢", "😀")
]
INVALID = {
    "continuation": b"\x80",
    "cut 2": b"\xc3",
    "cut 3": b"\xe6\xbc",
    "cut 4": b"\xf0\x9f\x98",
    "overlong 2": b"\xc1\xbf",
    "overlong 3": b"\xe0\x9f\xbf",
    "overlong 4": b"\xf0\x8f\xbf\xbf",
    "surrogate": b"\xed\xa0\x80",
    "too high": b"\xf4\x90\x80\x80",
    "no such lead": b"\xf5\x80\x80\x80",
}


def unpadded_row(data):
    return struct.pack("<II", len(data), 8) + data


def strings_over(data, *ends):
    offsets = pa.array([0, *ends], pa.int32()).buffers()[1]
    array = pa.Array.from_buffers(pa.string(), len(ends), [None, offsets, pa.py_buffer(data)])
    return pa.table([array], schema=SCHEMA)


def test_every_length():
    values = [{"x": text} for text in TEXTS]
    rows = list(map(Reference(SCHEMA).encode, values))
    assert list(map(CODEC.encode, values)) == rows
    assert list(map(CODEC.decode, rows)) == values
    assert CODEC.encode_arrow(pa.Table.from_pylist(values, SCHEMA)).to_pylist() == rows
    assert CODEC.decode_arrow(rows).to_pylist() == values


def test_nothing_is_read_past_the_last_byte():
    for text in TEXTS:
        data, row = text.encode(), CODEC.encode({"x": text})
        assert CODEC.encode_arrow(strings_over(FENCE.at_end(data), len(data)))[0].as_py() == row
        for place in (FENCE.at_end, FENCE.at_start):
            assert CODEC.decode(place(row)) == {"x": text}
            assert CODEC.decode_arrow([place(row)])["x"][0].as_py() == text
        rows = strings_over(FENCE.at_end(bare := unpadded_row(data)), len(bare))["x"].chunk(0)
        assert CODEC.decode_arrow(rows.view(pa.binary()))["x"][0].as_py() == text


def test_nothing_is_read_past_a_view_or_its_buffer():
    other_fence, codec = Fence(), build(pa.schema([required("x", pa.string_view())]), header="none")
    for text in TEXTS[:320]:
        for texts in [text], ["longer than a view holds", text]:
            _, views, *data = pa.array(texts, pa.string_view()).buffers()
            fenced = [FENCE.at_end(views.to_pybytes()[: 16 * len(texts)])]
            fenced += [other_fence.at_end(each.to_pybytes()) for each in data]
            buffers = [None, *map(pa.py_buffer, fenced)]
            array = pa.Array.from_buffers(pa.string_view(), len(texts), buffers)
            rows = codec.encode_arrow(pa.table({"x": array}))
            assert rows[-1].as_py() == CODEC.encode({"x": text})


@pytest.mark.parametrize("longest", [1, 7, 8, 9, 32, 33, 70])
def test_known_values_of_every_length(longest):
    texts = [text for text in TEXTS if len(text.encode()) <= longest]
    codec = build(pa.schema([hint(required("x", pa.string()), values=texts)]))
    values = [{"x": text} for text in texts]
    rows = codec.encode_arrow(pa.Table.from_pylist(values, SCHEMA))
    assert rows.to_pylist() == list(map(codec.encode, values))
    assert codec.decode_arrow(rows).to_pylist() == values
    for unknown in "a\0", "a" * 8, texts[-1] + "\0", "z" * 40:
        with pytest.raises(EncodeError):
            codec.encode({"x": unknown})


def test_a_key_is_not_taken_for_a_name_that_it_resembles():
    for length in range(1, 40):
        codec = build(pa.schema([required("k" * length, pa.int8())]))
        assert codec.decode(codec.encode({"k" * length: 1})) == {"k" * length: 1}
        for position in {0, length // 2, length - 1}:
            with pytest.raises(EncodeError):
                codec.encode({"k" * position + "j" + "k" * (length - position - 1): 1})


def test_bytes_in_the_padding_are_not_part_of_the_text():
    rows = [unpadded_row(text.encode()) + b"\xff" * 70 for text in TEXTS]
    assert [CODEC.decode(row)["x"] for row in rows] == TEXTS
    assert CODEC.decode_arrow(rows)["x"].to_pylist() == TEXTS


def test_invalid_utf8_is_refused_wherever_it_lies():
    positions = [0, 5, 7, 8, 15, 30, 31, 32, 61, 63, 64, 127, 150]
    for bad, before, after in itertools.product(INVALID.values(), positions, [0, 1, 70]):
        row = unpadded_row(b"a" * before + bad + b"z" * after) + b"\x80" * 8
        with pytest.raises(DecodeError):
            CODEC.decode(row)
        with pytest.raises(DecodeError):
            CODEC.decode_arrow([row])


def test_a_character_split_between_two_rows_is_refused():
    rows = [unpadded_row(data) + bytes(7) for data in (b"a", b"\xc3", b"\xa9")]
    with raises(DecodeError, "$.x", row=1):
        CODEC.decode_arrow(rows)


def test_an_arrow_column_with_invalid_utf8_is_refused():
    with raises(EncodeError, "x", row=1):
        CODEC.encode_arrow(strings_over(b"a\xc3\xa9", 1, 2, 3))


def test_code_for_the_oldest_processors_passes_these_tests_too():
    code = f"""
        from {__name__} import *
        test_every_length()
        test_nothing_is_read_past_the_last_byte()
        test_bytes_in_the_padding_are_not_part_of_the_text()
        test_invalid_utf8_is_refused_wherever_it_lies()
        print("passed")
    """
    assert run_python(code, ROWCODEC_CPU="generic") == "passed"
