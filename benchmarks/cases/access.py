"""Reading without decoding: getters, views, updates in place and older versions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import attrs
import msgspec
import pyfory.format

import rowcodec
from benchmarks import data
from benchmarks.cases.objects import STRUCT, fory_encoder
from benchmarks.measure import Case, Sides, Timed, each, loop
from benchmarks.records import KINDS, packed, partial_decoders, records

ONE_FIELD = {
    "lineitem": ("l_extendedprice", "get_double"),
    "flights": ("flight", "get_int64"),
    "16-fields": ("f8", "get_int64"),
    "1000-fields": ("f500", "get_int64"),
}


def _encoded(shape: str) -> tuple[Any, list[bytes]]:
    cls, values = records(shape, "attrs")
    codec = rowcodec.builder(cls).build()
    return codec, list(map(codec.encode, values))


def one_field(how: str, shape: str) -> Sides:
    name, fory_getter = ONE_FIELD[shape]
    peers = {
        label: loop(f"decode(x).{name}", rows, decode=decode)
        for label, (decode, rows) in partial_decoders(shape, [name]).items()
    }
    cls, values = records(shape, "dataclass")
    fory = fory_encoder(cls)
    step = f"Row(schema, x).{fory_getter}({data.table(shape).schema.get_field_index(name)})"
    fory_rows = [fory.to_row(value).to_bytes() for value in values]
    peers["pyfory"] = loop(step, fory_rows, Row=pyfory.RowData, schema=fory.schema)
    codec, rows = _encoded(shape)
    is_getter = how == "getter"
    ours = (
        each(codec.getter(name), rows)
        if is_getter
        else loop(f"view(x).{name}", rows, view=codec.view)
    )
    # Otherwise the figures depend on how far apart the allocator happened to put each side's rows.
    for side in ours, *peers.values():
        side.reset = side.call
    return ours, peers


def nested_field() -> Sides:
    codec, rows = _encoded("nested")
    decode, theirs = partial_decoders("nested", ["customer"])["msgspec, leading fields"]
    step = "read(x).customer.text1"
    return loop(step, rows, read=codec.view), {STRUCT: loop(step, theirs, read=decode)}


def update() -> Sides:
    codec, rows = _encoded("lineitem")
    ours = loop("view(x, True).l_tax = 0.5", list(map(bytearray, rows)), view=codec.view)
    struct, structs = records("lineitem", "struct")
    decode, encode = msgspec.msgpack.Decoder(struct).decode, msgspec.msgpack.Encoder().encode
    step = "row = decode(x); row.l_tax = 0.5; encode(row)"
    return ours, {STRUCT: loop(step, packed(structs), decode=decode, encode=encode)}


def one_element() -> Sides:
    codec = rowcodec.builder(list[int]).build()

    def middle_of(length: int) -> Timed:
        rows = [codec.encode(list(range(n, n + length))) for n in range(4)] * 1_000
        return loop("view(x)[index]", rows, view=codec.view, index=length // 2)

    return middle_of(data.scaled(1_000_000)), {"a list of ten": middle_of(10)}


def older_version(shape: str) -> Sides:
    """The newer class has lost the first field and gained one with a default."""
    older, values = records(shape, "attrs")
    kept = attrs.fields(older)[1:]
    fields = {field.name: attrs.field(type=field.type) for field in kept}
    fields["added"] = attrs.field(type=int, default=0)
    newer = attrs.make_class("Newer", fields, slots=True)
    codec = rowcodec.builder(newer).accept(older).build()
    old_rows = _encoded(shape)[1]
    new_rows = [codec.encode(newer(*attrs.astuple(value)[1:])) for value in values]
    return each(codec.decode, old_rows), {"the current version": each(codec.decode, new_rows)}


def converted() -> Sides:
    """A type that neither library knows, through the same two Python functions."""
    fields = [("id", int), ("value", complex)]
    cls, struct = KINDS["attrs"](fields), KINDS["struct"](fields)

    def split(number: complex) -> tuple[float, float]:
        return number.real, number.imag

    builder = rowcodec.builder(cls)
    codec = builder.convert(
        complex, tuple[float, float], encode=split, decode=lambda pair: complex(*pair)
    ).build()
    encode = msgspec.msgpack.Encoder(enc_hook=split).encode
    decode = msgspec.msgpack.Decoder(struct, dec_hook=lambda _, pair: complex(*pair)).decode
    rows = [(n, complex(n, 0.5)) for n in range(data.scaled(5_000))]
    step = "decode(encode(x))"
    ours = loop(step, [cls(*row) for row in rows], encode=codec.encode, decode=codec.decode)
    return ours, {STRUCT: loop(step, [struct(*row) for row in rows], encode=encode, decode=decode)}


def cases() -> Iterator[Case]:
    for shape in ONE_FIELD:
        yield Case(f"access/getter/{shape}", partial(one_field, "getter", shape), 5, 10)
        yield Case(f"access/view/{shape}", partial(one_field, "view", shape), 2, 4)
    yield Case("access/view/nested", nested_field)
    yield Case("access/view/million-element-list", one_element, aim=1, baseline=True)
    yield Case("access/update/lineitem", update)
    yield Case("access/converter/round-trip", converted)
    for shape in data.REAL:
        prepare = partial(older_version, shape)
        yield Case(f"access/older-version/{shape}", prepare, 1 / 1.3, baseline=True)
