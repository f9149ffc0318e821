"""The tests' own tools, checked against Fory's Java encoder and against pyarrow."""

import random

from hypothesis import given

from tests.support import strategies
from tests.support.helpers import examples
from tests.support.reference import Reference
from tests.support.values import exact, to_plain, to_table
from tests.support.vectors import GROUPS


def test_reference_agrees_with_every_java_vector():
    vectors = [vector for group in GROUPS.values() for vector in group]
    assert len(vectors) == 1737
    for vector in vectors:
        reference = Reference(vector.type, vector.layout)
        assert reference.fory_header() == vector.header, vector.id
        assert reference.encode(vector.value) == vector.short, vector.id
        assert exact(reference.decode(vector.java)) == exact(vector.value), vector.id
        assert exact(reference.decode(vector.short)) == exact(vector.value), vector.id


@examples(20)
@given(strategies.with_rows(strategies.schemas()), strategies.layouts)
def test_reference_and_messy_tables_keep_their_values(case, layout):
    schema, rows = case
    reference = Reference(schema, layout)
    assert exact([reference.decode(reference.encode(row)) for row in rows]) == exact(rows)
    table = to_table(schema, rows, random.Random(0))
    table.validate(full=True)
    assert exact(to_plain(table)) == exact(rows)
