"""Undoing whatever user code does to one field of a record, at any depth."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable
from operator import is_
from typing import Any

import numpy as np

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_GONE = object()


def field_names(cls: type) -> list[str]:
    """The declared fields of an attrs class or a dataclass; none for another class."""
    for base in cls.__mro__:
        if "__attrs_attrs__" in vars(base):
            return [field.name for field in vars(base)["__attrs_attrs__"]]
        if "__dataclass_fields__" in vars(base):
            return [field.name for field in dataclasses.fields(base)]
    return []


class Snapshot:
    """A field's value and contents. They are restored in place, so references to them stay good."""

    def __init__(self, record: object, name: str) -> None:
        self.value = getattr(record, name)
        self.was_mutated = False
        self._record = record
        self._name = name
        self._undo: list[Callable[[], bool]] = []
        if type(self.value) not in _ATOMS:
            self._remember([self.value], {id(record)})

    def restore(self) -> bool:
        """Put everything back, and say whether anything had changed."""
        for undo in self._undo:
            self.was_mutated |= undo()
        return _reset(self._record, self._name, self.value) or self.was_mutated

    def _remember(self, values: Iterable[Any], seen: set[int]) -> None:
        for value in values:
            if type(value) not in _ATOMS and id(value) not in seen:
                seen.add(id(value))
                self._remember(self._remember_one(value), seen)

    def _remember_one(self, value: Any) -> Iterable[Any]:
        """Note how to restore one object, and return the objects in it."""
        if isinstance(value, tuple | frozenset):
            return value
        if isinstance(value, np.ndarray):
            array = value.copy()
            self._undo.append(lambda: _reset_array(value, array))
            return ()
        if isinstance(value, list | deque | bytearray | set | dict):
            contents = _contents(value)
            self._undo.append(lambda: _refill(value, contents))
            return contents
        fields = {name: getattr(value, name, _GONE) for name in field_names(type(value))}
        if fields:
            self._undo.append(lambda: sum(_reset(value, *field) for field in fields.items()) > 0)
        return fields.values()


def _reset(record: object, name: str, value: object) -> bool:
    current = getattr(record, name, _GONE)
    if current is value:
        return False
    object.__setattr__(record, name, value)
    return not (type(current) is type(value) and type(value) in _ATOMS and current == value)


def _reset_array(array: Any, saved: Any) -> bool:
    if array.tobytes() == saved.tobytes():
        return False
    array[...] = saved
    return True


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _refill(container: Any, saved: list[Any]) -> bool:
    current = _contents(container)
    if len(current) == len(saved) and all(map(is_, current, saved)):
        return False
    container.clear()
    if isinstance(container, dict):
        count = len(saved) // 2
        for key, value in zip(saved[:count], saved[count:], strict=True):
            container[key] = value
    elif isinstance(container, set):
        container.update(saved)
    else:
        container.extend(saved)
    return True
