"""Storage hints, and how they are written in Arrow field metadata (see docs/types.md)."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import pyarrow as pa

from rowcodec.errors import Refusal, SchemaError
from rowcodec.schema.arrow_types import (
    child_fields,
    plain_type,
    type_name,
    value_type,
    with_children,
)
from rowcodec.schema.primitives import INTEGRAL, Kind, Primitive, primitive_of
from rowcodec.schema.tree import Scalar
from rowcodec.schema.values import packer
from rowcodec.schema.wording import describe_primitive, shown

STORED_AS = b"rowcodec.stored_as"
VALUES = b"rowcodec.values"
FLAGS = b"rowcodec.flags"
_KEYS = frozenset({STORED_AS, VALUES, FLAGS})

NUMBERS = {
    **{f"int{8 * width}": Primitive(Kind.INT, width) for width in (1, 2, 4, 8)},
    **{f"uint{8 * width}": Primitive(Kind.INT, width, signed=False) for width in (1, 2, 4, 8)},
    **{f"float{8 * width}": Primitive(Kind.FLOAT, width) for width in (2, 4, 8)},
}
INTEGERS = sorted((p for p in NUMBERS.values() if p.kind is Kind.INT), key=lambda p: p.width)
BYTE_CODES = 256
"""The most values in a dictionary that rowcodec chooses by itself."""


@attrs.frozen(eq=False)
class HintedType:
    """For `Annotated`, which is cached by equality; and Arrow's fields are equal despite hints."""

    field: pa.Field


def hint(
    field: pa.Field | pa.DataType,
    *,
    stored_as: pa.DataType | None = None,
    values: Sequence[Any] | None = None,
) -> Any:
    """Return `field` with a storage hint in place of any that it had.

    A hint changes how a value is stored, never what comes back. Encoding a value that lies outside
    it is an `EncodeError`.

    Args:
        field: A field of a scalar type. Give the type alone to get a hint for `Annotated`.
        stored_as: An integer type that holds every value (or its count of time units, or its
            unscaled digits), or a narrower float type for a float field.
        values: Every value but null that the field may hold. A row stores a position among them.
    """
    if isinstance(field, pa.DataType):
        named = pa.field("value", field)
        is_hinted_inside = stored_as is None and values is None
        return HintedType(
            named if is_hinted_inside else hint(named, stored_as=stored_as, values=values)
        )
    if not isinstance(field, pa.Field):
        raise SchemaError(f"hint() expected an Arrow field or type, got {shown(field)}")
    path = f"$.{field.name}"
    primitive = primitive_of(plain_type(field.type))
    if primitive is None:
        raise nested_hint_error(path)
    scalar = Scalar(primitive)
    try:
        narrowed = None if stored_as is None else _number_of(stored_as)
        known = None if values is None else _packed(values, scalar)
    except Refusal as refusal:
        raise SchemaError(f"{path}: bad hint: {refusal}") from None
    flags = read_hints(scalar, field.metadata or {}, path).flags
    hinted = with_hints(field, Scalar(primitive, narrowed, known, flags=flags))
    read_hints(scalar, hinted.metadata or {}, path)
    return hinted


def _number_of(arrow: pa.DataType) -> Primitive:
    primitive = primitive_of(arrow) if isinstance(arrow, pa.DataType) else None
    if primitive is None or primitive not in NUMBERS.values():
        came = type_name(arrow) if isinstance(arrow, pa.DataType) else shown(arrow)
        raise Refusal(f"expected an Arrow integer or float type as stored_as, got {came}")
    return primitive


def _packed(values: Iterable[Any], scalar: Scalar) -> tuple[bytes, ...]:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = values.to_pylist()
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise Refusal(f"expected a list of values in a fixed order, got {shown(values)}")
    pack = packer(scalar)
    packed = (pack(value) for value in values if value is not None)
    return tuple(raw for raw in packed if raw is not None)


def nested_hint_error(path: str) -> SchemaError:
    return SchemaError(f"{path}: only scalars take hints; put the hint on the field inside")


def has_hints_inside(arrow: pa.DataType) -> bool:
    children = child_fields(plain_type(arrow))
    return any(has_hints(child) or has_hints_inside(child.type) for child in children)


def has_hints(field: pa.Field) -> bool:
    return not _KEYS.isdisjoint(field.metadata or ())


def with_hints(field: pa.Field, scalar: Scalar) -> pa.Field:
    """`field` with the hints of `scalar` and no others."""
    metadata = _other_metadata(field)
    if scalar.narrowed is not None:
        metadata[STORED_AS] = describe_primitive(scalar.narrowed).encode()
    if scalar.known is not None:
        metadata[VALUES] = _json([_spell(raw, scalar.primitive) for raw in scalar.known])
    if scalar.flags is not None:
        metadata[FLAGS] = _json(dict(scalar.flags))
    return field.with_metadata(metadata) if metadata else field.remove_metadata()


def without_hints(field: pa.Field) -> pa.Field:
    """`field` with no hints at any depth. Other metadata stays."""
    children = child_fields(value_type(field.type))
    bare = [without_hints(child) for child in children]
    if any(new is not old for new, old in zip(bare, children, strict=True)):
        field = field.with_type(with_children(field.type, bare))
    if not has_hints(field):
        return field
    return pa.field(field.name, field.type, field.nullable, _other_metadata(field) or None)


def _other_metadata(field: pa.Field) -> dict[bytes, bytes]:
    return {key: value for key, value in (field.metadata or {}).items() if key not in _KEYS}


def read_hints(scalar: Scalar, metadata: dict[bytes, bytes], path: str) -> Scalar:
    """`scalar` with the hints that a field's metadata holds."""
    if _KEYS.isdisjoint(metadata):
        return scalar
    primitive = scalar.primitive
    try:
        if STORED_AS in metadata and VALUES in metadata:
            raise ValueError("a field takes either stored_as or values")
        return attrs.evolve(
            scalar,
            narrowed=_narrowed(metadata[STORED_AS], primitive) if STORED_AS in metadata else None,
            known=_known(metadata[VALUES], primitive) if VALUES in metadata else None,
            flags=_flags(metadata[FLAGS], primitive) if FLAGS in metadata else None,
        )
    except (ValueError, RecursionError) as error:
        raise SchemaError(
            f"{path}: bad hint: {error}; write hints with rowcodec.fit or rowcodec.hint"
        ) from None


def _narrowed(text: bytes, primitive: Primitive) -> Primitive | None:
    narrowed = NUMBERS.get(text.decode())
    if narrowed is None:
        raise ValueError(f"expected one of {', '.join(NUMBERS)}, got {shown(text)}")
    if narrowed == primitive:
        return None
    if narrowed.kind is Kind.INT:
        allowed = primitive.is_number and primitive.kind is not Kind.BOOL
    else:
        allowed = primitive.kind is Kind.FLOAT and narrowed.width < primitive.width
    if not allowed:
        raise ValueError(f"{describe_primitive(primitive)} cannot be stored as {text.decode()}")
    return narrowed


def _known(text: bytes, primitive: Primitive) -> tuple[bytes, ...]:
    items = json.loads(text)
    if not isinstance(items, list) or not items:
        raise ValueError(f"expected a list of at least one value, got {shown(items)}")
    known = tuple(_parse(item, primitive) for item in items)
    if len(set(known)) < len(known):
        raise ValueError("a value is listed twice")
    return known


def _flags(text: bytes, primitive: Primitive) -> tuple[tuple[str, int], ...]:
    bits = json.loads(text)
    if primitive.kind is not Kind.INT or not isinstance(bits, dict):
        raise ValueError(f"expected the names and bits of an integer field, got {shown(bits)}")
    for name, value in bits.items():
        name.encode()
        _parse(value, primitive)
    return tuple(sorted(bits.items()))


def _spell(raw: bytes, primitive: Primitive) -> str | int:
    if primitive.kind in INTEGRAL:
        return int.from_bytes(raw, "little", signed=primitive.signed)
    return raw.decode() if primitive.kind is Kind.STRING else raw.hex()


def _parse(item: object, primitive: Primitive) -> bytes:
    if primitive.kind in INTEGRAL:
        least, greatest = primitive.bounds
        if type(item) is int and least <= item <= greatest:
            return item.to_bytes(primitive.width, "little", signed=primitive.signed)
    elif isinstance(item, str) and primitive.kind is not Kind.NULL:
        if primitive.kind is Kind.STRING:
            return item.encode()
        raw = bytes.fromhex(item)
        if primitive.kind is Kind.BINARY or len(raw) == primitive.width:
            return raw
    raise ValueError(f"{shown(item)} is not a value of {describe_primitive(primitive)}")


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
