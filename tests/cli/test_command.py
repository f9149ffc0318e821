"""The installed command, as a shell runs it."""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import time
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import rowcodec
from rowcodec.cli import commands
from tests.cli.bytecode import cached_bytecode  # noqa: F401
from tests.cli.conftest import invoke, read_rows

COMMAND = str(Path(sysconfig.get_path("scripts"), "rowcodec"))
TABLE = pa.table(
    {
        "id": [1, 2, None],
        "text": ['a,"b"\r\nc', "é", ""],
        "price": [1.0, None, 3.0],
        "day": [date(2024, 1, 31), None, date(1969, 1, 1)],
    }
)
ESCAPES = "\x1b]0;title\x07\x9b2J\N{RIGHT-TO-LEFT OVERRIDE}\r"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")


def run(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, encoding="utf-8", timeout=60)


def write_json(table, path):
    lines = (json.dumps(row, default=str) for row in table.to_pylist())
    Path(path).write_text("\n".join(lines))


def read_json(path):
    table = pa.json.read_json(path)
    return table.cast(TABLE.schema)


def write_ipc(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write(table)


FORMATS = {
    "parquet": (pq.write_table, pq.read_table),
    "orc": (pa.orc.write_table, pa.orc.read_table),
    "arrow": (write_ipc, lambda path: pa.ipc.open_file(path).read_all()),
    "csv": (pa.csv.write_csv, pa.csv.read_csv),
    "ndjson": (write_json, read_json),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_pack_and_unpack(suffix):
    write, read = FORMATS[suffix]
    source = f"it's a [file]*; DROP TABLE t.{suffix}"
    write(TABLE, source)
    packed = run("pack", source, "out.rows", "--compression", "zstd")
    assert (packed.returncode, packed.stderr) == (0, "")
    assert re.search(r"day +date32", packed.stdout)
    assert read_rows().to_pylist() == TABLE.to_pylist()
    assert run("unpack", "out.rows", f"back.{suffix}").returncode == 0
    assert read(f"back.{suffix}").to_pylist() == TABLE.to_pylist()


@pytest.fixture
def packed():
    rowcodec.write("t.rows", TABLE)


def test_get(packed):
    result = run("get", "t.rows", "-1", "0", "0", "-c", "id")
    assert result.stdout == '{"id":null}\n{"id":1}\n{"id":1}\n'


def test_hex_labels_every_byte_once():
    table = pa.table({"n": [2**40], "s": [{"text": "hello", "gone": None}], "l": [[1.5]]})
    rowcodec.write("t.rows", table)
    output = invoke("get", "t.rows", 0, "--hex").stdout
    lines = re.findall(r"^ *(\d+)  ((?:\w\w )*\w\w) *(.*)$", output, re.MULTILINE)
    with rowcodec.open("t.rows") as file:
        assert bytes.fromhex(" ".join(data for _, data, _ in lines)) == bytes(file.view(0))
    labelled = {label: bytes.fromhex(data) for _, data, label in lines}
    assert labelled["n"] == (2**40).to_bytes(8, "little")
    assert labelled["s.text"] == b"hello"


def test_inspect():
    texts = [f"{n:05}" for n in range(2000)]
    rowcodec.write(
        "t.rows", pa.table({"x": [n / 7 for n in range(2000)], "s": texts}), page_rows=100
    )
    output = invoke("inspect", "t.rows").stdout
    assert "2,000 rows in 20 pages" in output
    assert re.search(r"^x +double$", output, re.MULTILINE)
    assert re.search(r"^ +8 +8 +1 +s +pointer to", output, re.MULTILINE)
    assert re.search(r"^x +16,000 ", output, re.MULTILINE)
    assert re.search(r"^s +26,000 ", output, re.MULTILINE)
    assert "and 10 more" in output
    assert re.search(r"^ +19 +1,900 +100 ", invoke("inspect", "t.rows", "--pages").stdout, re.M)


def test_verify(packed):
    assert invoke("verify", "t.rows").stdout == "t.rows: ok, 3 rows\n"
    damaged = bytearray(Path("t.rows").read_bytes())
    damaged[40] ^= 1
    Path("t.rows").write_bytes(damaged)
    result = run("verify", "t.rows")
    assert (result.returncode, result.stdout) == (1, "")
    assert "damaged" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("get t.rows 3", "row 3 is out of range"),
        ("get t.rows 0 -c nope", "nope"),
        ("verify .", "not a dataset"),
        ("get t.rows first", "not a valid integer"),
        ("inspect bad.parquet", "not a row file"),
        ("pack absent.csv o.rows", "absent.csv: No such file"),
        ("pack bad.parquet o.rows", "bad.parquet: "),
        ("pack a.csv t.rows", "give --overwrite"),
        ("pack a.csv bad.parquet --overwrite", "must be the row file"),
        ("unpack t.rows a.csv", "give --overwrite"),
        ("unpack t.rows t.xlsx", "give --format"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(packed, capfd, arguments, message):
    Path("bad.parquet").write_text("PAR1 and no more")
    Path("a.csv").write_text("a\n1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert commands.run(arguments.split()) in (1, 2)
    printed = capfd.readouterr()
    assert not printed.out
    assert re.fullmatch(f"rowcodec: error: .*{message}.*\n", printed.err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_text_from_a_file_cannot_drive_the_terminal():
    table = pa.table({ESCAPES: [ESCAPES], "s": [{ESCAPES: b"x"}]})
    pq.write_table(table, "x.parquet")
    for command in (
        "pack x.parquet t.rows",
        "inspect t.rows",
        "get t.rows 0 --hex",
        "unpack t.rows x.csv",
        "get t.rows 0",
    ):
        output = invoke(*command.split()).output
        assert output and output.replace("\n", "").isprintable()
    assert json.loads(output)[ESCAPES] == ESCAPES
    assert run("verify", ESCAPES).stderr.strip().isprintable()


def test_a_closed_pipe_is_quiet(packed):
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = subprocess.run(
        [COMMAND, "get", "t.rows", "0"], stdout=write_end, stderr=subprocess.PIPE
    )
    os.close(write_end)
    assert result.stderr == b""


@posix_only
def test_a_terminal_sees_progress():
    Path("a.csv").write_text("a\n1\n")
    ours, theirs = os.openpty()
    subprocess.run([COMMAND, "pack", "a.csv", "o.rows"], stderr=theirs, check=True)
    assert b"100%" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@posix_only
def test_a_stopped_command_leaves_nothing():
    Path("a.csv").write_text("a,b\n" + "1,text\n" * 1_000_000)
    with subprocess.Popen([COMMAND, "pack", *["a.csv"] * 100, "o.rows"]) as process:
        while os.listdir() == ["a.csv"] and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.05)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert os.listdir() == ["a.csv"]


@pytest.mark.parametrize(
    ("absent", "code", "extra"),
    [
        ("click", "from rowcodec.cli import main; main()", "cli"),
        ("dask", "import rowcodec.dask", "dask"),
    ],
)
def test_a_missing_extra_gets_its_remedy(absent, code, extra):
    program = f"import sys; sys.modules[{absent!r}] = None; {code}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.endswith(f"pip install 'rowcodec[{extra}]'\n")
