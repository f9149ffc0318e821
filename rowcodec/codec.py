"""The codec: every way to write and read the rows of one schema."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Protocol, TypeVar

import pyarrow as pa

from rowcodec.drivers.arrow_encoder import ArrowEncoder
from rowcodec.drivers.decoder import Decoder, Missing, RoundTrips
from rowcodec.drivers.encoder import ObjectEncoder
from rowcodec.kernels.gather import rows_of
from rowcodec.kernels.versions import Version
from rowcodec.layout.explain import explain_changes, explain_layout
from rowcodec.schema.from_arrow import schema_of
from rowcodec.schema.tree import Field, LayoutName
from rowcodec.views.opening import viewer

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from rowcodec.builder import Builder

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)


class _EncodeInto(Protocol[T_contra]):
    def __call__(self, value: T_contra, buffer: Any, offset: int = 0) -> int: ...


class _View(Protocol):
    def __call__(self, buffer: Any, writable: bool = False) -> Any: ...


class Codec(Generic[T]):
    """Writes and reads the rows of one schema. Make one with `rowcodec.builder(...).build()`.

    A codec is immutable, thread-safe, re-entrant and picklable. Each of its functions is compiled
    on its first call.
    """

    encode: Callable[[T], bytes]
    """`encode(value)`: the value as one row of bytes."""
    decode: Callable[[Any], T]
    """`decode(buffer)`: the value of the row at the start of any contiguous buffer."""
    encode_into: _EncodeInto[T]
    """`encode_into(value, buffer, offset=0)`: write the row into a buffer, and return its size.

    On any error the buffer is unchanged.
    """
    view: _View
    """`view(buffer, writable=False)`: lazy access to a row's fields, with no decoding up front."""
    fingerprint: int
    """A 64-bit hash of all that gives the bytes their meaning. It is the default header."""
    _builder: Builder[T]
    _root: Field
    _encoder: ObjectEncoder
    _decoder: Decoder
    _arrow_encoder: ArrowEncoder | None

    # Slots hand the caller each builtin with the least delay.
    __slots__ = (
        "__weakref__",
        "_arrow_encoder",
        "_builder",
        "_decoder",
        "_encoder",
        "_root",
        "decode",
        "encode",
        "encode_into",
        "fingerprint",
        "view",
    )

    def __init__(
        self,
        builder: Builder[T],
        root: Field,
        layout_name: LayoutName,
        fingerprint: int,
        versions: tuple[Version, ...],
    ) -> None:
        def remake(name: str) -> Callable[[], object]:
            return partial(_attribute_of_codec, builder, name)

        current = versions[0]
        encoder = ObjectEncoder(
            root, current.layout, layout_name, current.header, RoundTrips(layout_name), remake
        )
        decoder = Decoder(root, versions, layout_name, remake)
        assign = partial(object.__setattr__, self)
        assign("encode", encoder.encode)
        assign("encode_into", encoder.encode_into)
        assign("decode", decoder.decode)
        assign("view", viewer(decoder, remake("view")))
        assign("fingerprint", fingerprint)
        assign("_builder", builder)
        assign("_root", root)
        assign("_encoder", encoder)
        assign("_decoder", decoder)
        assign("_arrow_encoder", None)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a codec is immutable; build another")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return self._builder.build, ()

    def __repr__(self) -> str:
        return f"<rowcodec.Codec {self._decoder.layout_name} {self.fingerprint:#018x}>"

    @property
    def schema(self) -> pa.Schema | pa.DataType:
        """The Arrow schema, with all that the fingerprint covers; a type for a list or a map.

        Store it beside the rows: `builder(codec.schema).build()` reads and writes the same bytes.
        It takes a set for a list, and so keeps the order that it is given.
        """
        return schema_of(self._root)

    def encode_many(self, values: Iterable[T | None]) -> pa.ChunkedArray:
        """The values as a large_binary array of rows. None is a missing row."""
        return self._encoder.encode_many(values)

    def decode_many(self, rows: Any) -> list[T]:
        """The values of an Arrow binary array or an iterable of buffers. A missing row is None."""
        return self._decoder.decode_many(rows)

    def encode_arrow(self, data: Any, *, threads: int | None = None) -> pa.ChunkedArray:
        """A large_binary array of rows, from a table, a batch or any `__arrow_c_stream__`.

        Columns match by name. `threads` defaults to pyarrow's CPU count.
        """
        encoder = self._arrow_encoder
        if encoder is None:
            current, layout_name = self._decoder.versions[0], self._decoder.layout_name
            encoder = ArrowEncoder(self._root, current.layout, layout_name, current.header)
            object.__setattr__(self, "_arrow_encoder", encoder)
        return encoder.encode(data, threads)

    def decode_arrow(
        self,
        rows: Any,
        columns: Sequence[str] | None = None,
        *,
        missing: Missing = "error",
        threads: int | None = None,
    ) -> pa.Table:
        """A table from an Arrow binary array or an iterable of buffers.

        `columns` holds names or dotted paths, and only those fields are read. A missing row (None)
        is an error, or with `missing="null"` a row of nulls, which makes every column nullable.
        """
        return self._decoder.arrow(columns, missing).to_table(rows_of(rows), threads)

    def encode_numpy(self, array: NDArray[Any], *, threads: int | None = None) -> pa.ChunkedArray:
        """A large_binary array of rows, from a structured array. Fields match by name."""
        from rowcodec.numpy_bridge import encode_numpy

        return encode_numpy(self, array, threads=threads)

    def decode_numpy(
        self,
        rows: Any,
        columns: Sequence[str] | None = None,
        *,
        fill: Any = None,
        missing: Missing = "error",
        threads: int | None = None,
    ) -> NDArray[Any]:
        """A structured array. Nothing is copied where the rows are fixed-size and contiguous.

        A null is an error unless `fill` says what to put in its place: one value, a dict of values
        by path, or `numpy.ma.masked`.
        """
        from rowcodec.numpy_bridge import decode_numpy

        return decode_numpy(self, rows, columns, fill=fill, missing=missing, threads=threads)

    def getter(self, path: str) -> Callable[[Any], Any]:
        """A function from a row's bytes to the one field at a dotted path.

        It gives None if a struct on the way is null, and a list if the path goes through one.
        """
        return self._decoder.getter(path, partial(_getter_of_codec, self._builder, path))

    def explain(self) -> str:
        """Each field's offset, width and null bit, and what each accepted version changes."""
        current, *earlier = self._decoder.versions
        header = f"the header {current.header.hex(' ')}" if current.header else "no header"
        lines = [f"{self._decoder.layout_name} layout, after {header}", ""]
        lines += explain_layout(self._root, current.layout)
        for version in earlier:
            lines += ["", f"accepts the header {version.header.hex(' ')}"]
            lines += explain_changes(version.match)
        return "\n".join(lines)


def _attribute_of_codec(builder: Builder[Any], name: str) -> object:
    return getattr(builder.build(), name)


def _getter_of_codec(builder: Builder[Any], path: str) -> object:
    return builder.build().getter(path)
