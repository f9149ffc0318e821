"""Turning the rarer containers into the ones that generated code reads, or refusing them."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from typing import Any

import numpy as np

from rowcodec.errors import Refusal, RowCodecError
from rowcodec.kernels.objects.forms import KEYED_SHAPES, Shape, shape_of
from rowcodec.kernels.objects.raw_view import materialize
from rowcodec.layout.frames import POINTER_WIDTH
from rowcodec.schema.numpy_types import number_dtype
from rowcodec.schema.snapshot import field_names
from rowcodec.schema.tree import MAX_ROW_SIZE, Field, Scalar
from rowcodec.schema.values import is_missing, packer
from rowcodec.schema.wording import mismatch, shown

RoundTrip = Callable[[Field, Any], tuple[bytes, Any]]
"""Gives a value's bytes as the given field, and what those decode to."""

_TEXT = str | bytes | bytearray | memoryview


def adapter(field: Field, round_trip: RoundTrip) -> Callable[[Any], Any]:
    """The fallback of a nested field. It gives None for a missing-value marker."""
    shape = shape_of(field)
    if shape in KEYED_SHAPES:
        adapt: Any = _pairs if shape in (Shape.MAP, Shape.PAIRS) else _set_elements
        adapt = partial(adapt, field, round_trip)
    else:
        adapt = partial(_ADAPTERS[shape], field)

    def fallback(value: Any) -> Any:
        try:
            return adapt(materialize(value))
        except Refusal:
            if is_missing(value):
                return None
            raise

    return fallback


def _instance(field: Any, value: Any) -> Any:
    cls = field.type.cls
    # Not isinstance, which a proxy or an abstract base class can fool.
    if cls not in type(value).__mro__:
        raise mismatch(cls.__name__, value)
    declared = set(field_names(cls))
    if extra := [name for name in field_names(type(value)) if name not in declared]:
        remedy = (
            f"its field {extra[0]!r} would be lost, so build a codec for {type(value).__name__}"
        )
        raise mismatch(cls.__name__, value, remedy)
    return value


def _dict(field: Field, value: Any) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise mismatch("a dict", value)
    plain = dict(value.items())
    names = {child.name for child in field.children}
    for key in plain:
        if key not in names:
            near = difflib.get_close_matches(str(key)[:80], names - plain.keys(), 1)
            remedy = f"did you mean {near[0]!r}?" if near else "remove it, or add it to the schema"
            raise Refusal(f"unknown key {shown(key)}; {remedy}")
    return plain


def _tuple(field: Any, value: Any) -> tuple[Any, ...]:
    cls, count = field.type.cls, len(field.children)
    is_other_record = getattr(value, "_fields", None) not in (None, getattr(cls, "_fields", None))
    if isinstance(value, tuple) and not (is_other_record and cls is not tuple):
        plain = tuple(value)
        if len(plain) == count:
            return plain
    raise mismatch(f"a tuple of {count}" if cls is tuple else cls.__name__, value)


def _require_room(element: Field, count: int) -> None:
    """Refuse, before anything is copied, a list that cannot fit in a row."""
    width = element.type.stored.width if isinstance(element.type, Scalar) else 1
    if count * (width or POINTER_WIDTH * (not element.nullable) or 1) > MAX_ROW_SIZE:
        raise Refusal(f"row too large: {count:,} elements do not fit in 2 GiB")


def _sequence(cls: type, field: Field, value: Any) -> Any:
    is_array = isinstance(value, np.ndarray) and value.ndim > 0
    if not is_array and (isinstance(value, _TEXT) or not isinstance(value, Sequence)):
        raise mismatch("a list", value)
    _require_room(field.children[0], len(value))
    is_exact_as_list = is_array and value.ndim == 1 and value.dtype.kind in "biuf"
    return cls(value.tolist() if is_exact_as_list else value)


def _array(field: Any, value: Any) -> Any:
    scalar = field.type.element.type
    dtype = number_dtype(scalar.primitive)
    if type(value) in (np.ndarray, np.memmap):
        if value.ndim != 1:
            raise Refusal(f"expected an array of one dimension, got the shape {value.shape}")
        _require_room(field.type.element, len(value))
        if {value.dtype.kind, dtype.kind} in ({"i", "u"}, {dtype.kind}) and value.itemsize <= 8:
            with np.errstate(all="ignore"):
                cast = np.array(value, dtype, order="C").view(dtype)
            is_kept = np.isinf(cast) == np.isinf(value) if dtype.kind == "f" else cast == value
            if is_kept.all():
                return cast
    pack, parts = packer(scalar), []
    for index, item in enumerate(_sequence(list, field, value)):
        try:
            parts.append(pack(item) or pack(None))
        except Refusal as refusal:
            raise Refusal(f"at index {index}: {refusal}") from None
    return np.frombuffer(b"".join(filter(None, parts)), dtype)


_ADAPTERS: dict[Shape, Callable[[Any, Any], Any]] = {
    Shape.INSTANCE: _instance,
    Shape.DICT: _dict,
    Shape.TUPLE: _tuple,
    Shape.LIST: partial(_sequence, list),
    Shape.TUPLE_LIST: partial(_sequence, tuple),
    Shape.NDARRAY: _array,
}


def _require_distinct(field: Field, round_trip: RoundTrip, values: list[Any]) -> None:
    """Each value's bytes and decoded form must differ from all the others'."""
    if len(values) < 2:
        return
    try:
        results = [round_trip(field, value) for value in values]
    except RowCodecError as error:
        raise Refusal(f"in one of its keys or elements, {error}") from error
    seen: dict[Any, int] = {}
    for index, (stored, decoded) in enumerate(results):
        for form in (
            [(0, stored)] if isinstance(decoded, dict | list) else [(0, stored), (1, decoded)]
        ):
            if (first := seen.setdefault(form, index)) != index:
                pair = f"{shown(values[first])} and {shown(values[index])}"
                raise Refusal(f"{pair} collide once stored; declare a type that tells them apart")


def _set_elements(field: Field, round_trip: RoundTrip, value: Any) -> list[Any]:
    if not isinstance(value, Set):
        raise mismatch("a set", value)
    items = list(value)
    _require_distinct(field.children[0], round_trip, items)
    return items


def _pairs(field: Any, round_trip: RoundTrip, value: Any) -> list[tuple[Any, Any]]:
    takes_pairs = field.type.cls is list
    if isinstance(value, Mapping):
        pairs = [(key, item) for key, item in value.items()]
        _require_distinct(field.type.key, round_trip, [key for key, _ in pairs])
    elif takes_pairs and isinstance(value, list | tuple | np.ndarray):
        pairs = [_pair(item) for item in value]
    else:
        raise mismatch("a dict or a list of pairs" if takes_pairs else "a dict", value)
    return pairs


def _pair(item: Any) -> tuple[Any, Any]:
    if not (isinstance(item, tuple | list) and len(item) == 2):
        raise mismatch("a (key, value) pair", item)
    return item[0], item[1]
