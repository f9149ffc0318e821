"""Python types whose slots are generated code. They last as long as the process."""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Mapping

import numpy as np

from rowcodec.jit import cpython
from rowcodec.jit.engine import Code
from rowcodec.jit.records import address_of

_NO_INSTANCES_FROM_PYTHON, _CAN_BE_BASE = 1 << 7, 1 << 10
_MEMBERS_SLOT, _OBJECT_MEMBER, _WORD_MEMBER, _READ_ONLY = 72, 16, 19, 1
_from_spec = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object)


class Slot(enum.IntEnum):
    """The numbers are part of CPython's stable ABI."""

    SUBSCRIPT = 5
    DEALLOC = 52
    GETATTRO = 58
    SETATTRO = 69
    FREE = 74


def native_type(
    name: str,
    size: int,
    slots: Mapping[Slot, Code],
    members: Mapping[str, tuple[int, bool]],
    base: type = object,
) -> type:
    """Each read-only member has an offset, and says whether it is an object or a word."""
    texts = {text: text.encode() for text in [name, *members]}
    texts_at = {text: id(raw) + cpython.BYTES_DATA for text, raw in texts.items()}
    member_table = np.zeros((len(members) + 1, 5), np.int64)
    for row, (member, (offset, is_object)) in zip(member_table, members.items(), strict=False):
        kind = _OBJECT_MEMBER if is_object else _WORD_MEMBER
        row[:4] = texts_at[member], kind, offset, _READ_ONLY
    functions = [(slot, code.forever().address) for slot, code in slots.items()]
    slot_table = np.array([*functions, (_MEMBERS_SLOT, address_of(member_table)), (0, 0)], np.int64)
    flags = _NO_INSTANCES_FROM_PYTHON | _CAN_BE_BASE
    spec = np.array([texts_at[name], size, flags, address_of(slot_table)], np.int64)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(texts))
    cls: type = _from_spec(("PyType_FromSpecWithBases", ctypes.pythonapi))(
        address_of(spec), (base,)
    )
    return cls
