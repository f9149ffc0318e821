"""Compact binary rows for Python objects and Arrow tables."""

from rowcodec.errors import (
    DecodeError,
    EncodeError,
    RowCodecError,
    SchemaError,
    SchemaMismatchError,
)
from rowcodec.schema.aliases import (
    Float16,
    Float32,
    Float64,
    Int8,
    Int16,
    Int32,
    Int64,
    NaiveDatetime,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
)
from rowcodec.schema.fit import fit
from rowcodec.schema.hints import hint

__all__ = [
    "DecodeError",
    "EncodeError",
    "Float16",
    "Float32",
    "Float64",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "NaiveDatetime",
    "RowCodecError",
    "SchemaError",
    "SchemaMismatchError",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "fit",
    "hint",
]
