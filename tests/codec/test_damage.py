"""Damaged bytes give an error or a sound value: never a crash, and never a read outside them."""

import contextlib
import random
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowcodec
from rowcodec import DecodeError
from tests.support import strategies
from tests.support.helpers import LONG, Fence, both_layouts, build, examples, raises, required
from tests.support.reference import Reference
from tests.support.samples import order, order_codec

FENCE = Fence()
WORDS = [0, 1, 8, 2**31 - 1, 2**31, 2**32 - 8, 2**32 - 1]


def damaged(data, rng, count):
    """Copies of a row with a byte or a 32-bit word replaced, some of them cut short too."""
    for _ in range(count):
        row, at = bytearray(data), rng.randrange(len(data))
        word = struct.pack("<I", rng.choice([*WORDS, len(data), rng.randrange(len(data))]))
        patch = rng.choice([word, rng.randbytes(1)])[: len(data) - at]
        row[at : at + len(patch)] = patch
        yield row[: rng.choice([len(row)] * 5 + [rng.randrange(len(row))])]


def fenced_array(row):
    offsets = pa.array([0, len(row)], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(row)])


def walk(view):
    """Reads every part of an order's view one at a time."""
    parts = [view.id, view.note, view.blob, view.at and view.at.y, view.first and view.first.venue]
    return [*parts, [leg.venue for leg in view.legs], *view.sizes, *view.marks, dict(view.tags)]


@both_layouts
def test_every_prefix_is_refused_unless_only_padding_was_cut(layout):
    codec, value = order_codec(layout), order()
    data = codec.encode(value)
    for size in range(len(data)):
        row = FENCE.at_end(data[:size])
        with contextlib.suppress(DecodeError):
            assert codec.decode(row) == value
            assert not any(data[size:])
        with contextlib.suppress(DecodeError):
            assert codec.decode_arrow(fenced_array(row)) == codec.decode_arrow([data])
            assert not any(data[size:])
        with contextlib.suppress(DecodeError):
            assert walk(codec.view(row)) == walk(codec.view(data))


@both_layouts
def test_damaged_orders(layout):
    codec = order_codec(layout)
    refused, count = 0, 30_000 if LONG else 1000
    for number, row in enumerate(damaged(codec.encode(order()), random.Random(0), count)):
        row = FENCE.at_end(row) if number % 4 else FENCE.at_start(row)
        with contextlib.suppress(DecodeError):
            walk(codec.view(row))
        with contextlib.suppress(DecodeError):
            codec.decode_arrow(fenced_array(row)).validate(full=True)
        try:
            value = codec.decode(row)
        except DecodeError:
            refused += 1
        else:
            assert repr(rowcodec.materialize(codec.view(row))) == repr(value)
    assert count / 10 < refused < count


@examples(4)
@given(strategies.with_rows(strategies.schemas()), strategies.layouts, st.integers(0, 2**16))
def test_damaged_rows_of_drawn_schemas(case, layout, seed):
    schema, rows = case
    codec, reference = build(schema, layout, header="none"), Reference(schema, layout)
    for plain in rows:
        for row in map(FENCE.at_end, damaged(reference.encode(plain), random.Random(seed), 50)):
            with contextlib.suppress(DecodeError):
                codec.decode(row)
            with contextlib.suppress(DecodeError):
                codec.decode_arrow(fenced_array(row)).validate(full=True)


def test_damage_is_reported_with_its_path_and_row():
    codec = order_codec()
    good = codec.encode(order())
    bad = good.replace(b"v" * 9, b"\xff" * 9)
    with raises(DecodeError, "$.legs[3].venue", "UTF-8"):
        codec.decode(bad)
    for read in (codec.decode_many, codec.decode_arrow):
        with raises(DecodeError, "$.legs[3].venue", row=2):
            read([good, good, bad])


def test_overlapping_targets_cannot_blow_a_row_up():
    codec = build(list[bytes], header="none")
    count, size = 1000, 8000
    data = struct.pack("<i", count) + struct.pack("<II", size, 4 + 8 * count) * count + bytes(size)
    for read in (codec.decode, lambda row: codec.decode_arrow([row])):
        with pytest.raises(DecodeError):
            read(data)


@pytest.mark.parametrize(
    ("layout", "count"),
    [("compact", struct.pack("<i", n)) for n in (-1, 2**31 - 1, 2**29)]
    + [("standard", struct.pack("<q", n)) for n in (-1, 2**63 - 1, 2**61, 2**32)],
)
def test_a_count_beyond_the_row_is_refused(layout, count):
    codec = build(list[int], layout, header="none")
    row = FENCE.at_end(count + bytes(60))
    for read in (
        codec.decode,
        lambda row: codec.decode_arrow([row]),
        lambda row: codec.view(row)[0],
    ):
        with pytest.raises(DecodeError):
            read(row)


def test_a_map_needs_as_many_values_as_keys():
    codec, array = (
        build(dict[int, int], header="none"),
        Reference(pa.list_(required("i", pa.int64()))),
    )
    for keys, items in (([1, 2], [1]), ([1], [1, 2])):
        data = struct.pack("<q", len(array.encode(keys))) + array.encode(keys) + array.encode(items)
        for read in (codec.decode, lambda row: codec.decode_arrow([row])):
            with pytest.raises(DecodeError):
                read(data)


def test_a_fixed_size_list_of_another_length_is_refused():
    codec = build(pa.schema([("x", pa.list_(pa.string(), 2))]), header="none")
    data = Reference(pa.schema([("x", pa.list_(pa.string()))])).encode({"x": ["a"] * 3})
    for read in (codec.decode, lambda row: codec.decode_arrow([row])):
        with raises(DecodeError, "$.x"):
            read(data)


@pytest.mark.parametrize(
    ("name", "value"), [("a", {"a": None, "b": []}), ("b", {"a": 1, "b": [1, None]})]
)
def test_a_null_in_a_required_field_is_refused(name, value):
    optional = pa.schema([("a", pa.int64()), ("b", pa.list_(pa.int64()))])
    strict = pa.schema([required("a", pa.int64()), ("b", pa.list_(required("item", pa.int64())))])
    codec = build(strict, "standard", header="none")
    row = Reference(optional, "standard").encode(value)
    for read in (
        lambda: codec.decode(row),
        lambda: codec.decode_arrow([row]),
        lambda: codec.getter(name)(row),
        lambda: list(codec.view(row)[name]),
        lambda: np.asarray(codec.view(row)[name]),
    ):
        with raises(DecodeError, f"$.{name}"):
            read()


def test_stale_bytes_in_null_slots_and_padding_are_ignored():
    schema = pa.schema(
        [("s", pa.string()), ("b", pa.bool_()), ("n", pa.int8()), ("t", pa.string())]
    )
    codec = build(schema, "standard", header="none")
    stale = b"\xff" * 7
    data = (
        b"\x03" + stale + b"\xff" * 16 + b"\x05" + stale + struct.pack("<II", 1, 40) + b"a" + stale
    )
    value = {"s": None, "b": None, "n": 5, "t": "a"}
    assert codec.decode(data) == value
    assert codec.decode_arrow([data]).to_pylist() == [value]
