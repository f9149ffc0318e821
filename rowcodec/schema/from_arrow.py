"""The type tree of an Arrow schema, and the Arrow schema of a type tree."""

import pyarrow as pa

from rowcodec.errors import SchemaError
from rowcodec.schema.arrow_types import (
    child_fields,
    is_list,
    list_size,
    plain_type,
    type_name,
    value_type,
)
from rowcodec.schema.hints import has_hints, nested_hint_error, read_hints
from rowcodec.schema.limits import Limits, make_list
from rowcodec.schema.primitives import Kind, Primitive, primitive_of
from rowcodec.schema.tree import Converter, Field, Scalar, Struct, Type
from rowcodec.schema.values import packer

_pack_bool = packer(Scalar(Primitive(Kind.BOOL, 1, signed=False)))


def _bool_as_int(value: object) -> int | None:
    raw = _pack_bool(value)
    return None if raw is None else raw[0]


_BOOL8 = Converter(_bool_as_int, bool)


def root_from_arrow(source: pa.Schema | pa.DataType) -> Field:
    """The tree of a schema, or of a struct, list or map type."""
    if isinstance(source, pa.Schema):
        root = pa.field("", pa.struct(source), nullable=False, metadata=source.metadata)
    elif isinstance(source, pa.StructType | pa.MapType) or is_list(source):
        root = pa.field("", source, nullable=False)
    else:
        raise SchemaError(
            f"$: expected a schema or a struct, list or map type, got {type_name(source)}; "
            "make it a field of a schema"
        )
    return Field("", _nested(root.type, "$", 0, Limits()), False, root)


def schema_of(root: Field) -> pa.Schema | pa.DataType:
    """The Arrow form of a tree, hints included: a schema for a struct, otherwise a type."""
    if isinstance(root.type, Struct):
        return pa.schema([field.arrow for field in root.type.fields], root.arrow.metadata)
    return plain_type(root.arrow.type)


def field_from_arrow(arrow: pa.Field, path: str, depth: int, limits: Limits) -> Field:
    """The tree of one field that lies inside `depth` structs, lists and maps."""
    declared = arrow.type
    plain = plain_type(declared)
    primitive = primitive_of(plain)
    if primitive is None:
        nested = _nested(plain, path, depth, limits)
        if has_hints(arrow):
            raise nested_hint_error(path)
        return Field(arrow.name, nested, arrow.nullable, arrow)
    if primitive.width < 0:  # Arrow parses this from a damaged schema
        raise SchemaError(f"{path}: a value cannot have the size {primitive.width}")
    if primitive.kind is Kind.NULL:
        arrow = arrow.with_nullable(True)
    scalar = Scalar(primitive, zone=plain.tz if primitive.zoned else None)
    if metadata := arrow.metadata:
        scalar = read_hints(scalar, metadata, path)
    converter = _BOOL8 if isinstance(value_type(declared), pa.Bool8Type) else None
    return Field(arrow.name, scalar, arrow.nullable, arrow, converter)


def _nested(arrow: pa.DataType, path: str, depth: int, limits: Limits) -> Type:
    def child(field: pa.Field, step: str) -> Field:
        return field_from_arrow(field, path + step, depth + 1, limits)

    if isinstance(arrow, pa.StructType):
        limits.enter(path, depth, arrow.num_fields)
        fields: dict[str, Field] = {}
        for field in arrow:
            name = field.name
            if name in fields:
                raise SchemaError(f"{path}.{name}: two fields have this name; rename one")
            fields[name] = child(field, f".{name}")
        return Struct(tuple(fields.values()))
    if isinstance(arrow, pa.MapType):
        limits.enter(path, depth)
        key, value = child_fields(arrow)
        return limits.make_map(child(key, "[key]"), child(value, "[]"), list, path)
    if is_list(arrow):
        limits.enter(path, depth)
        return make_list(child(arrow.value_field, "[]"), list_size(arrow), list, path)
    if isinstance(arrow, pa.UnionType):
        raise SchemaError(f"{path}: unions are not supported; use a struct of nullable fields")
    raise SchemaError(f"{path}: {type_name(arrow)} is not supported; cast it to another type")
