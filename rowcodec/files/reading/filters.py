"""Filters: pyarrow decides which rows pass, and the statistics which pages are worth reading."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from functools import reduce
from operator import and_, or_
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.errors import SchemaError
from rowcodec.files.reading.part import Part
from rowcodec.files.statistics import PREFIX, Key, is_nan, key_of, key_width
from rowcodec.schema.arrow_arrays import known_values
from rowcodec.schema.primitives import TEMPORAL, VARIABLE, Kind, Primitive, primitive_of
from rowcodec.schema.tree import Field, Scalar
from rowcodec.schema.wording import shown

Mask = NDArray[np.bool_]

_COMPARISONS = {
    **dict.fromkeys(["=", "=="], "equal"),
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_DIRECT_KINDS = TEMPORAL | VARIABLE | {Kind.INT, Kind.FLOAT, Kind.DECIMAL}
_SET_OPERATORS = "in", "not in"
_WITHOUT_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
_EXACT_TOGETHER = (
    {Kind.INT, Kind.FLOAT},
    {Kind.INT, Kind.DECIMAL},
    {Kind.STRING, Kind.BINARY, Kind.FIXED_BINARY},
)
"""Kinds that pyarrow compares with each other without rounding."""
_REFUSALS = pa.ArrowException, ValueError, TypeError, LookupError, OverflowError


class Filter:
    """The tuples that `pyarrow.parquet` takes, or an expression, which prunes nothing."""

    def __init__(self, filters: Any, columns: Mapping[str, Field]) -> None:
        from pyarrow import compute

        self._given = filters
        self._alternatives: list[list[_Predicate]] = [[]]
        self._expression = filters if isinstance(filters, compute.Expression) else None
        self.columns = list(columns) if self._expression is not None else []
        """The columns that `passing` needs."""
        if self._expression is None:
            with self._refusing():
                self._alternatives = [
                    [_Predicate(columns, *terms) for terms in conjunction]
                    for conjunction in _alternatives_in(filters)
                ]
            names = (each.field.name for both in self._alternatives for each in both)
            self.columns = list(dict.fromkeys(names))

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except _REFUSALS as error:
            raise SchemaError(
                f"cannot filter by {shown(self._given)}: {error}; "
                "expected [(column, operator, value), ...] with values of the columns' types"
            ) from None

    def check(self, schema: pa.Schema) -> None:
        """Refuse a filter that cannot work, whether or not any page is read."""
        direct = (each.direct_value for both in self._alternatives for each in both)
        if self._expression is not None or any(value is None for value in direct):
            self.passing(pa.Table.from_batches([], schema))

    def passing(self, table: pa.Table) -> Mask:
        """Which rows of a table of `columns` pass."""
        with self._refusing():
            if self._expression is not None:
                return _evaluate(self._expression, table)
            each = ([predicate.passing(table) for predicate in both] for both in self._alternatives)
            return reduce(or_, (reduce(and_, masks) for masks in each))

    def pages(self, part: Part, stored_names: Mapping[str, str]) -> Mask | bool:
        """Which pages may hold a row that passes, given what the file calls each column it has."""

        def possible(predicate: _Predicate) -> Mask | bool:
            name = stored_names.get(predicate.field.name)
            return name is None or predicate.pages(part, name)

        each = (reduce(and_, map(possible, both), True) for both in self._alternatives)
        return reduce(or_, each)


def _alternatives_in(filters: Any) -> Any:
    if not filters or not all(filters):
        raise ValueError("a list of conditions is empty")
    alternatives = [filters] if isinstance(filters[0][0], str) else filters
    if any(isinstance(terms, str) or len(terms) != 3 for both in alternatives for terms in both):
        raise ValueError("a condition is not a tuple of three")
    return alternatives


def _evaluate(expression: Any, table: pa.Table) -> Mask:
    from pyarrow import acero

    kinds = list(map(_comparable, table.schema.types))
    if kinds != table.schema.types:
        table = table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))
    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(table))
    plan = acero.Declaration("project", acero.ProjectNodeOptions([expression]), [source])
    return _as_mask(plan.to_table(use_threads=False).column(0))


def _comparable(kind: pa.DataType) -> pa.DataType:
    """A type with the same values. Arrow's comparisons take no views and no UUIDs."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _comparable(kind.value_type), kind.ordered)
    return kind.storage_type if isinstance(kind, pa.UuidType) else _WITHOUT_VIEWS.get(kind.id, kind)


def _as_mask(verdicts: pa.ChunkedArray) -> Mask:
    if verdicts.type != pa.bool_():
        raise TypeError(f"it gives {verdicts.type}, and not true or false")
    return np.asarray(verdicts.fill_null(False) if verdicts.null_count else verdicts, np.bool_)


class _Predicate:
    def __init__(
        self, columns: Mapping[str, Field], column: Any, operator: str, value: Any
    ) -> None:
        name = column if isinstance(column, str) else column[0]
        if name not in columns:
            raise ValueError(f"there is no column {name!r} among {shown(list(columns))}")
        self.field, self._operator = columns[name], operator
        if operator in _SET_OPERATORS:
            value = self._values = value if isinstance(value, pa.Array) else pa.array(value)
        else:
            value = value if isinstance(value, pa.Scalar) else _scalar(value)
            self._values = pa.repeat(value, 1)
        self._literal = primitive_of(value.type)
        if isinstance(value.type, pa.UuidType):
            value = self._values.storage if operator in _SET_OPERATORS else self._values.storage[0]
        self._keys: dict[Primitive, list[tuple[Key, bool]]] = {}
        self.direct_value = self._in_column_type(value) if column == name else None
        """The value in the column's own type, if one comparison decides. That takes a tenth of the
        time that setting up an expression does."""
        if self.direct_value is None:
            from pyarrow.parquet import filters_to_expression

            self._expression = filters_to_expression([[(column, operator, value)]])

    def _in_column_type(self, value: pa.Scalar) -> pa.Scalar | None:
        kind, literal = self.field.arrow.type, self._literal
        column = primitive_of(kind)
        if self._operator not in _COMPARISONS or column is None or literal is None:
            return None
        is_alike = (column.kind, column.zoned) == (literal.kind, literal.zoned)
        if not is_alike and (column.kind, literal.kind) != (Kind.DECIMAL, Kind.INT):
            return None
        if column.kind not in _DIRECT_KINDS or kind.id in _WITHOUT_VIEWS or kind == pa.float16():
            return None
        if value.type == kind:
            return value
        try:
            converted = value.cast(kind)
            return converted if converted.cast(value.type).equals(value) else None
        except pa.ArrowException:
            return None

    def passing(self, table: pa.Table) -> Mask:
        from pyarrow.compute import call_function

        if self.direct_value is None:
            return _evaluate(self._expression, table)
        operands = [table.column(self.field.name), self.direct_value]
        return _as_mask(call_function(_COMPARISONS[self._operator], operands))

    def pages(self, part: Part, name: str) -> Mask | bool:
        if not self._compares_exactly(self.field) or self._values.null_count:
            return True
        field, entries = part.statistics(name)
        if not self._compares_exactly(field):
            return True
        assert isinstance(field.type, Scalar)
        primitive = field.type.primitive
        if primitive not in self._keys:
            self._keys[primitive] = list(self._keys_for(primitive))
        keys, nulls = self._keys[primitive], entries["nulls"]
        if any(is_nan(primitive, key) for key, _ in keys):
            return True
        low, high = entries["low"], entries["high"]
        has_values: Mask = nulls < part.index.rows
        if self._operator in ("!=", "not in"):
            # Keys say nothing of NaN, and do not tell 0.0 from -0.0.
            certain = [key for key, exact in keys if exact and primitive.kind is not Kind.FLOAT]
            others: Mask = has_values & ~((low == high) & _any_between(low, high, certain))
            return others | (nulls > 0) if self._operator == "not in" else others
        if self._operator in ("<", "<=", ">", ">="):
            ((key, exact),) = keys
            bound = low if self._operator[0] == "<" else high
            beyond = bound < key if self._operator[0] == "<" else bound > key
            touches = bound == key if self._operator[1:] or not exact else False
            return has_values & (beyond | touches)
        return has_values & _any_between(low, high, [key for key, _ in keys])

    def _compares_exactly(self, field: Field) -> bool:
        if self._literal is None or not isinstance(field.type, Scalar) or not key_width(field):
            return False
        kinds = {field.type.primitive.kind, self._literal.kind}
        if kinds == {Kind.DATE, Kind.TIMESTAMP}:
            # A set of timestamps is cut down to local dates.
            return self._operator not in _SET_OPERATORS
        return len(kinds) == 1 or any(kinds <= group for group in _EXACT_TOGETHER)

    def _keys_for(self, column: Primitive) -> Iterator[tuple[Key, bool]]:
        """For each value, the key of a column value next to it, and whether that is the value."""
        literal = self._literal
        assert literal is not None
        values = known_values(self._values, literal)
        if not column.is_number:
            yield from ((key_of(column, raw), len(raw) <= PREFIX) for raw in values)
            return
        ratio, (least, greatest) = _ratio(literal, column), column.bounds
        for raw in values:
            amount = _number(literal, raw)
            if column.kind is Kind.FLOAT:
                with np.errstate(over="ignore"):
                    nearest = np.dtype(f"<f{column.width}").type(float(amount))
                yield key_of(column, nearest.tobytes()), float(nearest) == amount
                continue
            units = amount * ratio
            whole = least if not units >= least else math.floor(min(units, greatest))
            raw = whole.to_bytes(column.width, "little", signed=column.signed)
            yield key_of(column, raw), whole == units


def _scalar(value: Any) -> pa.Scalar:
    is_unsigned = isinstance(value, int) and value >= 2**63
    return pa.scalar(value, pa.uint64() if is_unsigned else None)


def _ratio(literal: Primitive, column: Primitive) -> Fraction | int:
    """How many of the column's units make one of the literal's."""
    if (literal.tick, literal.scale) == (column.tick, column.scale):
        return 1
    return Fraction(literal.tick or 1, column.tick or 1) * Fraction(10) ** (
        column.scale - literal.scale
    )


def _number(primitive: Primitive, raw: bytes) -> float:
    if primitive.kind is Kind.FLOAT:
        return float(np.frombuffer(raw, f"<f{primitive.width}")[0])
    return int.from_bytes(raw, "little", signed=primitive.signed)


def _any_between(low: NDArray[Any], high: NDArray[Any], keys: list[Key]) -> Mask:
    if len(keys) == 1:
        return (low <= keys[0]) & (high >= keys[0])
    ordered = np.sort(np.array(keys, low.dtype))
    return ordered.searchsorted(low, "left") < ordered.searchsorted(high, "right")
