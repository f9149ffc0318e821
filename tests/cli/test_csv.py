import csv
import gzip
import io
import os
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowcodec.cli.options import InputError, Options
from rowcodec.cli.readers import blocks
from rowcodec.cli.readers.columns import Column
from rowcodec.cli.readers.quotes import Oddity, after_last_record, first_bad_quote, oddities
from rowcodec.cli.readers.readings import readings_of_cells
from tests.cli.conftest import invoke, pack_text

CLEAN = "id,name,price,day\n1,Zoë,1234.5,2024-01-31\n2,Bob,-0.25,2024-02-01\n3,Cy,7,2024-12-25\n"
ROWS = [
    {"id": 1, "name": "Zoë", "price": 1234.5, "day": date(2024, 1, 31)},
    {"id": 2, "name": "Bob", "price": -0.25, "day": date(2024, 2, 1)},
    {"id": 3, "name": "Cy", "price": 7.0, "day": date(2024, 12, 25)},
]
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";")


def with_dates(*days):
    text = CLEAN
    for row, day in zip(ROWS, days, strict=True):
        text = text.replace(str(row["day"]), day)
    return text


SAVED_FORMS = {
    "clean": CLEAN,
    "header again": CLEAN.replace("\n3", f"\n{HEADER}\n3"),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "byte order mark": "\ufeff" + CLEAN,
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "spaces after commas": CLEAN.replace(",", ", ").replace("Bob", '"Bob"'),
    "spaces around numbers": CLEAN.replace("-0.25", " -0.25 "),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Sales report\n" + CLEAN,
    "title and empty row": "Sales report,,,\n,,,\n" + CLEAN,
    "metadata": "# Exported: Monday, at noon\n# Source: till\n" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("\n2", "\n\n   \n2") + "\n\n",
    "delimiter rows at the end": CLEAN + ",,,\n,,,\n",
    "delimiter ends each line": CLEAN.replace("\n", ",\n"),
    "delimiter ends each row": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "delimiter ends the header": HEADER + ",\n" + BODY,
    "decimal comma": SEMICOLONS.replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "minus sign": CLEAN.replace("-0.25", "\N{MINUS SIGN}0.25"),
    "day first": with_dates("31/01/2024", "01/02/2024", "25/12/2024"),
    "month first": with_dates("1/31/2024", "2/1/2024", "12/25/2024"),
    "dotted": with_dates("31.01.2024", "01.02.2024", "25.12.2024"),
    "month names": with_dates("31 Jan 2024", "1 Feb 2024", "25 December 2024"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_form_gives_the_clean_rows(form):
    assert pack_text(SAVED_FORMS[form])[0].to_pylist() == ROWS


@pytest.mark.parametrize(
    ("text", "cause", "option"),
    [
        (with_dates("01/02/2024", "03/04/2024", "05/06/2024"), "ambiguous dates", "--date-order"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8", "--encoding"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8", "--encoding"),
        ("a;b\n1.234;x\n12;y\n", "ambiguous numbers such as '1.234'", "--decimal"),
        ("a\tb\n1.234\t1,5\n", "ambiguous numbers such as '1.234'", "--decimal"),
        ('a,b\n"1,234",x\n12,y\n', "ambiguous numbers such as '1,234'", "--decimal"),
        ('a,b\n"1,2",x\n"3,4",y\n', "ambiguous numbers", "--type a=string"),
        ("a,b\n1e5,x\n12E3,y\n", "'1e5' and no fraction", "--type a=string"),
        ("a,b\nNan,x\nInf,y\n", "'Nan' and no fraction", "--type a=string"),
        ("a,b;c\nd,e;f\n", "delimiter is ambiguous", "--delimiter"),
        (BODY, "line 1 may be data", "--no-header"),
        ("Goods,,Sales,\n" + CLEAN, "column 2 has no name", "--skip 1"),
        ("Sales report,,,\n" + CLEAN, "line 1 may be a title", "--skip 1"),
        ("Sales, north\n\nname,n\nx,1\n", "line 1 may be a title", "--skip 2"),
        (f"{HEADER}\n,,EUR,\n{BODY}", "line 2 may hold units", "--units"),
        (CLEAN + "Total,,1241.25,\n", "may hold totals", "--totals"),
        (CLEAN + "4,Di\n", "line 5 should have 4 fields and has 2", "--delimiter"),
        (CLEAN + "4,Di,1,2024-01-01,more\n", "line 5 should have 4 fields and has 5", "--skip"),
        ('a,b\n1,"never closed\n2,x\n', "line 2 has a quoted field", "--escape"),
        ('a,b\n1,"swallows\n2,"a row"\n', "line 2 has a quoted field", "--escape"),
        ("\n\n", "the file is empty", ""),
    ],
)
def test_doubt_names_its_cause_and_option(text, cause, option):
    with pytest.raises(InputError, match=f"{cause}.*{option}"):
        pack_text(text)
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN.encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        ("Goods,,Sales,\n" + CLEAN, "--skip 1"),
        (f"{HEADER}\n,,EUR,\n{BODY}", "--units drop"),
        (CLEAN + "Total,,1241.25,\n", "--totals drop"),
        (CLEAN.replace("\n2", "\n,,,\n2"), "--empty-rows drop"),
        (CLEAN.replace(",", ":"), "--delimiter :"),
        (with_dates("31/01/24", "01/02/24", "25/12/24"), "--date-format %d/%m/%y"),
    ],
)
def test_an_option_gives_the_clean_rows(text, options):
    assert pack_text(text, *options.split())[0].to_pylist() == ROWS


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        ("007 12", "", ["007", "12"]),
        ("-01.5 2.5", "", ["-01.5", "2.5"]),
        ("0x1f 12", "", ["0x1f", "12"]),
        ("+4930123 12", "", ["+4930123", "12"]),
        ("12E999 1", "", ["12E999", "1"]),
        ("1e-999 1", "", ["1e-999", "1"]),
        ("1 0", "", [1, 0]),
        ("1e5 0.5", "", [1e5, 0.5]),
        ("TRUE false", "", [True, False]),
        ("12345678901234567890 1", "", [12345678901234567890, 1]),
        ("99999999999999999999 -1", "", [Decimal("9" * 20), Decimal(-1)]),
        (f"{'1' * 45} 1", "", ["1" * 45, "1"]),
        ("9007199254740993 0.5", "", [Decimal(9007199254740993), Decimal("0.5")]),
        ("0.30000000000000004 1.000000000000000056e-01", "", [0.1 + 0.2, 0.1]),
        ("NA 5", "", [None, 5]),
        ("NA DE", "", ["NA", "DE"]),
        ("? 5", "--null ?", [None, 5]),
        ("2024-02-30 2024-01-01", "", ["2024-02-30", "2024-01-01"]),
        ("2024-01-01T10:00:00+05:30", "", [datetime(2024, 1, 1, 4, 30, tzinfo=UTC)]),
        ("2024-01-01T10:00Z 2024-01-01T10:00", "", ["2024-01-01T10:00Z", "2024-01-01T10:00"]),
        ("13/1/2024T9:05:01.5", "", [datetime(2024, 1, 13, 9, 5, 1, 500_000)]),
        ("01/01/2024", "", [date(2024, 1, 1)]),
        ("01/02/2024", "--date-order dmy", [date(2024, 2, 1)]),
        ("01/02/2024", "--date-order mdy", [date(2024, 1, 2)]),
        ("01/02/2024", "--type a=string", ["01/02/2024"]),
        ("1.234", "--decimal ,", [1234]),
        ("1.234", "--decimal .", [1.234]),
        ("007", "--type a=int16", [7]),
        ("1.10", "--type a=decimal(5,2)", [Decimal("1.10")]),
        ("10:30:00", "--type a=time64[us]", [time(10, 30)]),
    ],
)
def test_no_value_changes(cells, options, values):
    text = "a;b\n" + "".join(f"{cell};x\n" for cell in cells.split())
    found = pack_text(text, *options.split())[0]["a"].to_pylist()
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize("cell", ["300", "1.5", "x"])
def test_a_given_type_refuses_what_does_not_fit(cell):
    with pytest.raises(InputError, match=f"column 'a' has '{cell}', which is not int8"):
        pack_text(f"a,b\n1,x\n{cell},y\n", "--type", "a=int8")


def test_whatever_is_dropped_or_respelt_gets_a_note():
    _, notes = pack_text("Report\n\na;b;c;c\n1,5;NA;007;x\n;;;\n2;3;8;y\n;;;\n")
    for words in (
        "skipped 2 lines",
        "decimal comma",
        "null for NA",
        "text because of '007'",
        "named 'c_4'",
        "kept 1 empty rows",
        "dropped 1 empty rows",
    ):
        assert words in notes
    _, notes = pack_text("v,at\n1.10,2024-01-01T10:00Z\nv,at\n1.1,2024-01-01T10:00\n")
    for words in "one number for 1.10 and 1.1", "repeat the header", "'at' is text because":
        assert words in notes
    assert pack_text(CLEAN)[1] == ""


def test_headers():
    assert pack_text("1,2\n", "--no-header")[0].to_pylist() == [{"column1": 1, "column2": 2}]
    assert pack_text("2023,2024\n1,2\n", "--header")[0].to_pylist() == [{"2023": 1, "2024": 2}]
    assert pack_text(",a\n0,5\n")[0].to_pylist() == [{"column1": 0, "a": 5}]
    assert pack_text("# one, two\n# three, four\nb,a\nx,5\n")[0].to_pylist() == [{"b": "x", "a": 5}]
    assert pack_text("#id,a\n0,5\n")[0].to_pylist() == [{"#id": 0, "a": 5}]
    assert pack_text("a,b\n")[0].equals(pa.schema({"a": "string", "b": "string"}).empty_table())


def test_text_is_kept_as_it_is():
    table, _ = pack_text('a,b\n1, padded \n2,""\n3,\n4,5" nail\n')
    assert table["b"].to_pylist() == [" padded ", "", None, '5" nail']
    escaped, _ = pack_text('a,b\n1,"say \\"hi\\""\n', "--escape", "\\")
    assert escaped["b"].to_pylist() == ['say "hi"']


def test_compressed_input():
    assert pack_text(gzip.compress(CLEAN.encode()), name="IN.CSV.gz")[0].to_pylist() == ROWS


def test_a_type_that_changes_after_a_million_rows():
    count = 1_100_000
    table, notes = pack_text("a,b,c\n" + "10,1,\n" * count + "x7,1.5,3\n")
    assert len(table) == count + 1
    assert table[count - 1 :].to_pylist() == [
        {"a": "10", "b": 1.0, "c": None},
        {"a": "x7", "b": 1.5, "c": 3},
    ]
    assert "column 'a' is text because of 'x7'" in notes


def test_a_late_date_settles_the_order(small_blocks):
    table, _ = pack_text("a,b\n" + "01/02/2024,x\n" * 200 + "01/13/2024,x\n")
    assert table["a"].to_pylist() == [date(2024, 1, 2)] * 200 + [date(2024, 1, 13)]


def test_empty_rows_across_blocks(small_blocks):
    text = "a,b\n1,x\n" + ",\n" * 400 + "2,y\n" + ",\n" * 400
    inside = [1, *[None] * 400, 2]
    assert pack_text(text)[0]["a"].to_pylist() == inside
    assert pack_text(text, "--empty-rows", "keep")[0]["a"].to_pylist() == inside + [None] * 400
    assert pack_text(text, "--empty-rows", "drop")[0]["a"].to_pylist() == [1, 2]


def test_a_late_fault_has_its_line(small_blocks):
    with pytest.raises(InputError, match="line 402 should have 2 fields"):
        pack_text("a,b\r\n" + '1,"x\r\ny"\r\n' * 200 + "1,2,3\r\n")


def test_an_open_quote_does_not_take_all_memory(small_blocks, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_RECORD", 2000)
    with pytest.raises(InputError, match=r"record at line 3 is over .* never closed"):
        pack_text('a,b\n1,x\n2,"y\n' + "3,z\n" * 2000)


CELLS = st.text('a ,"\r\n', max_size=12).map("x{}".format) | st.sampled_from(['"', '""', "\n1,a"])


@given(st.lists(CELLS, min_size=1, max_size=20), st.sampled_from(["\n", "\r\n", "\r"]))
def test_quoted_text_survives_every_split(small_blocks, cells, line_end):
    cells *= 20
    text = f"n,text{line_end}" + "".join(
        f'{n},"{cell.replace(chr(34), chr(34) * 2)}"{line_end}' for n, cell in enumerate(cells)
    )
    assert pack_text(text)[0].to_pydict() == {"n": list(range(len(cells))), "text": cells}


def parsed(text):
    return list(filter(None, csv.reader(io.StringIO(text, newline=""), strict=True)))


@settings(max_examples=1000)
@given(st.text('a,""\n\r', max_size=24), st.integers(0, 24), st.integers(0, 64))
def test_quotes_are_found_as_the_csv_module_finds_them(text, seen, shift):
    text, seen = "\n" * shift + text, shift + seen
    fault = first_bad_quote(bytearray(text, "ascii"), ",")
    assert fault is None or Oddity.QUOTES in oddities(bytearray(text, "ascii"), ",")
    try:
        rows = parsed(text)
    except csv.Error:
        assert fault is not None
        return
    assert fault is None
    cut = after_last_record(bytearray(text[:seen], "ascii"), ",")
    assert parsed(text[:cut]) + parsed(text[cut:]) == rows


@pytest.mark.parametrize(("typed", "count"), [("1,1.50\n1,NA\n", 30), ("1,31.01.2024\n", 20)])
def test_a_column_that_is_empty_then_typed_then_text_keeps_its_text(small_blocks, typed, count):
    for empty in range(10, 120, 7):
        lines = "1,\n" * empty + typed * count + "1,abc\n" * 100
        found = pack_text("id,code\n" + lines)[0]["code"].to_pylist()
        assert found == [line[2:] or None for line in lines.split()]


def test_a_plan_never_comes_back():
    column = Column("x", readings_of_cells(Options()), in_csv=True)
    plans = [column.plan]
    for cell in "1.5", "abc":
        column.read(pa.array([cell]))
        plans.append(column.plan)
    assert len(set(plans)) == 3


def test_two_spellings_of_a_float_are_noted_past_the_sample():
    lines = [f"{'1.10' if n == 900 else '1.1'},{'x' * 100}\n" for n in range(1000)]
    assert "1.1 and 1.10" in pack_text("version,text\n" + "".join(lines))[1]


def test_totals_with_a_leading_space():
    table, _ = pack_text("id,n\n1,2\n2,3\n Total,5\n", "--totals", "drop")
    assert table.to_pydict() == {"id": [1, 2], "n": [2, 3]}


def test_a_month_name_with_a_time():
    table, _ = pack_text("at\n31 Jan 2024 09:15:00\n1 Feb 2024 23:00:01\n")
    assert list(map(str, table["at"].to_pylist())) == ["2024-01-31 09:15:00", "2024-02-01 23:00:01"]
    table, notes = pack_text("at\n31 Jan 2024 9:15 PM\n")
    assert table["at"].to_pylist() == ["31 Jan 2024 9:15 PM"]
    assert "--date-format" in notes
    assert pack_text("at\n31 Feb 2024\n")[0]["at"].to_pylist() == ["31 Feb 2024"]


@pytest.mark.parametrize("command", ["pack", "unpack"])
def test_a_dash_is_not_taken_for_a_file_name(command):
    pack_text("a\n1\n")
    result = invoke(command, "in.csv" if command == "pack" else "out.rows", "-", "--format", "csv")
    assert (result.exit_code, os.path.exists("-")) == (2, False)


@settings(max_examples=1000)
@given(st.text("aa,\n\r", max_size=12), st.integers(0, 70))
def test_every_empty_cell_is_seen(text, shift):
    text = "a" * shift + text
    has_gap = re.search(r"(\A|[,\r\n]),|,([\r\n]|\Z)", text) is not None
    assert (Oddity.GAPS in oddities(bytearray(text, "ascii"), ",")) == has_gap
