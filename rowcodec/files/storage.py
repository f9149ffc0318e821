"""How the writer stores each column: a guess from a sample, revised when it proves wrong."""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from rowcodec.drivers.parallel import in_order
from rowcodec.files.format import MAX_LAYOUTS
from rowcodec.files.survey import with_few_repeats
from rowcodec.kernels.selection import holder_of
from rowcodec.schema.arrow_types import plain_type
from rowcodec.schema.fit import used_bytes
from rowcodec.schema.from_arrow import field_from_arrow
from rowcodec.schema.hints import NUMBERS, with_hints, without_hints
from rowcodec.schema.limits import Limits
from rowcodec.schema.primitives import INTEGRAL, VARIABLE, Kind, Primitive, primitive_of
from rowcodec.schema.tree import Field, Scalar

CARDINALITY = b"rowcodec.cardinality"

_MOST_VALUES = 256
_LONGEST_VALUE = 1024
_FEWEST_ROWS = 256
"""Fewer rows than this say too little, and save too little to be worth a kernel of their own."""
_FEWEST_SAMPLED = 1024
_SAMPLED_RUNS = 16
_FEWEST_REPEATS = 4
_RARE = 3
"""A sample with a value as rare as this has probably missed others."""
_LOOKAHEAD_ROWS, _FIRST_LOOK_ROWS = 2**19, 2**14
_HEADROOM = 2
_CLIMB = 1000
"""How many times as far again a column that rises through the first rows may go."""
_INTEGERS = sorted((p for p in NUMBERS.values() if p.kind is Kind.INT), key=lambda p: p.width)


class Storage:
    """The hinted tree of each of a file's layouts. Only the last can still change."""

    def __init__(self, root: Field, sample_rate: float, earlier: Field | None = None) -> None:
        """Columns that an `earlier` layout shares start from its hints, and so share its code."""
        inherited = {field.name: field for field in earlier.children} if earlier else {}
        self.layouts = [holder_of(*(_inherit(f, inherited.get(f.name)) for f in root.children))]
        self.shape = 0
        """Changes whenever rows that were encoded before no longer fit the last layout."""
        self._sample_rate = sample_rate
        self._layout_is_used = False

    def guess(self, table: pa.Table, threads: int, is_all: bool) -> None:
        """Choose the first layout, from the first rows or from all."""
        names = {field.name for field in self.layouts[0].children if _is_open_to_hints(field)}
        table = table.select([at for at, name in enumerate(table.column_names) if name in names])
        sample = _sample(table, max(math.ceil(len(table) * self._sample_rate), _FEWEST_SAMPLED))
        guesses = [_guess(field, sample, is_all) for field in self.layouts[0].children]
        fields = [field for field, _ in guesses]
        # A value that the sample missed costs far less now than once encoding has begun.
        unsure = [
            position for position, (_, has_rare_values) in enumerate(guesses) if has_rare_values
        ]
        if len(sample) < len(table):
            grown = in_order(
                lambda at: _grown(fields[at], table[:_LOOKAHEAD_ROWS]), unsure, threads
            )
            for position, field in zip(unsure, grown, strict=True):
                fields[position] = field or _as_narrow(fields[position], sample)
        self.layouts = [holder_of(*fields)]

    def schemas(self) -> list[pa.Schema]:
        """The layouts as a file's footer holds them."""
        return [pa.schema(map(_with_own_hints, layout.children)) for layout in self.layouts]

    def use_layout(self) -> None:
        """Note that a page has the last layout, so that its codes and widths must stay."""
        self._layout_is_used = True

    def admit(self, table: pa.Table, culprit: str, onward: pa.Table) -> bool:
        """Make room for a table that the column `culprit` did not fit; False if there is none.

        `onward` is the table and what follows it.
        """
        before = self.layouts[-1].children
        position = [field.name for field in before].index(culprit)
        if _is_declared(before[position]):
            return False
        # All columns at once: a wide table would otherwise be encoded once for each.
        after = [self._revised(field, table) for field in before]
        if after[position] is before[position]:
            after[position] = _plain(before[position])
        after[position] = _grown(after[position], onward[:_LOOKAHEAD_ROWS]) or after[position]
        if not all(map(_same_layout, before, after)):
            self.shape += 1
            if self._layout_is_used:
                self._layout_is_used = False
                self.layouts.append(self.layouts[-1])
            if len(self.layouts) == MAX_LAYOUTS:
                after = list(map(_plain, after))
        self.layouts[-1] = holder_of(*after)
        return True

    def _revised(self, field: Field, table: pa.Table) -> Field:
        scalar = field.type
        if not isinstance(scalar, Scalar) or _is_declared(field) or not _is_hinted(scalar):
            return field
        if grown := _grown(field, table):
            return grown
        if scalar.narrowed and _holds(
            scalar.narrowed, _span(scalar.primitive, _values(field, table))
        ):
            return field
        nothing_is_written = len(self.layouts) == 1 and not self._layout_is_used
        return _as_narrow(field, table) if nothing_is_written else _hinted(field)


def _is_declared(field: Field) -> bool:
    """Whether the column holds an Enum, a Literal or a Flag, whose values are no guess."""
    if isinstance(field.type, Scalar):
        return field.type.closed or field.type.flags is not None
    return any(map(_is_declared, field.children))


def _is_hinted(scalar: Scalar) -> bool:
    return scalar.known is not None or scalar.narrowed is not None


def _is_open_to_hints(field: Field) -> bool:
    scalar = field.type
    if not isinstance(scalar, Scalar) or _is_hinted(scalar) or _is_declared(field):
        return False
    return scalar.primitive.width > 1 or scalar.primitive.kind in VARIABLE


def _same_layout(old: Field, new: Field) -> bool:
    if isinstance(old.type, Scalar) and isinstance(new.type, Scalar):
        return old.type.narrowed == new.type.narrowed and bool(old.type.known) == bool(
            new.type.known
        )
    return old is new


def _inherit(field: Field, earlier: Field | None) -> Field:
    if earlier is None or not isinstance(earlier.type, Scalar) or not _is_open_to_hints(field):
        return field
    if earlier.arrow.type != field.arrow.type or CARDINALITY in (field.arrow.metadata or ()):
        return field
    return _hinted(field, earlier.type.narrowed, earlier.type.known)


def _hinted(
    field: Field, narrowed: Primitive | None = None, known: tuple[bytes, ...] | None = None
) -> Field:
    assert isinstance(field.type, Scalar)
    return attrs.evolve(field, type=attrs.evolve(field.type, narrowed=narrowed, known=known))


def _with_own_hints(field: Field) -> pa.Field:
    return with_hints(field.arrow, field.type) if isinstance(field.type, Scalar) else field.arrow


def _grown(field: Field, table: pa.Table) -> Field | None:
    """A field whose dictionary also has this table's values; None if there can be none."""
    if not isinstance(field.type, Scalar) or field.type.known is None:
        return None
    known = field.type.known
    for chunk in _column(table, field.name).chunks:
        # A column with too many values usually shows it early.
        for piece in filter(len, (chunk[:_FIRST_LOOK_ROWS], chunk[_FIRST_LOOK_ROWS:])):
            values = _distinct(field, piece)
            if values is None or (grown := _dictionary(known, values)) is None:
                return None
            known = grown
    return field if known == field.type.known else _hinted(field, known=known)


def _distinct(field: Field, array: pa.Array) -> pa.Array | None:
    fewer = with_few_repeats(array, _MOST_VALUES)
    values = None if fewer is None else _values(field, pa.table({field.name: fewer}))
    return None if values is None else values.unique()


def _as_narrow(field: Field, table: pa.Table) -> Field:
    assert isinstance(field.type, Scalar)
    return _hinted(field, _narrowest(field.type.primitive, _values(field, table)))


def _plain(field: Field) -> Field:
    if _is_declared(field):
        return field
    if isinstance(field.type, Scalar):
        return _hinted(field)
    return field_from_arrow(without_hints(field.arrow), f"$.{field.name}", 1, Limits())


def _sample(table: pa.Table, count: int) -> pa.Table:
    """About `count` rows, in runs from the table's first row to its last."""
    if count >= len(table):
        return table
    run = -(-count // _SAMPLED_RUNS)
    starts = np.linspace(0, len(table) - run, _SAMPLED_RUNS, dtype=np.int64)
    sample = pa.concat_tables([table.slice(start, run) for start in starts])
    try:
        sample.validate(full=True)
        return sample.combine_chunks()
    except pa.ArrowException:
        return sample  # Its columns are judged one by one.


def _guess(field: Field, sample: pa.Table, is_all: bool) -> tuple[Field, bool]:
    """The field with its first hint, and whether that is a dictionary that may lack values."""
    if not _is_open_to_hints(field):
        return field, False
    assert isinstance(field.type, Scalar)
    primitive, few = field.type.primitive, _has_few_values(field, sample)
    is_settled = len(sample) < _FEWEST_ROWS or (few is False and primitive.kind not in INTEGRAL)
    values = None if is_settled and not few else _values(field, sample)
    if values is None:
        return field, False
    narrowed = _narrowest(primitive, values, is_all) if len(sample) >= _FEWEST_ROWS else None
    # A code would save a byte at most over so narrow an integer, and cost a search.
    if few is not False and (narrowed is None or narrowed.width > 2):
        distinct, counts = values.value_counts().flatten()
        known = _dictionary((), distinct)
        if known is not None and (few or 0 < len(known) * _FEWEST_REPEATS <= len(sample)):
            has_rare_values = min(counts.to_pylist(), default=0) <= _RARE
            # A dictionary is never empty.
            return _hinted(field, known=known or (bytes(primitive.width),)), has_rare_values
    return _hinted(field, narrowed=narrowed), False


def _column(table: pa.Table, name: str) -> pa.ChunkedArray:
    """Empty if the name is absent or repeated, which the codec will report."""
    position = table.schema.get_field_index(name)
    return pa.chunked_array([], pa.null()) if position < 0 else table.column(position)


def _has_few_values(field: Field, table: pa.Table) -> bool | None:
    """What the user says of a column's cardinality; None if nothing that we understand."""
    claim = (field.arrow.metadata or {}).get(CARDINALITY, b"").strip().lower()
    if claim in (b"low", b"high"):
        return bool(claim == b"low")
    try:
        return float(claim) <= _MOST_VALUES
    except ValueError:
        kinds = field.arrow.type, _column(table, field.name).type
        return any(map(pa.types.is_dictionary, kinds)) or None


def _values(field: Field, table: pa.Table) -> pa.Array | None:
    """The bytes of a column's values but null; None for data that the codec must judge."""
    assert isinstance(field.type, Scalar)
    primitive, column = field.type.primitive, _column(table, field.name)
    try:
        column.validate(full=True)  # Arrow's kernels trust their input.
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if array.type != field.arrow.type and primitive_of(plain_type(array.type)) != primitive:
            array = array.cast(plain_type(field.arrow.type))
        values = used_bytes(array, primitive)
    except pa.ArrowException:
        return None
    return values.drop_null() if values.null_count else values


def _dictionary(known: tuple[bytes, ...], distinct: pa.Array) -> tuple[bytes, ...] | None:
    """`known` and then the new values; None if they do not belong in a dictionary."""
    if len(distinct) > max(_MOST_VALUES, len(known)):
        return None
    grown = tuple(dict.fromkeys((*known, *distinct.to_pylist())))
    added = grown[len(known) :]
    if added and (len(grown) > _MOST_VALUES or max(map(len, added)) > _LONGEST_VALUE):
        return None
    return grown


def _span(
    primitive: Primitive, values: pa.Array | None, is_all: bool = True
) -> tuple[int, int] | None:
    """The least and greatest integer. Of a wide one only the low word is read: it is a guess."""
    if primitive.kind not in INTEGRAL or values is None or not len(values):
        return None
    width = primitive.width
    kind = f"{'i' if primitive.signed else 'u'}{min(width, 8)}"
    numbers: Any = np.ndarray(
        len(values), kind, values.buffers()[1], values.offset * width, (width,)
    )
    least, greatest = int(numbers.min()), int(numbers.max())
    rises = not is_all and (numbers[:-1] <= numbers[1:]).all()
    return least, greatest + (greatest - least) * _CLIMB * int(rises)


def _holds(number: Primitive, span: tuple[int, int] | None, headroom: int = 1) -> bool:
    if span is None:
        return True  # Only encoding can tell.
    least, greatest = number.bounds
    return least <= span[0] * headroom and span[1] * headroom <= greatest


def _narrowest(
    primitive: Primitive, values: pa.Array | None, is_all: bool = True
) -> Primitive | None:
    span = _span(primitive, values, is_all)
    narrower = (number for number in _INTEGERS if span and number.width < primitive.width)
    return next((number for number in narrower if _holds(number, span, _HEADROOM)), None)
