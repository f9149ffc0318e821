"""Which types Apache Fory's row format has."""

import pyarrow as pa

from rowcodec.errors import SchemaError
from rowcodec.schema.primitives import Kind, Primitive
from rowcodec.schema.tree import Field, List, Scalar, child_paths
from rowcodec.schema.wording import describe_primitive

DECIMAL = pa.decimal256(38, 18)

_NEAREST = {
    Kind.INT: "a signed integer",
    Kind.FLOAT: "float32 or float64",
    Kind.DECIMAL: "decimal256",
    Kind.DATE: "date32",
    Kind.TIMESTAMP: "microseconds",
    Kind.DURATION: "microseconds",
}


def require_fory_types(field: Field, path: str = "$") -> None:
    """Refuse a tree with a type or a storage hint that Fory could not read."""
    match field.type:
        case Scalar(primitive) if not _fory_has(primitive):
            nearest = _NEAREST.get(primitive.kind, "convert(...) to store it as another type")
            raise SchemaError(f"{path}: Fory has no {describe_primitive(primitive)}; use {nearest}")
        case Scalar() as scalar if scalar.stored != scalar.primitive:
            raise SchemaError(f"{path}: Fory has no storage hints; use the schema without them")
        case List(size=int()):
            raise SchemaError(f"{path}: Fory has no fixed-size list; use a plain list")
    for child, child_path in child_paths(field, path):
        require_fory_types(child, child_path)


def _fory_has(primitive: Primitive) -> bool:
    match primitive.kind:
        case Kind.BOOL | Kind.STRING | Kind.BINARY | Kind.FIXED_BINARY:
            return True
        case Kind.INT:
            return primitive.signed
        case Kind.FLOAT:
            return primitive.width >= 4
        case Kind.DECIMAL:
            return primitive.width == 32
        case Kind.DATE:
            return primitive.width == 4
        case Kind.TIMESTAMP | Kind.DURATION:
            return primitive.tick == 1000
    return False
