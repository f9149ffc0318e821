"""Random schemas and classes with sound values, drawn from a seed."""

import random
from typing import NamedTuple

import pyarrow as pa
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import rowcodec
from tests.safety.mutations import Anatomy, Part, guessed_parts
from tests.support import classes, strategies
from tests.support.helpers import build
from tests.support.reference import LAYOUTS
from tests.support.samples import edge_rows, every_scalar
from tests.support.values import to_table

KINDS = ["schema", "evolved", "list or map", "class", "schema", "schema", "fitted", "class"]


class Subject(NamedTuple):
    codec: rowcodec.Codec
    rows: list[tuple[bytes, list[Part]]]


def drawn(strategy, number):
    """One example. Hypothesis starts with the simplest, so this is the largest of a few."""
    found = []

    @seed(number)
    @settings(
        max_examples=4,
        database=None,
        derandomize=False,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return max(found, key=lambda example: len(repr(example[1])))


def schema_and_rows(number):
    if number % 50 == 0:
        return every_scalar(), edge_rows(every_scalar())
    schemas = strategies.wide_schemas() if number % 16 == 5 else strategies.schemas()
    return drawn(strategies.with_rows(schemas), number)


def _class_and_rows(number):
    shapes = classes.wide_records() if number % 16 == 7 else classes.records()
    cases = shapes.flatmap(
        lambda shape: st.tuples(st.just(shape), st.lists(shape.plain, min_size=2, max_size=4))
    )
    shape, rows = drawn(cases, number)
    return shape.annotation, shape.stored, rows


def _fitted(number, layout):
    """Rows with dictionaries and narrowed numbers, which the reference codec knows nothing of."""
    schema, rows = schema_and_rows(number)
    table = to_table(schema, rows * 10)
    codec = build(rowcodec.fit(table), layout, header="none")
    encoded = codec.encode_arrow(table).to_pylist()[: len(rows)]
    return Subject(codec, [(row, guessed_parts(row)) for row in encoded])


def _later_version(schema, layout):
    """A codec that reads rows of `schema` with one field dropped and one added."""
    later = schema.remove(0).append(pa.field("added", pa.list_(pa.string())))
    return rowcodec.builder(later).layout(layout).accept(schema).build()


def subject(number):
    """An Arrow schema, a class, or a list or a map, in either layout, with a header or none."""
    draw, kind = random.Random(number), KINDS[number % len(KINDS)]
    layout, has_header = draw.choice(LAYOUTS), kind == "evolved" or draw.random() < 0.5
    if kind == "fitted":
        return _fitted(number, layout)
    if kind == "class":
        source, stored, rows = _class_and_rows(number)
    else:
        roots = strategies.with_rows(strategies.root_types())
        source, rows = drawn(roots, number) if kind == "list or map" else schema_and_rows(number)
        stored = source
    codec = build(source, layout, "fingerprint" if has_header else "none")
    header = codec.fingerprint.to_bytes(8, "little") if has_header else b""
    anatomy = Anatomy(stored, layout)
    encoded = [header + anatomy.encode(row) for row in rows]
    return Subject(
        _later_version(source, layout) if kind == "evolved" else codec,
        [(row, anatomy.parts(row, len(header))) for row in encoded],
    )
