"""A view's repr."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any

from rowcodec.errors import DecodeError
from rowcodec.kernels.objects.raw_view import is_view, node_of
from rowcodec.schema.tree import Map, Struct

_MOST_BYTES = 256
_MOST_ELEMENTS = 100
_MOST_VALUES = 5000


class Display:
    """Shows a bounded number of values, however many a row holds or claims to hold."""

    def __init__(self) -> None:
        self._values_left = _MOST_VALUES

    def show(self, value: Any) -> str:
        # Pointers may overlap, so a long value counts as many.
        self._values_left -= 1 + (len(value) // _MOST_BYTES if isinstance(value, str) else 0)
        if isinstance(value, bytes):
            more = f"... ({len(value)} bytes)" if len(value) > _MOST_BYTES else ""
            return f"0x{value[:_MOST_BYTES].hex()}{more}"
        if not is_view(value):
            return repr(value)
        try:
            return self._nested(value)
        except DecodeError as error:
            return f"<damaged: {error}>"

    def _nested(self, view: Any) -> str:
        node = node_of(view)
        kind = node.field.type
        if isinstance(kind, Struct):
            name = "" if kind.cls in (dict, tuple) else kind.cls.__name__
            fields = (f"{field}={self.show(view[field])}" for field in node.positions)
            return f"{name}View({self._joined(fields, len(kind.fields), len(kind.fields))})"
        if isinstance(kind, Map):
            keys, values = node.elements
            indices = range(len(view))
            pairs = (f"{self.show(keys(view, i))}: {self.show(values(view, i))}" for i in indices)
            return f"{{{self._joined(pairs, len(view))}}}"
        return f"[{self._joined(map(self.show, view), len(view))}]"

    def _joined(self, texts: Iterable[str], count: int, most: int = _MOST_ELEMENTS) -> str:
        shown = []
        for text in islice(texts, most if self._values_left > 0 else 0):
            shown.append(text)
            if self._values_left <= 0:
                break
        if count > len(shown):
            shown.append(f"... {count - len(shown)} more")
        return ", ".join(shown)
