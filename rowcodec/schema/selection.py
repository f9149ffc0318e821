"""Narrowing a match to some of its fields, by their dotted paths."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence

import attrs

from rowcodec.errors import SchemaError
from rowcodec.schema.arrow_types import plain_type, with_children
from rowcodec.schema.tree import Field, List, Match, Struct, as_nullable, holder_of, identity
from rowcodec.schema.wording import shown

EncodeRow = Callable[[Field, object], bytes]
"""Writes a value as a row of the given root, with no header."""


def _require_plain_default(field: Field) -> None:
    if field.default and field.default.takes_record:
        raise SchemaError(
            f"the default of {field.name!r} is made from the whole record, which this call does "
            "not read; decode the rows of earlier versions, or give the field a plain default"
        )


def as_constant(match: Match, encode: EncodeRow) -> Match:
    """For a field that the stored version lacks, read its default from a row made for that."""
    field = match.wanted
    if match.stored is not None or field.default is None:
        return match
    _require_plain_default(field)
    holder = holder_of(field)
    row = encode(holder, (field.default.make(),))
    return Match(field, holder, children=(identity(field),), picks=True, constant=row)


def with_constants(match: Match, encode: EncodeRow) -> Match:
    """The same at every depth, for a sink that cannot call Python."""
    if match.stored is None:
        return as_constant(match, encode)
    if not match.children:
        return match
    children = tuple([with_constants(child, encode) for child in match.children])
    return attrs.evolve(match, children=children)


class Selector:
    """Finds fields in one wanted tree. A path goes through structs and lists."""

    def __init__(self, root: Field) -> None:
        self._root = root
        self._positions: dict[Struct, dict[str, int]] = {}

    def route(self, path: str) -> list[int]:
        """The position of each child on the way to the field."""
        if not isinstance(path, str):
            raise SchemaError(f"expected a field's name or dotted path, got {shown(path)}")
        field, rest, route = self._root, path, []
        while True:
            while isinstance(field.type, List):
                field = field.type.element
                route.append(0)
            names = self._names(field)
            # A name may hold dots itself, so the longest that fits comes first.
            name = rest
            while name not in names and "." in name:
                name = name.rpartition(".")[0]
            if name not in names:
                near = difflib.get_close_matches(rest.partition(".")[0], names, 1)
                remedy = (
                    f"did you mean {near[0]!r}?"
                    if near and "[" not in rest
                    else "a path holds field names, and no index or key"
                )
                raise SchemaError(f"there is no field {shown(path)}; {remedy}")
            route.append(names[name])
            if name == rest:
                return route
            field, rest = field.children[names[name]], rest[len(name) + 1 :]

    def _names(self, field: Field) -> dict[str, int]:
        struct = field.type
        if not isinstance(struct, Struct):
            return {}
        if struct not in self._positions:
            self._positions[struct] = {child.name: i for i, child in enumerate(struct.fields)}
        return self._positions[struct]


def selected_field(field: Field, route: Sequence[int]) -> Field:
    """What a route leads to: null if any struct on the way is, and inside each list on the way."""
    if not route:
        return field
    inner = selected_field(field.children[route[0]], route[1:])
    if isinstance(field.type, List):
        inner = _renamed(inner, field.type.element.name)
        arrow = field.arrow.with_type(with_children(plain_type(field.arrow.type), [inner.arrow]))
        return Field(field.name, List(inner, field.type.size), field.nullable, arrow)
    return as_nullable(inner) if field.nullable else inner


def _renamed(field: Field, name: str) -> Field:
    return attrs.evolve(field, name=name, arrow=field.arrow.with_name(name))


def select(match: Match, route: Sequence[int], wanted: Field, encode: EncodeRow) -> Match:
    """The part of `match` that supplies `wanted`, which is the `selected_field` of `route`."""
    if not route:
        if match.stored is None:
            _require_plain_default(match.wanted)
        return attrs.evolve(match, wanted=attrs.evolve(wanted, default=match.wanted.default))
    match = as_constant(match, encode)
    if match.picks:
        inner = select(match.children[0], route, wanted, encode)
        return attrs.evolve(match, wanted=wanted, children=(inner,))
    if match.stored is None:
        # The parent is null, so the field is too, whatever default it has.
        return Match(attrs.evolve(wanted, default=None), None)
    is_list = isinstance(match.wanted.type, List)
    inner = select(
        match.children[route[0]], route[1:], wanted.children[0] if is_list else wanted, encode
    )
    return Match(wanted, match.stored, match.position, (inner,), picks=not is_list)


def select_columns(
    match: Match, routes: Sequence[Sequence[int]], root: Field, encode: EncodeRow
) -> Match:
    """A root of the selected fields, each read from the same row."""
    children = [
        select(match.children[route[0]], route[1:], field, encode)
        for route, field in zip(routes, root.children, strict=True)
    ]
    return Match(root, match.stored, children=tuple(children))


def columns_root(root: Field, paths: Sequence[str], routes: Sequence[Sequence[int]]) -> Field:
    fields = [selected_field(root, route) for route in routes]
    return holder_of(*map(_renamed, fields, paths))
