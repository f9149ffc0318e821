"""How the writer stores each column: a guess from a sample, revised when it proves wrong."""

from __future__ import annotations

import math

import attrs
import pyarrow as pa

from rowcodec.drivers.parallel import in_order
from rowcodec.files.format import MAX_LAYOUTS
from rowcodec.files.writing.sampling import (
    column_of,
    distinct_values,
    has_only,
    sampled_rows,
    span_of,
    values_of,
)
from rowcodec.schema.from_arrow import field_from_arrow
from rowcodec.schema.hints import BYTE_CODES, INTEGERS, with_hints, without_hints
from rowcodec.schema.limits import Limits
from rowcodec.schema.primitives import INTEGRAL, VARIABLE, Primitive
from rowcodec.schema.tree import Field, Scalar, holder_of

CARDINALITY = b"rowcodec.cardinality"

_LONGEST_VALUE = 1024
_FEWEST_ROWS = 256
"""Fewer rows than this say too little, and save too little to be worth a kernel of their own."""
_FEWEST_SAMPLED = 1024
_FEWEST_REPEATS = 4
_RARE = 3
"""A sample with a value as rare as this has probably missed others."""
_LOOKAHEAD_ROWS, _FIRST_LOOK_ROWS = 2**19, 2**14
_HEADROOM = 2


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
        sample = sampled_rows(
            table, max(math.ceil(len(table) * self._sample_rate), _FEWEST_SAMPLED)
        )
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
            scalar.narrowed, span_of(scalar.primitive, values_of(field, table))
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
    for chunk in column_of(table, field.name).chunks:
        # A column with too many values usually shows it early.
        for piece in filter(len, (chunk[:_FIRST_LOOK_ROWS], chunk[_FIRST_LOOK_ROWS:])):
            if has_only(known, field, piece):
                continue
            values = distinct_values(field, piece)
            if values is None or (grown := _dictionary(known, values)) is None:
                return None
            known = grown
    return field if known == field.type.known else _hinted(field, known=known)


def _as_narrow(field: Field, table: pa.Table) -> Field:
    assert isinstance(field.type, Scalar)
    return _hinted(field, _narrowest(field.type.primitive, values_of(field, table)))


def _plain(field: Field) -> Field:
    if _is_declared(field):
        return field
    if isinstance(field.type, Scalar):
        return _hinted(field)
    return field_from_arrow(without_hints(field.arrow), f"$.{field.name}", 1, Limits())


def _guess(field: Field, sample: pa.Table, is_all: bool) -> tuple[Field, bool]:
    """The field with its first hint, and whether that is a dictionary that may lack values."""
    if not _is_open_to_hints(field):
        return field, False
    assert isinstance(field.type, Scalar)
    primitive, few = field.type.primitive, _has_few_values(field, sample)
    is_settled = len(sample) < _FEWEST_ROWS or (few is False and primitive.kind not in INTEGRAL)
    values = None if is_settled and not few else values_of(field, sample)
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


def _has_few_values(field: Field, table: pa.Table) -> bool | None:
    """What the user says of a column's cardinality; None if nothing that we understand."""
    claim = (field.arrow.metadata or {}).get(CARDINALITY, b"").strip().lower()
    if claim in (b"low", b"high"):
        return bool(claim == b"low")
    try:
        return float(claim) <= BYTE_CODES
    except ValueError:
        kinds = field.arrow.type, column_of(table, field.name).type
        return any(map(pa.types.is_dictionary, kinds)) or None


def _dictionary(known: tuple[bytes, ...], distinct: pa.Array) -> tuple[bytes, ...] | None:
    """`known` and then the new values; None if they do not belong in a dictionary."""
    if len(distinct) > max(BYTE_CODES, len(known)):
        return None
    grown = tuple(dict.fromkeys((*known, *distinct.to_pylist())))
    added = grown[len(known) :]
    if added and (len(grown) > BYTE_CODES or max(map(len, added)) > _LONGEST_VALUE):
        return None
    return grown


def _holds(number: Primitive, span: tuple[int, int] | None, headroom: int = 1) -> bool:
    if span is None:
        return True  # Only encoding can tell.
    least, greatest = number.bounds
    return least <= span[0] * headroom and span[1] * headroom <= greatest


def _narrowest(
    primitive: Primitive, values: pa.Array | None, is_all: bool = True
) -> Primitive | None:
    span = span_of(primitive, values, is_all)
    narrower = (number for number in INTEGERS if span and number.width < primitive.width)
    return next((number for number in narrower if _holds(number, span, _HEADROOM)), None)
