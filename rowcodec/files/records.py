"""What callers pass as a file's record type."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from rowcodec.builder import builder
from rowcodec.codec import Codec
from rowcodec.errors import SchemaError
from rowcodec.schema.hints import without_hints
from rowcodec.schema.tree import Struct
from rowcodec.schema.wording import shown


def record_codec(source: Any) -> Codec[Any]:
    """The codec of a record class or an Arrow schema; a codec stands for itself."""
    codec = source if isinstance(source, Codec) else builder(source).build()
    if not isinstance(codec._root.type, Struct):
        raise SchemaError(
            f"a file holds records: expected a record class or a pa.Schema, got {shown(source)}"
        )
    return codec


def bare_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(map(without_hints, schema), schema.metadata)
