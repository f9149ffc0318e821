"""Records of words that Python and generated code share."""

from __future__ import annotations

import ctypes
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from rowcodec.jit.cpython import ARRAY_DATA
from rowcodec.jit.flow import scratch
from rowcodec.jit.values import WORD, Address, Int, Operand

Table = NDArray[np.void]


class Word:
    """A member of a `Record`. Reading it emits a load, and assigning to it a store."""

    offset: int

    def __init__(self, count: int = 1) -> None:
        self.count = count

    def __get__(self, record: Record, owner: type) -> Int:
        """The word, or the address of the first where there are several."""
        address = record.address + self.offset
        return address.load() if self.count == 1 else address

    def __set__(self, record: Record, value: Operand) -> None:
        record.address[self.offset] = value


class Record:
    """Staged access to a record at an address. Python sees the same memory through `dtype`."""

    size: ClassVar[int]
    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls, size: int = 0) -> None:
        words = {name: word for name, word in vars(cls).items() if isinstance(word, Word)}
        end = 0
        for word in words.values():
            word.offset, end = end, end + WORD * word.count
        cls.size = size or end
        cls.dtype = np.dtype(
            {
                "names": list(words),
                "formats": [f"{w.count}i8" if w.count > 1 else "i8" for w in words.values()],
                "itemsize": cls.size,
            }
        )

    def __init__(self, address: Address) -> None:
        self.address = address

    def address_of(self, name: str) -> Address:
        return self.address + self.offset_of(name)

    @classmethod
    def offset_of(cls, name: str) -> int:
        word: Word = vars(cls)[name]
        return word.offset

    @classmethod
    def on_stack(cls) -> Self:
        return cls(scratch(cls.size))

    @classmethod
    def words(cls, **values: int) -> NDArray[np.int64]:
        """One record as a plain array, which is quicker to fill than a `table`."""
        words = np.zeros(cls.size // WORD, np.int64)
        for name, value in values.items():
            words[vars(cls)[name].offset // WORD] = value
        return words

    @classmethod
    def table(cls, count: int = 1) -> Table:
        return np.zeros(count, cls.dtype)


def address_of(array: NDArray[Any]) -> int:
    """The address of an array's data; ten times as quick as `array.ctypes.data`."""
    return _word_at(id(array) + ARRAY_DATA).value


_word_at = ctypes.c_int64.from_address
