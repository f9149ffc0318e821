"""Brings the tables of several inputs to one schema, without changing a value."""

from collections import Counter

import pyarrow as pa

from rowcodec.cli.options import InputError
from rowcodec.cli.texts import json_texts
from rowcodec.schema.arrow_types import child_fields, value_type

TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()
_UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
_CAST_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)


def merge(schemas: list[pa.Schema], union: bool) -> pa.Schema:
    """Every column, by name, in a type that holds the values of each input."""
    schemas = [schema for schema in schemas if schema.names]
    fields: dict[str, pa.Field] = {}
    for schema in schemas:
        for name, count in Counter(schema.names).items():
            if count > 1:
                raise InputError(f"{count} columns are named {name!r}; rename all but one")
        for field in schema:
            fields[field.name] = _merge_fields(fields.get(field.name, field), field)
    if union:
        shared = set(fields).intersection(*(schema.names for schema in schemas))
        fields |= {name: f.with_nullable(True) for name, f in fields.items() if name not in shared}
    return pa.schema(fields.values(), schemas[0].metadata if schemas else None)


def _merge_fields(first: pa.Field, second: pa.Field) -> pa.Field:
    if first == second:
        return first
    pair = [
        pa.schema([field.with_type(_without_views(value_type(field.type)))])
        for field in (first, second)
    ]
    try:
        return pa.unify_schemas(pair, promote_options="permissive").field(0)
    except _CAST_ERRORS:
        raise InputError(
            f"column {first.name!r} is {first.type} in one input and {second.type} in another; "
            f"give --type {first.name}=TYPE"
        ) from None


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Arrow neither merges views with other types nor parses their text."""
    return _UNVIEWED.get(kind.id, kind)


def conform(table: pa.Table, schema: pa.Schema, union: bool) -> pa.Table:
    if table.schema == schema:
        return table
    present = set(table.column_names)
    assert present <= set(schema.names), "a new column changes the plan"
    columns = []
    for field in schema:
        if field.name in present:
            values = table[field.name]
            # The writer takes text in any form, and a dictionary fastest.
            is_text = field.type in TEXT_TYPES and value_type(values.type) in TEXT_TYPES
            columns.append(values if is_text else cast_exactly(values, field.type, field.name))
        elif union:
            columns.append(pa.nulls(len(table), field.type))
        else:
            raise InputError(
                f"column {field.name!r} of another input is missing; give --union to make it null"
            )
    return pa.table(columns, schema.names)


def cast_exactly(values: pa.ChunkedArray, kind: pa.DataType, name: str) -> pa.ChunkedArray:
    """The same values in another type. pyarrow's safe cast alone rounds floats and drops times."""
    source = values.type
    if source == kind:
        return values
    try:
        result = values.cast(_without_views(source)).cast(kind)
        if _may_lose(source) and not _same(result.cast(source), values):
            raise pa.ArrowInvalid("a value would change")
    except _CAST_ERRORS as error:
        raise InputError(f"column {name!r} does not fit {kind}: {error}; see --type") from None
    return result


def _same(first: pa.ChunkedArray, second: pa.ChunkedArray) -> bool:
    # NaN equals nothing, but prints alike.
    return bool(first.equals(second)) or json_texts(first.combine_chunks()).equals(
        json_texts(second.combine_chunks())
    )


def _may_lose(source: pa.DataType) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal
    return any(is_kind(source) for is_kind in kinds) or any(
        _may_lose(child.type) for child in child_fields(source)
    )
