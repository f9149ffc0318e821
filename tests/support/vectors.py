"""Rows written by Apache Fory's Java encoder (tests/vectors/README.md)."""

import gzip
import json
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

SCALARS = {
    "timestamp_us": pa.timestamp("us", "UTC"),
    "duration_us": pa.duration("us"),
}


class Vector(NamedTuple):
    id: str
    layout: str
    type: pa.DataType
    value: object  # plain, as the reference codec takes it
    header: bytes
    java: bytes
    short: bytes  # without the tail that Java adds after some lists


def _field(spec):
    return pa.field(spec["name"], _type(spec["type"]), spec["nullable"])


def _type(spec):
    match spec:
        case {"fixed_binary": size}:
            return pa.binary(size)
        case {"decimal": [precision, scale]}:
            return pa.decimal256(precision, scale)
        case {"list": element}:
            return pa.list_(_field(element))
        case {"map": [key, item]}:
            return pa.map_(_field(key), _field(item))
        case {"struct": fields}:
            return pa.struct(map(_field, fields))
    return SCALARS.get(spec) or pa.type_for_alias(spec)


def _value(spec, value):
    match spec:
        case _ if value is None:
            return None
        case "binary" | {"fixed_binary": _}:
            return bytes.fromhex(value)
        case {"decimal": [_, scale]}:
            whole, _, fraction = value.partition(".")
            return int(whole + fraction.ljust(scale, "0"))
        case {"list": element}:
            return [_value(element["type"], each) for each in value]
        case {"map": [key, item]}:
            return [(_value(key["type"], k), _value(item["type"], v)) for k, v in value]
        case {"struct": fields}:
            return {each["name"]: _value(each["type"], value[each["name"]]) for each in fields}
    return value


def _load():
    """Vectors by schema and layout, so that a test builds one codec for each group."""
    groups = {}
    with gzip.open(Path(__file__).parent.parent / "vectors" / "fory-java.jsonl.gz") as lines:
        for line in map(json.loads, lines):
            name, _, layout = line["id"].split(".")
            vector = Vector(
                line["id"],
                layout,
                _type(line["root"]),
                _value(line["root"], line["value"]),
                bytes.fromhex(line["header_hex"]),
                bytes.fromhex(line["java_hex"]),
                bytes.fromhex(line.get("short_hex") or line["java_hex"]),
            )
            groups.setdefault(f"{name}.{layout}", []).append(vector)
    return groups


GROUPS = _load()
