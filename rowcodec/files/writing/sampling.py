"""What some rows of a table show of a column's values. The table may be invalid."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from rowcodec.files.writing.survey import with_few_repeats
from rowcodec.schema.arrow_arrays import single_chunk, used_bytes
from rowcodec.schema.arrow_types import plain_type
from rowcodec.schema.hints import BYTE_CODES
from rowcodec.schema.numpy_types import number_dtype
from rowcodec.schema.primitives import INTEGRAL, Kind, Primitive, primitive_of
from rowcodec.schema.tree import Field, Scalar

_SAMPLED_RUNS = 16
_CLIMB = 1000
"""How many times as far again a column that rises through the first rows may go."""


def sampled_rows(table: pa.Table, count: int) -> pa.Table:
    """About `count` rows, in runs from the table's first row to its last."""
    if count >= len(table):
        return table
    run = -(-count // _SAMPLED_RUNS)
    starts = np.linspace(0, len(table) - run, _SAMPLED_RUNS, dtype=np.int64)
    return pa.concat_tables([table.slice(start, run) for start in starts])


def column_of(table: pa.Table, name: str) -> pa.ChunkedArray:
    """Empty if the name is absent or repeated, which the codec will report."""
    position = table.schema.get_field_index(name)
    return pa.chunked_array([], pa.null()) if position < 0 else table.column(position)


def values_of(field: Field, table: pa.Table) -> pa.Array | None:
    """The bytes of a column's values but null; None for data that the codec must judge."""
    assert isinstance(field.type, Scalar)
    primitive, column = field.type.primitive, column_of(table, field.name)
    try:
        column.validate(full=True)  # Arrow's kernels trust their input.
        array = single_chunk(column)
        if array.type != field.arrow.type and primitive_of(plain_type(array.type)) != primitive:
            array = array.cast(plain_type(field.arrow.type))
        values = used_bytes(array, primitive)
    except pa.ArrowException:
        return None
    return values.drop_null() if values.null_count else values


def distinct_values(field: Field, array: pa.Array) -> pa.Array | None:
    fewer = with_few_repeats(array, BYTE_CODES)
    values = None if fewer is None else values_of(field, pa.table({field.name: fewer}))
    return None if values is None else values.unique()


def has_only(known: tuple[bytes, ...], field: Field, array: pa.Array) -> bool:
    """Whether a dictionary array's dictionary alone shows that all its values are known."""
    if not isinstance(array, pa.DictionaryArray) or len(array.dictionary) > len(known):
        return False
    values = values_of(field, pa.table({field.name: array.dictionary}))
    return values is not None and set(known).issuperset(values.to_pylist())


def span_of(
    primitive: Primitive, values: pa.Array | None, is_all: bool = True
) -> tuple[int, int] | None:
    """The least and greatest integer. Of a wide one only the low word is read: it is a guess."""
    if primitive.kind not in INTEGRAL or values is None or not len(values):
        return None
    width = primitive.width
    kind = number_dtype(Primitive(Kind.INT, min(width, 8), primitive.signed))
    numbers: Any = np.ndarray(
        len(values), kind, values.buffers()[1], values.offset * width, (width,)
    )
    least, greatest = int(numbers.min()), int(numbers.max())
    rises = not is_all and (numbers[:-1] <= numbers[1:]).all()
    return least, greatest + (greatest - least) * _CLIMB * int(rises)
