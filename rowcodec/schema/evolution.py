"""Which stored field supplies each wanted field, and whether it can do so exactly."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs

from rowcodec.errors import SchemaError
from rowcodec.schema.primitives import INTEGRAL, SIGNIFICAND_BITS, TEMPORAL, Kind, Primitive
from rowcodec.schema.tree import Field, List, Map, Match, Scalar, Struct, child_paths
from rowcodec.schema.values import describe
from rowcodec.schema.wording import describe_primitive, shown


def resolve(stored: Field, wanted: Field, renamed: Mapping[str, str]) -> Match:
    """Match two versions of a schema by field name.

    A key of `renamed` is an old name, which applies at any depth, or an old path such as
    `legs.qty` or `$.id`, which applies there alone.
    """
    resolver = _Resolver(renamed)
    match = resolver.match(stored, wanted, 0, "$", "$")
    for old in resolver.unused:
        raise SchemaError(
            f"$: renamed maps {old!r} to {renamed[old]!r}, but no struct has the first in the "
            "earlier version and the second in this one; it maps old names to new names"
        )
    return match


class _Resolver:
    def __init__(self, renamed: Mapping[str, str]) -> None:
        if not all(isinstance(name, str) for pair in renamed.items() for name in pair):
            raise SchemaError(f"$: expected renamed to map names to names, got {shown(renamed)}")
        self._renamed = renamed
        self._by_path = {_full_path(old): old for old in sorted(renamed, key=len)}
        self.unused = dict.fromkeys(renamed)

    def match(self, stored: Field, wanted: Field, position: int, path: str, old_path: str) -> Match:
        if stored.nullable and not wanted.nullable:
            raise SchemaError(
                f"{path}: the earlier version may hold null here, and this one may not; "
                "keep the field nullable"
            )
        children: tuple[Match, ...] = ()
        match stored.type, wanted.type:
            case Scalar() as old, Scalar() as new if _is_exact(old, new.primitive):
                _require_known_values(old, new, path)
                _require_flags(old, new, path)
            case Scalar(Primitive(kind=Kind.NULL)), _:
                return Match(attrs.evolve(wanted, default=None), None)
            case Struct() as old_struct, Struct() as new_struct:
                children = self._fields(old_struct, new_struct, path, old_path)
            case List(size=old_size), List(size=new_size) if new_size in (None, old_size):
                children = self._elements(stored, wanted, path, old_path)
            case Map(), Map():
                children = self._elements(stored, wanted, path, old_path)
            case _:
                raise SchemaError(
                    f"{path}: {_type_of(stored)} in the earlier version cannot be read as "
                    f"{_type_of(wanted)} exactly for every value; keep the type, widen it, "
                    "or give the new field another name"
                )
        return Match(wanted, stored, position, children)

    def _elements(
        self, stored: Field, wanted: Field, path: str, old_path: str
    ) -> tuple[Match, ...]:
        pairs = zip(stored.children, child_paths(wanted, path), strict=True)
        return tuple(
            self.match(old, new, position, new_path, old_path)
            for position, (old, (new, new_path)) in enumerate(pairs)
        )

    def _fields(
        self, stored: Struct, wanted: Struct, path: str, old_path: str
    ) -> tuple[Match, ...]:
        positions = {field.name: position for position, field in enumerate(stored.fields)}
        if self._renamed:
            positions = self._rename(positions, {f.name for f in wanted.fields}, path, old_path)
        matches = []
        for field in wanted.fields:
            inner = f"{path}.{field.name}"
            if (position := positions.get(field.name)) is not None:
                old = stored.fields[position]
                matches.append(self.match(old, field, position, inner, f"{old_path}.{old.name}"))
            elif field.nullable or field.default is not None:
                matches.append(Match(field, None))
            else:
                raise SchemaError(
                    f"{inner}: the earlier version lacks this field; give it a default, make it "
                    f"nullable, or pass renamed={{'old_name': {field.name!r}}}"
                )
        return tuple(matches)

    def _rename(
        self, positions: dict[str, int], wanted: set[str], path: str, old_path: str
    ) -> dict[str, int]:
        """The positions of one stored struct's fields, under their new names."""
        rules: dict[str, tuple[str, str]] = {}
        for old in positions:
            rule = self._by_path.get(f"{old_path}.{old}", old)
            if rule in self._renamed:
                new = self._renamed[rule]
                new = new if new in wanted else new.rpartition(".")[2]
                if new in wanted:
                    rules[old] = rule, new
        result = {old: position for old, position in positions.items() if old not in rules}
        taken: set[str] = set()
        for old, (rule, new) in rules.items():
            is_kept = rule == old and new in positions and new not in rules
            if is_kept and old in wanted:
                # Both names are in both versions, so the rule is about some other struct.
                result.setdefault(old, positions[old])
                continue
            if is_kept or new in taken:
                raise SchemaError(
                    f"{path}.{new}: {old!r} and another field of the earlier version would both "
                    f"supply it; rename only one, by its path, such as '{old_path}.{old}'"
                )
            result[new] = positions[old]
            taken.add(new)
            self.unused.pop(rule, None)
        return result


def _full_path(path: str) -> str:
    """`$.legs.qty` for `legs.qty` or `$.legs[].qty`."""
    return "$." + path.replace("[]", "").removeprefix("$.")


def _is_exact(stored: Scalar, new: Primitive) -> bool:
    """Whether every value of `stored` is a value of `new`."""
    old = stored.primitive
    if old == new or (old.kind, new.kind) == (Kind.FIXED_BINARY, Kind.BINARY):
        return True
    bounds: Collection[Any] = old.bounds if old.kind in INTEGRAL else ()
    if old.kind is Kind.INT and stored.closed:
        bounds = _known_values(stored)
    if old.kind is Kind.INT and new.kind is Kind.FLOAT:
        return all(abs(bound) <= 1 << SIGNIFICAND_BITS[new.width] for bound in bounds)
    if {old.kind, new.kind} <= {Kind.INT, Kind.DECIMAL}:
        least, greatest = new.bounds
        digits = min(new.scale - old.scale, new.precision + 20)
        return digits >= 0 and all(least <= bound * 10**digits <= greatest for bound in bounds)
    if old.kind is not new.kind or old.zoned != new.zoned:
        return False
    if old.kind is Kind.FLOAT:
        return old.width <= new.width
    if old.kind in TEMPORAL:
        factor, rest = divmod(old.tick, new.tick)
        least, greatest = new.bounds
        return not rest and all(least <= bound * factor <= greatest for bound in old.bounds)
    return False


def _require_known_values(old: Scalar, new: Scalar, path: str) -> None:
    if new.closed and (old.known is None or not _known_values(old) <= _known_values(new)):
        raise SchemaError(
            f"{path}: the earlier version may hold {describe(old)}, and this one only "
            f"{describe(new)}; keep every earlier value"
        )


def _known_values(scalar: Scalar) -> set[bytes] | set[int]:
    known, primitive = scalar.known or (), scalar.primitive
    if primitive.kind is Kind.INT:
        return {int.from_bytes(raw, "little", signed=primitive.signed) for raw in known}
    return set(known)


def _require_flags(old: Scalar, new: Scalar, path: str) -> None:
    if new.flags is not None and (old.flags is None or not set(old.flags) <= set(new.flags)):
        earlier = "any integer" if old.flags is None else f"the bits {shown(dict(old.flags))}"
        raise SchemaError(
            f"{path}: the earlier version may hold {earlier}, and this one only the bits "
            f"{shown(dict(new.flags))}; keep each bit's name and value"
        )


def _type_of(field: Field) -> str:
    match field.type:
        case Scalar(primitive):
            return describe_primitive(primitive)
        case List(size=size):
            return "a list" if size is None else f"a list of exactly {size}"
    return "a map" if isinstance(field.type, Map) else "a struct"
