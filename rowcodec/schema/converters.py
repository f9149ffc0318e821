"""Users' conversions, and the converters that bend a Python type to the shape of a struct."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from rowcodec.errors import Refusal
from rowcodec.schema.tree import Converter
from rowcodec.schema.wording import mismatch


@attrs.frozen(eq=False)
class Conversion:
    """Stores `cls` as `stored_as`, which is an annotation or an Arrow type."""

    cls: Any
    stored_as: Any
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def chained(conversion: Conversion, inner: Converter | None) -> Converter:
    """A conversion, followed on the way in by the converter of its stored type."""
    name = getattr(conversion.cls, "__name__", conversion.cls)

    def encode(value: object) -> object:
        stored = conversion.encode(value)
        if stored is None:
            raise Refusal(
                f"the encode function for {name} returned None; return the value to store"
            )
        return stored if inner is None else inner.encode(stored)

    if inner is None:
        return Converter(encode, conversion.decode)
    return Converter(encode, lambda value: conversion.decode(inner.decode(value)))


def reordered(cls: Any, stored_names: Sequence[str]) -> Converter:
    """For a NamedTuple that is stored as a plain tuple with its fields in another order."""
    to_stored = [cls._fields.index(name) for name in stored_names]
    to_declared = sorted(range(len(to_stored)), key=to_stored.__getitem__)

    def encode(record: Any) -> tuple[Any, ...]:
        if not isinstance(record, cls) or len(record) != len(to_stored):
            raise mismatch(cls.__name__, record)
        return tuple(record[index] for index in to_stored)

    return Converter(encode, lambda items: tuple.__new__(cls, [items[i] for i in to_declared]))
