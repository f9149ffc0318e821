"""Generated code as an ordinary builtin function, compiled on its first call."""

from __future__ import annotations

import ctypes
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowcodec.jit import cpython
from rowcodec.jit.engine import Code
from rowcodec.jit.pyobjects import Object, tuple_items
from rowcodec.jit.records import Record, Table, Word, address_of
from rowcodec.jit.values import WORD, Address

_DATA_WORDS = 12
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)


class _Definition(Record):
    """A `PyMethodDef`, and after it the data of the function that it defines."""

    name = Word()
    function = Word()
    flags = Word()
    doc = Word()
    data = Word(_DATA_WORDS)


class Binding(NamedTuple):
    code: Code
    data: NDArray[np.int64]
    """One record, which the code finds with `bound_data`."""
    keep: object
    """All that `data` points to."""


class _State(NamedTuple):
    name: str
    bind: Callable[[], Binding]
    remake: Callable[[], object] | None
    kept: list[object]


class _Self(tuple[_State, Table]):
    """A builtin's `__self__`.

    In a garbage cycle the collector could clear an ordinary object before the builtin that needs
    it. It never clears a tuple, and it doesn't see the array that holds the definition.
    """

    __slots__ = ()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        state, definition = self
        code, data, keep = state.bind()
        state.kept.append(keep)
        _keep_with(definition, code)
        definition["data"][0, : len(data)] = data
        definition["function"] = code.address
        return _function_of(self)(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        # A builtin is pickled as an attribute of its `__self__`.
        state = self[0]
        if state.remake is None:
            raise TypeError(f"cannot pickle {state.name}")
        return _holder, (state.name, state.remake)


_Self.__qualname__ = "rowcodec"  # which CPython puts before a builtin's name in its messages


def _holder(name: str, remake: Callable[[], object]) -> object:
    return types.SimpleNamespace(**{name: remake()})


def _keep_with(owner: Table, *values: object) -> None:
    weakref.finalize(owner, id, values).atexit = False


def _function_of(owner: _Self) -> Any:
    return _new_function(("PyCFunction_NewEx", ctypes.pythonapi))(address_of(owner[1]), owner, None)


def lazy_builtin(
    name: str,
    doc: str,
    bind: Callable[[], Binding],
    remake: Callable[[], object] | None = None,
    takes_many: bool = False,
) -> Any:
    """A builtin whose first call runs `bind`. Pickling it pickles `remake`.

    Its code takes (self, argument), or with `takes_many` (self, arguments, count, keyword names).
    """
    # Until there is code, the builtin calls its own `__self__`, through a function of that form.
    stand_in = ctypes.pythonapi["PyObject_Vectorcall" if takes_many else "PyObject_CallOneArg"]
    flags = cpython.METH_FASTCALL_KEYWORDS if takes_many else cpython.METH_O
    texts = name.encode(), doc.encode()
    name_address, doc_address = (id(text) + cpython.BYTES_DATA for text in texts)
    definition = _Definition.table()
    definition[0] = (
        name_address,
        ctypes.cast(stand_in, ctypes.c_void_p).value,
        flags,
        doc_address,
        0,
    )
    _keep_with(definition, texts)
    return _function_of(_Self((_State(name, bind, remake, []), definition)))


def bound_data(owner: Object) -> Address:
    """The address of a running builtin's `Binding.data`."""
    return _Definition(tuple_items(owner)[WORD][cpython.ARRAY_DATA]).data
