"""Any table-like input as a stream of Arrow batches."""

import sys
from typing import Any

import pyarrow as pa

from rowcodec.errors import RowCodecError
from rowcodec.schema.wording import shown


def stream_of(data: Any, error: type[RowCodecError]) -> pa.RecordBatchReader:
    if isinstance(data, pa.RecordBatchReader):
        return data
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    is_pandas = isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ()))
    try:
        if is_pandas and any(name is not None for name in data.index.names):
            # pandas' own stream leaves out an index of consecutive integers, even a named one.
            data = pa.Table.from_pandas(data, preserve_index=True)
        if isinstance(data, pa.Table):
            return data.to_reader()
        return pa.RecordBatchReader.from_stream(data)
    except (TypeError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as cause:
        raise error(
            f"$: expected a table, a batch or a stream of batches that Arrow can read, got "
            f"{shown(data)}: {'; '.join(map(str, cause.args))}; make a table with pa.table(...)"
        ) from cause
