"""Hashing many blocks in one call."""

from __future__ import annotations

import ctypes
from functools import cache
from importlib import import_module

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from rowcodec.files.format import BLOCK_SIZE, CHECKSUM, Bytes, Integers, block_count
from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import call_address, for_range
from rowcodec.jit.records import address_of
from rowcodec.jit.values import WORD, Address, Int, minimum


def hash_blocks(data: Bytes, blocks: Integers | None = None) -> NDArray[np.uint64]:
    """The hash of each of these blocks of `data`, or of every block."""
    blocks = np.arange(block_count(len(data))) if blocks is None else blocks
    if not (function := _c_function()):
        pieces = (data[at : at + BLOCK_SIZE].data for at in blocks * BLOCK_SIZE)
        return np.fromiter(map(xxh3_64_intdigest, pieces), CHECKSUM)
    hashes = np.empty(len(blocks), CHECKSUM)
    numbers = address_of(blocks), len(blocks), address_of(hashes)
    compiled(_hash_all, 6)(function, address_of(data), len(data), *numbers)
    return hashes


@cache
def _c_function() -> int | None:
    """The library's own C function, where its build exports it.

    Calling it in a loop of machine code frees the GIL, also while blocks come from the disk.
    """
    library = ctypes.CDLL(import_module("xxhash._xxhash").__file__)
    return ctypes.cast(getattr(library, "XXH3_64bits", 0), ctypes.c_void_p).value


def _hash_all(
    function: Address, data: Address, size: Int, blocks: Address, count: Int, hashes: Address
) -> int:
    with for_range(0, count * WORD, WORD) as at:
        start = blocks[at] * BLOCK_SIZE
        hashes[at] = call_address(function, data + start, minimum(size - start, BLOCK_SIZE))
    return 0
