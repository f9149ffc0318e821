"""Finding the storage hints that make a table's rows smallest."""

from typing import Any

import numpy as np
import pyarrow as pa

from rowcodec.errors import SchemaError
from rowcodec.schema.arrow_arrays import (
    as_binary,
    child_arrays,
    plain_array,
    used_bytes,
    used_values,
)
from rowcodec.schema.arrow_types import value_type, with_children
from rowcodec.schema.from_arrow import root_from_arrow
from rowcodec.schema.hints import (
    BYTE_CODES,
    INTEGERS,
    NUMBERS,
    read_hints,
    with_hints,
    without_hints,
)
from rowcodec.schema.limits import too_deep
from rowcodec.schema.numpy_types import number_dtype
from rowcodec.schema.primitives import VARIABLE, Kind, Primitive
from rowcodec.schema.streams import stream_of
from rowcodec.schema.tree import Field, Scalar

_MOST_DICTIONARY_BYTES = 1 << 20
_STEP = 1 << 16


def fit(data: Any) -> pa.Schema:
    """Return the schema of `data` with the storage hints that make its rows smallest.

    Each column, at any depth, gets the narrowest number that holds its values exactly or, where
    that is smaller still, a dictionary of at most 256 values. An ordered dictionary keeps all its
    values, in order. Types and nullability stay as they are, and hints already on `data` are
    ignored. Rows written with the result cannot be read without it, so store it beside them.

    Args:
        data: A table, a batch or any object with `__arrow_c_stream__`. A stream is read to its end.
    """
    reader = stream_of(data, SchemaError)
    try:
        schema = pa.schema(map(without_hints, reader.schema), reader.schema.metadata)
    except RecursionError:
        raise too_deep("$") from None
    columns = [_Column(field) for field in root_from_arrow(schema).children]
    for batch in reader:
        for column, array in zip(columns, batch.columns, strict=True):
            column.add(array)
    return pa.schema([column.fitted() for column in columns], schema.metadata)


class _Column:
    """What has been seen of one field so far."""

    def __init__(self, field: Field) -> None:
        self._arrow = field.arrow
        self._values: _Values | _Categories | None = None
        self._children: list[_Column] = []
        if isinstance(field.type, Scalar):
            primitive = field.type.primitive
            is_ordered = getattr(field.arrow.type, "ordered", False)
            if is_ordered and primitive.kind not in (Kind.NULL, Kind.BOOL):
                self._values = _Categories(primitive)
            elif primitive.width > 1 or primitive.kind in VARIABLE:
                self._values = _Values(primitive)
        elif not isinstance(value_type(field.arrow.type), pa.BaseExtensionType):
            # An extension type cannot be rebuilt around hinted children.
            self._children = [_Column(child) for child in field.children]

    def add(self, array: pa.Array) -> None:
        if self._values is not None:
            self._values.add(array)
        elif len(array) and self._children:
            arrays = child_arrays(used_values(array))
            for child, values in zip(self._children, arrays, strict=True):
                child.add(values)

    def fitted(self) -> pa.Field:
        if self._children:
            children = [child.fitted() for child in self._children]
            return self._arrow.with_type(with_children(self._arrow.type, children))
        if self._values is None:
            return self._arrow
        scalar = self._values.smallest()
        try:
            hinted = with_hints(self._arrow, scalar)
            read_hints(scalar, hinted.metadata or {}, "$")
        except (SchemaError, UnicodeDecodeError):  # Invalid data, which encoding will point out.
            return self._arrow
        return hinted


class _Categories:
    """The values of an ordered dictionary. Only a hint can keep their order."""

    def __init__(self, primitive: Primitive) -> None:
        self._primitive = primitive
        self._known: dict[bytes, None] = {}
        self._last: pa.Array | None = None

    def add(self, array: pa.DictionaryArray) -> None:
        values = as_binary(plain_array(array.dictionary), self._primitive)
        if self._last is None or not values.equals(self._last):
            self._last = values
            new = dict.fromkeys(values.drop_null().to_pylist())
            self._known = new if self._known.keys() < new.keys() else self._known | new

    def smallest(self) -> Scalar:
        return Scalar(self._primitive, known=tuple(self._known) or None)


class _Values:
    """The ways of storing a scalar column that its values have not yet ruled out."""

    def __init__(self, primitive: Primitive) -> None:
        self._primitive = primitive
        self._distinct: set[bytes] | None = set()
        numbers = INTEGERS if primitive.is_number else []
        if primitive.kind is Kind.FLOAT:
            numbers = [*numbers, NUMBERS["float16"], NUMBERS["float32"]]
        self._numbers = [number for number in numbers if number.width < primitive.width]

    def add(self, array: pa.Array) -> None:
        if not len(array) or (self._distinct is None and not self._numbers):
            return
        array = used_bytes(array, self._primitive)
        for start in range(0, len(array), _STEP):
            values = array.slice(start, _STEP)
            if self._distinct is not None:
                values = values.unique()
                self._add_distinct(self._distinct, values.drop_null())
            if self._numbers and len(values := values.drop_null()):
                self._numbers = self._that_hold(values)

    def _add_distinct(self, distinct: set[bytes], values: pa.Array) -> None:
        if len(values) <= BYTE_CODES:
            distinct.update(values.to_pylist())
            if len(distinct) <= BYTE_CODES and sum(map(len, distinct)) <= _MOST_DICTIONARY_BYTES:
                return
        self._distinct = None

    def _that_hold(self, values: pa.Array) -> list[Primitive]:
        primitive = self._primitive
        width = primitive.width
        raw = np.frombuffer(
            values.buffers()[1], np.uint8, len(values) * width, values.offset * width
        )
        if primitive.kind is Kind.FLOAT:
            floats = raw.view(number_dtype(primitive))
            return [number for number in self._numbers if _holds_floats(number, floats)]
        if width > 8:
            span = _wide_span(raw.view(np.int64).reshape(len(values), -1))
        else:
            integers = raw.view(number_dtype(primitive))
            span = int(integers.min()), int(integers.max())
        return [n for n in self._numbers if n.bounds[0] <= span[0] and span[1] <= n.bounds[1]]

    def smallest(self) -> Scalar:
        narrowed = min(self._numbers, key=lambda number: number.width, default=None)
        if self._distinct is None or (narrowed is not None and narrowed.width == 1):
            return Scalar(self._primitive, narrowed)
        # A dictionary is never empty, so a column of nulls lists the value of all zeros.
        known = sorted(self._distinct) or [bytes(self._primitive.width)]
        return Scalar(self._primitive, known=tuple(known))


def _holds_floats(number: Primitive, floats: Any) -> bool:
    with np.errstate(all="ignore"):
        back = floats.astype(number_dtype(number)).astype(floats.dtype)
    return bool(back.tobytes() == floats.tobytes())  # Bytes tell -0.0 from 0.0, and NaN from NaN.


def _wide_span(words: Any) -> tuple[int, int]:
    """Bounds on integers of several words each, which are exact where 64 bits hold them."""
    low, high = words[:, 0], words[:, 1:]
    if (high == (low >> 63)[:, None]).all():
        return int(low.min()), int(low.max())
    return 0, (1 << 64) - 1 if not high.any() else 1 << 64
