"""Rows from Fory's Java encoder, written and read byte for byte."""

import pytest

from tests.support.helpers import LONG, build
from tests.support.values import exact, to_python
from tests.support.vectors import GROUPS

NAMED = [name for name in GROUPS if not name.startswith("random_")]
RANDOM = [name for name in GROUPS if name.startswith("random_")]
# Each schema costs a compile. An odd step takes both layouts.
SAMPLE = RANDOM if LONG else RANDOM[::79]


@pytest.mark.parametrize("name", NAMED + SAMPLE)
def test_java_vector(name):
    first = GROUPS[name][0]
    codec = build(first.type, first.layout, header="fory")
    for vector in GROUPS[name]:
        value = to_python(vector.type, vector.value)
        assert codec.encode(value).hex(" ", -8) == (vector.header + vector.short).hex(" ", -8)
        assert exact(codec.decode(vector.header + vector.java)) == exact(value)
        assert exact(codec.decode(vector.header + vector.short)) == exact(value)
