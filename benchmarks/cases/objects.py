"""Python objects to rows and back."""

import enum
import warnings
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from random import Random
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
import numpy as np
import pyarrow as pa
import pyfory.format

import rowcodec
from benchmarks import data
from benchmarks.measure import Case, Sides, Timed, each, loop
from benchmarks.records import KINDS, as_records, packed, records

WAYS = ("encode", "decode")
STRUCT = "msgspec Struct"


def _ours(way: str, cls: Any, values: list[Any], layout: Any = "compact") -> Timed:
    codec = rowcodec.builder(cls).layout(layout).build()
    return _one_way(way, codec.encode, codec.decode, values)


def _msgspec(way: str, cls: Any, values: list[Any]) -> Timed:
    encoder, decoder = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder(cls)
    return _one_way(way, encoder.encode, decoder.decode, values)


def _one_way(way: str, encode: Any, decode: Any, values: list[Any]) -> Timed:
    if way == "encode":
        return each(encode, values)
    rows = list(map(encode, values))
    assert decode(rows[-1]) == values[-1]
    return each(decode, rows)


def against_struct(way: str, shape: str, layout: str = "compact") -> Sides:
    ours = _ours(way, *records(shape, "attrs"), layout)
    return ours, {STRUCT: _msgspec(way, *records(shape, "struct"))}


def same_class(way: str, shape: str, kind: str) -> Sides:
    both = records(shape, kind)
    return _ours(way, *both), {"msgspec, same class": _msgspec(way, *both)}


def fory_encoder(cls: Any) -> Any:
    warnings.filterwarnings("ignore", "enum class CTypeId")  # from within pyfory
    encoder = pyfory.format.encoder(cls)
    # Left alone, pyfory makes a new class for every row that it decodes.
    pyfory.format.infer.__type_map__[id(encoder.schema)] = cls
    pyfory.format.infer.__schemas__[id(encoder.schema)] = encoder.schema
    return encoder


def against_fory(way: str, shape: str) -> Sides:
    """pyfory's compiled encoder is called directly, without its Python wrapper and header."""
    cls, values = records(shape, "dataclass")
    encoder = fory_encoder(cls)
    compiled = encoder.row_encoder
    if way == "encode":
        peer = loop("to_row(x).to_bytes()", values, to_row=compiled.to_row)
    else:
        rows = [compiled.to_row(value).to_bytes() for value in values]
        names = {"read": compiled.from_row, "Row": pyfory.RowData, "schema": encoder.schema}
        peer = loop("read(Row(schema, x))", rows, **names)
    return _ours(way, cls, values, "standard"), {"pyfory": peer}


def embedding(way: str) -> Sides:
    """msgspec has no arrays, so it gets their memory, and NumPy wraps the bytes that it returns."""
    vectors = list(data.sample("embedding")["vector"].to_numpy())
    vector = Annotated[np.ndarray, pa.list_(pa.float32(), data.EMBEDDING_SIZE)]
    cls = KINDS["attrs"]([("id", int), ("vector", vector)])
    struct = KINDS["struct"]([("id", int), ("vector", bytes)])
    codec = rowcodec.builder(cls).build()
    values = [cls(n, vector) for n, vector in enumerate(vectors)]
    structs = [struct(n, vector.data) for n, vector in enumerate(vectors)]
    if way == "encode":
        return each(codec.encode, values), {STRUCT: _msgspec(way, struct, structs)}
    names = {"wrap": np.frombuffer, "kind": np.dtype(np.float32)}
    decode = msgspec.msgpack.Decoder(struct).decode
    peer = loop("wrap(decode(x).vector, kind)", packed(structs), decode=decode, **names)
    return each(codec.decode, list(map(codec.encode, values))), {STRUCT: peer}


def many(way: str, size: int) -> Sides:
    """Separate rows on both sides, with the results kept."""
    table = data.repeated("lineitem", data.scaled(max(size, 8_192)))
    starts = range(0, len(table), size)
    (cls, values), (struct, structs) = as_records(table, "attrs"), as_records(table, "struct")
    codec = rowcodec.builder(cls).build()
    ours, theirs = codec.encode_many, msgspec.msgpack.Encoder().encode
    if way == "decode":
        values, structs = list(map(codec.encode, values)), packed(structs)
        ours, theirs = codec.decode_many, msgspec.msgpack.Decoder(struct).decode
    rows = min(size, len(table))
    peer = loop("list(map(call, x))", [structs[n : n + size] for n in starts], rows, call=theirs)
    return each(ours, [values[n : n + size] for n in starts], rows), {STRUCT: peer}


def into_buffer() -> Sides:
    cls, values = records("lineitem", "attrs")
    step, buffer = "write(x, buffer)", bytearray(4_096)
    ours = loop(step, values, write=rowcodec.builder(cls).build().encode_into, buffer=buffer)
    write = msgspec.msgpack.Encoder().encode_into
    structs = records("lineitem", "struct")[1]
    return ours, {STRUCT: loop(step, structs, write=write, buffer=bytearray(4_096))}


Colour = enum.Enum("Colour", ["RED", "GREEN", "BLUE", "BLACK"])
Access = enum.Flag("Access", ["READ", "WRITE", "RUN"])


def _word(random: Random, letters: str = data.ASCII) -> str:
    return "".join(random.choices(letters, k=random.randint(3, 20)))


def _moment(random: Random) -> datetime:
    return datetime(2000, 1, 1) + timedelta(microseconds=random.randrange(10**15))


def _numbers(random: Random) -> list[int]:
    return random.sample(range(10**6), random.randint(0, 10))


TYPES: dict[str, tuple[Any, Callable[[Random], Any]]] = {
    "bool": (bool, lambda random: random.random() < 0.5),
    "small-int": (int, lambda random: random.randrange(100)),
    "int": (int, lambda random: random.randrange(-(10**12), 10**12)),
    "float": (float, Random.random),
    "str": (str, _word),
    "non-ascii-str": (str, partial(_word, letters=data.NON_ASCII)),
    "bytes": (bytes, lambda random: random.randbytes(random.randint(4, 40))),
    "date": (date, lambda random: _moment(random).date()),
    "time": (time, lambda random: _moment(random).time()),
    "datetime": (datetime, lambda random: _moment(random).replace(tzinfo=UTC)),
    "naive-datetime": (rowcodec.NaiveDatetime, _moment),
    "timedelta": (timedelta, lambda random: _moment(random) - _moment(random)),
    "decimal": (Decimal, lambda random: Decimal(random.randrange(10**8)).scaleb(-2)),
    "uuid": (UUID, lambda random: UUID(int=random.getrandbits(128))),
    "enum": (Colour, lambda random: random.choice(list(Colour))),
    "flag": (Access, lambda random: Access(random.randrange(8))),
    "literal": (Literal["buy", "sell"], lambda random: random.choice(["buy", "sell"])),
    "optional": (int | None, lambda random: random.choice([None, random.randrange(10**6)])),
    "list": (list[int], _numbers),
    "str-list": (list[str], lambda random: [_word(random) for _ in _numbers(random)]),
    "tuple": (tuple[int, float], lambda random: (random.randrange(10**6), random.random())),
    "set": (set[int], lambda random: set(_numbers(random))),
    "dict": (dict[str, int], lambda random: {_word(random): n for n in _numbers(random)}),
}


def one_type(way: str, name: str) -> Sides:
    """Records of eight fields of that type."""
    annotation, draw = TYPES[name]
    random = Random(5)
    fields = [(f"f{n}", annotation) for n in range(8)]
    rows = [[draw(random) for _ in fields] for _ in range(data.scaled(2_000))]
    cls, struct = KINDS["attrs"](fields), KINDS["struct"](fields)
    ours = _ours(way, cls, [cls(*row) for row in rows])
    return ours, {STRUCT: _msgspec(way, struct, [struct(*row) for row in rows])}


def cases() -> Iterator[Case]:
    struct_targets = {"encode": (2.5, 4), "decode": (1.4, 2)}
    kind_targets = {
        "attrs": (2, 4),
        "dataclass": (2, 4),
        "slots-dataclass": (2, 4),
        "dict": (1.3, 2.5),
        "namedtuple": (),
    }
    for shape in data.SHAPES:
        for way in WAYS:
            targets = struct_targets[way] if shape in data.REAL else ()
            prepare = partial(against_struct, way, shape)
            if shape == "embedding":
                prepare = partial(embedding, way)
            yield Case(f"objects/{way}/{shape}", prepare, *targets)
    for way in WAYS:
        for size in (1, 256, 65_536, 1_000_000):
            yield Case(f"objects/{way}_many/batch-{size}", partial(many, way, size))
    yield Case("objects/encode_into/lineitem", into_buffer)
    for way in WAYS:
        for shape in data.REAL:
            for kind, targets in kind_targets.items():
                prepare = partial(same_class, way, shape, kind)
                yield Case(f"kinds/{way}/{kind}/{shape}", prepare, *targets)
            yield Case(f"standard/{way}/{shape}", partial(against_fory, way, shape), 10, 30)
        prepare = partial(against_struct, way, "nested", "standard")
        yield Case(f"standard/{way}/nested", prepare)
    for name in TYPES:
        for way in WAYS:
            yield Case(f"types/{way}/{name}", partial(one_type, way, name))
