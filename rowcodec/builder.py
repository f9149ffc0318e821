"""The builder: a codec's options, gathered one call at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args, overload

import attrs
import pyarrow as pa

from rowcodec.codec import Codec
from rowcodec.errors import SchemaError
from rowcodec.jit.cpython import require_supported_platform
from rowcodec.kernels.versions import Version
from rowcodec.layout.fory_hash import fory_hash
from rowcodec.layout.frames import HEADER_SIZE, Layout
from rowcodec.layout.rules import lay_out
from rowcodec.schema.converters import Conversion
from rowcodec.schema.evolution import resolve
from rowcodec.schema.fingerprint import fingerprint
from rowcodec.schema.fory import require_fory_types
from rowcodec.schema.from_arrow import root_from_arrow
from rowcodec.schema.from_python import root_from_annotation
from rowcodec.schema.tree import Field, LayoutName, Match, Struct, identity
from rowcodec.schema.wording import shown

T = TypeVar("T")
HeaderName = Literal["fingerprint", "fory", "none"]


class _Accepted(NamedTuple):
    earlier: Any
    renamed: dict[str, str]


@attrs.frozen(eq=False)
class Builder(Generic[T]):
    """The options of a codec. It is immutable: each call returns a new builder."""

    _source: Any
    _layout: LayoutName = "compact"
    _header: HeaderName = "fingerprint"
    _conversions: tuple[Conversion, ...] = ()
    _accepted: tuple[_Accepted, ...] = ()
    _fory: bool = False

    def layout(self, name: LayoutName) -> Builder[T]:
        """Choose "compact", the default, or "standard", which every Fory library reads."""
        return attrs.evolve(self, layout=_one_of(name, LayoutName, "layout"))

    def header(self, name: HeaderName) -> Builder[T]:
        """Choose what goes before each row: "fingerprint", the default, "fory" or "none".

        Only the fingerprint makes sure that a row of another schema is refused.
        """
        return attrs.evolve(self, header=_one_of(name, HeaderName, "header"))

    def convert(
        self,
        cls: Any,
        stored_as: Any,
        *,
        encode: Callable[[Any], Any],
        decode: Callable[[Any], Any],
    ) -> Builder[T]:
        """Store `cls`, wherever it occurs, as `stored_as`: an annotation or an Arrow type."""
        if not (callable(encode) and callable(decode)):
            raise SchemaError(f"the encode and decode of {shown(cls)} must both be functions")
        conversion = Conversion(cls, stored_as, encode, decode)
        return attrs.evolve(self, conversions=(*self._conversions, conversion))

    def accept(self, earlier: Any, renamed: Mapping[str, str] | None = None) -> Builder[T]:
        """Also read the rows of an earlier class, Arrow schema or codec.

        Fields match by name, at any depth. `renamed` maps old names to new ones.
        """
        accepted = _Accepted(earlier, dict(renamed or {}))
        return attrs.evolve(self, accepted=(*self._accepted, accepted))

    def fory(self) -> Builder[T]:
        """Write Apache Fory's header, and read a class as Fory does: fields in order of name."""
        return attrs.evolve(self, header="fory", fory=True)

    def build(self) -> Codec[T]:
        """The codec. Raises `SchemaError` for whatever it could not store and get back."""
        require_supported_platform()
        if self._conversions and isinstance(self._source, pa.Schema | pa.DataType):
            raise SchemaError("convert() applies to classes, and an Arrow schema names none")
        root = self._tree(self._source)
        layout = lay_out(root, self._layout)
        number = fingerprint(root, self._layout)
        current = Version(identity(root), layout, self._header_bytes(root, layout, number))
        versions = {current.header: current}
        for earlier, renamed in self._accepted:
            version = self._earlier_version(root, earlier, renamed)
            first = versions.setdefault(version.header, version)
            if first is not version and _sources(first.match) != _sources(version.match):
                raise SchemaError(
                    "two versions have one fingerprint but different renames, so their rows "
                    "cannot be told apart"
                )
        return Codec(self, root, self._layout, number, tuple(versions.values()))

    def _tree(self, source: Any) -> Field:
        if isinstance(source, pa.Table | pa.RecordBatch):
            raise SchemaError("$: expected a schema, got data; pass table.schema or fit(table)")
        if not isinstance(source, pa.Schema | pa.DataType):
            return root_from_annotation(source, self._conversions, self._fory)
        root = root_from_arrow(source)
        if self._fory:
            require_fory_types(root)
        return root

    def _header_bytes(self, root: Field, layout: Layout, number: int) -> bytes:
        if self._header == "fingerprint":
            return number.to_bytes(HEADER_SIZE, "little")
        if self._header == "fory" and isinstance(root.type, Struct):
            return fory_hash(root, layout).to_bytes(HEADER_SIZE, "little")
        return b""

    def _earlier_version(self, root: Field, earlier: Any, renamed: dict[str, str]) -> Version:
        writer = earlier._builder if isinstance(earlier, Codec) else self
        if {self._header, writer._header} != {"fingerprint"}:
            raise SchemaError(
                'accept() tells versions apart by their fingerprints; use header("fingerprint")'
            )
        stored = earlier._root if isinstance(earlier, Codec) else self._tree(earlier)
        header = fingerprint(stored, writer._layout).to_bytes(HEADER_SIZE, "little")
        return Version(resolve(stored, root, renamed), lay_out(stored, writer._layout), header)


def _sources(match: Match) -> object:
    return match.stored and (match.position, [_sources(child) for child in match.children])


def _one_of(name: Any, choices: Any, what: str) -> Any:
    if name not in get_args(choices):
        listed = ", ".join(f'"{choice}"' for choice in get_args(choices))
        raise SchemaError(f"expected a {what} out of {listed}, got {shown(name)}")
    return name


@overload
def builder(source: type[T]) -> Builder[T]: ...
@overload
def builder(source: Any) -> Builder[Any]: ...
def builder(source: Any) -> Builder[Any]:
    """Start a codec for a record class, `list[T]`, `dict[K, V]`, or an Arrow schema or type."""
    return Builder(source)
