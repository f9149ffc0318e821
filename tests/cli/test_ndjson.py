import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from rowcodec.cli.options import InputError, Options
from rowcodec.cli.readers import json_shape
from rowcodec.cli.readers.ndjson import NdjsonReader
from tests.cli.conftest import pack_text

RECORDS = [
    {"id": 1, "zip": "00501", "tags": ["a"], "geo": {"lat": 1.5}, "ok": True},
    {"id": 2, "zip": "12", "tags": [], "geo": None, "ok": None},
]
CLEAN = "".join(json.dumps(record) + "\n" for record in RECORDS)


def pack_json(text, *options):
    return pack_text(text, *options, name="in.jsonl")[0]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.strip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n  \n"),
        CLEAN.replace(', "ok": null', ""),
    ],
)
def test_a_saved_form_gives_the_clean_rows(text):
    assert pack_json(text).to_pylist() == RECORDS


@pytest.mark.parametrize(
    ("early", "late", "values"),
    [
        ("1", "1.5", [1.0, 1.5]),
        ("1", "12345678901234567890", [1, 12345678901234567890]),
        ("-1", "99999999999999999999", [Decimal(-1), Decimal("9" * 20)]),
        ("0.5", "9007199254740993", [Decimal("0.5"), Decimal(9007199254740993)]),
        ("0.5", "0.123456789012345679", [Decimal("0.5"), Decimal("0.123456789012345679")]),
        ("0.5", "Infinity", [0.5, float("inf")]),
        ("null", '"x"', [None, "x"]),
        ("[]", "[1, null]", [[], [1, None]]),
        ('{"b": 1}', '{"c": [2.5]}', [{"b": 1, "c": None}, {"b": None, "c": [2.5]}]),
        ('"2024-01-31"', '"soon"', ["2024-01-31", "soon"]),
        ('"01/02/2024"', '"13/02/2024"', [date(2024, 2, 1), date(2024, 2, 13)]),
    ],
)
def test_a_late_value_widens_the_type(small_blocks, early, late, values):
    found = pack_json(f'{{"a": {early}}}\n' * 200 + f'{{"a": {late}}}\n')["a"].to_pylist()
    assert found == values[:1] * 200 + values[1:]
    assert type(found[-1]) is type(values[-1])


def test_a_late_key_becomes_a_column(small_blocks):
    table = pack_json('{"a": 1}\n' * 200 + '{"b": "x"}\n')
    assert table[199:].to_pylist() == [{"a": 1, "b": None}, {"a": None, "b": "x"}]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": "1"}', "key 'a' changes from a number to a string.*--type a=string"),
        ('{"a": true}', "from a number to a boolean"),
        ('{"d": "01/02/2024"}', "ambiguous dates.*--date-order"),
        ('{"a": 1, "a": 2}', "line 201 .* 'a' comes twice"),
        ('{"a": 1', "line 201 is not one JSON object"),
        ("null", "line 201 is not one JSON object"),
        ('null\n{"a": 1}\n', "line 201 is not one JSON object"),
        ('{"s": "\\ud800"}', "line 201 .* half of a surrogate pair"),
        ("[1]", "line 201 starts a JSON array"),
        ('{"b":' * 100 + "1" + "}" * 100, "nested over 64 deep"),
    ],
)
def test_doubt_names_its_cause(small_blocks, line, message):
    with pytest.raises(InputError, match=message):
        pack_json('{"a": 1}\n' * 200 + line)


def test_mixed_values_are_kept_as_text_on_request(small_blocks):
    lines = ['{"a": "x"}'] * 100 + ['{"a": 1.10}', '{"a": {"b": [true]}}', "{}"]
    found = pack_json("\n".join(lines), "--type", "a=string")["a"].to_pylist()
    assert found[99:] == ["x", "1.10", '{"b":[true]}', None]


def test_an_object_used_as_a_map_is_refused_before_it_fills_memory(monkeypatch):
    monkeypatch.setattr(json_shape, "MAX_CELLS", 10_000)
    with pytest.raises(InputError, match=r"too many different keys.*--type m=string"):
        pack_json("".join(f'{{"m": {{"k{n}": 1}}}}\n' for n in range(200)))


def test_empty_objects_before_the_first_key():
    long = "x" * 300_000
    assert pack_json("{}\n" + json.dumps({"a": long}))["a"].to_pylist() == [None, long]
    with pytest.raises(InputError, match="no keys"):
        pack_json("{}\n{}\n")


def test_keys_keep_the_order_of_the_file_whichever_thread_is_first(small_blocks):
    lines = "".join('{"k0": 1}\n' * 20 + f'{{"k{n}": 1}}\n' for n in range(30))
    assert pack_json(lines).column_names == [f"k{n}" for n in range(30)]


def test_a_block_that_was_cut_before_many_keys_came_is_taken_in_pieces(monkeypatch):
    monkeypatch.setattr(json_shape, "MAX_CELLS", 3_000_000)
    path = Path("in.jsonl")
    path.write_text('{"k0":1}\n' * 5000 + "".join(f'{{"k{n % 100}":1}}\n' for n in range(200_000)))
    tables = [part.table for part in NdjsonReader(Options()).read(path)]
    assert sum(map(len, tables)) == 205_000
    assert max(len(table) * table.num_columns for table in tables) <= json_shape.MAX_CELLS
