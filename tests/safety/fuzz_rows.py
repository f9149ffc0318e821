"""Damaged rows, hard against an unreadable page, through every call that reads."""

import contextlib
import itertools
import random
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

import rowcodec
from rowcodec import DecodeError, EncodeError
from rowcodec.kernels.objects.raw_view import is_view
from tests.safety.mutations import mutants
from tests.safety.subjects import subject
from tests.support.helpers import Fence

FENCE = Fence()
BATCH = 32


def walk(value):
    """Read a few values at every level of a view, each in all the ways that a view offers."""
    if not is_view(value):
        return
    if isinstance(value, Mapping):
        parts = [*itertools.islice(value.values(), 3)]
        for key in itertools.islice(value, 2):
            with contextlib.suppress(KeyError):  # a key that holds NaN equals nothing
                parts.append(value[key])
    elif hasattr(type(value), "__len__"):
        parts = value[:2] + value[-1:]
        if parts and isinstance(parts[0], int | float):
            np.asarray(value).tobytes()
    else:
        parts = map(value.__getitem__, dir(value)[:8])
    for part in parts:
        walk(part)


def update(view):
    """Write a struct's first few fields back in place."""
    for name in dir(view)[:3]:
        with contextlib.suppress(EncodeError):
            view[name] = view[name]


def as_arrow(row):
    offsets = pa.py_buffer(np.array([0, len(row)]))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(row)])


def as_numpy(codec, row, columns):
    with contextlib.suppress(rowcodec.SchemaError):  # NumPy lacks some types
        codec.decode_numpy(as_arrow(row), columns, fill=np.ma.masked)


def paths(arrow, prefix=""):
    for field in arrow:
        yield prefix + field.name
        if pa.types.is_struct(field.type):
            yield from paths(field.type, f"{prefix}{field.name}.")


def other_calls(codec, draw):
    """The calls besides `decode`, each with how often it is to be tried."""
    calls = {
        "decode_many": (6, lambda row: codec.decode_many([row])),
        "decode_many of Arrow": (1, lambda row: codec.decode_many(as_arrow(row))),
        "decode_arrow": (3, lambda row: codec.decode_arrow([row]).validate(full=True)),
        "view": (4, lambda row: walk(codec.view(row))),
        "bytes of a view": (1, lambda row: bytes(codec.view(row))),
        "repr of a view": (1, lambda row: repr(codec.view(row))),
        "materialize": (2, lambda row: rowcodec.materialize(codec.view(row))),
    }
    if isinstance(codec.schema, pa.Schema):
        chosen = draw.choices(list(paths(codec.schema)), k=2)
        getters = itertools.cycle(map(codec.getter, chosen))
        calls["getter"] = 20, lambda row: next(getters)(row)
        calls["update"] = 1, lambda row: update(codec.view(row, writable=True))
        calls["some columns"] = (
            1,
            lambda row: codec.decode_arrow([None, row], chosen[:1], missing="null").validate(
                full=True
            ),
        )
        calls["decode_numpy"] = 1, lambda row: as_numpy(codec, row, chosen[:1])
    turns = [(name, call) for name, (weight, call) in calls.items() for _ in range(weight)]
    return itertools.cycle(draw.sample(turns, len(turns)))


def fuzz_rows(number, count):
    """Each row goes to `decode` and to one other call. Those that decode also go in batches."""
    (codec, sound), draw = subject(number), random.Random(number)
    streams = [mutants(draw, row, parts) for row, parts in sound if 0 < len(row) <= Fence.SIZE]
    rows = itertools.islice(map(next, itertools.cycle(streams)), count)
    tally, accepted = Counter(), []
    for mutant, (name, call) in zip(rows, other_calls(codec, draw), strict=False):
        row = FENCE.at_end(mutant) if draw.random() < 0.75 else FENCE.at_start(mutant)
        tally["rows"] += 1
        tally[name] += 1
        try:
            try:
                codec.decode(row)
                accepted.append(mutant)
            except DecodeError:
                tally["rows refused"] += 1
            with contextlib.suppress(DecodeError):
                call(row)
            if len(accepted) == BATCH:
                tally["rows in Arrow batches"] += BATCH
                batch, accepted = accepted, []
                with contextlib.suppress(DecodeError):  # an index type can be too narrow
                    codec.decode_arrow(batch).validate(full=True)
        except Exception as error:
            error.add_note(f"{name} of the row {mutant.hex()}\n{codec.explain()}")
            raise
    return tally
