"""The bytes are those of docs/file-format.md, and files of earlier releases still open."""

import datetime as dt
import struct
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import rowcodec
from tests.files.support import Forgery, filtered, written

KEPT = Path(__file__).parent / "kept"


def kept_table():
    """What the kept files hold. `city` is stored as codes at first, and then plain."""
    rows = range(2100)
    return pa.table(
        {
            "id": pa.array(rows, pa.uint64()),
            "city": [f"place {n}" if n > 1800 else ("Oslo", "Zürich", None)[n % 3] for n in rows],
            "score": pa.array([n % 4 - 1.5 for n in rows], pa.float32()),
            "price": pa.array([Decimal(n // 100) for n in rows], pa.decimal128(20, 2)),
            "day": [dt.date(2024, 1, 1 + n // 100) for n in rows],
            "tags": [["new"] if n % 500 == 0 else None for n in rows],
        },
        metadata={"source": "tests"},
    )


@pytest.mark.parametrize("name", ["v1-zstd.rows", "v1-lz4.rows", "v1-plain.rows"])
def test_kept_files_still_open(name):
    """Never write these files again: they stand for the files that users have."""
    file = rowcodec.open(KEPT / name)
    table = kept_table() if name == "v1-zstd.rows" else kept_table()[1700:2000]
    file.verify()
    assert file.scan().read_all().equals(table, check_metadata=True)
    assert file[-1] == table.to_pylist()[-1]
    terms = (
        ("id", "=", 1900),
        ("city", ">", "Oslo"),
        ("score", "<", -1),
        ("price", "=", Decimal(18)),
    )
    for term in terms:
        assert file.scan(filters=[term]).read_all().equals(filtered(table, [term]))


def test_the_bytes_of_a_small_file(tmp_path):
    table = pa.table({"n": [7, None, -2], "s": ["ab", "x" * 40, None]})
    path = written(tmp_path, table)
    forgery = Forgery(path)
    assert forgery.to_bytes() == path.read_bytes()
    codec = rowcodec.builder(table.schema).header("none").build()
    rows = b"".join(codec.encode_arrow(table).to_pylist())
    page = struct.pack("<4I", 16, 48, 112, 136) + rows
    entry = struct.pack("<q4I", 8, len(page), len(page), 3, 0)
    numbers = struct.pack("<I2q", 1, -2, 7)
    strings = struct.pack("<I31sB31sB", 1, b"ab", 2, b"x" * 31, 32)
    assert (
        forgery.body[: forgery.trailer["footer_start"]]
        == b"ROWCODEC" + page + entry + numbers + strings
    )
    assert (forgery.footer[0], forgery.layouts) == (b"", [table.schema])
    assert [forgery.trailer[name] for name in ("rows", "pages", "version", "magic")] == [
        3,
        1,
        1,
        b"ROWCODEC",
    ]
