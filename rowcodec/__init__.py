"""Compact binary rows for Python objects and Arrow tables."""

from rowcodec.errors import (
    DecodeError,
    EncodeError,
    RowCodecError,
    SchemaError,
    SchemaMismatchError,
)

__all__ = ["DecodeError", "EncodeError", "RowCodecError", "SchemaError", "SchemaMismatchError"]
