"""Rows as a structured array: in place where they allow it, and otherwise from Arrow columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.codec import Codec
from rowcodec.drivers.decoder import Missing
from rowcodec.errors import DecodeError, SchemaError
from rowcodec.numpy_bridge.in_place import view_of
from rowcodec.numpy_bridge.text import to_padded
from rowcodec.schema.arrow_arrays import list_spans, plain_array
from rowcodec.schema.arrow_types import plain_type
from rowcodec.schema.numpy_types import NAT, dtype_of
from rowcodec.schema.primitives import TEMPORAL, Kind, Primitive, primitive_of
from rowcodec.schema.wording import shown


def decode_numpy(
    codec: Codec[Any],
    rows: Any,
    columns: Sequence[str] | None,
    *,
    fill: Any,
    missing: Missing,
    threads: int | None,
) -> NDArray[Any]:
    """A structured array of the rows. docs/types.md gives each field's NumPy type."""
    decoder = codec._decoder
    paths = columns if columns is None or isinstance(columns, str) else list(columns)
    names = decoder.arrow(paths, missing).schema.names
    if len(set(names)) < len(names):
        raise SchemaError(f"expected each column once, got {shown(names)}")
    if isinstance(fill, Mapping):
        for path in fill:
            decoder._selector.route(path)
    routes = (
        [[i] for i in range(len(names))] if paths is None else map(decoder._selector.route, paths)
    )
    view = view_of(rows, decoder.versions[0], names, list(routes))
    if view is not None:
        return np.ma.array(view) if fill is np.ma.masked else view
    table = codec.decode_arrow(rows, paths, missing=missing, threads=threads)
    batches = [(batch.columns, len(batch)) for batch in table.to_batches()]
    parts, first_row = [], 0
    for arrays, count in batches or [([pa.nulls(0, arrow) for arrow in table.schema.types], 0)]:
        place = _Place("$", first_row.__add__, fill)
        parts.append(_struct(names, arrays, np.zeros(count, bool), place))
        first_row += count
    return _joined(parts).result(fill)


class _Column(NamedTuple):
    data: NDArray[Any]
    mask: NDArray[Any]
    """Where the nulls were, in the form that a masked array takes."""

    def result(self, fill: Any) -> NDArray[Any]:
        return np.ma.array(self.data, mask=self.mask) if fill is np.ma.masked else self.data


class _Place(NamedTuple):
    path: str
    row_of: Callable[[int], int]
    """The row that holds the value at an index."""
    fill: Any

    def field(self, name: str) -> "_Place":
        return self._replace(path=f"{self.path}.{name}")

    def elements(self, list_of: Callable[[int], Any]) -> "_Place":
        return _Place(f"{self.path}[]", lambda index: self.row_of(int(list_of(index))), self.fill)

    def own_fill(self) -> Any:
        """A mapping's entry for this path, or else for the nearest path above it."""
        if not isinstance(self.fill, Mapping):
            return self.fill
        path = self.path.removeprefix("$.").replace("[]", "")
        while path and path not in self.fill:
            path = path.rpartition(".")[0]
        return self.fill.get(path)

    def error(self, where: NDArray[np.bool_], problem: str) -> DecodeError:
        return DecodeError(f"row {self.row_of(int(where.argmax()))}: {self.path}: {problem}")


def _joined(parts: list[_Column]) -> _Column:
    if len(parts) == 1:
        return parts[0]
    return _Column(*map(np.concatenate, zip(*parts, strict=True)))


def _record(names: Sequence[str], columns: list[NDArray[Any]], count: int) -> NDArray[Any]:
    formats = [np.dtype((column.dtype, column.shape[1:])) for column in columns]
    record = np.empty(count, np.dtype({"names": names, "formats": formats}))
    for name, column in zip(names, columns, strict=True):
        record[name] = column
    return record


def _struct(
    names: Sequence[str], arrays: Sequence[pa.Array], nulls: NDArray[np.bool_], place: _Place
) -> _Column:
    columns = [
        _column(array, nulls, place.field(name)) for name, array in zip(names, arrays, strict=True)
    ]
    data = _record(names, [column.data for column in columns], len(nulls))
    if place.fill is not np.ma.masked:
        return _Column(data, nulls)
    return _Column(data, _record(names, [column.mask for column in columns], len(nulls)))


def _column(array: pa.Array, nulls: NDArray[np.bool_], place: _Place) -> _Column:
    """`nulls` marks the values that lie under a null."""
    primitive = primitive_of(plain_type(array.type))
    try:
        array = plain_array(array)
    except pa.ArrowNotImplementedError:
        raise DecodeError(f"{place.path}: this type has no NumPy form; use decode_arrow") from None
    if array.null_count:
        nulls = nulls | array.is_null().to_numpy(zero_copy_only=False)
    if isinstance(array, pa.StructArray):
        names = array.type.names
        return _struct(names, [array.field(i) for i in range(len(names))], nulls, place)
    if isinstance(array, pa.FixedSizeListArray):
        size = array.type.list_size
        values = array.values.slice(array.offset * size, len(array) * size)
        inner = _column(values, nulls.repeat(size), place.elements(lambda index: index // size))
        return _Column(*(part.reshape(len(array), size, *part.shape[1:]) for part in inner))
    data = _lists(array, place) if primitive is None else _scalars(array, primitive, nulls, place)
    data = _filled(data, nulls, place) if nulls.any() else data
    if data.dtype.names and place.fill is np.ma.masked:
        return _Column(data, _record(data.dtype.names, [nulls] * len(data.dtype.names), len(data)))
    return _Column(data, nulls)


def _scalars(
    array: pa.Array, primitive: Primitive, nulls: NDArray[np.bool_], place: _Place
) -> NDArray[Any]:
    if primitive.kind is Kind.STRING:
        padded = to_padded(array)
        return _objects(array.cast(pa.large_string()), place) if padded is None else padded
    dtype = dtype_of(primitive)
    if dtype is None:
        return _objects(array, place)
    if not len(array):
        return np.empty(0, dtype)
    memory, offset = array.buffers()[1], array.offset
    if primitive.kind is Kind.BOOL:
        bits = np.unpackbits(np.frombuffer(memory, np.uint8), bitorder="little")
        return bits[offset : offset + len(array)].view(bool)
    if primitive.kind not in TEMPORAL:
        return np.frombuffer(memory, dtype, len(array), offset * primitive.width)
    ticks = np.frombuffer(memory, f"i{primitive.width}", len(array), offset * primitive.width)
    ticks = ticks.astype(np.int64, copy=False)
    if (is_nat := (ticks == NAT) & ~nulls).any():
        raise place.error(is_nat, "NumPy would read this value as NaT; use decode_arrow")
    return ticks.view(dtype)


def _lists(array: pa.Array, place: _Place) -> NDArray[Any]:
    """An array for each list of numbers, and Python's values for other lists and for maps."""
    element = primitive_of(plain_type(array.values.type))
    if element is None or element.kind not in (Kind.BOOL, Kind.INT, Kind.FLOAT):
        return _objects(array, place)
    starts, stops = list_spans(array)
    inner = place.elements(lambda index: ((starts <= index) & (index < stops)).argmax())
    values = _column(array.values, np.zeros(len(array.values), bool), inner).result(place.fill)
    cells = (values[start:stop] for start, stop in zip(starts, stops, strict=True))
    return np.fromiter(cells, object, len(array))


def _objects(array: pa.Array, place: _Place) -> NDArray[Any]:
    try:
        return np.fromiter(array.to_pylist(), object, len(array))
    except (ValueError, OverflowError) as error:
        raise DecodeError(f"{place.path}: {error}; use decode_arrow") from None


def _filled(data: NDArray[Any], nulls: NDArray[np.bool_], place: _Place) -> NDArray[Any]:
    if place.fill is np.ma.masked:
        return data
    fill = place.own_fill()
    value = None if fill is None else _as_element(fill, data.dtype)
    if value is None:
        problem = "NumPy has no null" if fill is None else f"{data.dtype} cannot hold {shown(fill)}"
        raise place.error(
            nulls,
            f"the value is null, and {problem}; give fill= a value, a dict with one for each "
            "column, or np.ma.masked",
        )
    data = data.astype(np.result_type(data.dtype, value.dtype))
    data[nulls] = value
    return data


def _as_element(fill: Any, dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """`fill` in an array of one element, if the type holds it. Only a float may be rounded."""
    if dtype.kind == "O":
        return np.fromiter([fill], object, 1)
    if dtype.kind == "U" or isinstance(fill, str):
        return np.array([fill]) if dtype.kind == "U" and isinstance(fill, str) else None
    try:
        given = np.array([fill], dtype if dtype.names else None)
        if given.shape != (1,) or given.dtype.kind == "c":
            return None
        with np.errstate(all="ignore"):
            value = given.astype(dtype)
            back = value.astype(given.dtype)
    except (TypeError, ValueError, OverflowError):
        return None
    if dtype.kind in "Mm" and given[0] != given[0]:
        return np.array(["NaT"], dtype)
    if dtype.kind == given.dtype.kind == "f":
        return value if np.isinf(value) == np.isinf(given) else None
    is_wrapped = dtype.kind in "iu" and value.tolist() != given.tolist()
    return value if back[0] == given[0] and not is_wrapped else None
