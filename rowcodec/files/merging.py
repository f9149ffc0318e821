"""The schema of a dataset whose files differ."""

from __future__ import annotations

import pyarrow as pa

from rowcodec.errors import SchemaError
from rowcodec.files.writing.categories import merged_values
from rowcodec.schema.arrow_types import child_fields, is_list, list_size, type_name, with_children
from rowcodec.schema.evolution import resolve
from rowcodec.schema.from_arrow import field_from_arrow, root_from_arrow
from rowcodec.schema.hints import has_hints, with_hints, without_hints
from rowcodec.schema.limits import Limits
from rowcodec.schema.tree import Scalar
from rowcodec.schema.wording import shown


def merged_schema(earlier: pa.Schema, later: pa.Schema) -> pa.Schema:
    """A schema that reads the rows of both exactly, or a `SchemaError`."""
    return pa.schema(_merged_fields(list(earlier), list(later), "$"), earlier.metadata)


def _merged_fields(earlier: list[pa.Field], later: list[pa.Field], path: str) -> list[pa.Field]:
    added = {field.name: field for field in later}
    if earlier and not any(field.name in added for field in earlier):
        raise SchemaError(
            f"{path}: expected some of the fields {shown([f.name for f in earlier])}, "
            f"got {shown(list(added))}"
        )
    fields = []
    for field in earlier:
        inner = f"{path}.{field.name}"
        if field.name in added:
            field = _merged_field(field, added.pop(field.name), inner)
        elif not field.nullable:
            raise SchemaError(f"{inner}: this field is required, and the new rows lack it")
        fields.append(field)
    return fields + [field.with_nullable(True) for field in added.values()]


def _merged_field(earlier: pa.Field, later: pa.Field, path: str) -> pa.Field:
    merged = earlier.with_type(_merged_type(earlier.type, later.type, path))
    merged = merged.with_nullable(earlier.nullable or later.nullable)
    if not has_hints(earlier) and not has_hints(later):
        return merged
    old, new = (field_from_arrow(field, path, 0, Limits()).type for field in (earlier, later))
    if isinstance(old, Scalar) and isinstance(new, Scalar) and old.primitive == new.primitive:
        known = merged_values(old.known or (), new.known or (), merged.type)
        return with_hints(merged, Scalar(old.primitive, known=known or None))
    return without_hints(merged)


def _merged_type(earlier: pa.DataType, later: pa.DataType, path: str) -> pa.DataType:
    kinds = earlier, later
    if earlier.equals(later, check_metadata=True) or pa.types.is_null(later):
        return earlier
    if pa.types.is_null(earlier):
        return later
    if all(map(pa.types.is_struct, kinds)):
        return pa.struct(_merged_fields(list(earlier), list(later), path))
    if all(map(is_list, kinds)) or all(map(pa.types.is_map, kinds)):
        pairs = zip(*map(child_fields, kinds), strict=True)
        children = [_merged_field(old, new, f"{path}[]") for old, new in pairs]
        if list_size(earlier) in (None, list_size(later)):
            return with_children(earlier, children)
    else:
        # A dictionary's indices may be too narrow for the other's values, so it comes second.
        for wider in sorted(kinds, key=_dictionary_rank):
            if all(_reads(wider, other) for other in kinds):
                return wider
    raise SchemaError(
        f"{path}: the dataset holds {type_name(earlier)} here and the new rows "
        f"{type_name(later)}, and neither holds every value of the other; cast the column"
    )


def _dictionary_rank(kind: pa.DataType) -> tuple[bool, int]:
    return (True, -kind.index_type.bit_width) if pa.types.is_dictionary(kind) else (False, 0)


def _reads(wanted: pa.DataType, stored: pa.DataType) -> bool:
    old, new = (root_from_arrow(pa.schema([("value", kind)])) for kind in (stored, wanted))
    try:
        (match,) = resolve(old, new, {}).children
    except SchemaError:
        return False
    # Nested types come here only inside an extension or an encoding, which cannot be merged.
    return not match.children or wanted == stored
