"""Filters: pyarrow decides which rows pass, and the statistics which pages are worth reading."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowcodec.errors import SchemaError
from rowcodec.files.part import Part
from rowcodec.files.statistics import PREFIX, Key, is_nan, key_of, key_width
from rowcodec.schema.fit import known_values
from rowcodec.schema.primitives import Kind, Primitive, primitive_of
from rowcodec.schema.tree import Field, Scalar
from rowcodec.schema.wording import shown

Mask = NDArray[np.bool_]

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
        from pyarrow import compute, parquet

        self._given = filters
        self._alternatives: list[list[_Predicate]] = [[]]
        self.columns = list(columns)
        """The columns that `passing` needs."""
        try:
            if not isinstance(filters, compute.Expression):
                self._alternatives = [
                    [_Predicate(columns, *terms) for terms in conjunction]
                    for conjunction in ([filters] if isinstance(filters[0][0], str) else filters)
                ]
                filters = [[each.terms for each in both] for both in self._alternatives]
                names = (each.field.name for both in self._alternatives for each in both)
                self.columns = list(dict.fromkeys(names))
            self._expression = parquet.filters_to_expression(filters)
        except _REFUSALS as error:
            raise self._refusal(error) from None

    def _refusal(self, error: Exception) -> SchemaError:
        return SchemaError(
            f"cannot filter by {shown(self._given)}: {error}; "
            "expected [(column, operator, value), ...] with values of the columns' types"
        )

    def passing(self, table: pa.Table) -> Mask:
        """Which rows of a table of `columns` pass."""
        from pyarrow import acero

        if any(kind.id in _WITHOUT_VIEWS for kind in table.schema.types):
            table = table.cast(pa.schema(map(_without_view, table.schema)))
        try:
            source = acero.Declaration("table_source", acero.TableSourceNodeOptions(table))
            plan = acero.Declaration(
                "project", acero.ProjectNodeOptions([self._expression]), [source]
            )
            verdicts = plan.to_table(use_threads=False).column(0)
            if verdicts.type != pa.bool_():
                raise TypeError(f"it gives {verdicts.type}, and not true or false")
        except _REFUSALS as error:
            raise self._refusal(error) from None
        return np.asarray(verdicts.fill_null(False) if verdicts.null_count else verdicts, np.bool_)

    def pages(self, part: Part, stored_names: Mapping[str, str]) -> Mask:
        """Which pages may hold a row that passes, given what the file calls each column it has."""
        possible = np.zeros(part.trailer.pages, np.bool_)
        for conjunction in self._alternatives:
            pages = np.ones(part.trailer.pages, np.bool_)
            for predicate in conjunction:
                if predicate.field.name in stored_names:
                    pages &= predicate.pages(part, stored_names[predicate.field.name])
            possible |= pages
        return possible


def _without_view(field: pa.Field) -> pa.Field:
    return field.with_type(_WITHOUT_VIEWS.get(field.type.id, field.type))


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
            value = value if isinstance(value, pa.Scalar) else pa.scalar(value)
            self._values = pa.repeat(value, 1)
        self.terms = column, operator, value
        self._literal = primitive_of(self._values.type)
        self._keys: dict[Primitive, list[tuple[Key, bool]]] = {}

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
        ratio, (least, greatest) = _unit(literal) / _unit(column), column.bounds
        for raw in values:
            amount = _number(literal, raw)
            if column.kind is Kind.FLOAT:
                with np.errstate(over="ignore"):
                    nearest = np.dtype(f"<f{column.width}").type(float(amount))
                yield key_of(column, nearest.tobytes()), float(nearest) == amount
                continue
            units = amount if ratio == 1 else amount * ratio
            whole = least if not units >= least else math.floor(min(units, greatest))
            raw = whole.to_bytes(column.width, "little", signed=column.signed)
            yield key_of(column, raw), whole == units


def _unit(primitive: Primitive) -> Fraction:
    return (primitive.tick or 1) * Fraction(10) ** -primitive.scale


def _number(primitive: Primitive, raw: bytes) -> float:
    if primitive.kind is Kind.FLOAT:
        return float(np.frombuffer(raw, f"<f{primitive.width}")[0])
    return int.from_bytes(raw, "little", signed=primitive.signed)


def _any_between(low: NDArray[Any], high: NDArray[Any], keys: list[Key]) -> Mask:
    ordered = np.sort(np.array(keys, low.dtype))
    return ordered.searchsorted(low, "left") < ordered.searchsorted(high, "right")
