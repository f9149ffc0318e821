"""The long leak check: `python -m tests.safety.leaks`. Resident memory must stay flat."""

import argparse
import contextlib
import gc
import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa

import rowcodec
from tests.files.support import written
from tests.safety.child import MIB, anonymous_memory, forbid_huge_pages
from tests.support.helpers import build, record_class

CALLS, CODECS, SHAPES = 1_000_000, 3000, 600


@attrs.define
class Item:
    id: int
    tags: dict[str, float]
    name: str


def interfaces(folder):
    """For each interface: the call, an argument that works, and one that fails late."""
    codec, good = build(Item), Item(10**12, {"key": 1.5}, "a name")
    row, space = codec.encode(good), bytearray(200)
    values = good, attrs.evolve(good, name=5)
    rows = row, row.replace(b"a name", b"\xff" * 6)
    table = codec.decode_arrow([row])
    batches = [each.to_batches()[0] for each in (table, table.set_column(2, "name", pa.nulls(1)))]
    numbers = build(record_class(id=rowcodec.Int32))
    arrays = [np.array([(number,)], [("id", "i8")]) for number in (1, 2**40)]
    number_row = numbers.encode_numpy(arrays[0])[0].as_py()
    path = written(folder, [good, attrs.evolve(good, name="broken")], schema=Item)
    path.write_bytes(path.read_bytes().replace(b"broken", b"\xff" * 6))
    file = rowcodec.open(path, Item, verify=False)
    return {
        "encode": (codec.encode, *values),
        "encode_into": (lambda value: codec.encode_into(value, space), *values),
        "encode_many": (lambda value: codec.encode_many([value]), *values),
        "encode_arrow": (codec.encode_arrow, *batches),
        "encode_numpy": (numbers.encode_numpy, *arrays),
        "decode": (codec.decode, *rows),
        "decode_many": (lambda row: codec.decode_many([row]), *rows),
        "decode_arrow": (lambda row: codec.decode_arrow([row]), *rows),
        "decode_numpy": (lambda row: numbers.decode_numpy([row]), number_row, number_row[:-1]),
        "getter": (codec.getter("name"), *rows),
        "view": (lambda row: codec.view(memoryview(row)).name, *rows),
        "file[i]": (file.__getitem__, 0, 1),
        "file.take": (lambda number: file.take([number]), 0, 1),
    }


def failing(call, argument):
    with contextlib.suppress(rowcodec.RowCodecError):
        call(argument)
        raise AssertionError("not refused")


def use_a_new_codec(width=1):
    """Codecs of one width share their machine code."""
    cls = record_class(data=rowcodec.Int8, tags=list[str])
    source, value = cls, cls(1, ["a"])
    if width > 1:
        source, value = pa.schema([("data", pa.binary(width))]), {"data": bytes(width)}
    codec = build(source)
    row = codec.encode(value)
    assert codec.decode(row) == value
    assert codec.view(row).data is not None
    return codec


def growth(work, warm_up, count):
    """The resident bytes that `count` calls add, once caches are full."""
    forbid_huge_pages()
    sizes = []
    for times in warm_up, count:
        for _ in range(times):
            work()
        gc.collect()
        sizes.append(anonymous_memory())
    return sizes[1] - sizes[0]


def checks(folder):
    for name, (call, good, bad) in interfaces(folder).items():
        yield name, partial(call, good), 10_000, CALLS
        yield f"{name}, failing", partial(failing, call, bad), 10_000, CALLS
    yield "codecs built and dropped", use_a_new_codec, 300, CODECS
    widths = itertools.count(2)
    yield "codecs that each compile", lambda: use_a_new_codec(next(widths)), 200, SHAPES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="run this share of the calls")
    share, worst = parser.parse_args().share, 0
    with tempfile.TemporaryDirectory() as folder:
        for name, work, warm_up, count in checks(Path(folder)):
            count = round(count * share)
            grown = growth(work, warm_up, count)
            worst = max(worst, grown)
            print(f"{grown // 1024:>8,} KiB after {count:,} x {name}", flush=True)
    return worst > 4 * MIB


if __name__ == "__main__":
    sys.exit(main())
