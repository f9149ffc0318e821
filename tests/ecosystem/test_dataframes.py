import duckdb
import pandas as pd
import polars as pl
import pytest

import rowcodec
from tests.ecosystem.conftest import COUNT, TRADES


@pytest.fixture
def database():
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=offline) as connection:
        yield connection


def test_duckdb_reads(database, trades):
    rows = database.sql("select * from trades").fetchall()
    assert rows == [tuple(row.values()) for row in TRADES.to_pylist()]
    query = "select count(*) from trades a join trades b using (id) where a.side = 'buy'"
    assert database.sql(query).fetchall() == [(COUNT // 3,)]


def test_duckdb_reads_a_narrowed_scan(database, trades):
    scan = trades.scan(columns=["price"], filters=[("id", "<", 4)])
    assert database.from_arrow(scan).sum("price").fetchall() == [(1.5,)]


def test_polars_reads(trades):
    assert pl.DataFrame(trades).equals(pl.DataFrame(TRADES))


def test_pandas_reads(trades):
    pd.testing.assert_frame_equal(pd.DataFrame.from_arrow(trades), TRADES.to_pandas())


@pytest.mark.parametrize("tool", ["duckdb", "polars", "pandas"])
def test_each_tool_writes(database, tmp_path, tool):
    frame = {
        "duckdb": lambda: database.from_arrow(TRADES),
        "polars": lambda: pl.DataFrame(TRADES).with_columns(pl.col("side").cast(pl.Categorical)),
        "pandas": lambda: TRADES.to_pandas(types_mapper=pd.ArrowDtype),
    }[tool]
    rowcodec.write(tmp_path / "t.rows", frame())
    with rowcodec.open(tmp_path / "t.rows") as file:
        assert file.scan().read_all().to_pylist() == TRADES.to_pylist()
    dataset = rowcodec.Dataset(tmp_path / "parts")
    dataset.append(frame())
    dataset.refresh()
    assert dataset.scan().read_all().to_pylist() == TRADES.to_pylist()
