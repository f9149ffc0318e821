"""Updating one fixed-width value in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rowcodec.errors import EncodeError
from rowcodec.kernels.objects.raw_view import member, node_of
from rowcodec.schema.primitives import VARIABLE
from rowcodec.schema.tree import Scalar
from rowcodec.views.opening import ReadOnly
from rowcodec.views.spans import Cell

_REMEDY = "decode the row, change it and encode it again"


def assign(view: Any, child: int, find_cell: Callable[[], Cell], value: object) -> None:
    """Give the view's child with this index the bytes that a fresh encode would."""
    node = node_of(view)
    path, kind = node.paths[child], node.field.children[child].type
    if not member(view, "writable"):
        raise ReadOnly(f"{path}: the view is read-only; make it with writable=True")
    if reason := node.why_locked(child):
        raise EncodeError(f"{path} cannot be updated in place: {reason}; {_REMEDY}")
    width = node.child_layout(child).width
    if width is None and (not isinstance(kind, Scalar) or kind.stored.kind in VARIABLE):
        raise EncodeError(f"{path} cannot be updated in place: it is variable-width; {_REMEDY}")

    writer = node.writers[child]
    new = Cell(memoryview(writer.encode((value,))), writer.layout.frame.slots[0])
    old = find_cell()
    if width is not None:
        old.inline[:] = bytes(new.inline[:width]).ljust(old.slot.width, b"\0")
        old.set_null(new.is_null)
    elif not (old.is_null and new.is_null):
        if old.is_null or new.is_null or len(old.target) != len(new.target):
            raise EncodeError(
                f"{path} cannot be updated in place to or from None: it is stored after the "
                f"slots, so the row's size would change; {_REMEDY}"
            )
        source, target = new.target, old.target
        old.container[target.start : target.stop] = new.container[source.start : source.stop]
