"""On every supported Python, the built-in types are read and made without any Python code."""

import datetime as dt
import sys
from decimal import Decimal

import pytest

from rowcodec.jit import cpython
from tests.support.helpers import boxed


def test_every_fact_about_objects_holds():
    assert [kind for kind, holds in cpython.readable()._asdict().items() if not holds] == []


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (int, 2**40),
        (float, 1.5),
        (str, "caf\xe9"),
        (Decimal, Decimal("1.25")),
        (dt.datetime, dt.datetime(2024, 1, 31, 12, tzinfo=dt.UTC)),
        (dict[str, list[bytes]], {"key": [b"value"]}),
        (set[tuple[int, str]], {(1, "a"), (2, "b")}),
    ],
)
def test_no_python_function_runs(kind, value):
    codec, box = boxed(kind)
    record, called = box(value), []
    codec.decode(codec.encode(record))
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        decoded = codec.decode(codec.encode(record))
    finally:
        sys.setprofile(None)
    assert (decoded, called) == (record, [])
