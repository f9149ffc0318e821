"""Hypothesis strategies for Arrow schemas and their plain values.

Plain values are what the reference codec takes; `tests.support.values` turns them into Python
values and Arrow tables. Every value drawn here is one that Python can hold exactly.
"""

import datetime as dt
import functools
import math

import pyarrow as pa
from hypothesis import strategies as st
from pyarrow import types

from tests.support.reference import LAYOUTS, storage_of
from tests.support.values import EPOCH, NANOS

INTEGERS = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
TEXTS = [pa.string(), pa.large_string(), pa.string_view()]
BINARIES = [pa.binary(), pa.large_binary(), pa.binary_view()]
DECIMALS = [
    pa.decimal32(9, 2),
    pa.decimal64(18, 0),
    pa.decimal128(5, -2),
    pa.decimal128(38, 18),
    pa.decimal256(76, 10),
]
TEMPORALS = [
    pa.date32(),
    pa.date64(),
    pa.time32("s"),
    pa.time32("ms"),
    pa.time64("us"),
    pa.time64("ns"),
    *map(pa.duration, NANOS),
    *map(pa.timestamp, NANOS),
    pa.timestamp("s", "+05:30"),
    pa.timestamp("ms", "America/New_York"),
    pa.timestamp("us", "UTC"),
    pa.timestamp("ns", "UTC"),
]
FIXED_BINARIES = [pa.binary(size) for size in (1, 2, 3, 8, 12, 16, 20)]
ENCODED = [
    pa.dictionary(pa.int32(), pa.string()),
    pa.dictionary(pa.uint16(), pa.int64(), ordered=True),
    pa.run_end_encoded(pa.int32(), pa.string()),
    pa.run_end_encoded(pa.int16(), pa.float64()),
]
EXTENSIONS = [pa.uuid(), pa.json_(), pa.opaque(pa.int16(), "level", "tests")]
SCALARS = [
    *INTEGERS,
    *FLOATS,
    *TEXTS,
    *BINARIES,
    *DECIMALS,
    *TEMPORALS,
    *FIXED_BINARIES,
    *ENCODED,
    *EXTENSIONS,
    pa.bool_(),
    pa.month_day_nano_interval(),
    pa.null(),
]
COMMON = [pa.int64(), pa.string(), pa.float64(), pa.bool_(), pa.int32(), pa.int8(), pa.binary()]
KEYS = [pa.string(), pa.int8(), pa.int64(), pa.binary(), pa.binary(3), pa.date32(), pa.uuid()]
LIST_FORMS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]

layouts = st.sampled_from(LAYOUTS)
scalar_types = st.sampled_from(COMMON) | st.sampled_from(SCALARS)


def weighted(options):
    """Like `one_of`, but an option that is listed twice is twice as likely."""
    return st.integers(0, len(options) - 1).flatmap(lambda index: options[index])


@st.composite
def fields(draw, name, arrow_types):
    arrow = draw(arrow_types)
    return pa.field(name, arrow, nullable=arrow == pa.null() or draw(st.booleans()))


@st.composite
def struct_types(draw, arrow_types, min_size=1, max_size=4):
    count = draw(st.integers(min_size, max_size))
    # Names out of order, so that nothing passes by sorting them.
    return pa.struct([draw(fields(f"f{i * 7 % 11}_{i}", arrow_types)) for i in range(count)])


def list_types(arrow_types):
    elements = fields("item", arrow_types)
    variable = st.builds(lambda form, element: form(element), st.sampled_from(LIST_FORMS), elements)
    return variable | st.builds(pa.list_, elements, st.integers(1, 9))


def map_types(arrow_types):
    keys = st.sampled_from(KEYS)
    return st.builds(pa.map_, keys | struct_types(keys, max_size=2), fields("value", arrow_types))


@functools.cache
def arrow_types(depth=2):
    """Any type that a field can have, with at most `depth` levels of nesting."""
    if depth == 0:
        return scalar_types
    inner = arrow_types(depth - 1)
    return weighted([scalar_types] * 3 + [list_types(inner), struct_types(inner), map_types(inner)])


def schemas(depth=2, min_size=2, max_size=7):
    return struct_types(arrow_types(depth), min_size, max_size).map(pa.schema)


@st.composite
def wide_schemas(draw):
    """Schemas wide enough that the generated code loops over the fields, made of a few types."""
    palette = st.sampled_from(draw(st.lists(arrow_types(1), min_size=3, max_size=6)))
    wide = draw(struct_types(palette, 33, 80))
    return pa.schema(draw(st.sampled_from([wide, [("id", pa.int8()), ("wide", wide)]])))


def root_types():
    """Lists and maps as the top-level value."""
    return st.builds(pa.list_, fields("item", arrow_types(1))) | map_types(arrow_types(1))


# Lengths around the word and vector sizes at which copies and UTF-8 checks change course.
_LENGTHS = st.sampled_from([7, 8, 9, 12, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130])
texts = st.text(max_size=10) | st.builds(
    lambda length, end: "abcdefghij".ljust(length, "x")[:length] + end,
    _LENGTHS,
    st.sampled_from(["", "", "é", "漢", "😀", "\0"]),
)
binaries = st.binary(max_size=10) | _LENGTHS.map(lambda length: bytes(range(100, 100 + length)))


def whole_range(arrow):
    """The plain values of a type that counts in integers, as a range; None for other types."""
    if types.is_integer(arrow):
        low = -(2**arrow.bit_width // 2) if types.is_signed_integer(arrow) else 0
        return range(low, low + 2**arrow.bit_width)
    if types.is_decimal(arrow):
        return range(1 - 10**arrow.precision, 10**arrow.precision)
    if not types.is_temporal(arrow) or types.is_interval(arrow):
        return None
    day = 86_400 * 10**9
    first, last = ((edge - EPOCH).days for edge in (dt.datetime.min, dt.datetime.max))
    if types.is_date(arrow):
        step = 1 if arrow == pa.date32() else 86_400_000
        return range(first * step, last * step + 1, step)
    tick = NANOS[arrow.unit]
    if types.is_time(arrow):
        return range(0, day // tick, max(1000 // tick, 1))
    if arrow.unit == "ns" or arrow == pa.duration("us"):
        return range(1 - 2**63, 2**63)
    if types.is_duration(arrow):
        return range(-999_999_999 * day // tick, 10**9 * day // tick)
    margin = arrow.tz not in (None, "UTC")
    return range((first + margin) * day // tick, (last + 1 - margin) * day // tick)


def plain_values(source):
    """Plain values of an Arrow schema, field or type."""
    if isinstance(source, pa.Field):
        values = plain_values(source.type)
        if not source.nullable:
            return values
        return st.integers(0, 3).flatmap(lambda pick: st.none() if pick == 3 else values)
    arrow = pa.struct(source) if isinstance(source, pa.Schema) else storage_of(source)
    if types.is_struct(arrow):
        columns = st.tuples(*map(plain_values, arrow))
        return columns.map(lambda row: dict(zip(arrow.names, row, strict=True)))
    if types.is_map(arrow):
        entries = st.tuples(plain_values(arrow.key_field), plain_values(arrow.item_field))
        return st.lists(entries, max_size=3, unique_by=lambda entry: repr(entry[0]))
    if types.is_fixed_size_list(arrow):
        return st.tuples(*[plain_values(arrow.value_field)] * arrow.list_size).map(list)
    if types.is_nested(arrow):
        # Repeats make lists long enough to cross a bitmap's bytes and words at little cost.
        times = st.sampled_from([1, 1, 1, 3] if arrow.value_type.num_fields else [1, 1, 3, 22])
        return st.builds(list.__mul__, st.lists(plain_values(arrow.value_field), max_size=3), times)
    return _scalars(arrow)


@functools.cache
def _scalars(arrow):
    if arrow == pa.null():
        return st.none()
    if arrow == pa.bool_():
        return st.booleans()
    if arrow in TEXTS:
        return texts
    if arrow in BINARIES:
        return binaries
    if types.is_floating(arrow):
        special = st.sampled_from([-0.0, math.nan, -math.inf])
        return st.floats(width=arrow.bit_width, allow_nan=False) | special
    if whole := whole_range(arrow):
        steps = st.integers(whole[0] // whole.step, whole[-1] // whole.step)
        return steps.map(whole.step.__mul__) | st.sampled_from([whole[0], whole[-1]])
    return st.binary(min_size=arrow.byte_width, max_size=arrow.byte_width)


def plain_rows(source, min_size=2, max_size=6):
    return st.lists(plain_values(source), min_size=min_size, max_size=max_size)


def with_rows(sources, min_size=2, max_size=6):
    """A schema or type from `sources`, and plain values of it."""
    return sources.flatmap(
        lambda source: st.tuples(st.just(source), plain_rows(source, min_size, max_size))
    )
