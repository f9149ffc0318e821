"""Columnar inputs, several inputs, and every output format."""

import csv
import json
import os
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import rowcodec
from rowcodec.cli.options import InputError
from tests.cli.conftest import invoke, read_rows

MANY_TYPES = pa.table(
    {
        "u": pa.array([2**64 - 1, None], pa.uint64()),
        "f": pa.array([0.1, 2.0], pa.float32()),
        "money": pa.array([Decimal("12345678901234567890.12"), None], pa.decimal128(24, 2)),
        "at": pa.array([datetime(2024, 1, 1, 12, tzinfo=UTC), None], pa.timestamp("us", "+01:00")),
        "raw": [b"\xff\x00", None],
        "id": pa.array([uuid.UUID(int=1).bytes, None], pa.uuid()),
        "kind": pa.array(["a", None]).dictionary_encode(),
        "items": [[{"n": 1, "s": 'a"\\\n'}, None], None],
        "tags": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
        "pairs": pa.array([[(1, "x")], None], pa.map_(pa.int8(), pa.string())),
        "vector": pa.array([[1.5, 2.0], [3.0, 4.0]], pa.list_(pa.float64(), 2)),
    }
)


@pytest.fixture
def many_types():
    rowcodec.write("in.rows", MANY_TYPES)


@pytest.mark.parametrize("name", ["x.parquet", "x.arrows", "x.feather"])
def test_columnar_formats_keep_every_value(many_types, name):
    invoke("unpack", "in.rows", name)
    invoke("pack", name, "out.rows")
    assert read_rows().to_pylist() == MANY_TYPES.to_pylist()


def test_orc_gets_wider_types_with_a_note(many_types):
    notes = invoke("unpack", "in.rows", "x.orc").stderr
    assert "column 'u' is written as decimal128(20, 0), not uint64" in notes
    found = pa.orc.read_table("x.orc").drop_columns("id")
    assert found.to_pylist() == MANY_TYPES.drop_columns("id").to_pylist()


@pytest.mark.parametrize("value", [time(1), timedelta(1), datetime(9999, 1, 1)])
def test_orc_refuses_what_it_cannot_hold(value):
    rowcodec.write("in.rows", pa.table({"a": [value]}))
    with pytest.raises(InputError, match="column 'a'"):
        invoke("unpack", "in.rows", "x.orc")
    assert os.listdir() == ["in.rows"]


def test_json_keeps_every_digit(many_types):
    assert "base64" in invoke("unpack", "in.rows", "x.jsonl").stderr
    text = Path("x.jsonl").read_text()
    assert text == invoke("get", "in.rows", 0, 1).stdout
    first, second = (json.loads(line, parse_float=Decimal) for line in text.splitlines())
    assert first == {
        "u": 2**64 - 1,
        "f": Decimal("0.1"),
        "money": Decimal("12345678901234567890.12"),
        "at": "2024-01-01T12:00:00.000000Z",
        "raw": "/wA=",
        "id": str(uuid.UUID(int=1)),
        "kind": "a",
        "items": [{"n": 1, "s": 'a"\\\n'}, None],
        "tags": {"k": 1},
        "pairs": [[1, "x"]],
        "vector": [1.5, 2],
    }
    assert second == dict.fromkeys(first) | {"f": 2, "tags": {}, "vector": [3, 4]}


def read_csv(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_csv_holds_nested_values_as_json(many_types):
    assert "'items' is written as JSON" in invoke("unpack", "in.rows", "x.csv").stderr
    names, first, _ = read_csv("x.csv")
    assert json.loads(first[names.index("items")]) == MANY_TYPES["items"][0].as_py()


def test_formulas_are_guarded_and_come_back():
    texts = ["=1+1", "@cmd", "-2+3", "\t=x", "'=quoted", "'plain", "-5", "-", "a=b"]
    table = pa.table({"=name": texts, "n": [-1] * len(texts)})
    rowcodec.write("in.rows", table)
    assert "--raw-text" in invoke("unpack", "in.rows", "x.csv").stderr
    cells = [row[0] for row in read_csv("x.csv")]
    assert cells == ["'=name", *("'" + text for text in texts[:5]), *texts[5:]]
    invoke("pack", "x.csv", "out.rows")
    assert read_rows().equals(table)
    invoke("unpack", "in.rows", "raw.csv", "--raw-text")
    assert [row[0] for row in read_csv("raw.csv")] == ["=name", *texts]


@pytest.mark.parametrize("name", ["x.parquet", "x.orc", "x.arrow", "x.csv"])
def test_no_rows_keep_their_columns(name):
    empty = pa.schema({"a": "string", "b": "string"}).empty_table()
    rowcodec.write("in.rows", empty)
    invoke("unpack", "in.rows", name)
    invoke("pack", name, "out.rows")
    assert read_rows().equals(empty)


@pytest.mark.parametrize("columns", [["n"], ["s", "n"]])
def test_a_last_row_of_nulls_survives_csv(columns):
    table = pa.table({"s": ["x", None], "n": [1, None]}).select(columns)
    rowcodec.write("in.rows", table)
    invoke("unpack", "in.rows", "x.csv.gz")
    invoke("pack", "x.csv.gz", "out.rows")
    assert read_rows().equals(table)


def test_rows_with_no_columns():
    rowcodec.write("in.rows", pa.table({"a": [1, 2]}).select([]))
    for name in "x.orc", "x.csv", "x.parquet":
        with pytest.raises(InputError, match="no columns"):
            invoke("unpack", "in.rows", name)
    assert os.listdir() == ["in.rows"]
    invoke("unpack", "in.rows", "x.jsonl")
    assert Path("x.jsonl").read_text() == "{}\n{}\n"
    invoke("unpack", "in.rows", "x.arrow")
    assert len(pa.ipc.open_file("x.arrow").read_all()) == 2


def test_a_dataset_unpacks_and_verifies():
    dataset = rowcodec.Dataset("parts")
    for n in range(2):
        dataset.append(pa.table({"a": [n], "b": ["x"]}))
    invoke("unpack", "parts", "x.tsv", "-c", "b", "-c", "a")
    assert Path("x.tsv").read_text() == '"b"\t"a"\n"x"\t0\n"x"\t1\n'
    assert "ok, 2 rows" in invoke("verify", "parts").stdout


def test_several_inputs_match_by_name_in_order():
    pq.write_table(pa.table({"a": pa.array([1], pa.int32()), "b": ["w"]}), "1.parquet")
    Path("2.csv").write_text("b;a\nx;2\n")
    Path("3.csv").write_text("a,b\n3.5,y\n")
    Path("4.jsonl").write_text('{"b": "z", "a": 4}')
    invoke("pack", "1.parquet", "2.csv", "3.csv", "4.jsonl", "out.rows")
    assert read_rows().to_pydict() == {"a": [1, 2, 3.5, 4], "b": ["w", "x", "y", "z"]}


def test_inputs_with_other_columns_need_union():
    Path("1.csv").write_text("a,b\n1,x\n")
    Path("2.csv").write_text("a,c\n2,y\n")
    with pytest.raises(InputError, match=r"1\.csv: column 'c' .* --union"):
        invoke("pack", "1.csv", "2.csv", "out.rows")
    invoke("pack", "1.csv", "2.csv", "out.rows", "--union")
    assert read_rows().to_pydict() == {"a": [1, 2], "b": ["x", None], "c": [None, "y"]}


@pytest.mark.parametrize(
    ("first", "second"),
    [(2**53 + 1, 0.5), (Decimal("0.12345678901234567891"), 0.5), (1, "1"), (date.min, 1)],
)
def test_inputs_never_merge_with_a_loss(first, second):
    pq.write_table(pa.table({"a": [first]}), "1.parquet")
    pq.write_table(pa.table({"a": [second]}), "2.parquet")
    with pytest.raises(InputError, match=r"column 'a'.*--type"):
        invoke("pack", "1.parquet", "2.parquet", "out.rows")


@pytest.mark.parametrize("moment", [datetime(9999, 12, 31), datetime(1960, 1, 1, microsecond=1)])
def test_spark_timestamps_do_not_wrap_around(moment):
    pq.write_table(pa.table({"a": [moment]}), "x.parquet", use_deprecated_int96_timestamps=True)
    invoke("pack", "x.parquet", "out.rows")
    assert read_rows()["a"].cast(pa.timestamp("us")).to_pylist() == [moment]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
@pytest.mark.parametrize("options", [{}, {"use_dictionary": False}, {"store_schema": False}])
def test_parquet_text_with_few_values_keeps_its_type(kind, options):
    rows = range(80_000)
    drifting = [None if row % 7 == 0 else f"\xe9{row // 250}" for row in rows]
    table = pa.table(
        {
            "nested": [{"few": "a"}] * len(rows),
            "few": pa.array([str(row % 3) for row in rows], kind),
            "drifting": pa.array(drifting, kind),
        }
    )
    pq.write_table(table, "x.parquet", row_group_size=40_000, **options)
    invoke("pack", "x.parquet", "out.rows")
    assert read_rows().equals(pq.read_table("x.parquet"))
    invoke("pack", "x.parquet", "typed.rows", "--type", "few=int8")
    assert read_rows("typed.rows")["few"].equals(pa.chunked_array([[r % 3 for r in rows]], "int8"))


def test_views_of_text_merge_and_parse_as_other_text_does():
    for name, kind in ("1.parquet", pa.string_view()), ("2.parquet", pa.string()):
        pq.write_table(
            pa.table({"a": pa.array([name], kind), "b": pa.array(["2024-01-31"], kind)}), name
        )
    invoke("pack", "1.parquet", "2.parquet", "out.rows", "--type", "b=date32")
    assert read_rows().to_pydict() == {
        "a": ["1.parquet", "2.parquet"],
        "b": [date(2024, 1, 31)] * 2,
    }
