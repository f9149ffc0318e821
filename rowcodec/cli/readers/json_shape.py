"""Learns the types of JSON values one by one, keeping each number's digits as they were written."""

import json
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from rowcodec.cli.options import InputError
from rowcodec.cli.readers.columns import Column
from rowcodec.cli.readers.readings import PLAIN_NUMBERS, TEXT
from rowcodec.schema.tree import MAX_DEPTH

MAX_CELLS = 1 << 25  # of one object type in one block: its instances times its distinct keys


class Number(str):
    """A JSON number as it was written."""


_KINDS = {
    Number: "a number",
    str: "a string",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        key = next(
            key for (key, _), kept in zip(pairs, [*record, None], strict=False) if key != kept
        )
        raise ValueError(f"the key {key!r} comes twice")
    return record


parse = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=_object
).decode


def source_text(value: Any) -> str:
    """The JSON text of a parsed value."""
    if type(value) is list:
        return "[" + ",".join(map(source_text, value)) + "]"
    if type(value) is dict:
        return "{" + ",".join(f"{source_text(k)}:{source_text(v)}" for k, v in value.items()) + "}"
    return str(value) if type(value) is Number else json.dumps(value, ensure_ascii=False)


class Shape:
    """All that has been seen at one path: a kind, and the shapes or the number type within."""

    def __init__(self, path: tuple[str, ...] = ()) -> None:
        self.path = path
        self.kind: type | None = None
        self.children: dict[str, Shape] = {}
        self.numbers = Column(".".join(path), [*PLAIN_NUMBERS, TEXT])
        if len(path) > MAX_DEPTH:
            raise InputError(f"key {path[0]!r} is nested over {MAX_DEPTH} deep; {self._remedy}")

    @property
    def _remedy(self) -> str:
        if not self.path:
            return "move the keys that vary into one nested object"
        return f"give --type {self.path[0]}=string to keep the values as text"

    def walk(self) -> Iterator["Shape"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def build(self, values: list[Any]) -> pa.Array:
        """The values as an array of the type that fits them and all that came before."""
        self._check_kind(values)
        if self.kind is None:
            return pa.nulls(len(values))
        if self.kind is bool:
            return pa.array(values, pa.bool_())
        if self.kind is str:
            return pa.array(values, pa.string())
        if self.kind is Number:
            return self.numbers.read(pa.array(values, pa.string()))
        absent = pa.array([value is None for value in values], pa.bool_())
        if self.kind is list:
            offsets = pa.array(accumulate((len(v or ()) for v in values), initial=0), pa.int32())
            items = self._child("[]").build(list(chain.from_iterable(filter(None, values))))
            return pa.ListArray.from_arrays(offsets, items, mask=absent)
        for key in dict.fromkeys(chain.from_iterable(filter(None, values))):
            self._child(key)
        if len(self.children) * len(values) > MAX_CELLS:
            where = f"key {'.'.join(self.path)!r}" if self.path else "the file"
            raise InputError(f"{where} has too many different keys for columns; {self._remedy}")
        if not self.children:
            return pa.array(values, pa.struct([]))
        records = [value or {} for value in values]
        arrays = [
            shape.build([r.get(key) for r in records]) for key, shape in self.children.items()
        ]
        return pa.StructArray.from_arrays(arrays, list(self.children), mask=absent)

    def _child(self, key: str) -> "Shape":
        if key not in self.children:
            self.children[key] = Shape((*self.path, key))
        return self.children[key]

    def _check_kind(self, values: list[Any]) -> None:
        for value in values:
            if value is None or type(value) is self.kind:
                continue
            if self.kind is not None:
                raise InputError(
                    f"key {'.'.join(self.path)!r} changes from {_KINDS[self.kind]} to "
                    f"{_KINDS[type(value)]}, {source_text(value)[:60]}; {self._remedy}"
                )
            self.kind = type(value)
