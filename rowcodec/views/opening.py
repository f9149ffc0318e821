"""The builtin that makes a view of a whole row."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from rowcodec.drivers.decoder import Decoder
from rowcodec.drivers.encoder import can_overwrite
from rowcodec.errors import EncodeError
from rowcodec.jit.builtin import Binding, lazy_builtin
from rowcodec.kernels.faults import NotABuffer
from rowcodec.schema.wording import shown

_DOC = """view($self, buffer, writable=False)
--

Lazy access to a row's fields. The view keeps the buffer alive, and copies nothing."""


def viewer(decoder: Decoder, remake: Callable[[], object] | None = None) -> Any:
    """`view(buffer, writable=False)` for the rows that `decoder` reads."""

    def bind(writable: bool) -> Binding:
        # The classes of views have native slots, which are compiled when this is imported.
        from rowcodec.views.nodes import bind_root

        return bind_root(decoder, writable, view)

    def view(buffer: Any, writable: bool = False) -> Any:
        if not writable:
            return read_only(buffer)
        try:
            target = memoryview(buffer)
        except (TypeError, ValueError) as error:
            raise NotABuffer(f"expected a row as a writable buffer: {error}") from None
        with target:
            if not can_overwrite(target):
                raise ReadOnly(
                    f"writable=True needs a buffer such as a bytearray, got {shown(buffer)}"
                )
            return read_write(target)

    read_only = lazy_builtin("view", _DOC, partial(bind, False), remake, takes_many=True)
    read_write = lazy_builtin("view", _DOC, partial(bind, True), takes_many=True)
    return read_only


class ReadOnly(EncodeError, TypeError):
    """An update through a view, or of a buffer, that is read-only."""
