"""Known values as run-time data: from a code to its value, and from a value to its code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rowcodec.jit.flow import Label, Variable, call, compare, either, for_range, leave, loop, when
from rowcodec.jit.memory import CHUNK, Span, Vector
from rowcodec.jit.records import Record, Table, Word, address_of
from rowcodec.jit.short import load_short, load_word
from rowcodec.jit.values import WORD, Address, Bool, Int, lift, minimum
from rowcodec.kernels.context import Site
from rowcodec.kernels.plan import ENTRY_SIZE, Plan

_MULTIPLIERS = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93
_BUCKET_WIDTH = 4
_NO_CODE = -1


class Known(Record):
    head = Word(CHUNK // WORD)
    """The first bytes, padded with zeros."""
    start = Word()
    """All the bytes, and then a CHUNK of zeros."""
    length = Word()


class Dictionary(Record):
    values = Word()
    count = Word()
    buckets = Word()
    """An open-addressed hash table of codes, which ends in an empty bucket."""
    shift = Word()
    longest = Word()

    def known(self, code: Int) -> Known:
        return Known(self.values + code * Known.size)

    def code_of_number(self, value: Int, width: int, absent: Label) -> Int:
        bits = value.resize(width).resize(-(-width // WORD) * WORD, signed=False)
        words = [(bits >> 8 * offset).resize(WORD) for offset in range(0, width, WORD)]

        def differs(known: Known) -> Bool:
            return known.head.load(bits.width) != bits

        return self._probe(_mix(width, words), differs, absent)

    def code_of_bytes(self, data: Span, absent: Label) -> Int:
        size = lift(data.size)

        def tiny() -> Int:
            absent.jump_if(size >= WORD)
            word = load_word(data)

            def differs(known: Known) -> Bool:
                return known.head.load() ^ word | known.length ^ size != 0

            return self._probe(_mix(size, [word]), differs, absent)

        def short() -> Int:
            chunk = load_short(data)

            def differs(known: Known) -> Bool:
                return chunk.differences(Vector.load(known.head)) | known.length ^ size != 0

            return self._probe(_mix(size, chunk.words()), differs, absent)

        def long() -> Int:
            code = call(_code_of_long, _code_of_long, self.address, data.start, size)
            absent.jump_if(code == _NO_CODE)
            return code

        return either(self.longest < WORD, tiny, lambda: either(size <= CHUNK, short, long, True))

    def _probe(self, hashed: Int, differs: Callable[[Known], Bool], absent: Label) -> Int:
        bucket = Variable(self.buckets + (hashed >> self.shift) * _BUCKET_WIDTH)
        with loop() as found:
            code = bucket.get().load(_BUCKET_WIDTH)
            absent.jump_if(code == _NO_CODE)
            found.jump_unless(differs(self.known(code)))
            bucket.set(bucket.get() + _BUCKET_WIDTH)
        return code


def _mix(seed: Any, words: Sequence[Any]) -> Any:
    """The hash of one more chunk, staged or in NumPy. Its high bits are the good ones."""
    for word, multiplier in zip(words, _MULTIPLIERS, strict=False):
        seed = word * multiplier + seed
    return (seed ^ seed >> 29) * _MULTIPLIERS[0]


def hash_of(data: Span) -> Int:
    def by_chunks() -> Int:
        hashed = Variable(data.size)
        with for_range(0, data.size, CHUNK) as offset:
            chunk = load_short(data.part(offset, minimum(data.size - offset, CHUNK)))
            hashed.set(_mix(hashed.get(), chunk.words()))
        return hashed.get()

    return either(lift(data.size) < WORD, lambda: _mix(data.size, [load_word(data)]), by_chunks)


def _code_of_long(address: Address, start: Address, size: Int) -> int:
    def differs(known: Known) -> Bool:
        result = Variable(1)
        with when(known.length == size):
            result.set(compare(known.start, start, size))
        return result.get() != 0

    absent = Label()
    leave(Dictionary(address)._probe(hash_of(Span(start, size)), differs, absent))
    absent.place()
    return _NO_CODE


class DictionaryData(NamedTuple):
    words: tuple[int, ...]
    """The members of `Dictionary`."""
    keep: object


@lru_cache(64)
def dictionary_data(values: tuple[bytes, ...], searchable: bool) -> DictionaryData:
    known = Known.table(len(values))
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    joined = np.frombuffer(b"".join(value + bytes(CHUNK) for value in values), np.uint8)
    known["head"], known["length"] = _chunk_words(values, 0).view(np.int64), lengths
    known["start"] = address_of(joined) + np.cumsum(lengths + CHUNK) - lengths - CHUNK
    buckets, shift = _hash_table(values, lengths) if searchable else (joined, 0)
    words = address_of(known), len(values), address_of(buckets), shift, int(lengths.max())
    return DictionaryData(words, (known, joined, buckets))


def _chunk_words(values: Sequence[bytes], offset: int) -> Any:
    chunks = np.array([value[offset : offset + CHUNK] for value in values], f"S{CHUNK}")
    return chunks.view(np.uint64).reshape(-1, CHUNK // WORD)


def _hash_table(values: tuple[bytes, ...], lengths: Any) -> tuple[Any, int]:
    hashes = lengths.astype(np.uint64)
    unfinished, offset = np.arange(len(values)), 0
    while len(unfinished):
        words = _chunk_words([values[index] for index in unfinished], offset)
        hashes[unfinished] = _mix(hashes[unfinished], words.T)
        offset += CHUNK
        unfinished = unfinished[lengths[unfinished] > offset]
    # A sparse table makes the first probe the last, which the processor can predict.
    bits = max(len(values).bit_length() + 4, 8)
    homes = (hashes >> 64 - bits).astype(np.int64)
    order, ranks = np.argsort(homes), np.arange(len(values))
    buckets = np.full(2**bits + len(values) + 1, _NO_CODE, np.int32)
    buckets[np.maximum.accumulate(homes[order] - ranks) + ranks] = order
    return buckets, 64 - bits


class StoredEntry(Record, size=ENTRY_SIZE):
    """What a node needs to know of one stored version."""

    dictionary = Word(Dictionary.size // WORD)
    objects = Word()
    """For the object sink: a list of the known values made so far, or a view's `ViewKind`."""
    constant = Word()
    constant_size = Word()


def dictionary_at(site: Site) -> Dictionary:
    return Dictionary(StoredEntry(site.stored + site.node).dictionary)


class StoredTable(NamedTuple):
    table: Table
    """A `StoredEntry` for each node."""
    keep: list[object]
    """All that the entries point to."""

    def set_objects(self, number: int, objects: object) -> None:
        self.table["objects"][number] = id(objects)
        self.keep.append(objects)


def stored_table(plan: Plan, searchable: bool) -> StoredTable:
    table = StoredEntry.table(plan.node_count)
    keep: list[object] = []
    for number, scalar in plan.coded.items():
        data = dictionary_data(scalar.known, searchable)
        table["dictionary"][number] = data.words
        keep.append(data)
    for number, row in plan.constants.items():
        keep.append(constant := np.frombuffer(row, np.uint8))
        table["constant"][number], table["constant_size"][number] = address_of(constant), len(row)
    return StoredTable(table, keep)
