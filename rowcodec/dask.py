"""Dask DataFrames from and to datasets, for data that outgrows one machine."""

import uuid
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

from rowcodec.errors import RowCodecError
from rowcodec.files.dataset import Dataset, keys_in

try:
    import cloudpickle
    import dask
    import dask.dataframe as dd
    import pandas as pd
except ImportError as error:
    raise ImportError("this needs the dask extra: pip install 'rowcodec[dask]'") from error

_PARTITION_BYTES = 128 << 20
_SAMPLE_ROWS = 256
_OPEN_SOURCES = 8


class _Shipped:
    """A frozen snapshot that each process opens once, since a dataset may have many files."""

    def __init__(self, source: Any) -> None:
        self._pickled, self._use = cloudpickle.dumps(source), uuid.uuid4()

    def open(self) -> Any:
        return _unpickled(self._pickled, self._use)


@lru_cache(_OPEN_SOURCES)
def _unpickled(pickled: bytes, use: uuid.UUID) -> Any:
    """`use` tells a folder from an earlier one of the same name."""
    return cloudpickle.loads(pickled)


def read(
    source: Any,
    columns: Sequence[str] | None = None,
    filters: Any = None,
    partition_rows: int | None = None,
) -> Any:
    """A lazy DataFrame of a dataset's snapshot or of an open file, with Arrow-backed columns.

    Workers decode only `columns`, or those of them that the computation selects, and skip the
    pages that `filters` rule out. A partition covers `partition_rows` rows before filtering; the
    default aims at 128 MiB.
    """
    if partition_rows is not None and partition_rows < 1:
        raise ValueError(f"partition_rows must be at least 1; got {partition_rows}")
    count = len(source)
    step = partition_rows or _rows_per_partition(source)
    ranges = [range(start, min(start + step, count)) for start in range(0, count or 1, step)]
    reader = _PartitionReader(_Shipped(source), None if columns is None else list(columns), filters)
    return dd.from_map(reader, ranges, meta=reader(range(0)), label="read-rowcodec")


class _PartitionReader:
    def __init__(self, source: _Shipped, columns: list[str] | None, filters: Any) -> None:
        self._source, self._columns, self._filters = source, columns, filters

    def __call__(self, rows: range, columns: list[str] | None = None) -> Any:
        """Dask passes `columns` when it needs only some."""
        wanted = self._columns if columns is None else list(columns)
        scan = self._source.open().scan(columns=wanted, filters=self._filters, rows=rows, threads=1)
        # Arrow-backed, so that an integer column has one type with or without nulls.
        return scan.read_all().to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


def _rows_per_partition(source: Any) -> int:
    count = len(source)
    if not count:
        return 1
    sample = source.take(list(range(0, count, max(count // _SAMPLE_ROWS, 1))))
    return max(_PARTITION_BYTES * len(sample) // max(int(sample.nbytes), 1), 1)


def write(
    frame: Any, folder: Any, *, schema: pa.Schema | None = None, key: str | None = None
) -> Dataset[Any]:
    """Append each partition of a Dask DataFrame to the dataset in `folder`, in parallel.

    Partitions are committed as they finish, each under a key of its own, so a task that runs twice
    adds its rows once. To resume a failed job without duplicates, run it again with the same `key`
    and the same partitions. A named index is stored as a column.
    """
    if any(name is not None for name in frame._meta.index.names):
        frame = frame.reset_index()
    schema = schema or _schema_of(frame)
    job = uuid.uuid4().hex if key is None else key
    dataset = Dataset(folder)
    append, target = dask.delayed(_append, pure=False), _Shipped(dataset)
    parts = frame.to_delayed()
    keys = [f"{job}/{number}/{len(parts)}" for number in range(len(parts))]
    if any(taken.rsplit("/", 2)[0] == job for taken in keys_in(dataset) - set(keys)):
        raise RowCodecError(
            f"key {job!r} was used with another number of partitions than {len(parts)}, so rows "
            "would be lost or doubled; repeat that job's partitions, or give a new key"
        )
    dask.compute(*(append(part, target, schema, k) for part, k in zip(parts, keys, strict=True)))
    dataset.refresh()
    return dataset


def _schema_of(frame: Any) -> pa.Schema:
    """One schema for all partitions. Only the values can tell what an object column holds."""
    has_objects = any(dtype == object for dtype in frame.dtypes)  # noqa: E721
    sample = frame.partitions[0].compute() if has_objects else frame._meta
    fields = []
    for field in pa.Schema.from_pandas(sample, preserve_index=False):
        kind = field.type
        if pa.types.is_dictionary(kind):
            # Each partition has its own categories, and may have more than the first.
            values = pa.string() if pa.types.is_null(kind.value_type) else kind.value_type
            kind = pa.dictionary(pa.int32(), values, kind.ordered)
        fields.append(field.with_type(kind))
    return pa.schema(fields)


def _append(part: Any, dataset: _Shipped, schema: pa.Schema, key: str) -> None:
    table = pa.Table.from_pandas(part, preserve_index=False)
    dataset.open().append(table, schema=schema, key=key, threads=1)
