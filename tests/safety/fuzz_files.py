"""Damaged files with their checksums made right again, so that the parsers are reached."""

import contextlib
import copy
import random
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.fs

import rowcodec
from rowcodec import RowCodecError
from tests.files.support import PAGE_ENTRY, TRAILER_FIELDS, Forgery, written
from tests.safety.fuzz_rows import walk
from tests.safety.mutations import edge_number, number_at
from tests.safety.subjects import schema_and_rows
from tests.support.helpers import Fence
from tests.support.values import to_table

FENCE = Fence()
KEY = "row number"
REGIONS = {"pages": 30, "row offsets": 15, "page table": 20, "statistics": 10, "trailer": 10}
REGIONS["footer"] = 15


def _regions(forgery):
    trailer, pages = forgery.trailer, forgery.pages
    statistics = trailer["index_start"] + len(pages) * PAGE_ENTRY.itemsize
    return {
        "pages": [range(8, trailer["index_start"])],
        "row offsets": [range(at, at + 4 * rows + 4) for at, rows in pages[["offset", "rows"]]],
        "page table": [range(trailer["index_start"], statistics)],
        "statistics": [range(statistics, trailer["footer_start"])],
        "footer": [range(trailer["footer_start"], trailer["body_size"])],
    }


def _damage(draw, forgery, spans):
    if spans is None:
        member = draw.choice(TRAILER_FIELDS[:5])
        number = edge_number(draw, 8, forgery.trailer[member], len(forgery.body))
        forgery.trailer[member] = int.from_bytes(number, "little", signed=True)
        forgery.trailer["compression"] = draw.choice([forgery.trailer["compression"], 0, 1, 2])
        return
    span, width = draw.choice(spans), draw.choice([1, 1, 2, 4, 4, 8])
    at = min(draw.choice(span[::width]), len(forgery.body) - width)
    usual = number_at(forgery.body, at, width)
    forgery.body[at : at + width] = edge_number(draw, width, usual, len(span))


def _checked(table):
    table.validate(full=True)


def _reads(rows):
    middle = [(KEY, ">=", len(rows) // 2)]
    return [
        lambda file: [file[row] for row in rows[::5] * 2],
        lambda file: [walk(file.view(row)) for row in rows[:1] + rows[-1:] * 2],
        lambda file: file.__getitems__(rows),
        lambda file: _checked(file.take(rows[::-2])),
        lambda file: _checked(file.scan(threads=1).read_all()),
        lambda file: _checked(file.scan(filters=middle, threads=1).read_all()),
        lambda file: _checked(file.scan(rows=rows[::3], threads=1).read_all()),
        list,
        rowcodec.File.verify,
    ]


@contextlib.contextmanager
def _mapped_against_the_fence(draw):
    """A real mapping is padded to a whole page, which would hide a small over-read."""

    def memory_map(path):
        place = draw.choice([FENCE.at_end, FENCE.at_start])
        return pa.BufferReader(place(Path(path.decode()).read_bytes()))

    with mock.patch.object(pa, "memory_map", memory_map):
        yield


def fuzz_files(number, count):
    schema, rows = schema_and_rows(number)
    draw, tally = random.Random(number), Counter()
    table = to_table(schema, rows * 4)
    table = table.append_column(KEY, pa.array(range(len(table))))
    compression = draw.choice([None, None, None, "zstd", "lz4"])
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        path = written(Path(folder), table, page_rows=len(rows) + 1, compression=compression)
        sound = Forgery(path)
        if path.stat().st_size <= Fence.SIZE:
            stack.enter_context(_mapped_against_the_fence(draw))
        regions, original = _regions(sound), sound.to_bytes()
        while tally["files"] < count:
            forgery = copy.deepcopy(sound)
            (region,) = draw.choices(list(REGIONS), REGIONS.values())
            for _ in range(draw.choice([1, 1, 2, 3])):
                _damage(draw, forgery, regions.get(region))
            if forgery.to_bytes() == original:
                continue
            tally["files"] += 1
            ranged = {"filesystem": pyarrow.fs.LocalFileSystem()} if draw.random() < 0.1 else {}
            try:
                file = rowcodec.open(forgery.save(path), verify=draw.random() < 0.8, **ranged)
            except RowCodecError:
                tally["files refused by open"] += 1
                continue
            for read in draw.sample(_reads(list(range(len(file)))), 2):
                try:
                    with contextlib.suppress(RowCodecError):
                        read(file)
                except Exception as error:
                    error.add_note(f"file {tally['files']}, damaged in its {region}, of\n{schema}")
                    raise
    return tally
