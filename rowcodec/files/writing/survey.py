"""Finding a column's distinct values several times as fast as Arrow can, by trusting a hash.

A value that is missed through a collision is only a wrong guess, which the writer mends.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from rowcodec.jit.engine import compiled
from rowcodec.jit.flow import FAILED, Variable, block, failure, for_range, loop, scratch, when
from rowcodec.jit.memory import Span, fill
from rowcodec.jit.records import address_of
from rowcodec.jit.values import WORD, Address, Int
from rowcodec.kernels.dictionary import hash_of

_OFFSET_WIDTHS = {
    pa.string().id: 4,
    pa.binary().id: 4,
    pa.large_string().id: 8,
    pa.large_binary().id: 8,
}
_SLOT_BITS = 12


def with_few_repeats(array: pa.Array, most: int) -> pa.Array | None:
    """An array with the same values that is likely to be far shorter; None past `most` values."""
    width = _OFFSET_WIDTHS.get(array.type.id)
    if width is None or not len(array):
        return array
    try:
        array.validate()
    except pa.ArrowInvalid:
        return None
    validity, offsets, data = (buffer or pa.py_buffer(b"") for buffer in array.buffers())
    found = np.empty(most, np.int64)
    count = compiled(_first_rows, 8, width)(
        validity.address if array.null_count else 0,
        offsets.address,
        data.address,
        data.size,
        array.offset,
        array.offset + len(array),
        address_of(found),
        min(most, 1 << _SLOT_BITS - 1),
    )
    return None if count == FAILED else array.take(found[:count] - array.offset)


def _first_rows(
    width: int,
    validity: Address,
    offsets: Address,
    data: Address,
    limit: Int,
    first: Int,
    stop: Int,
    found: Address,
    most: Int,
) -> Int:
    """Note the row where each hash first occurs. Fail on too many, or on a bad offset."""
    table_size, count = WORD << _SLOT_BITS, Variable(0)
    fill(table := scratch(table_size), table_size)
    with for_range(first, stop) as row, block() as done:
        with when(validity != 0):
            done.jump_if(validity.bit(row) == 0)
        start, end = ((offsets + (row + step) * width).load(width) for step in (0, 1))
        failure().jump_unless(end.at_most(limit) & start.at_most(end))
        value = Span(data + start, end - start, data + limit)
        mixed = hash_of(value) | 1  # Zero marks an empty slot.
        slot = Variable((mixed >> 64 - _SLOT_BITS) * WORD)
        with loop() as vacant:
            done.jump_if(table[slot.get()] == mixed)
            vacant.jump_if(table[slot.get()] == 0)
            slot.set(slot.get() + WORD & table_size - 1)
        failure().jump_if(count.get() == most)
        table[slot.get()], found[count.get() * WORD] = mixed, row
        count.set(count.get() + 1)
    return count.get()
