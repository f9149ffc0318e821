"""A damaged or forged file gives the right rows or one of our errors, and nothing else."""

import contextlib
import random
import struct

import pyarrow as pa
import pytest
from hypothesis import settings

import rowcodec
from tests.files.support import BLOCK, Forgery, Watched, events, read, written
from tests.support.helpers import raises

TABLE = events(300)
RECORDS = TABLE.to_pylist()
ROWS = [0, 299, 150]
FILTERS = [("id", ">=", 2**40 + 250), ("kind", "!=", "view")]
READS = {
    "item": lambda file: [file[row] for row in ROWS + ROWS],
    "view": lambda file: [file.view(row).text for row in ROWS + ROWS],
    "items": lambda file: file.__getitems__(ROWS),
    "take": lambda file: file.take(ROWS),
    "scan": lambda file: file.scan().read_all(),
    "filter": lambda file: file.scan(filters=FILTERS).read_all(),
}


@pytest.fixture
def path(tmp_path):
    return written(tmp_path, TABLE, page_rows=100)


def test_every_truncation_is_refused(path):
    with path.open("r+b") as file:
        for size in reversed(range(path.stat().st_size)):
            file.truncate(size)
            with pytest.raises(rowcodec.DecodeError):
                rowcodec.open(path)


@pytest.mark.parametrize(("compression", "flips"), [(None, 10_000), ("zstd", 1000)])
def test_a_flipped_bit_never_changes_a_row(tmp_path, compression, flips):
    path = written(tmp_path, TABLE, page_rows=100, compression=compression)
    data, draw = path.read_bytes(), random.Random(5)
    reads = [(call, call(rowcodec.open(path))) for call in READS.values()]
    with path.open("r+b", buffering=0) as raw:
        for _ in range(flips):
            at = draw.randrange(len(data))
            raw.seek(at)
            raw.write(bytes([data[at] ^ 1 << draw.randrange(8)]))
            call, expected = draw.choice(reads)
            with pytest.raises(rowcodec.DecodeError):
                file = rowcodec.open(path)
                assert call(file) == expected
                file.verify()
            raw.seek(at)
            raw.write(data[at : at + 1])


@pytest.mark.parametrize("remote", [False, True])
def test_a_block_is_checked_when_it_is_first_needed(path, remote):
    options = {"filesystem": Watched().filesystem} if remote else {}
    path.write_bytes(path.read_bytes().replace(b"event number 1\0", b"event number !\0", 1))
    file = rowcodec.open(path, **options)
    assert file[299] == RECORDS[299]
    for call in lambda: file[1], lambda: file.view(1), lambda: file.take([299, 1]), file.verify:
        with raises(rowcodec.DecodeError, "data.rows", "checksum"):
            call()
    unchecked = rowcodec.open(path, verify=False, **options)
    assert unchecked[1]["text"] == "event number !"
    with raises(rowcodec.DecodeError, "checksum"):
        unchecked.verify()


def test_a_row_that_spans_blocks_has_all_of_them_checked(tmp_path):
    path = written(tmp_path, pa.table({"x": [b"a", bytes(5 * BLOCK), b"b", bytes(2 * BLOCK)]}))
    data = bytearray(path.read_bytes())
    data[2 * BLOCK + 5] ^= 1
    path.write_bytes(data)
    file = rowcodec.open(path)
    assert [file[0], file[2]] == [{"x": b"a"}, {"x": b"b"}]
    for call in lambda: file[1], lambda: file.take([1]):
        with raises(rowcodec.DecodeError, "checksum"):
            call()


@pytest.mark.parametrize(
    ("member", "value", "words"),
    [
        ("rows", 301, "claims 301 rows"),
        ("rows", 2**62, "rows"),
        ("pages", 2**60, "index"),
        ("pages", -1, "index"),
        ("index_start", 2**40, "index"),
        ("footer_start", 2**40, "footer"),
        ("body_size", 2**40, "bytes"),
        ("compression", 9, "compression"),
        ("version", 2, "upgrade"),
    ],
)
def test_a_forged_trailer(path, member, value, words):
    forgery = Forgery(path)
    forgery.trailer[member] = value
    with raises(rowcodec.DecodeError, words):
        rowcodec.open(forgery.save(path))


@pytest.mark.parametrize(
    ("member", "value", "words"),
    [
        ("offset", 2**62, "outside the file"),
        ("offset", -8, "outside the file"),
        ("offset", 8, "runs into"),
        ("size", 2**31, "runs into"),
        ("raw_size", 2**31, "more bytes"),
        ("rows", 0, "number of rows"),
        ("rows", 60_000, "too small"),
        ("layout", 1, "layout"),
    ],
)
def test_a_forged_page_entry(path, member, value, words):
    forgery = Forgery(path)
    forgery.pages[member][1] = value
    with raises(rowcodec.DecodeError, words):
        rowcodec.open(forgery.save(path))


@pytest.mark.parametrize("offset", [0, 2**32 - 1])
@pytest.mark.parametrize("verify", [False, True])
def test_row_offsets_that_decrease_or_leave_their_page(path, offset, verify):
    forgery = Forgery(path)
    forgery.row_offsets(1)[51] = offset
    file = rowcodec.open(forgery.save(path), verify=verify)
    for call in [READS[name] for name in ("item", "view", "items", "take", "scan")] + [list]:
        with raises(rowcodec.DecodeError, "offsets of page 1"):
            call(file)


@pytest.mark.parametrize("compression", ["zstd", "lz4"])
@pytest.mark.parametrize("change", [-8, 8, 2**31])
def test_a_page_that_does_not_expand_to_its_stated_size(tmp_path, compression, change):
    path = written(tmp_path, TABLE, compression=compression)
    forgery = Forgery(path)
    forgery.pages["raw_size"][0] = int(forgery.pages["raw_size"][0]) + change
    with raises(rowcodec.DecodeError, "page 0"):
        read(forgery.save(path))


def _message(schema):
    return schema.serialize().to_pybytes()


def _deep(depth):
    return pa.int8() if depth == 0 else pa.list_(_deep(depth - 1))


def _with_negative_size(kind):
    return _message(pa.schema([("x", kind)])).replace(b"\x34\x12\0\0", b"\x34\x12\0\xff")


def _with_one_name_for_all(count, length):
    """A schema in which every field is the same table, which has a long name."""
    message = bytearray(
        _message(pa.schema([(f"f{n}" if n else "x" * length, pa.int8()) for n in range(count)]))
    )
    vector = message.index(struct.pack("<I", count)) + 4
    (first,) = struct.unpack_from("<I", message, vector)
    struct.pack_into(f"<{count}I", message, vector, *range(first, first - 4 * count, -4))
    return bytes(message)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (b"", "not an Arrow"),
        (b"\xff" * 64, "schema"),
        (_message(pa.schema([("x", _deep(70))])), "deep"),
        (_message(pa.schema([("x", pa.sparse_union([]))])), "union"),
        (_with_one_name_for_all(3001, 200_000), "unfolds"),
        (_with_negative_size(pa.list_(pa.int8(), 0x1234)), "negative"),
        (_with_negative_size(pa.binary(0x1234)), "negative"),
    ],
    ids=["empty", "noise", "deep", "union", "shared", "list size", "binary size"],
)
def test_a_forged_schema(path, message, words):
    forgery = Forgery(path)
    forgery.footer = [b"", message, message]
    with raises(rowcodec.DecodeError, words):
        rowcodec.open(forgery.save(path))


def test_a_stored_schema_never_unpickles(path, tmp_path):
    pickled = f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR.".encode()
    extension = {
        b"ARROW:extension:name": b"arrow.py_extension_type",
        b"ARROW:extension:metadata": pickled,
    }
    forgery = Forgery(path)
    key, *schemas = forgery.footer
    schemas = [pa.ipc.read_schema(pa.py_buffer(message)) for message in schemas]
    forgery.footer = [
        key,
        *(_message(s.set(0, s.field(0).with_metadata(extension))) for s in schemas),
    ]
    assert rowcodec.open(forgery.save(path))[1] == RECORDS[1]
    assert not (tmp_path / "ran").exists()


def test_a_layout_of_other_types_and_too_many_layouts(path):
    forgery = Forgery(path)
    key, schema, layout = forgery.footer
    for layouts in [_message(TABLE.schema.remove(0))], [layout] * 9, []:
        forgery.footer = [key, schema, *layouts]
        with raises(rowcodec.DecodeError, "damaged"):
            read(forgery.save(path))


def test_codes_for_a_huge_value_are_scanned_in_bounded_batches(tmp_path):
    path = written(tmp_path, pa.table({"x": ["a"] * 300}))
    forgery = Forgery(path)
    huge = rowcodec.hint(pa.field("x", pa.string()), values=["a" * 2**20])
    forgery.footer = [*forgery.footer[:2], _message(pa.schema([huge]))]
    assert max(batch.nbytes for batch in rowcodec.open(forgery.save(path)).scan()) < 2**25


def test_lists_of_codes_for_a_huge_value_are_scanned_in_bounded_batches(tmp_path):
    def schema(value):
        item = rowcodec.hint(pa.field("item", pa.string()), values=[value])
        return pa.schema([("x", pa.list_(item))])

    path = written(tmp_path, pa.table({"x": [["a"] * 100] * 40}), schema=schema("a"))
    forgery = Forgery(path)
    forgery.footer = [*forgery.footer[:2], _message(schema("a" * 2**16))]
    assert max(batch.nbytes for batch in rowcodec.open(forgery.save(path)).scan()) < 2**25


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_mutations_behind_good_checksums(tmp_path, compression):
    """Runs 25 times as many with --hypothesis-profile=long."""
    path = written(tmp_path, TABLE, page_rows=100, compression=compression)
    original, draw, refused = (
        written(tmp_path, TABLE, "b", page_rows=100, compression=compression),
        random.Random(7),
        0,
    )
    for _ in range(10 * settings().max_examples):
        forgery = Forgery(original)
        start = draw.choice([0, forgery.trailer["index_start"], forgery.trailer["footer_start"]])
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(start, len(forgery.body))
            forgery.body[at] = draw.choice(
                [0, 1, 0x7F, 0xFF, forgery.body[at] ^ 1 << draw.randrange(8)]
            )
        try:
            file = rowcodec.open(forgery.save(path), as_type=None)
        except rowcodec.RowCodecError:
            refused += 1
            continue
        for call in READS["item"], READS["take"], READS["filter"], rowcodec.File.verify:
            with contextlib.suppress(rowcodec.RowCodecError):
                result = call(file)
                if isinstance(result, pa.Table):
                    result.validate(full=True)
    assert 0 < refused < 10 * settings().max_examples
