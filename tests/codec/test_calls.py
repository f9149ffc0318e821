"""The builder, and the codec's calls apart from what they do with values."""

import copy
import gc
import mmap
import pickle
import struct
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pytest

import rowcodec
from rowcodec import DecodeError, EncodeError, SchemaError, SchemaMismatchError
from tests.support.helpers import both_layouts, build, raises, record_class, required, run_python
from tests.support.reference import Reference
from tests.support.samples import Order, Point, order, order_codec


@attrs.define
class Tree:
    branches: "list[Tree]"


def test_the_error_family():
    for error in (SchemaError, EncodeError, DecodeError):
        assert issubclass(error, rowcodec.RowCodecError)
    assert issubclass(SchemaMismatchError, DecodeError)


def test_a_builder_is_immutable_and_defaults_to_compact_with_a_fingerprint():
    base = rowcodec.builder(Point)
    bare = base.layout("standard").header("none")
    codec = base.build()
    header = codec.fingerprint.to_bytes(8, "little")
    assert codec.encode(Point(1, 2)) == header + struct.pack("<iib", 1, 2, 0)
    assert bare.build().encode(Point(1, 2)) == struct.pack("<qqq", 0, 1, 2)
    assert bare.build().fingerprint != codec.fingerprint


def test_a_codec_is_immutable():
    for name in ("schema", "fingerprint", "encode", "other"):
        with pytest.raises(AttributeError):
            setattr(order_codec(), name, None)


def test_an_unknown_option_is_refused_with_the_choices():
    with raises(SchemaError, "compact", "standard"):
        rowcodec.builder(Point).layout("tight").build()
    with raises(SchemaError, "fingerprint", "fory", "none"):
        rowcodec.builder(Point).header("crc").build()


@pytest.mark.parametrize("kind", [Path, Any], ids=str)
def test_a_foreign_type_is_refused_with_the_remedy(kind):
    with raises(SchemaError, "where", "convert"):
        build(record_class(where=kind))


@pytest.mark.parametrize(
    "source",
    [
        int,
        pa.int64(),
        Tree,
        record_class(x=int | str),
        pa.schema([("x", pa.dense_union([pa.field("a", pa.int8())]))]),
        pa.schema([("x", pa.int8()), ("x", pa.int8())]),
        pa.list_(required("item", pa.struct([]))),
        pa.list_(required("item", pa.binary(0))),
        pa.schema([("x", pa.list_(required("item", pa.int64()), 2**28))]),
    ],
    ids=[
        "int",
        "int64",
        "recursive",
        "union",
        "arrow union",
        "twice",
        "empty",
        "empty bytes",
        "2 GiB",
    ],
)
def test_what_cannot_round_trip_is_refused_by_build(source):
    with pytest.raises(SchemaError):
        build(source)


def nested(depth):
    arrow, value = pa.int8(), 1
    for level in range(depth):
        arrow = pa.list_(arrow) if level % 2 else pa.struct([("a", arrow)])
        value = [value] if level % 2 else {"a": value}
    return arrow, value


def test_the_limit_on_depth():
    arrow, value = nested(63)
    codec = build(arrow, header="none")
    assert codec.encode(value) == Reference(arrow).encode(value)
    assert codec.decode(codec.encode(value)) == value
    for depth in (66, 2000):
        with raises(SchemaError, "64"):
            build(nested(depth)[0])


def test_the_limit_on_fields_is_reached_without_expanding_them():
    cls = Point
    for _ in range(40):
        cls = record_class(left=cls, right=cls)
    with pytest.raises(SchemaError, match=r"65,?535"):
        build(cls)


@pytest.mark.large
def test_the_widest_schema():
    fields = [pa.field(f"f{i}", pa.int32()) for i in range(65_536)]
    with pytest.raises(SchemaError, match=r"65,?535"):
        build(pa.schema(fields))
    codec = build(pa.schema(fields[:-1]))
    value = {field.name: i or None for i, field in enumerate(fields[:-1])}
    assert codec.decode(codec.encode(value)) == value


def test_rows_of_another_schema_are_refused_with_the_remedy():
    cls = record_class(lat=float, lon=float)
    data = build(cls).encode(cls(1.0, 2.0))
    with raises(SchemaMismatchError, "accept"):
        build(record_class(y_lat=float, x_lon=float)).decode(data)
    with raises(SchemaMismatchError):
        order_codec("standard").decode(order_codec().encode(order()))


def test_every_reader_checks_the_header():
    codec = order_codec()
    good = codec.encode(order())
    bad = good[:7] + bytes([good[7] ^ 1]) + good[8:]
    for read in (codec.decode, codec.view, codec.getter("id")):
        with raises(SchemaMismatchError):
            read(bad)
    for read in (codec.decode_many, codec.decode_arrow):
        with raises(SchemaMismatchError, row=1):
            read([good, bad])


def test_a_pickled_codec_works_in_a_new_optimised_interpreter():
    codec = order_codec()
    parcel = pickle.dumps((codec, codec.encode(order())))
    code = f"""
        import pickle, rowcodec
        codec, data = pickle.loads({parcel!r})
        print(codec.decode(data))
        try:
            codec.decode(bytes(8) + data[8:])
        except rowcodec.SchemaMismatchError:
            print("refused")
    """
    assert run_python(code, "-O").splitlines() == [
        str(codec.decode(codec.encode(order()))),
        "refused",
    ]


def test_pickling_keeps_the_options_and_works_on_bound_calls():
    codec = build(pa.schema([required("a", pa.int8())]), "standard", header="fory")
    data = codec.encode({"a": 1})
    assert pickle.loads(pickle.dumps(codec)).encode({"a": 1}) == data
    assert pickle.loads(pickle.dumps(codec.decode))(data) == {"a": 1}
    assert copy.deepcopy(codec).fingerprint == codec.fingerprint


def test_errors_can_be_pickled():
    with pytest.raises(EncodeError) as caught:
        order_codec().encode(order(id=None))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_any_contiguous_buffer_decodes_and_later_bytes_are_ignored():
    codec, value = order_codec(), order()
    data = codec.encode(value)
    assert type(data) is bytes
    with mmap.mmap(-1, len(data)) as mapped:
        mapped.write(data)
        buffers = [
            bytearray(data),
            mapped,
            memoryview(b"x" + data)[1:],
            pa.py_buffer(data),
            np.frombuffer(data + bytes(-len(data) % 8), np.int64),
            data + b"\xff" * 11,
        ]
        assert [codec.decode(buffer) for buffer in buffers] == [value] * 6
        assert codec.decode_many(buffers) == [value] * 6


@pytest.mark.parametrize("wrong", ["text", None, 3, memoryview(bytes(2000))[::2]], ids=type)
def test_what_is_not_a_contiguous_buffer_is_refused(wrong):
    codec = order_codec()
    for read in (codec.decode, codec.view, codec.getter("id")):
        with pytest.raises((TypeError, BufferError, DecodeError)):
            read(wrong)


def test_calls_check_their_arguments():
    codec = order_codec()
    for call in (codec.encode, codec.decode, codec.view, codec.encode_into, codec.getter("id")):
        with pytest.raises(TypeError):
            call()
        with pytest.raises(TypeError):
            call(b"", 1, 2, 3)
    with pytest.raises(TypeError):
        codec.view(codec.encode(order()), writeable=True)


@both_layouts
def test_encode_into_writes_the_row_and_nothing_else(layout):
    codec = order_codec(layout)
    data = codec.encode(order())
    buffer = bytearray(b"\xaa" * (len(data) + 8))
    assert codec.encode_into(order(), buffer, offset=3) == len(data)
    assert buffer == b"\xaa" * 3 + data + b"\xaa" * 5
    snug = np.zeros(len(data), np.uint8)
    assert codec.encode_into(order(), snug) == len(data)
    assert snug.tobytes() == data


@pytest.mark.parametrize(
    ("value", "offset"),
    [
        (order(tags={"a": "bad"}), 0),
        (order(), 1),
        (order(), -1),
        (order(), 2**63 - 1),
        (order(), 2**70),
    ],
    ids=["bad value", "one byte short", "negative", "far", "huge"],
)
def test_encode_into_changes_nothing_when_it_fails(value, offset):
    codec = order_codec()
    before = b"\xaa" * len(codec.encode(order()))
    buffer = bytearray(before)
    with pytest.raises(EncodeError):
        codec.encode_into(value, buffer, offset)
    assert buffer == before
    buffer.clear()  # fails if the buffer is still held


def test_encode_into_refuses_a_read_only_buffer():
    buffer = bytes(1000)
    with pytest.raises((TypeError, BufferError, EncodeError)):
        order_codec().encode_into(order(), buffer)
    assert not any(buffer)


def test_many_rows_with_missing_ones():
    codec = order_codec()
    values = [order(1), None, order(2)]
    rows = codec.encode_many(iter(values))
    assert isinstance(rows, pa.ChunkedArray)
    assert rows.type == pa.large_binary()
    assert rows.to_pylist() == [codec.encode(order(1)), None, codec.encode(order(2))]
    for given in (rows, rows.to_pylist(), iter(rows.to_pylist()), rows.cast(pa.binary_view())):
        assert codec.decode_many(given) == values
    assert codec.decode_many(rows[1:]) == values[1:]
    assert codec.decode_many(codec.encode_many([])) == []


def test_an_exception_from_the_caller_s_iterator_passes_through():
    codec = order_codec()
    for call in (codec.encode_many, codec.decode_many, codec.decode_arrow):
        with pytest.raises(ZeroDivisionError):
            call(1 // 0 for _ in range(1))


def test_the_schema_is_arrow_s():
    assert build(Point).schema == pa.schema([required("x", pa.int32()), ("y", pa.int32())])
    assert build(list[int]).schema == pa.list_(required("item", pa.int64()))
    assert build(dict[str, int | None]).schema == pa.map_(pa.string(), pa.int64())
    assert order_codec().schema.field("side").type == pa.string()


def test_explain_names_every_field():
    text = order_codec().explain()
    for field in (*attrs.fields(Order), *attrs.fields(Point)):
        assert field.name in text


@pytest.mark.parametrize("enabled", [True, False])
def test_decode_many_leaves_the_collector_as_it_found_it(enabled):
    codec = build(list[int])
    rows = [codec.encode([1])] * 3
    (gc.enable if enabled else gc.disable)()
    try:
        assert codec.decode_many(rows) == [[1]] * 3 and gc.isenabled() == enabled
        with pytest.raises(DecodeError):
            codec.decode_many([*rows, b""])
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
