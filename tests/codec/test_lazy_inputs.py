"""An iterator may yield one object or buffer again and again, changing it in between."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rowcodec
from rowcodec import EncodeError
from tests.support.helpers import build, raises, required

SCHEMA = pa.schema([required("id", pa.int64())])
RECORDS = [{"id": number} for number in range(5000)]


def test_each_value_is_encoded_as_it_is_yielded():
    def values():
        record = {}
        for each in RECORDS:
            record.update(each)
            yield record

    codec = build(SCHEMA)
    assert codec.decode_many(codec.encode_many(values())) == RECORDS


def test_an_iterators_own_error_is_not_wrapped():
    with pytest.raises(ZeroDivisionError):
        build(SCHEMA).encode_many({"id": 1 // number} for number in (1, 0))


def test_each_buffer_is_read_as_it_is_yielded():
    codec = build(SCHEMA)

    def rows():
        buffer = bytearray(16)
        for record in RECORDS:
            codec.encode_into(record, buffer)
            yield buffer

    assert codec.decode_many(rows()) == codec.decode_arrow(rows()).to_pylist() == RECORDS


def test_each_batch_is_encoded_before_the_next_is_asked_for():
    def batches():
        ids = np.zeros(1, np.int64)
        for number in range(3):
            ids[0] = number
            yield pa.record_batch([ids], SCHEMA)

    codec = build(SCHEMA)
    rows = codec.encode_arrow(pa.RecordBatchReader.from_batches(SCHEMA, batches()))
    assert codec.decode_many(rows) == RECORDS[:3]


def test_a_named_pandas_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5]}, pd.RangeIndex(10, 12, name="id"))
    rowcodec.write(tmp_path / "frame.rows", frame)
    assert rowcodec.open(tmp_path / "frame.rows")[1] == {"id": 11, "x": 2.5}
    codec = build(rowcodec.fit(frame))
    assert codec.decode_many(codec.encode_arrow(frame))[1] == {"id": 11, "x": 2.5}


def test_a_frame_that_arrow_cannot_read_names_its_column():
    with raises(EncodeError, "column id"):
        build(SCHEMA).encode_arrow(pd.DataFrame({"id": [1, "a"]}))
