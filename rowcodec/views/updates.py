"""Updating one fixed-width value in place."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import attrs

from rowcodec.drivers.decoder import RoundTrips, Scratch
from rowcodec.drivers.encoder import bind_writer
from rowcodec.errors import EncodeError
from rowcodec.jit.builtin import Binding, lazy_builtin
from rowcodec.kernels.objects import viewing
from rowcodec.kernels.objects.raw_view import member, memory_of
from rowcodec.layout.frames import RowFrame
from rowcodec.schema.primitives import VARIABLE
from rowcodec.schema.tree import Scalar, holder_of
from rowcodec.views.opening import ReadOnly
from rowcodec.views.spans import Cell, Elements

if TYPE_CHECKING:
    from rowcodec.views.nodes import ViewNode

_REMEDY = "decode the row, change it and encode it again"


def updater(node: ViewNode, child: int) -> Callable[..., None]:
    """A function of a view, a value and, unless it is a struct, an index that is within range.

    It gives the child with this number the bytes that a fresh encode would.
    """
    field, path, reason = node.field.children[child], node.paths[child], node.why_locked(child)
    is_fixed_scalar = isinstance(field.type, Scalar) and field.type.stored.kind not in VARIABLE
    if not reason and node.child_layout(child).width is None and not is_fixed_scalar:
        reason = "it is variable-width"

    def refuse(view: Any, *_: object) -> None:
        _require_writable(view, path)
        raise EncodeError(
            f"{path} cannot be updated in place: {reason or 'the row changed meanwhile'}; {_REMEDY}"
        )

    if reason:
        return refuse
    if (layout := node.child_layout(child)).width is None:
        scratch = Scratch(holder_of(attrs.evolve(field, name="")), node.layout_name, path)
        return partial(_overwrite_target, node, child, scratch)
    kernel: tuple[Any, ...]
    if isinstance(node.layout.frame, RowFrame):
        kernel = viewing.write_field, 4, bool(node.layout.frame.bitmap)
        words = node.slot_words(child)
    else:
        kernel, words = (viewing.write_element, 4, node.arrays, child), {}

    def bind() -> Binding:
        name = node.layout_name
        return bind_writer(field, layout, name, RoundTrips(name), path, kernel, refuse, **words)

    return lazy_builtin("update", "", bind, takes_many=True)  # type: ignore[no-any-return]


def _require_writable(view: Any, path: str) -> None:
    if not member(view, "writable"):
        raise ReadOnly(f"{path}: the view is read-only; make it with writable=True")


def _overwrite_target(
    node: ViewNode, child: int, scratch: Any, view: Any, value: object, index: int = 0
) -> None:
    """For a fixed-width scalar that is stored behind a pointer."""
    _require_writable(view, node.paths[child])
    new = Cell(memoryview(scratch.encode((value,))), scratch.layout.frame.slots[0])
    if isinstance(node.layout.frame, RowFrame):
        old = Cell(memory_of(view), node.layout.frame.slots[child])
    else:
        old = Elements.of(view).cell(index)
    if old.is_null and new.is_null:
        return
    if old.is_null or new.is_null or len(old.target) != len(new.target):
        raise EncodeError(
            f"{node.paths[child]} cannot be updated in place to or from None: it is stored after "
            f"the slots, so the row's size would change; {_REMEDY}"
        )
    source, target = new.target, old.target
    old.container[target.start : target.stop] = new.container[source.start : source.stop]
