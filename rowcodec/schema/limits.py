"""The limits on a schema's shape, checked while its tree is being built."""

from rowcodec.errors import SchemaError
from rowcodec.schema.primitives import Kind
from rowcodec.schema.tree import MAX_DEPTH, MAX_FIELDS, Field, List, Map, Scalar, Struct


class Limits:
    """Counts the fields of one schema."""

    def __init__(self) -> None:
        self._fields = 0

    def enter(self, path: str, depth: int, fields: int = 0) -> None:
        """Admit a struct, list or map that lies inside `depth` others."""
        if depth >= MAX_DEPTH:
            raise too_deep(path)
        self._count(path, fields)

    def make_map(self, key: Field, value: Field, cls: type, path: str) -> Map:
        if key.nullable:
            raise SchemaError(f"{path}[key]: a map's key cannot be null; make it required")
        if key.children:
            # Maps of maps would otherwise double in size at each level without any field.
            self._count(path, 1)
        _require_width(key, f"{path}[key]")
        _require_width(value, f"{path}[]")
        return Map(key, value, cls)

    def _count(self, path: str, fields: int) -> None:
        self._fields += fields
        if self._fields > MAX_FIELDS:
            raise SchemaError(
                f"{path}: the schema has more than {MAX_FIELDS:,} fields once nested types are "
                "expanded; use a list for repeated values, or split the record"
            )


def too_deep(path: str) -> SchemaError:
    return SchemaError(f"{path}: the schema is more than {MAX_DEPTH} levels deep; flatten it")


def make_list(element: Field, size: int | None, cls: type, path: str) -> List:
    if size is not None and size < 0:  # Arrow parses this from a damaged schema
        raise SchemaError(f"{path}: a list cannot have the size {size}")
    _require_width(element, f"{path}[]")
    return List(element, size, cls)


def _require_width(element: Field, path: str) -> None:
    # A few bytes could otherwise claim billions of elements.
    if _takes_no_bytes(element):
        raise SchemaError(
            f"{path}: required elements of zero width hold no data; "
            "make them nullable, or store their count"
        )


def _takes_no_bytes(field: Field) -> bool:
    if field.nullable:
        return False
    match field.type:
        case Scalar() as scalar:
            return scalar.stored.kind is Kind.FIXED_BINARY and scalar.stored.width == 0
        case Struct(fields):
            return all(map(_takes_no_bytes, fields))
        case List(size=0):
            return True
    return False
