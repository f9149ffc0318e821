"""A structured array as Arrow columns. The Arrow encoder then checks each against its field."""

import enum
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.recfunctions import repack_fields
from numpy.typing import NDArray

from rowcodec.builder import builder
from rowcodec.codec import Codec
from rowcodec.errors import EncodeError
from rowcodec.numpy_bridge.text import from_padded
from rowcodec.schema.arrow_types import plain_type
from rowcodec.schema.hints import without_hints
from rowcodec.schema.numpy_types import INTERVAL
from rowcodec.schema.primitives import NANOS_PER_UNIT, Kind, Primitive
from rowcodec.schema.tree import Field, List, Scalar, Struct
from rowcodec.schema.wording import shown

_FINER_THAN_NANOS = ("ps", "fs", "as")


def encode_numpy(
    codec: Codec[Any], array: NDArray[Any], threads: int | None = None
) -> pa.ChunkedArray:
    """The rows of a one-dimensional structured array. Masked values and NaT are nulls."""
    if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype.names is None:
        is_array = isinstance(array, np.ndarray)
        came = f"one of {array.dtype} with shape {array.shape}" if is_array else shown(array)
        raise EncodeError(
            f"$: expected a one-dimensional structured array, got {came}; "
            "make one with np.rec.fromarrays(columns, names=...)"
        )
    root, mask = codec._root, np.ma.getmask(array)
    fields = root.children if isinstance(root.type, Struct) else ()
    wanted = {field.name: field for field in fields} or {"value": root}
    cells = _Cells(np.asarray(array), None if mask is np.ma.nomask else mask, "$", 1)
    columns = cells.struct(wanted, None)
    return codec.encode_arrow(pa.RecordBatch.from_struct_array(columns), threads=threads)


class _Cells:
    """The values at one path, which are `per_row` for each row."""

    def __init__(self, data: NDArray[Any], mask: Any, path: str, per_row: int) -> None:
        self._data, self._mask, self._path, self._per_row = data, mask, path, per_row

    def to_arrow(self, field: Field | None) -> pa.Array:
        data = self._data
        if field is None:  # The encoder names the extra column.
            return pa.nulls(len(data))
        primitive = field.type.primitive if isinstance(field.type, Scalar) else Primitive(Kind.NULL)
        if data.dtype.kind == "O":
            return self._objects(field)
        if data.ndim > 1:
            return self._list(field)
        if data.dtype.names is None:
            return self._scalars(field, primitive)
        if primitive.kind is Kind.INTERVAL and repack_fields(data.dtype) == INTERVAL:
            nulls = None if self._mask is None else _all_masked(self._mask)
            return _from_memory(pa.month_day_nano_interval(), data.astype(INTERVAL), nulls)
        wanted = field.children if isinstance(field.type, Struct) else ()
        return self.struct({child.name: child for child in wanted}, self._whole_nulls(field))

    def struct(self, wanted: dict[str, Field], nulls: Any) -> pa.Array:
        children, fields = [], []
        for name in self._data.dtype.names or ():
            mask = None if self._mask is None else self._mask[name]
            cells = _Cells(self._data[name], mask, f"{self._path}.{name}", self._per_row)
            children.append(cells.to_arrow(wanted.get(name)))
            fields.append(pa.field(name, children[-1].type))
        count = len(self._data)
        return pa.Array.from_buffers(
            pa.struct(fields), count, [_validity(nulls)], children=children
        )

    def _list(self, field: Field) -> pa.Array:
        count, size, *inner = self._data.shape
        shape = count * size, *inner
        mask = None if self._mask is None else self._mask.reshape(shape)
        cells = _Cells(self._data.reshape(shape), mask, f"{self._path}[]", self._per_row * size)
        values = cells.to_arrow(field.type.element if isinstance(field.type, List) else None)
        buffers = [_validity(self._whole_nulls(field))]
        return pa.Array.from_buffers(pa.list_(values.type, size), count, buffers, children=[values])

    def _whole_nulls(self, field: Field) -> Any:
        """A struct or list is null where all of it is masked, unless its parts can all be null."""
        if self._mask is None or not field.nullable or _has_only_nullable_parts(field):
            return None
        return _all_masked(self._mask)

    def _scalars(self, field: Field, primitive: Primitive) -> pa.Array:
        data = np.ascontiguousarray(self._data, self._data.dtype.newbyteorder("="))
        kind, width, nulls = data.dtype.kind, data.itemsize, self._mask
        is_exact_width = (
            primitive.kind in (Kind.FIXED_BINARY, Kind.UUID) and primitive.width == width
        )
        if kind == "b":
            return pa.array(data != 0, mask=nulls)
        if kind in "iuf" and width <= 8:
            return _from_memory(pa.from_numpy_dtype(data.dtype), data, nulls)
        if kind in "Mm":
            return self._temporal(data, field, primitive)
        if kind in "SV" and is_exact_width:
            return _from_memory(plain_type(field.arrow.type), data, nulls)
        if kind == "V":
            return _from_memory(pa.binary(width), data, nulls)
        if kind in "SU":
            return from_padded(data, _validity(nulls))
        raise EncodeError(f"{self._path}: {data.dtype} cannot be stored; convert it with astype()")

    def _temporal(self, data: NDArray[Any], field: Field, primitive: Primitive) -> pa.Array:
        nulls = np.isnat(data) if self._mask is None else np.isnat(data) | self._mask
        unit, is_moment = np.datetime_data(data.dtype)[0], data.dtype.kind == "M"
        if unit == "generic" or (not is_moment and unit in ("Y", "M")):
            self._refuse(~nulls, "has no exact unit; convert it with astype()")
            return pa.nulls(len(data))
        if is_moment and primitive.kind is Kind.DATE and unit in ("Y", "M", "W", "D"):
            days = self._in_unit(data, "D", nulls).view(np.int64)
            self._refuse((days != days.astype(np.int32)) & ~nulls, "is out of range for a date")
            return _from_memory(pa.date32(), days.astype(np.int32), nulls)
        if unit not in NANOS_PER_UNIT:
            unit = "ns" if unit in _FINER_THAN_NANOS else "s"
        if primitive.kind is Kind.TIME and not is_moment:
            unit, arrow = "ns", pa.time64("ns")
        elif not is_moment:
            arrow = pa.duration(unit)
        elif unit == "ms" and plain_type(field.arrow.type).id == pa.date64().id:
            arrow = pa.date64()
        else:
            # NumPy has no zones, and decode_numpy gives zoned timestamps in UTC.
            arrow = pa.timestamp(unit, "UTC" if primitive.zoned else None)
        return _from_memory(arrow, self._in_unit(data, unit, nulls), nulls)

    def _in_unit(self, data: NDArray[Any], unit: str, nulls: Any) -> NDArray[Any]:
        dtype = np.dtype(f"{data.dtype.kind}8[{unit}]")
        if dtype == data.dtype:
            return data
        problem = f"cannot be held exactly as {dtype}"
        try:
            converted = np.where(nulls, np.zeros((), data.dtype), data).astype(dtype)
            self._refuse((converted.astype(data.dtype) != data) & ~nulls, problem)
        except OverflowError:
            raise EncodeError(f"{self._path}: a value {problem}") from None
        return converted

    def _refuse(self, is_bad: NDArray[np.bool_], problem: str) -> None:
        if is_bad.any():
            index = int(is_bad.argmax())
            came = f"{self._data[index].astype(np.int64)} in {self._data.dtype}"
            raise EncodeError(f"row {index // self._per_row}: {self._path}: {came} {problem}")

    def _objects(self, field: Field) -> pa.Array:
        """Objects follow the object path's rules, which are stricter than those of `pa.array`."""
        values = self._data if self._mask is None else np.ma.array(self._data, mask=self._mask)
        name = self._path.removeprefix("$.")
        column = without_hints(field.arrow).with_name(name).with_nullable(True)
        codec = _column_codec(pa.schema([column]))
        records = ({name: _as_arrow_sees(value, field)} for value in values.tolist())
        return codec.decode_arrow(codec.encode_many(records)).column(0).combine_chunks()


@lru_cache(maxsize=256)
def _column_codec(schema: pa.Schema) -> Codec[Any]:
    return builder(schema).header("none").build()


def _as_arrow_sees(value: object, field: Field) -> object:
    if isinstance(value, enum.Enum) and isinstance(field.type, Scalar):
        if field.type.flags is not None and isinstance(value, enum.Flag):
            return value.value
        if field.type.members and type(value) is type(field.type.members[0]):
            return value.name
    return value


def _has_only_nullable_parts(field: Field) -> bool:
    return all(child.nullable for child in field.children)


def _all_masked(mask: NDArray[Any]) -> NDArray[np.bool_]:
    flags = np.ascontiguousarray(mask)
    grid = np.ndarray((len(flags), flags.nbytes // max(len(flags), 1)), bool, flags)
    return np.asarray(grid.all(axis=1) & grid.any(axis=1))


def _validity(nulls: Any) -> pa.Buffer | None:
    if nulls is None or not nulls.any():
        return None
    return pa.py_buffer(np.packbits(~nulls, bitorder="little"))


def _from_memory(arrow: pa.DataType, data: NDArray[Any], nulls: Any) -> pa.Array:
    memory = pa.py_buffer(np.ndarray(data.nbytes, np.uint8, data))
    return pa.Array.from_buffers(arrow, len(data), [_validity(nulls), memory])
