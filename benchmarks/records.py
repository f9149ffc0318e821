"""An Arrow table as Python records of each kind, so that every side gets the same values."""

import dataclasses
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, NamedTuple, Optional, TypedDict

import attrs
import msgspec
import pyarrow as pa

from benchmarks import data

Fields = list[tuple[str, Any]]

KINDS: dict[str, Callable[[Fields], Any]] = {
    "attrs": lambda fields: attrs.make_class(
        "Record", {name: attrs.field(type=kind) for name, kind in fields}, slots=True
    ),
    "dataclass": lambda fields: dataclasses.make_dataclass("Record", fields),
    "slots-dataclass": lambda fields: dataclasses.make_dataclass("Record", fields, slots=True),
    "namedtuple": lambda fields: NamedTuple("Record", fields),
    "dict": lambda fields: TypedDict("Record", dict(fields)),
    "struct": lambda fields: msgspec.defstruct("Record", fields, array_like=True, gc=False),
    "map-struct": lambda fields: msgspec.defstruct("Record", fields, gc=False),
}

_SCALARS = {
    pa.bool_(): bool,
    pa.int32(): int,
    pa.int64(): int,
    pa.float64(): float,
    pa.string(): str,
    pa.date32(): date,
    pa.timestamp("us", "UTC"): datetime,
    pa.decimal128(15, 2): Annotated[Decimal, pa.decimal128(15, 2)],
}


def annotation(field: pa.Field, kind: str) -> Any:
    if pa.types.is_struct(field.type):
        plain = record_class(tuple(field.type), kind)
    elif pa.types.is_list(field.type):
        plain = list[annotation(field.type.value_field, kind)]
    else:
        plain = _SCALARS[field.type]
    return Optional[plain] if field.nullable else plain  # noqa: UP045 (pyfory needs this spelling)


@cache
def record_class(fields: tuple[pa.Field, ...], kind: str) -> Any:
    return KINDS[kind]([(field.name, annotation(field, kind)) for field in fields])


def _values(column: pa.Array, kind: str) -> list[Any]:
    if pa.types.is_struct(column.type):
        names = [field.name for field in column.type]
        cls = record_class(tuple(column.type), kind)
        rows = zip(*(_values(child, kind) for child in column.flatten()), strict=True)
        if kind == "dict":
            return [dict(zip(names, row, strict=True)) for row in rows]
        return [cls(*row) for row in rows]
    if pa.types.is_list(column.type):
        elements, offsets = _values(column.values, kind), column.offsets.to_pylist()
        return [elements[offsets[n] : offsets[n + 1]] for n in range(len(column))]
    if pa.types.is_timestamp(column.type):
        return [moment.astimezone(UTC) for moment in column.to_pylist()]
    return column.to_pylist()


def as_records(table: pa.Table, kind: str) -> tuple[Any, list[Any]]:
    """A class of that kind for the table's rows, and the rows as its instances."""
    rows = table.to_struct_array().combine_chunks()
    return record_class(tuple(table.schema), kind), _values(rows, kind)


@cache
def records(shape: str, kind: str) -> tuple[Any, list[Any]]:
    return as_records(data.sample(shape), kind)


def packed(values: list[Any]) -> list[bytes]:
    return list(map(msgspec.msgpack.Encoder().encode, values))


def partial_decoders(shape: str, names: list[str]) -> dict[str, tuple[Any, list[bytes]]]:
    """Each way in which msgspec can read only some fields: a decode function, and its rows."""
    schema = data.table(shape).schema
    typed = [(field.name, annotation(field, "struct")) for field in schema]
    prefix = typed[: max(map(schema.get_field_index, names)) + 1]
    forms = {
        "msgspec, leading fields": ("struct", prefix),
        "msgspec, skipping as Raw": (
            "struct",
            [(name, kind if name in names else msgspec.Raw) for name, kind in prefix],
        ),
        "msgspec, by name": ("map-struct", [field for field in typed if field[0] in names]),
    }
    return {
        label: (
            msgspec.msgpack.Decoder(KINDS[kind](fields)).decode,
            packed(records(shape, kind)[1]),
        )
        for label, (kind, fields) in forms.items()
    }
