"""Everything that writes rows of one schema."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from rowcodec.errors import EncodeError
from rowcodec.jit.builtin import Binding, lazy_builtin
from rowcodec.jit.engine import compiled
from rowcodec.jit.records import address_of
from rowcodec.kernels.dictionary import stored_table
from rowcodec.kernels.faults import Reporter
from rowcodec.kernels.objects import encoding
from rowcodec.kernels.objects.adapters import RoundTrip
from rowcodec.kernels.objects.running import binding
from rowcodec.kernels.objects.tables import source_table
from rowcodec.kernels.plan import Plan, nodes_of
from rowcodec.layout.frames import Layout, bitmap_size
from rowcodec.schema.tree import Field, LayoutName, identity
from rowcodec.schema.wording import shown

ROW_TYPE = pa.large_binary()
_FIRST_CHUNK, _LARGEST_CHUNK = 4096, 65_536

ENCODE_DOC = """encode($self, value, /)
--

The value as one row of bytes."""
ENCODE_INTO_DOC = """encode_into($self, value, buffer, offset=0)
--

Write the value's row into a writable buffer, and return its size.

On any error the buffer is unchanged."""

Remake = Callable[[str], Callable[[], object] | None]
"""Given a builtin's name, a picklable function that makes the builtin again."""


class ObjectEncoder:
    def __init__(
        self,
        root: Field,
        layout: Layout,
        layout_name: LayoutName,
        header: bytes,
        round_trip: RoundTrip,
        remake: Remake = lambda name: None,
        root_path: str = "$",
    ) -> None:
        def binder(body: Any, arity: int, slow_call: object = None) -> Callable[[], Binding]:
            place = root, layout, layout_name, round_trip, root_path
            word = int.from_bytes(header, "little", signed=True)
            return partial(bind_writer, *place, (body, arity, bool(header)), slow_call, header=word)

        self.encode = lazy_builtin(
            "encode", ENCODE_DOC, binder(encoding.encode, 2), remake("encode")
        )
        self._encode_chunk = lazy_builtin("encode_many", "", binder(encoding.encode_many, 2))
        self.encode_into = lazy_builtin(
            "encode_into",
            ENCODE_INTO_DOC,
            binder(encoding.encode_into, 4, self._encode_into_slowly),
            remake("encode_into"),
            takes_many=True,
        )

    def _encode_into_slowly(self, value: object, buffer: Any, offset: int = 0) -> int:
        try:
            target, offset = memoryview(buffer), int(operator.index(offset))
        except (TypeError, ValueError) as error:
            raise EncodeError(
                f"expected a writable buffer and an integer offset: {error}"
            ) from None
        with target:
            if not can_overwrite(target):
                raise EncodeError(f"expected a writable, contiguous buffer, got {shown(buffer)}")
            if not 0 <= offset <= target.nbytes:
                raise EncodeError(f"expected an offset from 0 to {target.nbytes}, got {offset}")
            with target.cast("B") if target.nbytes else memoryview(bytearray()) as flat:
                return self.encode_into(value, flat, offset)  # type: ignore[no-any-return]

    def encode_many(self, values: Iterable[Any]) -> pa.ChunkedArray:
        try:
            iterator = iter(values)
        except TypeError:
            raise EncodeError(f"expected an iterable of values, got {shown(values)}") from None
        chunks: list[pa.Array] = []
        done, room = 0, min(operator.length_hint(iterator, _FIRST_CHUNK) + 1, _LARGEST_CHUNK)
        while True:
            ends, present = np.zeros(room + 1, np.int64), np.full(bitmap_size(room), 0xFF, np.uint8)
            data = self._encode_chunk((iterator, ends, present, done))
            count, ends[0] = int(ends[0]), 0
            if count:
                buffers = [pa.py_buffer(present), pa.py_buffer(ends), pa.py_buffer(data)]
                chunks.append(pa.Array.from_buffers(ROW_TYPE, count, buffers))
            if count < room:
                return pa.chunked_array(chunks, ROW_TYPE)
            done, room = done + count, _LARGEST_CHUNK


def can_overwrite(target: memoryview) -> bool:
    # Field names stand between colons. Elsewhere, an "O" stands for references to objects.
    holds_objects = "O" in "".join(target.format.split(":")[::2])
    return target.c_contiguous and not target.readonly and not holds_objects


def bind_writer(
    root: Field,
    layout: Layout,
    layout_name: LayoutName,
    round_trip: RoundTrip,
    root_path: str,
    kernel: tuple[Any, ...],
    slow_call: object = None,
    **words: int,
) -> Binding:
    """`kernel` holds the arguments of `compiled`, up to the plan."""
    nodes = nodes_of(root)
    table = source_table(nodes, round_trip)
    plan = Plan.of(identity(root), layout, layout_name, table.forms)
    stored = stored_table(plan, searchable=True)
    return binding(
        compiled(*kernel, plan.root),
        Reporter(EncodeError, nodes, root_path),
        (table, stored, slow_call),
        nodes=table.address,
        stored=address_of(stored.table),
        slow_call=id(slow_call),
        **words,
    )
