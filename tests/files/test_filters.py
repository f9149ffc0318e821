"""Any columns, filters and rows give what pyarrow gives in memory, and pages are skipped."""

import datetime as dt
import math
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowcodec
from tests.files.support import Forgery, Watched, events, filtered, written
from tests.support.helpers import examples, raises

COMPARISONS = ["=", "==", "!=", "<", "<=", ">", ">="]
LONG = "p" * 30
FLOATS = [-math.inf, -1e30, -1.5, -0.0, 0.0, 2.0**-149, 0.5, 3.0, math.inf, math.nan, -math.nan]
TEXTS = [
    "",
    "\0",
    "a",
    "a\0",
    "é",
    "\U0001f600",
    *(LONG + end for end in ("", "a", "aa", "ab", "b", "aé")),
]
MOMENTS = [
    dt.datetime(1969, 12, 31, 23, 59, 59),
    dt.datetime(1970, 1, 1),
    dt.datetime(2024, 2, 29, 12),
]
DAYS = [moment.date() for moment in MOMENTS]
BETWEEN_SECONDS = [moment + dt.timedelta(milliseconds=500) for moment in MOMENTS]
CENTS = [Decimal(text) for text in ("-9.99", "-0.01", "0.00", "0.50", "3.00")]
HUGE = [Decimal(sign * 10**19) for sign in (-1, 1)]
UNSIGNED = [0, 1, 2**63 - 1, 2**63, 2**64 - 1]

# A type, values to store, and further values to compare with.
COLUMNS = {
    "int8": (pa.int8(), [-128, -1, 0, 3, 127], [-129, 128, 0.5, -0.5, 3.0, math.nan, math.inf]),
    "int64": (pa.int64(), [-(2**63), -1, 0, 3, 2**63 - 1], [Decimal("2.5"), 2]),
    "uint32": (pa.uint32(), [0, 1, 2**31, 2**32 - 1], [-1, 2**32]),
    "uint64": (pa.uint64(), UNSIGNED, [pa.scalar(n, pa.uint64()) for n in UNSIGNED]),
    "float32": (pa.float32(), FLOATS, [0.1, 1e300, 1e-300, 0, 3]),
    "float64": (pa.float64(), FLOATS, [0, 3, Decimal("0.5")]),
    "bool": (pa.bool_(), [False, True], []),
    "string": (pa.string(), TEXTS, [b"a", "p" * 40]),
    "binary": (pa.binary(), [b"", b"\0", b"\x80", *(b"\xff" * n for n in (31, 32, 33))], []),
    "fixed": (pa.binary(2), [b"\0\0", b"\0\xff", b"\x01\0", b"\xff\0"], [b"\0", b"\x01\0\0"]),
    "cents": (pa.decimal128(9, 2), CENTS, [Decimal("0.005"), Decimal("-0.005"), 3, 0.5]),
    "wide": (pa.decimal128(38, 18), CENTS + HUGE, [0]),
    "wider": (pa.decimal256(60, 2), CENTS + HUGE, [0]),
    "date": (pa.date32(), DAYS, MOMENTS),
    "seconds": (pa.timestamp("s"), MOMENTS, BETWEEN_SECONDS + DAYS),
    "span": (
        pa.duration("ms"),
        [dt.timedelta(seconds=n) for n in (-1, 0, 5)],
        [dt.timedelta(0, 0, 1)],
    ),
    "category": (pa.dictionary(pa.int32(), pa.string()), TEXTS, []),
}
CODED = ["uint64", "float64", "string", "wide"]


def _runs(values):
    """Every pair of values and null side by side, so that pages of two have every range."""
    values = [*values, None]
    return [value for first in values for second in values for value in (first, second)]


@pytest.fixture(scope="module", params=["high", "low"])
def pairs(request, tmp_path_factory):
    names = list(COLUMNS) if request.param == "high" else CODED
    count = max(len(_runs(COLUMNS[name][1])) for name in names)
    arrays = {
        name: pa.array((_runs(COLUMNS[name][1]) * count)[:count], COLUMNS[name][0])
        for name in names
    }
    table = pa.table({"row": np.arange(count), **arrays})
    hint = {"rowcodec.cardinality": request.param}
    schema = pa.schema(field.with_metadata(hint) for field in table.schema)
    path = written(tmp_path_factory.mktemp("pairs"), table, schema=schema, page_rows=2)
    assert (Forgery(path).hints("string") == ["codes"]) == (request.param == "low")
    return table, rowcodec.open(path)


def _agrees(table, file, filters):
    """Whether pyarrow can apply the filters; if so, the file must give the same rows."""
    try:
        expected = filtered(table, filters)["row"].to_pylist()
    except (pa.ArrowException, OverflowError):
        return False
    assert file.scan(["row"], filters).read_all()["row"].to_pylist() == expected, filters
    return True


def test_pruning_changes_no_result(pairs):
    table, file = pairs
    for name in table.column_names[1:]:
        _, stored, others = COLUMNS[name]
        values, narrow = [*stored, *others, None], table.select(["row", name])
        terms = [(operator, value) for operator in COMPARISONS[1:] for value in values]
        sets = [[], stored[:2], [stored[0], None], *([value] for value in values)]
        terms += [(operator, members) for operator in ("in", "not in") for members in sets]
        applied = sum(_agrees(narrow, file, [(name, *term)]) for term in terms)
        assert applied >= 4 * len(stored), name


EVENTS = events(1500)
_values = {
    name: st.sampled_from(EVENTS[name].drop_null().to_pylist()) for name in EVENTS.column_names
}


def members(values):
    return st.builds(
        lambda first, rest: [first, *rest], values, st.lists(values | st.none(), max_size=3)
    )


predicates = st.one_of(
    st.tuples(st.just(name), st.sampled_from(COMPARISONS), values)
    | st.tuples(st.just(name), st.sampled_from(["in", "not in"]), members(values))
    for name, values in _values.items()
)
conjunctions = st.lists(predicates, min_size=1, max_size=3)
positions = st.integers(0, len(EVENTS) - 1)
masks = st.builds(
    lambda seed, share: np.random.default_rng(seed).random(len(EVENTS)) < share,
    st.integers(0, 99),
    st.sampled_from([0, 0.01, 0.5, 0.99, 1]),
)
ranges = st.builds(range, positions, positions, st.sampled_from([1, 1, 3, 100, -1, -7]))


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queries")
    dataset = rowcodec.Dataset(folder / "dataset")
    for start, stop, compression in (0, 600, None), (600, 600, None), (600, 1500, "zstd"):
        dataset.append(EVENTS[start:stop], page_rows=64, compression=compression)
    dataset.refresh()
    path = written(folder, EVENTS, page_rows=50)
    return rowcodec.open(path), rowcodec.open(path, filesystem=Watched().filesystem), dataset


@examples(150)
@given(
    st.none() | st.lists(st.sampled_from(EVENTS.column_names), min_size=1, unique=True),
    st.none() | conjunctions | st.lists(conjunctions, min_size=1, max_size=3),
    st.none() | st.lists(positions) | masks | masks.map(pa.array) | masks.map(list) | ranges,
)
def test_any_query_gives_what_pyarrow_gives(readers, columns, filters, rows):
    expected = EVENTS
    if rows is not None:
        mask = np.zeros(len(EVENTS), bool)
        mask[np.asarray(rows, None if len(rows) else int)] = True
        expected = expected.filter(mask)
    if filters is not None:
        expected = filtered(expected, filters)
    for reader in readers:
        result = reader.scan(columns=columns, filters=filters, rows=rows).read_all()
        assert result.equals(expected.select(columns or EVENTS.column_names))


def test_expressions_sets_and_nulls_in_a_mask(readers):
    file = readers[0]
    expression = pc.field("text").is_null()
    assert file.scan(filters=expression).read_all().equals(EVENTS.filter(expression))
    for members in {2**40 + 3}, iter([2**40 + 3]), np.array([2**40 + 3]):
        assert file.scan(filters=[("id", "in", members)]).read_all().equals(EVENTS[3:4])
    mask = pc.equal(EVENTS["text"], "event number 8")
    assert file.scan(rows=mask).read_all().equals(EVENTS.filter(mask))


def test_plain_integers_filter_a_uint64_column_that_int64_cannot_hold(tmp_path):
    table = pa.table({"x": pa.array(UNSIGNED, pa.uint64())})
    file = rowcodec.open(written(tmp_path, table, page_rows=2))
    for value in UNSIGNED:
        found = file.scan(filters=[("x", ">=", value)]).read_all()["x"].to_pylist()
        assert found == [each for each in UNSIGNED if each >= value]


def test_columns_that_pyarrow_cannot_filter_and_nested_fields(tmp_path):
    views, ids = pa.array(["a", "b"], pa.string_view()), [uuid.UUID(int=n) for n in (1, 2)]
    table = pa.table(
        {
            "row": [0, 1],
            "view": views,
            "category": views.dictionary_encode(),
            "id": pa.array([each.bytes for each in ids], pa.uuid()),
            "amount": pa.array([Decimal(6), Decimal(7)], pa.decimal128(38, 18)),
            "nested": [{"x": 1}, {"x": 2}],
        }
    )
    file = rowcodec.open(written(tmp_path, table, page_rows=1))
    for term in (
        ("view", "in", ["b"]),
        ("category", "=", "b"),
        ("id", "=", table["id"][1]),
        ("id", "not in", table["id"][:1].chunk(0)),
        ("amount", "=", 7),
        (("nested", "x"), ">", 1),
    ):
        assert file.scan(["row"], [[term]]).read_all()["row"].to_pylist() == [1], term


@pytest.mark.parametrize(
    "filters",
    [
        [],
        [[]],
        "id > 3",
        [("id", "~", 1)],
        [("id", "=")],
        [("nope", "=", 1)],
        [("id", "=", "x")],
        5,
    ],
)
def test_a_filter_that_cannot_work_is_refused_before_any_row(readers, filters):
    with raises(rowcodec.SchemaError, "cannot filter"):
        readers[0].scan(filters=filters)


BIG = events(60_000)


@pytest.fixture(scope="module")
def big_path(tmp_path_factory):
    return written(tmp_path_factory.mktemp("big"), BIG, page_rows=1000)


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ({"filters": [("id", "=", 2**40 + 31_234)]}, 1),
        ({"filters": [("id", "<", 2**40 + 1000)]}, 1000),
        ({"filters": [("id", "in", [2**40, 2**40 + 59_999])]}, 2),
        ({"filters": [[("id", ">", 2**40 + 59_998)], [("kind", "=", "withdraw")]]}, 1),
        ({"filters": [("text", ">", "event number 9997")]}, 2),
        ({"filters": [("kind", "<", "click")]}, 0),
        ({"rows": [5, 40_000]}, 2),
        ({"rows": np.arange(60_000) // 1000 == 17}, 1000),
    ],
)
def test_pages_that_cannot_match_are_not_read(big_path, query, count):
    disk, results = Watched(), []
    file = rowcodec.open(big_path, filesystem=disk.filesystem)
    size = disk.bytes_read_by(lambda: results.append(file.scan(**query).read_all()))
    assert len(results[0]) == count
    assert size < big_path.stat().st_size / 12


def test_only_the_filtered_columns_statistics_are_read_and_only_once(tmp_path):
    table = pa.table({f"c{n}": np.arange(2000) + 2**40 for n in range(100)})
    path, disk = written(tmp_path, table, page_rows=4), Watched()
    trailer = Forgery(path).trailer
    file = rowcodec.open(path, filesystem=disk.filesystem)
    sizes = [disk.bytes_read_by(lambda: file.scan([], [("c7", "=", 0)]).read_all()) for _ in "12"]
    assert 0 < sizes[0] < (trailer["footer_start"] - trailer["index_start"]) / 25
    assert sizes[1] == 0


def test_neighbouring_ranges_are_merged(big_path):
    disk = Watched()
    file = rowcodec.open(big_path, filesystem=disk.filesystem)
    size = disk.bytes_read_by(lambda: file.take(range(20_000, 20_900, 3)))
    assert len(disk.reads) <= 3
    assert size < big_path.stat().st_size / 30
