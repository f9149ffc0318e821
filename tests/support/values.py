"""Turns the reference codec's plain values into Python and Arrow values, and back."""

import dataclasses
import datetime as dt
import decimal
import itertools
import struct
import uuid
import zoneinfo

import attrs
import numpy as np
import pyarrow as pa
from pyarrow import types

from tests.support.reference import node_of, scalar_bytes, storage_of

EPOCH = dt.datetime(1970, 1, 1)
NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
WIDE = decimal.Context(prec=100)


def exact(value):
    """A form to compare that tells 1 from 1.0, 0.0 from -0.0 and one key order from another."""
    kind = type(value)
    if attrs.has(kind) or dataclasses.is_dataclass(kind):
        fields = attrs.fields(kind) if attrs.has(kind) else dataclasses.fields(kind)
        return kind, tuple((field.name, exact(getattr(value, field.name))) for field in fields)
    match value:
        case float() | np.generic():
            return kind, repr(value)
        case np.ndarray():
            return kind, value.dtype, value.shape, value.tobytes()
        case dict():
            return kind, tuple(map(exact, value.items()))
        case list() | tuple():
            return kind, tuple(map(exact, value))
        case set() | frozenset():
            return kind, frozenset(map(exact, value))
        case dt.datetime():
            return kind, value.isoformat()
    return kind, value


def to_python(arrow, value):
    """What a codec built from an Arrow schema takes and gives for a plain value."""
    if value is None:
        return None
    if isinstance(arrow, pa.Schema):
        arrow = pa.struct(arrow)
    if isinstance(arrow, pa.UuidType):
        return uuid.UUID(bytes=value)
    arrow = storage_of(arrow)
    if types.is_struct(arrow):
        return {field.name: to_python(field.type, value[field.name]) for field in arrow}
    if types.is_map(arrow):
        return [(to_python(arrow.key_type, k), to_python(arrow.item_type, v)) for k, v in value]
    if types.is_nested(arrow):
        return [to_python(arrow.value_type, each) for each in value]
    if types.is_decimal(arrow):
        return decimal.Decimal(value).scaleb(-arrow.scale, WIDE)
    if types.is_interval(arrow):
        return pa.MonthDayNano(struct.unpack("<iiq", value))
    return _temporal(arrow, value) if types.is_temporal(arrow) else value


def _temporal(arrow, ticks):
    if types.is_date(arrow):
        return EPOCH.date() + dt.timedelta(ticks if arrow == pa.date32() else ticks // 86_400_000)
    if arrow.unit == "ns" and not types.is_time(arrow):
        return (np.timedelta64 if types.is_duration(arrow) else np.datetime64)(ticks, "ns")
    span = dt.timedelta(microseconds=ticks * NANOS[arrow.unit] // 1000)
    if types.is_duration(arrow):
        return span
    if types.is_time(arrow):
        return (EPOCH + span).time()
    if arrow.tz is None:
        return EPOCH + span
    is_offset = arrow.tz[0] in "+-"
    zone = dt.datetime.strptime(arrow.tz, "%z").tzinfo if is_offset else zoneinfo.ZoneInfo(arrow.tz)
    return (EPOCH + span).replace(tzinfo=dt.UTC).astimezone(zone)


def to_plain(data):
    """The plain values of an Arrow table, array or scalar."""
    if isinstance(data, pa.Table):
        names = data.column_names
        rows = zip(*map(to_plain, data.columns), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]
    if not isinstance(data, pa.Scalar):
        return [to_plain(scalar) for scalar in data]
    arrow = data.type
    if not data.is_valid:
        return None
    if storage_of(arrow) != arrow:
        return to_plain(data.value)
    if types.is_struct(arrow):
        return {field.name: to_plain(data[i]) for i, field in enumerate(arrow)}
    if types.is_map(arrow):
        return [tuple(entry.values()) for entry in to_plain(data.values)]
    if types.is_nested(arrow):
        return to_plain(data.values)
    if types.is_decimal(arrow):
        return int(data.as_py().scaleb(arrow.scale, WIDE))
    if types.is_interval(arrow):
        return struct.pack("<iiq", *data.as_py())
    return data.value if types.is_temporal(arrow) else data.as_py()


def to_table(schema, rows, mess=None):
    """A table of plain rows. With `mess`, a `random.Random`, columns are unevenly chunked too."""
    columns = []
    for field in schema:
        values = [row[field.name] for row in rows]
        cuts = sorted(mess.choices(range(len(rows) + 1), k=mess.randrange(3))) if mess else []
        spans = itertools.pairwise([0, *cuts, len(rows)])
        chunks = [to_array(field.type, values[start:stop], mess) for start, stop in spans]
        columns.append(pa.chunked_array(chunks, field.type))
    return pa.Table.from_arrays(columns, schema=pa.schema(schema))


def to_array(arrow, values, mess=None):
    """An array of plain values. With `mess`, each level is a slice with garbage under its nulls."""
    if not (mess and values):
        return _build(arrow, values, None)
    before, after = (mess.choices(values, k=mess.choice([0, 1, 3, 9])) for _ in range(2))
    return _build(arrow, before + values + after, mess).slice(len(before), len(values))


def _build(arrow, values, mess):
    if isinstance(arrow, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(arrow, _build(arrow.storage_type, values, mess))
    if types.is_null(arrow):
        return pa.nulls(len(values))
    if types.is_dictionary(arrow):
        return _dictionary(arrow, values, mess)
    if types.is_run_end_encoded(arrow):
        runs = [list(run) for _, run in itertools.groupby(values, repr)]
        ends = pa.array(itertools.accumulate(map(len, runs)), arrow.run_end_type)
        heads = to_array(arrow.value_type, [run[0] for run in runs], mess)
        return pa.RunEndEncodedArray.from_arrays(ends, heads, arrow)
    present = [value for value in values if value is not None]
    validity = _bits([value is not None for value in values]) if present != values else None
    if types.is_nested(arrow):
        if mess and present:
            values = [mess.choice(present) if value is None else value for value in values]
        buffers, children = _nested_parts(arrow, values, mess)
    else:
        buffers, children = _scalar_buffers(arrow, values, mess), None
    return pa.Array.from_buffers(arrow, len(values), [validity, *buffers], children=children)


def _dictionary(arrow, values, mess):
    entries = {repr(value): value for value in values if value is not None}
    codes = [None if value is None else list(entries).index(repr(value)) for value in values]
    return pa.DictionaryArray.from_arrays(
        _build(arrow.index_type, codes, mess),
        to_array(arrow.value_type, list(entries.values()), mess),
        ordered=arrow.ordered,
    )


def _nested_parts(arrow, values, mess):
    if types.is_struct(arrow):
        columns = [[value and value[field.name] for value in values] for field in arrow]
        return [], [to_array(f.type, c, mess) for f, c in zip(arrow, columns, strict=True)]
    blank = [None] * arrow.list_size if types.is_fixed_size_list(arrow) else []
    lists = [blank if value is None else value for value in values]
    flat = list(itertools.chain.from_iterable(lists))
    if types.is_map(arrow):
        keys = to_array(arrow.key_type, [key for key, _ in flat], mess)
        items = to_array(arrow.item_type, [item for _, item in flat], mess)
        entries = pa.StructArray.from_arrays([keys, items], fields=list(arrow.field(0).type))
        return [_offsets(lists, np.int32)], [entries]
    if types.is_fixed_size_list(arrow):
        return [], [to_array(arrow.value_type, flat, mess)]
    width = np.int64 if types.is_large_list(arrow) or types.is_large_list_view(arrow) else np.int32
    if types.is_list(arrow) or types.is_large_list(arrow):
        return [_offsets(lists, width)], [to_array(arrow.value_type, flat, mess)]
    # A list view's values may lie in any order: here the last list comes first.
    sizes = np.array([len(each) for each in lists], width)
    starts = len(flat) - np.cumsum(sizes, dtype=width)
    flat = list(itertools.chain.from_iterable(reversed(lists)))
    return [pa.py_buffer(starts), pa.py_buffer(sizes)], [to_array(arrow.value_type, flat, mess)]


def _scalar_buffers(arrow, values, mess):
    node = node_of(arrow)
    if node.kind == "bool":
        return [_bits([bool(mess) if value is None else value for value in values])]
    variable = node.kind in ("string", "binary")
    filler = b"\xff" * (13 if variable else node.size) if mess else bytes(node.size)
    parts = [filler if value is None else scalar_bytes(node, value) for value in values]
    if arrow in (pa.string_view(), pa.binary_view()):
        return pa.array(parts, pa.binary_view()).buffers()[1:]
    data = pa.array([b"".join(parts)], pa.binary()).buffers()[2]  # aligned, as Arrow's own are
    if not variable:
        return [data]
    large = arrow in (pa.large_string(), pa.large_binary())
    return [_offsets(parts, np.int64 if large else np.int32), data]


def _offsets(parts, width):
    return pa.py_buffer(np.cumsum([0, *map(len, parts)], dtype=width))


def _bits(flags):
    return pa.py_buffer(np.packbits(np.array(flags, bool), bitorder="little"))
