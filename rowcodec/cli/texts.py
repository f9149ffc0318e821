"""Arrow values as plain text and as JSON, a column at a time and with every digit kept."""

import base64
import json
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rowcodec.cli.options import InputError
from rowcodec.schema.arrow_types import is_list

_INTERVAL = '{"months":%d,"days":%d,"nanoseconds":%d}'
_TEXT = pa.large_string()
# What JSON must escape, and what a terminal would act on.
_UNPRINTABLE = r"[\p{Cc}\p{Zl}\p{Zp}\x{202a}-\x{202e}\x{2066}-\x{2069}]"


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(kind: pa.DataType) -> bool:
    plain = kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    return plain or pa.types.is_fixed_size_binary(kind)


def _is_bare(kind: pa.DataType) -> bool:
    """Whether JSON takes the type's text without quotes."""
    kinds = ("null", "boolean", "integer", "floating", "decimal", "duration", "interval", "nested")
    return any(getattr(pa.types, f"is_{name}")(kind) for name in kinds)


def decoded(values: pa.Array) -> pa.Array:
    """The values without dictionary, run-end or extension wrapping. UUIDs become text."""
    kind = values.type
    if kind == pa.uuid():
        return _each(values.storage, lambda raw: str(uuid.UUID(bytes=raw)))
    if kind == pa.bool8():
        return values.storage.cast(pa.bool_())
    if isinstance(kind, pa.BaseExtensionType):
        return decoded(values.storage)
    if pa.types.is_dictionary(kind):
        return decoded(values.dictionary_decode())
    if pa.types.is_run_end_encoded(kind):
        return decoded(pc.run_end_decode(values))
    return values


def _each(values: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if v is None else spell(v) for v in values.to_pylist()], _TEXT)


def _join(*pieces: pa.Array | str) -> pa.Array:
    texts = [pa.scalar(piece, _TEXT) if isinstance(piece, str) else piece for piece in pieces]
    return pc.binary_join_element_wise(*texts, pa.scalar("", _TEXT))


def plain_texts(values: pa.Array) -> pa.Array:
    """Each value as a CSV cell shows it. Nulls stay null, and nested values are JSON."""
    values = decoded(values)
    kind = values.type
    if pa.types.is_nested(kind):
        return pc.if_else(values.is_valid(), _nested(values), None)
    if is_binary(kind):
        return _each(values, lambda raw: base64.b64encode(raw).decode())
    if pa.types.is_interval(kind):
        return _each(values, lambda span: _INTERVAL % tuple(span))
    if pa.types.is_floating(kind):
        return _floats(values)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _moments(values)
    return values.cast(_TEXT)


def _floats(values: pa.Array) -> pa.Array:
    text = values.cast(_TEXT)
    # With its point, a whole number is read back as a float.
    text = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), _join(text, ".0"), text)
    if pc.is_finite(values.cast(pa.float64())).false_count:
        text = pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
    return text


def _moments(values: pa.Array) -> pa.Array:
    if getattr(values.type, "tz", None):
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    text = values.cast(_TEXT)
    if pc.starts_with(text, "<").true_count:
        raise InputError(f"a {values.type} value lies beyond year 32767; use Parquet or Arrow")
    return pc.replace_substring(text, " ", "T") if pa.types.is_timestamp(values.type) else text


def json_texts(values: pa.Array) -> pa.Array:
    """Each value as JSON that is safe to print on a terminal."""
    values = decoded(values)
    text = plain_texts(values)
    if is_text(values.type):
        text = _strings(text)
    elif not _is_bare(values.type):
        text = _join('"', text, '"')
    return text.fill_null("null")


def _strings(text: pa.Array) -> pa.Array:
    if not pc.match_substring_regex(text, rf'["\\]|{_UNPRINTABLE}').true_count:
        return _join('"', text, '"')
    escaped = pc.replace_substring(pc.replace_substring(text, "\\", "\\\\"), '"', '\\"')
    odd = pc.match_substring_regex(text, _UNPRINTABLE).fill_null(False)
    return pc.replace_with_mask(_join('"', escaped, '"'), odd, _each(text.filter(odd), json.dumps))


def _nested(values: pa.Array) -> pa.Array:
    kind = values.type
    if is_list(kind):
        return _join("[", _joined(values, json_texts(values.flatten())), "]")
    if pa.types.is_map(kind):
        entries = values.cast(pa.list_(kind.field(0)))
        keys, items = map(json_texts, entries.flatten().flatten())
        # Pairs, because the keys of an object must be strings.
        if not is_text(kind.key_type):
            return _join("[", _joined(entries, _join("[", keys, ",", items, "]")), "]")
        return _join("{", _joined(entries, _join(keys, ":", items)), "}")
    if not kind.num_fields:
        return pa.repeat(pa.scalar("{}", _TEXT), len(values))
    names = _strings(pa.array([field.name for field in kind], _TEXT)).to_pylist()
    pieces: list[pa.Array | str] = []
    for name, child in zip(names, values.flatten(), strict=True):
        pieces += [f"{',' if pieces else '{'}{name}:", json_texts(child)]
    return _join(*pieces, "}")


def _joined(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Each list's items, which come flattened, with commas between."""
    ends = pc.cumulative_sum(pc.list_value_length(lists).cast(pa.int64()).fill_null(0))
    offsets = pa.concat_arrays([pa.array([0]), ends])
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), pa.scalar(",", _TEXT))


def _lines(texts: pa.Array) -> pa.Buffer:
    whole = pa.LargeListArray.from_arrays([0, len(texts)], _join(texts, "\n"))
    return pc.binary_join(whole, pa.scalar("", _TEXT))[0].as_buffer()


def json_lines(batch: pa.RecordBatch) -> pa.Buffer:
    return _lines(json_texts(batch.to_struct_array()))


def csv_lines(columns: list[pa.Array], quoted: list[bool], delimiter: str) -> pa.Buffer:
    """Rows of the given texts. Null is an empty cell, and the empty string is two quotes."""
    double = partial(pc.replace_substring, pattern='"', replacement='""')
    cells = [
        _join('"', double(text), '"') if quote else text
        for text, quote in zip(columns, quoted, strict=True)
    ]
    between = pa.scalar(delimiter, _TEXT)
    return _lines(pc.binary_join_element_wise(*cells, between, null_handling="replace"))
