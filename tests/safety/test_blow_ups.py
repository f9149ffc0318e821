"""Small inputs built to cost much are refused, or read, in little memory and time."""

import contextlib
import struct
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import rowcodec
from rowcodec import DecodeError
from tests.files.support import Forgery, written
from tests.safety.child import MIB, cap_address_space, isolated, memory_use, peak_memory
from tests.support.helpers import both_layouts, build, required
from tests.support.reference import Reference


@contextlib.contextmanager
def capped():
    """For an isolated test, which has its cap on time already."""
    cap_address_space(4096 * MIB)
    before = memory_use()[1]
    yield
    assert peak_memory() - before < 200 * MIB


def fixed_lists(element, *sizes):
    for size in sizes:
        element = pa.list_(required("item", element), size)
    return element


def with_schemas(path, schema, layout):
    forgery = Forgery(path)
    forgery.footer = [b"", *(each.serialize().to_pybytes() for each in (schema, layout))]
    return rowcodec.open(forgery.save(path))


def assert_no_table_is_made(file):
    for read in lambda: file.take([0]), lambda: file.scan().read_all(), file.verify:
        with capped(), pytest.raises(DecodeError):
            read()


@pytest.mark.parametrize(
    "kind",
    [
        fixed_lists(pa.string(), 2**28),
        fixed_lists(pa.string(), 2**18, 2**16, 2**30),  # 2**64 strings
        fixed_lists(pa.struct([("a", pa.binary(2**27)), ("b", pa.string())]), 2**19, 2**18),
    ],
    ids=["large", "a length that wraps", "a size that wraps"],
)
@isolated
def test_a_null_that_arrow_would_give_billions_of_elements(tmp_path, kind):
    path = written(tmp_path, pa.table({"x": pa.array([None], pa.list_(pa.string()))}))
    file = with_schemas(path, *[pa.schema([("x", kind)])] * 2)
    assert file[0] == {"x": None}
    assert_no_table_is_made(file)


@isolated
def test_many_codes_for_one_long_value(tmp_path):
    codes = pa.array([[0] * 20_000], pa.list_(required("item", pa.uint8())))
    item = required("item", pa.large_string())
    items = item, rowcodec.hint(item, values=["a" * 2**16])
    path = written(tmp_path, pa.table({"x": codes}))
    file = with_schemas(path, *(pa.schema([("x", pa.list_(each))]) for each in items))
    with capped():
        assert len(file[0]["x"]) == 20_000
    assert_no_table_is_made(file)


@isolated
def test_pointers_that_overlap_at_every_level():
    """Seven levels of a hundred pointers to one target would be 10**14 values."""
    kind, row = bytes, bytes(8)
    for _ in range(7):
        kind = list[kind]
        row = struct.pack("<i", 100) + struct.pack("<II", len(row), 804) * 100 + row
    codec = build(kind, header="none")
    view = codec.view(row)
    with capped():
        for read in (
            lambda: codec.decode(row),
            lambda: codec.decode_arrow([row]),
            lambda: rowcodec.materialize(view),
            lambda: view == [],
            lambda: np.asarray(view),
            lambda: codec.encode(view),
        ):
            with pytest.raises(rowcodec.RowCodecError):
                read()
        assert len(repr(view)) < MIB


@isolated
def test_the_repr_of_many_pointers_to_one_long_text():
    count, size = 100, 4 * MIB
    row = struct.pack("<i", count) + struct.pack("<II", size, 804) * count + b"a" * size
    view = build(list[str], header="none").view(row)
    with capped():
        assert len(repr(view)) <= 2 * len(row)


@both_layouts
@isolated
def test_a_huge_count_of_elements_that_take_only_a_bit(layout):
    kind = pa.list_(pa.null())
    codec, row = build(kind, layout, "none"), Reference(kind, layout).encode([None] * 64)
    for read in codec.decode, lambda row: codec.decode_arrow([row]), codec.view:
        with capped(), pytest.raises(DecodeError):
            read(struct.pack("<i", 2**31 - 1) + row[4:])


@pytest.mark.parametrize("compression", ["zstd", "lz4"])
@isolated
def test_a_page_that_expands_far_past_its_stated_size(tmp_path, compression):
    bomb = pa.compress(bytes(16 * MIB), compression, asbytes=True) * 64
    noise = np.random.default_rng(0).bytes(len(bomb))
    path = written(tmp_path, pa.table({"x": [noise]}), compression=compression)
    forgery = Forgery(path)
    forgery.body[8 : 8 + len(bomb)] = bomb
    forgery.pages["size"][0] = len(bomb)
    assert_no_table_is_made(rowcodec.open(forgery.save(path)))


@isolated
def test_a_stored_schema_with_too_many_fields(tmp_path):
    schema = pa.schema([(f"f{number}", pa.int8()) for number in range(2**16)])
    path = written(tmp_path, pa.table({"x": [1]}))
    with capped(), pytest.raises(DecodeError, match="65,535 fields"):
        with_schemas(path, schema, schema)


def memory_for(call, argument):
    """Python's peak, and what the result holds of Arrow's pool."""
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        result = call(argument)  # noqa: F841
        return tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    finally:
        tracemalloc.stop()


def test_ten_times_the_row_takes_ten_times_the_memory():
    codec = build(dict[str, set[int]])
    values = [{f"key {n}": {n, -n - 1} for n in range(size)} for size in (2000, 20_000)]
    rows = list(map(codec.encode, values))
    tables = [codec.decode_arrow([row]) for row in rows]
    for call, (usual, larger) in (
        (codec.encode, values),
        (codec.decode, rows),
        (lambda row: codec.view(row)["key 7"][0], rows),
        (lambda row: codec.decode_arrow([row]), rows),
        (codec.encode_arrow, tables),
    ):
        call(usual)
        assert memory_for(call, larger) < 15 * memory_for(call, usual)
