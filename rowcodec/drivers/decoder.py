"""Everything that reads rows, of one or more stored versions, as one wanted type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import attrs
import numpy as np
import pyarrow as pa

from rowcodec.drivers.arrow_decoder import ArrowDecoder
from rowcodec.drivers.encoder import ObjectEncoder, Remake
from rowcodec.errors import BadOption, DecodeError, SchemaError
from rowcodec.jit.builtin import Binding, lazy_builtin
from rowcodec.jit.engine import compiled
from rowcodec.kernels.faults import Reporter
from rowcodec.kernels.gather import buffers_of, is_arrow, rows_of
from rowcodec.kernels.objects import decoding
from rowcodec.kernels.objects.running import binding
from rowcodec.kernels.objects.tables import add_known_objects, sink_table
from rowcodec.kernels.plan import nodes_of
from rowcodec.kernels.rows import Rows
from rowcodec.kernels.versions import Version, VersionTable
from rowcodec.layout.rules import lay_out
from rowcodec.schema.selection import (
    Selector,
    columns_root,
    select,
    select_columns,
    selected_field,
    with_constants,
)
from rowcodec.schema.tree import Field, LayoutName, Match, Struct, as_nullable, holder_of, identity
from rowcodec.schema.wording import shown

Missing = Literal["error", "null"]

_SELECTIONS_KEPT = 256
_DECODE_DOC = """decode($self, buffer, /)
--

The value of the row at the start of any contiguous buffer."""


class Decoder:
    def __init__(
        self,
        wanted: Field,
        versions: Sequence[Version],
        layout_name: LayoutName,
        remake: Remake = lambda name: None,
        root_path: str = "$",
    ) -> None:
        self.wanted, self.versions, self.layout_name = wanted, versions, layout_name
        self._selector = Selector(wanted)
        self._arrow: dict[tuple[object, ...], ArrowDecoder] = {}
        self._getters: dict[str, Callable[[Any], Any]] = {}
        bind = partial(_bind, wanted, versions, layout_name, root_path)
        self.decode = lazy_builtin(
            "decode", _DECODE_DOC, partial(bind, decoding.decode), remake("decode")
        )
        self._decode_buffers = lazy_builtin(
            "decode_many", "", partial(bind, decoding.decode_buffers)
        )
        self._decode_ranges = lazy_builtin("decode_many", "", partial(bind, decoding.decode_ranges))

    def decode_many(self, rows: Any) -> list[Any]:
        """`rows` is an Arrow binary array, an iterable of buffers, or `Rows`."""
        if type(rows) is list:
            return self._decode_buffers(tuple(rows))  # type: ignore[no-any-return]
        if not isinstance(rows, Rows) and not is_arrow(rows):
            return self._decode_buffers(tuple(buffers_of(rows)))  # type: ignore[no-any-return]
        values: list[Any] = []
        for part in [rows] if isinstance(rows, Rows) else rows_of(rows):
            values += self._decode_ranges(np.array(part.words(len(self.versions)), np.int64))
        return values

    def getter(self, path: str, remake: Callable[[], object] | None = None) -> Callable[[Any], Any]:
        route = self._selector.route(path)
        if path not in self._getters:
            field = selected_field(self.wanted, route)
            versions = self._rematched(lambda match: select(match, route, field, self._encode))
            bind = partial(_bind, field, versions, self.layout_name, f"$.{path}", decoding.decode)
            doc = f"get($self, buffer, /)\n--\n\nThe field {path!r} of a row."
            _remember(self._getters, path, getter := lazy_builtin("get", doc, bind, remake))
            return getter  # type: ignore[no-any-return]
        return self._getters[path]

    def arrow(
        self, columns: Sequence[str] | None = None, missing: Missing = "error"
    ) -> ArrowDecoder:
        """The reader of these columns. Asking again costs nothing for each field of the schema."""
        if isinstance(columns, str):
            raise SchemaError(f"expected a list of columns, got the string {shown(columns)}")
        paths = None if columns is None else tuple(columns)
        decoder = self._arrow.get((paths, missing))
        if decoder is None:
            _remember(self._arrow, (paths, missing), decoder := self._new_arrow(paths, missing))
        return decoder

    def to_batches(self, rows: Rows, columns: Sequence[str] | None = None) -> list[pa.RecordBatch]:
        """Decode on this thread, with the GIL released."""
        return self.arrow(columns).to_batches(rows)

    def _new_arrow(self, paths: tuple[str, ...] | None, missing: Missing) -> ArrowDecoder:
        if missing not in ("error", "null"):
            raise BadOption(f'expected missing to be "error" or "null", got {shown(missing)}')
        root, routes, share = self.wanted, None, 1.0
        if paths is not None:
            if not isinstance(root.type, Struct):
                raise SchemaError("only a struct has columns; a list or a map is decoded whole")
            routes = [self._selector.route(path) for path in paths]
            root, share = columns_root(root, paths, routes), len(paths) / (len(root.children) or 1)
        if missing == "null" and isinstance(root.type, Struct):
            columns = holder_of(*map(as_nullable, root.children))
            root = attrs.evolve(
                columns, arrow=columns.arrow.with_metadata(root.arrow.metadata or {})
            )
        elif missing == "null":
            root = as_nullable(root)

        def rematch(match: Match) -> Match:
            if routes is not None:
                match = select_columns(match, routes, root, self._encode)
            return with_constants(match, self._encode)

        return ArrowDecoder(
            root, self._rematched(rematch), self.layout_name, missing == "null", share
        )

    def _rematched(self, rematch: Callable[[Match], Match]) -> list[Version]:
        return [attrs.evolve(version, match=rematch(version.match)) for version in self.versions]

    def _encode(self, root: Field, value: object) -> bytes:
        return Scratch(root, self.layout_name).encode(value)


def _remember(cache: dict[Any, Any], key: object, value: object) -> None:
    if len(cache) >= _SELECTIONS_KEPT:
        cache.clear()
    cache[key] = value


def _bind(
    wanted: Field, versions: Sequence[Version], layout_name: LayoutName, root_path: str, body: Any
) -> Binding:
    nodes = nodes_of(wanted)
    table = sink_table(nodes)
    plans = [version.plan(layout_name, table.forms) for version in versions]
    stored = VersionTable(versions, plans)
    for plan, entries in zip(plans, stored.stored, strict=True):
        add_known_objects(entries, plan, nodes)
    reporter = Reporter(DecodeError, nodes, root_path, stored.headers)
    code = compiled(body, 2, stored.cases)
    return binding(code, reporter, (table, stored), nodes=table.address, stored=stored.address)


class Scratch:
    """Rows with no header, for the values that rowcodec itself has to store."""

    def __init__(self, root: Field, layout_name: LayoutName, root_path: str = "$") -> None:
        self.layout = lay_out(root, layout_name)
        encoder = ObjectEncoder(
            root, self.layout, layout_name, b"", RoundTrips(layout_name), root_path=root_path
        )
        self.encode: Callable[[Any], bytes] = encoder.encode
        self.decode = Decoder(root, [Version(identity(root), self.layout)], layout_name).decode


class RoundTrips:
    """Stores and decodes single values, to find the keys and set elements that collide."""

    def __init__(self, layout_name: LayoutName) -> None:
        self._layout_name = layout_name
        self._codecs: dict[Field, Scratch] = {}

    def __call__(self, field: Field, value: object) -> tuple[bytes, Any]:
        if field not in self._codecs:
            self._codecs[field] = Scratch(holder_of(field), self._layout_name)
        codec = self._codecs[field]
        row = codec.encode((value,))
        return row, codec.decode(row)[0]
