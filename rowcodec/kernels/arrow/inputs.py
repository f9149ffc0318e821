"""Matching an Arrow input to a schema, and finding each node's buffers in a batch of it."""

from __future__ import annotations

import ctypes
import enum
import operator
import re
import weakref
from collections import Counter
from functools import cache, reduce
from typing import NamedTuple

import attrs
import numpy as np
import pyarrow as pa

from rowcodec.errors import EncodeError
from rowcodec.jit.engine import Code
from rowcodec.jit.flow import either, for_range, when
from rowcodec.jit.records import Record, Table, Word, address_of
from rowcodec.jit.values import WORD, Address, Int, minimum
from rowcodec.kernels.arrow.physical import ArrowArray, Buffers, Physical, physical_of, storage_type
from rowcodec.kernels.faults import describe_field
from rowcodec.kernels.plan import ENTRY_SIZE
from rowcodec.kernels.writer import Order
from rowcodec.schema.arrow_types import child_fields, is_list, plain_type, type_name
from rowcodec.schema.primitives import Kind, Primitive, primitive_of
from rowcodec.schema.tree import Field, List, Map, Scalar, Struct, child_paths

CODES_KEPT, KEPT_CODE_WIDTH = 256, 4
_DICTIONARY_CHILD, _RUN_VALUES_CHILD = -1, 1
_ORDERS: dict[object, Order] = {set: Order.SORTED, frozenset: Order.SORTED, dict: Order.DISTINCT}
_RAW_BYTES = frozenset({Kind.BINARY, Kind.FIXED_BINARY, Kind.UUID})
_UNNAMED_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_Release = ctypes.CFUNCTYPE(None, ctypes.c_int64)


@attrs.frozen(cache_hash=True)
class Form:
    physical: Physical
    primitive: Primitive | None = None
    encodings: tuple[Physical, ...] = ()
    """The dictionary and run-end arrays around this one, outermost first."""
    order: Order = Order.ANY
    """What a set or a dict needs of its elements or keys, if this is to be read back as one."""
    stray_bits: int = 0
    """The bits that a Flag would refuse when it is read back."""
    has_nulls: bool = False


class Column(Record, size=ENTRY_SIZE):
    """One array. The nodes' own come first in a table, and then those of encodings and maps."""

    array = Word()
    validity = Word()
    offset = Word()
    values = Word()
    """Its values, offsets, views or indices, from its offset on; or its run ends."""
    data = Word()
    """Its bytes, buffers or sizes. For an encoding: its first values' codes, -1 until known."""
    limit = Word()
    """The bound on its offsets, indices or buffer numbers."""
    end = Word()
    """The end of its bytes or its views."""
    encoding = Word()
    """The column of the outermost encoding. The next ones follow it."""


class _Visit(Record):
    """How to reach one array from its parent."""

    column = Word()
    parent = Word()
    child = Word()
    shares_offset = Word()
    buffers = Word()
    width = Word()
    encoding = Word()


class _From(NamedTuple):
    parent: int
    child: int
    shares_offset: bool


class Input:
    """One Arrow schema as the source of one tree."""

    def __init__(self, root: Field, node_count: int, schema: pa.Schema) -> None:
        self.schema = schema
        self.forms: list[Form] = []
        self._visits: list[tuple[int, ...]] = []
        self._recoded: list[int] = []
        self._column_count = node_count + 1
        self.batch_column = node_count
        batch = self.batch_column * ENTRY_SIZE
        if isinstance(root.type, Struct):
            self._add(root, "$", pa.struct(schema), None)
        elif len(schema) == 1:
            self._add(root, "$", schema.field(0).type, _From(batch, 0, True))
        else:
            raise EncodeError(
                f"$: expected one column of {describe_field(root)}, got {len(schema)}"
            )
        self._visit_table = np.array(self._visits, np.int64)

    def _visit(
        self, column: int, source: _From | None, physical: Physical, encoding: int = 0
    ) -> None:
        source = source or _From(column, 0, False)
        self._visits.append((column, *source, physical.buffers, physical.width, encoding))

    def _extra_column(self, source: _From | None, physical: Physical) -> int:
        column = self._column_count * ENTRY_SIZE
        self._column_count += 1
        self._visit(column, source, physical)
        return column

    def _add(self, field: Field, path: str, arrow: pa.DataType, source: _From | None) -> None:
        column, first_encoding = len(self.forms) * ENTRY_SIZE, self._column_count * ENTRY_SIZE
        plain, encodings = plain_type(arrow), []
        _require_same_kind(field, plain, path)
        while (physical := physical_of(arrow)).buffers in (Buffers.DICTIONARY, Buffers.RUN_ENDS):
            encodings.append(physical)
            child = (
                _DICTIONARY_CHILD if physical.buffers is Buffers.DICTIONARY else _RUN_VALUES_CHILD
            )
            source = _From(self._extra_column(source, physical), child, False)
            arrow = storage_type(arrow).value_type
        self._visit(column, source, physical, first_encoding)
        if encodings and isinstance(field.type, Scalar) and field.type.known is not None:
            self._recoded.append(first_encoding // ENTRY_SIZE)
        cls = field.type.cls if isinstance(field.type, List | Map) else None
        order = _ORDERS.get(cls, Order.ANY)
        self.forms.append(
            Form(physical, primitive_of(plain), tuple(encodings), order, _stray_bits(field))
        )
        if physical.buffers is Buffers.NULL:
            self._add_absent(field)
        elif not isinstance(field.type, Scalar):
            self._add_children(field, path, child_fields(plain), column)

    def _add_absent(self, field: Field) -> None:
        for child in field.children:
            self.forms.append(Form(Physical(Buffers.NULL)))
            self._add_absent(child)

    def _add_children(self, field: Field, path: str, given: list[pa.Field], column: int) -> None:
        positions: list[int] | range = range(len(given))
        if isinstance(field.type, Struct):
            positions = _positions_by_name(field.type, given, path)
        elif isinstance(field.type, Map):
            column = self._extra_column(_From(column, 0, False), Physical(Buffers.STRUCT))
        for (child, child_path), position in zip(child_paths(field, path), positions, strict=True):
            source = _From(column, position, not isinstance(field.type, List))
            self._add(child, child_path, given[position].type, source)

    def columns_of(self, batch: pa.RecordBatch) -> Columns:
        columns = Columns(batch, self._visit_table, self._column_count, self.batch_column)
        if self._recoded:
            columns.keep_codes(self._recoded)
        return columns


def _stray_bits(field: Field) -> int:
    flag = field.converter and field.converter.flag
    if not flag or flag._boundary_ is enum.KEEP:  # type: ignore[attr-defined]
        return 0
    return ~reduce(operator.or_, (member.value for member in flag.__members__.values()), 0)


def _positions_by_name(struct: Struct, given: list[pa.Field], path: str) -> list[int]:
    names, wanted = [field.name for field in given], {field.name for field in struct.fields}
    positions = {name: index for index, name in enumerate(names)}
    if len(positions) < len(names):
        raise EncodeError(
            f"{path}.{Counter(names).most_common(1)[0][0]}: the column is given twice"
        )
    extra = [n for n in names if n not in wanted and not _UNNAMED_PANDAS_INDEX.fullmatch(n)]
    for field in struct.fields:
        if field.name not in positions:
            remedy = f"the data has {extra[0]!r}, which the schema lacks" if extra else "add it"
            raise EncodeError(f"{path}.{field.name}: the column is missing; {remedy}")
    if extra:
        raise EncodeError(f"{path}.{extra[0]}: the schema has no such column; drop it or add it")
    return [positions[field.name] for field in struct.fields]


def _require_same_kind(field: Field, given: pa.DataType, path: str) -> None:
    match field.type:
        case Scalar(primitive=want):
            fits = (have := primitive_of(given)) is not None and _converts(have, want)
        case Struct():
            fits = isinstance(given, pa.StructType)
        case List():
            fits = is_list(given)
        case Map():
            fits = isinstance(given, pa.MapType)
    if not fits and not pa.types.is_null(given):
        raise EncodeError(
            f"{path}: expected {describe_field(field)}, got a column of {type_name(given)}; "
            "cast the column first"
        )


def _converts(have: Primitive, want: Primitive) -> bool:
    kinds = have.kind, want.kind
    is_same = have.kind is want.kind and have.zoned == want.zoned
    return is_same or kinds == (Kind.INT, Kind.FLOAT) or _RAW_BYTES.issuperset(kinds)


class Columns:
    """The table of one batch. It holds the batch's buffers for as long as it lives."""

    def __init__(self, batch: pa.RecordBatch, visits: np.ndarray, count: int, root: int) -> None:
        try:
            batch.validate()  # sizes and outer offsets; the kernels check the rest as they read
        except pa.ArrowInvalid as error:
            raise EncodeError(f"the Arrow data is invalid: {error}") from None
        self.table, exported = Column.table(count), ArrowArray.table()
        batch._export_to_c(address_of(exported))
        weakref.finalize(self, _release, exported).atexit = False
        self.table["array"][[0, root]] = address_of(exported)
        _finder()(address_of(self.table), address_of(visits), len(visits), brief=True)

    def keep_codes(self, encodings: list[int]) -> None:
        """Give each of these columns room for its codes, and one entry that stays unknown."""
        self._codes = codes = np.full((len(encodings), CODES_KEPT + 1), -1, f"i{KEPT_CODE_WIDTH}")
        self.table["data"][encodings] = address_of(codes) + np.arange(len(codes)) * codes.strides[0]


def _release(exported: Table) -> None:
    _Release(int(exported["release"][0]))(address_of(exported))


@cache
def _finder() -> Code:
    return Code(_find_buffers, 3)


def _find_buffers(table: Address, visits: Address, count: Int) -> int:
    with for_range(visits, visits + count * _Visit.size, _Visit.size) as address:
        visit = _Visit(address)
        column, parent = Column(table + visit.column), Column(table + visit.parent)
        with when(visit.column != visit.parent):
            outer = ArrowArray(parent.array)
            column.array = either(
                visit.child == _DICTIONARY_CHILD,
                lambda: outer.dictionary,
                lambda: outer.children[visit.child * WORD],
            )
        array = ArrowArray(column.array)
        column.offset = array.offset + visit.shares_offset * parent.offset
        column.encoding = table + visit.encoding
        with when((array.buffer_count > 0) & (array.null_count != 0)):
            column.validity = array.buffers[0]
        with when(array.buffer_count > 1):
            column.values = array.buffers[WORD] + column.offset * visit.width
        _find_bounds(visit, column, array)
    return 0


def _find_bounds(visit: _Visit, column: Column, array: ArrowArray) -> None:
    kind, width = visit.buffers, visit.width
    with when((kind == Buffers.BYTES) & (array.length > 0)):
        last = array.buffers[WORD] + (array.offset + array.length) * width
        column.data = array.buffers[2 * WORD]
        column.limit = either(width == WORD, last.load, lambda: last.load(4))
        column.end = column.data + column.limit
    with when(kind == Buffers.VIEWS):
        column.data, column.limit = array.buffers + 2 * WORD, array.buffer_count - 3
        column.end = array.buffers[WORD] + (array.offset + array.length) * width
    with when((kind == Buffers.LIST) | (kind == Buffers.LIST_VIEW)):
        column.limit = ArrowArray(array.children[0]).length
    with when(kind == Buffers.LIST_VIEW):
        column.data = array.buffers[2 * WORD] + column.offset * width
    with when(kind == Buffers.DICTIONARY):
        column.limit = ArrowArray(array.dictionary).length
    with when(kind == Buffers.RUN_ENDS):
        ends, values = ArrowArray(array.children[0]), ArrowArray(array.children[WORD])
        column.values = ends.buffers[WORD] + ends.offset * width
        column.limit = minimum(ends.length, values.length)
