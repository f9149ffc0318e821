"""Compact binary rows for Python objects and Arrow tables."""

from rowcodec.builder import Builder, builder
from rowcodec.codec import Codec
from rowcodec.errors import (
    DecodeError,
    EncodeError,
    RowCodecError,
    SchemaError,
    SchemaMismatchError,
)
from rowcodec.files.dataset import Dataset
from rowcodec.files.reading.reader import File, open
from rowcodec.files.writing.writer import Writer, write
from rowcodec.kernels.objects.raw_view import materialize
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
    "Builder",
    "Codec",
    "Dataset",
    "DecodeError",
    "EncodeError",
    "File",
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
    "Writer",
    "builder",
    "fit",
    "hint",
    "materialize",
    "open",
    "write",
]
