"""The number that tells one schema's rows from another's.

Stored rows depend on every byte of the description, which docs/fingerprint.md specifies.
"""

from collections.abc import Iterator

import xxhash

from rowcodec.schema.primitives import TEMPORAL, Kind, Primitive
from rowcodec.schema.tree import Field, LayoutName, List, Map, Scalar, Struct

_VERSION = 1


def fingerprint(root: Field, layout: LayoutName) -> int:
    """The unsigned xxh3-64 of the canonical description."""
    return xxhash.xxh3_64_intdigest(description(root, layout))


def description(root: Field, layout: LayoutName) -> bytes:
    """Everything that gives a row's bytes their meaning, and nothing else."""
    words = ["rowcodec", str(_VERSION), layout]
    _describe(root, words)
    return " ".join(words).encode()


def _describe(field: Field, words: list[str]) -> None:
    words.append("optional" if field.nullable else "required")
    match field.type:
        case Scalar() as scalar:
            words.extend(_scalar_words(scalar))
        case Struct(fields):
            words.append(f"struct {len(fields)}")
            for child in fields:
                words.append(_name(child.name))
                _describe(child, words)
        case List(element, size):
            words.append("list" if size is None else f"fixed_list {size}")
            _describe(element, words)
        case Map(key, value):
            words.append("map")
            _describe(key, words)
            _describe(value, words)


def _scalar_words(scalar: Scalar) -> Iterator[str]:
    yield _primitive(scalar.primitive)
    if scalar.narrowed is not None:
        yield f"as {_primitive(scalar.narrowed)}"
    if scalar.known is not None:
        yield f"values {len(scalar.known)}"
        yield from (f"x{raw.hex()}" for raw in scalar.known)
    if scalar.flags is not None:
        yield f"flags {len(scalar.flags)}"
        yield from (f"{_name(name)} {bits}" for name, bits in sorted(scalar.flags))


def _primitive(primitive: Primitive) -> str:
    kind, width = primitive.kind, primitive.width
    if kind is Kind.INT:
        return f"{'int' if primitive.signed else 'uint'} {width}"
    if kind is Kind.DECIMAL:
        return f"decimal {width} {primitive.precision} {primitive.scale}"
    if kind in TEMPORAL:
        return f"{kind} {width} {primitive.tick}{' zoned' if primitive.zoned else ''}"
    return f"{kind} {width}"


def _name(name: str) -> str:
    return f"{len(name.encode())}:{name}"
