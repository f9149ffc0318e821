"""The dictionaries of dictionary-typed fields, which rows do not hold and a file must give back.

A file's schema lists them as known values. They are not the codes in its rows.
"""

from __future__ import annotations

from collections.abc import Iterator

import attrs
import pyarrow as pa

from rowcodec.errors import EncodeError
from rowcodec.schema.arrow_arrays import known_values
from rowcodec.schema.arrow_types import plain_type, value_type, with_children
from rowcodec.schema.hints import with_hints, without_hints
from rowcodec.schema.primitives import Kind, primitive_of
from rowcodec.schema.tree import Field, Scalar

Values = tuple[bytes, ...]

_MOST_UNORDERED = 1024
"""An ordered dictionary is kept whatever its size, since its order is part of the data."""


def merged_values(earlier: Values, later: Values, arrow: pa.DataType) -> Values:
    """Both lists as one; none if they would leave the type's indices no room for another value."""
    union = tuple(dict.fromkeys(earlier + later))
    if not pa.types.is_dictionary(arrow) or len(union) >= 2 ** (arrow.index_type.bit_width - 1):
        return ()
    # A list that has every value knows best where each belongs.
    return later if len(earlier) < len(later) == len(union) else union


class Categories:
    def __init__(self, root: Field) -> None:
        self._root = root
        self._columns = [field for field in root.children if _has_dictionary(field)]
        self._values: dict[Field, Values] = {}
        self._last_seen: dict[Field, pa.Array] = {}

    def note(self, table: pa.Table) -> None:
        for column in self._columns:
            if (position := table.schema.get_field_index(column.name)) >= 0:
                for chunk in table.column(position).chunks:
                    for field, dictionary in _dictionaries(column, chunk):
                        self._add(field, dictionary)

    def _add(self, field: Field, dictionary: pa.Array) -> None:
        assert isinstance(field.type, Scalar)
        primitive, known = field.type.primitive, self._known(field)
        if primitive_of(plain_type(dictionary.type)) != primitive or primitive.kind is Kind.NULL:
            return
        if not field.arrow.type.ordered and max(len(known), len(dictionary)) > _MOST_UNORDERED:
            return
        try:
            dictionary.validate(full=True)
        except pa.ArrowInvalid as error:
            raise EncodeError(f"{field.name}: the Arrow dictionary is invalid: {error}") from None
        if field not in self._last_seen or not dictionary.equals(self._last_seen[field]):
            self._last_seen[field] = dictionary
            values = tuple(dict.fromkeys(known_values(dictionary, primitive)))
            self._values[field] = merged_values(known, values, field.arrow.type)

    def _known(self, field: Field) -> Values:
        assert isinstance(field.type, Scalar)
        return self._values.get(field, field.type.known or ())

    def schema(self) -> pa.Schema:
        """The file's schema, whose only hints are these values."""
        return pa.schema(map(self._listed, self._root.children), self._root.arrow.metadata)

    def _listed(self, field: Field) -> pa.Field:
        if not _has_dictionary(field):
            return without_hints(field.arrow)
        if isinstance(field.type, Scalar):
            known = merged_values(self._known(field), (), field.arrow.type) or None
            return with_hints(field.arrow, attrs.evolve(field.type, narrowed=None, known=known))
        children = [self._listed(child) for child in field.children]
        return field.arrow.with_type(with_children(field.arrow.type, children))


def _has_dictionary(field: Field) -> bool:
    if isinstance(field.type, Scalar):
        return bool(pa.types.is_dictionary(field.arrow.type))
    # An extension type cannot be rebuilt around other children.
    is_extension = isinstance(value_type(field.arrow.type), pa.BaseExtensionType)
    return not is_extension and any(map(_has_dictionary, field.children))


def _dictionaries(field: Field, array: pa.Array) -> Iterator[tuple[Field, pa.Array]]:
    if isinstance(field.type, Scalar):
        if isinstance(array, pa.DictionaryArray):
            yield field, array.dictionary
        return
    for position, child in enumerate(field.children):
        inner = _child_array(array, child.name, position) if _has_dictionary(child) else None
        if inner is not None:
            yield from _dictionaries(child, inner)


def _child_array(array: pa.Array, name: str, position: int) -> pa.Array | None:
    """None for an array of the wrong kind, which the codec will report."""
    if isinstance(array, pa.StructArray):
        return array.field(name) if array.type.get_field_index(name) >= 0 else None
    if isinstance(array, pa.MapArray):
        return array.items if position else array.keys
    return getattr(array, "values", None)
