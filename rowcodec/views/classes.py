"""The views of structs, lists and maps."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from itertools import repeat
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from rowcodec.errors import DecodeError, EncodeError
from rowcodec.kernels.objects.raw_view import (
    materialize,
    memory_of,
    new_struct_view_type,
    node_of,
    view_base,
)
from rowcodec.schema.numpy_types import number_dtype
from rowcodec.schema.primitives import Kind
from rowcodec.schema.snapshot import field_names
from rowcodec.schema.tree import Scalar
from rowcodec.views.display import Display
from rowcodec.views.spans import Elements, stored_size

if TYPE_CHECKING:

    class View: ...

else:
    View = view_base()


def _same(first: Any, second: Any) -> bool:
    """Equality by value, also for arrays and for records that compare by identity."""
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    if type(first) is type(second) and (names := field_names(type(first))):
        return all(_same(getattr(first, name), getattr(second, name)) for name in names)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    return bool(first == second)


class _Common:
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return _same(materialize(self), materialize(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return Display().show(self)

    def __bytes__(self) -> bytes:
        """A nested value's own bytes; for a whole row, the row with its header."""
        header_size = node_of(self).header_size
        if header_size is None:
            return bytes(memory_of(self))
        return bytes(memory_of(self, header_size)[: header_size + stored_size(self)])

    def __reduce__(self) -> NoReturn:
        raise TypeError("a view cannot be pickled or copied; use rowcodec.materialize or bytes")

    def __delitem__(self, key: object) -> None:
        raise EncodeError(f"{node_of(self).path}: nothing can be removed in place")


class _StructMethods:
    def __dir__(self) -> list[str]:
        return list(node_of(self).positions)

    def __contains__(self, name: object) -> bool:
        return name in node_of(self).positions

    def __setitem__(self, name: str, value: object) -> None:
        if name not in self:
            raise KeyError(name)
        setattr(self, name, value)


# A subclass written in Python would take twice as long to make and free.
StructView = new_struct_view_type()
for _methods in _Common, _StructMethods:
    for _name, _method in vars(_methods).items():
        if callable(_method) or _name == "__hash__":
            setattr(StructView, _name, _method)


class ListView(_Common, View, Sequence[Any]):
    __slots__ = ()

    def __len__(self) -> int:
        return node_of(self).length(self)  # type: ignore[no-any-return]

    def __getitem__(self, index: Any) -> Any:
        return node_of(self).elements[0](self, index)

    def __iter__(self) -> Iterator[Any]:
        return _each(self, 0)

    def __setitem__(self, index: int, value: object) -> None:
        if isinstance(index, slice):
            raise EncodeError(f"{node_of(self).path}: update a list in place one element at a time")
        position, count = int(operator.index(index)), len(self)
        if not -count <= position < count:
            raise IndexError(f"{node_of(self).path}: index {position} is not in a list of {count}")
        node_of(self).updaters[0](self, value, position % count)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """A read-only array. For plain numbers with no nulls it shares the row's memory."""
        array = _shared_array(self)
        if array is None:
            if copy is False:
                raise ValueError(f"{node_of(self).path}: only plain numbers need no copy")
            array = np.array([materialize(element) for element in self], dtype)
            array.flags.writeable = bool(copy)
            return array
        return np.array(array, dtype, copy=copy)


def _each(view: Any, which: int) -> Iterator[Any]:
    return map(node_of(view).elements[which], repeat(view), range(len(view)))


def _shared_array(view: ListView) -> Any:
    node = node_of(view)
    element = node.match.children[0]
    stored, wanted = element.stored and element.stored.type, element.wanted.type
    is_plain = (
        isinstance(stored, Scalar)
        and wanted.primitive.kind in (Kind.BOOL, Kind.INT, Kind.FLOAT)
        and stored.known is None
        and stored.stored == wanted.primitive
        and element.wanted.converter is None
    )
    if not is_plain:
        return None
    frame, memory, count = Elements.of(view)
    if frame.bitmap_unit:
        bitmap = np.frombuffer(memory, np.uint8, (count + 7) // 8, frame.bitmap_offset(count))
        if bitmap.any():
            return None
    dtype = number_dtype(wanted.primitive)
    array = np.frombuffer(memory.toreadonly(), dtype, count, frame.slots_offset(count))
    if dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        raise DecodeError(f"{node.path}: expected bools of 0 or 1; the row is damaged")
    return array


class MapView(_Common, View, Mapping[Any, Any]):
    """The first look-up decodes the keys; later ones on the same view take constant time."""

    __slots__ = ("_positions",)
    _positions: dict[Any, int]

    def __len__(self) -> int:
        return node_of(self).length(self)  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Any]:
        node = node_of(self)
        return (
            iter(node.decode_keys(memory_of(self))) if _has_hashable_keys(node) else _each(self, 0)
        )

    def __getitem__(self, key: Any) -> Any:
        return node_of(self).elements[1](self, self._position(key))

    def __setitem__(self, key: Any, value: object) -> None:
        try:
            position = self._position(key)
        except KeyError:
            raise EncodeError(f"{node_of(self).path}: a key cannot be added in place") from None
        node_of(self).updaters[1](self, value, position)

    def __eq__(self, other: object) -> bool:
        mine, theirs = materialize(self), materialize(other)
        if (
            isinstance(mine, list)
            and isinstance(theirs, dict)
            and _has_hashable_keys(node_of(self))
        ):
            mine = dict(mine)
        return _same(mine, theirs)

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def _position(self, key: Any) -> int:
        """Of keys that a list of pairs repeats, the last counts, as in `dict(pairs)`."""
        if not _has_hashable_keys(node_of(self)):
            matches = [index for index, each in enumerate(self) if each == key]
            if not matches:
                raise KeyError(key)
            return matches[-1]
        if not hasattr(self, "_positions"):
            keys = list(self)
            positions = dict(zip(keys, range(len(keys)), strict=True))
            if len(positions) < len(keys) and node_of(self).field.type.cls is dict:
                raise DecodeError(
                    f"{node_of(self).path}: expected distinct keys; the row is damaged"
                )
            self._positions = positions
        return self._positions[key]


def _has_hashable_keys(node: Any) -> bool:
    return node.field.type.cls is dict or isinstance(node.field.type.key.type, Scalar)


class _Items(ItemsView[Any, Any]):
    _mapping: MapView

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._mapping, _each(self._mapping, 1), strict=False)


class _Values(ValuesView[Any]):
    _mapping: MapView

    def __iter__(self) -> Iterator[Any]:
        return _each(self._mapping, 1)
