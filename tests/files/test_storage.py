"""The writer's guesses save space, and a wrong one never costs more than space."""

import math
import struct
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import rowcodec
from tests.files.support import Forgery, Trade, events, read, trades, written
from tests.support.helpers import raises

WORDS = ["a rather long first value", "a rather long second value", "a third"]


def text(values, cardinality=None):
    metadata = None if cardinality is None else {"rowcodec.cardinality": cardinality}
    return pa.table([values], schema=pa.schema([pa.field("x", pa.string(), metadata=metadata)]))


def numbered(count, start=0):
    return pa.array(np.arange(start, start + count)).cast(pa.string())


def streamed(folder, tables, **options):
    """Write the tables one by one, check that they come back, and give the file taken apart."""
    path, whole = written(folder, iter(tables), **options), pa.concat_tables(tables)
    rows = np.linspace(0, len(whole) - 1, 50, dtype=int)
    file = rowcodec.open(path)
    assert file.scan().read_all().equals(whole)
    assert file.take(rows).equals(whole.take(rows))
    assert [file[row] for row in rows] == whole.take(rows).to_pylist()
    return Forgery(path)


def test_few_values_become_codes_unasked(tmp_path):
    stored = streamed(tmp_path, [events(3000)])
    assert [stored.hints(name) for name in ("id", "kind", "text")] == [
        ["plain"],
        ["codes"],
        ["plain"],
    ]


def test_records_and_tiny_batches_get_codes_too(tmp_path):
    table = text(WORDS * 200)
    for name, data in ("records", table.to_pylist()), ("batches", table.to_batches(1)):
        path = written(tmp_path, data, name, schema=table.schema)
        assert read(path).equals(table)
        assert (Forgery(path).hints("x"), len(Forgery(path).pages)) == (["codes"], 1)


def test_three_values_and_then_a_million(tmp_path):
    few = text(WORDS * 10_000)
    many = [text(numbered(250_000, start)) for start in range(0, 10**6, 250_000)]
    stored = streamed(tmp_path, [few, *many, few])
    assert stored.hints("x") == ["codes", "plain"]
    assert stored.pages["layout"].tolist() == sorted(stored.pages["layout"])


def test_a_dictionary_grows_without_a_new_layout(tmp_path):
    tables = [text([f"value {i % count}" for i in range(1024)]) for count in (2, 3, 100, 256)]
    assert streamed(tmp_path, tables).hints("x") == ["codes"]


def test_rare_values_that_differ_only_far_in_stay_in_the_dictionary(tmp_path):
    values = [
        f"{'x' * 70}{n % 200 if n % 97 == 0 else 0:03}" if n % 5 else None for n in range(40_000)
    ]
    assert streamed(tmp_path, [text(values)[3:]]).hints("x") == ["codes"]


def test_the_statistics_of_more_integers_than_fit_in_a_vector(tmp_path):
    draw, kinds = (
        np.random.default_rng(1),
        [pa.int8()] * 40 + [pa.uint8(), pa.uint16(), pa.int64()] * 5,
    )
    columns = [
        pa.array(draw.integers(0, 120, 12), kind, mask=draw.random(12) < 0.4) for kind in kinds
    ]
    stored = streamed(
        tmp_path, [pa.table({f"c{n}": c for n, c in enumerate(columns)})], page_rows=3
    )
    expected = b""
    for column in columns:
        for start in range(0, 12, 3):
            values = column[start : start + 3].drop_null().to_pylist()
            expected += struct.pack(
                "<I2q", 3 - len(values), min(values, default=0), max(values, default=0)
            )
    assert stored.body[: stored.trailer["footer_start"]].endswith(expected)


def test_an_integer_that_outgrows_its_width(tmp_path):
    tables = [pa.table({"x": np.arange(1024) % 10 * scale}) for scale in (1, -(10**15))]
    assert streamed(tmp_path, tables).hints("x") == ["int8", "plain"]


def test_a_wide_decimal_whose_low_word_looks_small(tmp_path):
    values = [Decimal(n % 5 + (2**64 if n == 1000 else 0)) for n in range(1024)]
    assert streamed(tmp_path, [pa.table({"x": pa.array(values, pa.decimal128(38, 0))})]).hints(
        "x"
    ) == ["plain"]


def test_layouts_stay_few_however_many_columns_give_way(tmp_path):
    small, large = np.zeros(1024, np.int64), np.full(1024, 2**62)
    tables = [
        pa.table({f"c{n}": large if n < step else small for n in range(9)}) for step in range(10)
    ]
    assert len(streamed(tmp_path, tables).layouts) == 8


def test_codes_keep_every_bit_of_a_float(tmp_path):
    values = np.array([0.0, -0.0, math.nan, -math.nan] * 100)
    path = written(tmp_path, pa.table({"x": values}))
    assert Forgery(path).hints("x") == ["codes"]
    assert read(path)["x"].to_numpy().tobytes() == values.tobytes()


@pytest.mark.parametrize(
    ("values", "cardinality", "expected"),
    [
        (WORDS, None, "plain"),
        (WORDS, "3", "codes"),
        (WORDS, "Low", "codes"),
        ([None, None], "low", "codes"),
        (WORDS * 500, "1000000", "plain"),
        (WORDS * 500, "high", "plain"),
        (WORDS * 500, "who knows", "codes"),
        (numbered(1500), "3", "plain"),
        (["x" * 5000] * 300, "1", "plain"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_stated_cardinality_replaces_the_estimate(tmp_path, values, cardinality, expected):
    assert streamed(tmp_path, [text(values, cardinality)]).hints("x") == [expected]


def test_a_dictionary_column_skips_the_estimate(tmp_path):
    table = pa.table({"x": pa.array(WORDS).dictionary_encode()})
    assert streamed(tmp_path, [table]).hints("x") == ["codes"]


def test_the_sample_rate_decides_how_much_is_seen(tmp_path):
    values = np.full(400_000, "common", object)
    values[-5000:-4000] = numbered(1000).to_pylist()
    for rate, first_layout in (0, "codes"), (1, "plain"):
        path = written(tmp_path, text(values), f"{rate}.rows", sample_rate=rate)
        assert Forgery(path).hints("x")[0] == first_layout
        assert read(path).equals(text(values))


@pytest.mark.parametrize("count", [1, 1024])
def test_the_hints_of_a_fitted_schema_are_only_a_guess(tmp_path, count):
    def table(word, number):
        return pa.table({"word": [word] * count, "inner": [{"n": number}] * count})

    tables = [table("a", 1), table("b", 2**40)]
    streamed(tmp_path, tables, schema=rowcodec.fit(tables[0]))
    assert rowcodec.open(tmp_path / "data.rows").schema.equals(
        tables[0].schema, check_metadata=True
    )


def test_the_values_of_a_literal_are_not_a_guess(tmp_path):
    table = read(written(tmp_path, trades(3), schema=Trade))
    with raises(rowcodec.EncodeError, "$.side", "hold", row=1):
        written(tmp_path, table.set_column(2, "side", [["buy", "hold", "sell"]]), "b", schema=Trade)


def test_the_bytes_do_not_depend_on_the_threads(tmp_path):
    values = pa.concat_arrays(
        [pa.array(WORDS * 140_000), numbered(1000), pa.array(WORDS * 100_000)]
    )
    paths = [written(tmp_path, text(values), f"{n}.rows", threads=n) for n in (1, 4)]
    assert Forgery(paths[0]).hints("x") == ["codes", "plain"]
    assert paths[0].read_bytes() == paths[1].read_bytes()


@pytest.mark.parametrize("compression", ["zstd", "lz4"])
def test_compression_shrinks_a_file_even_of_one_huge_blank_row(tmp_path, compression):
    table = pa.table({"x": [bytes(2**23)]})
    path = written(tmp_path, table, compression=compression)
    assert path.stat().st_size < 2**16
    assert read(path).equals(table)
