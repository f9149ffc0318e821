"""Arrow inputs and `encode_into` targets with every buffer against an unreadable page."""

import contextlib
import functools
import itertools
import random
from collections import Counter

import pyarrow as pa

from rowcodec import DecodeError, EncodeError
from tests.safety.mutations import edge_number, number_at
from tests.safety.subjects import schema_and_rows
from tests.support.helpers import Fence, build
from tests.support.reference import LAYOUTS, Reference
from tests.support.values import to_python, to_table

ROW_FORMS = [pa.binary(), pa.large_binary(), pa.binary_view()]


@functools.cache
def fence(number):
    return Fence()


class Guarded:
    """A copy of an array whose every buffer touches a fence, and can be damaged in place."""

    def __init__(self, array, at_end):
        self._at_end, self.buffers = at_end, []
        self.array = self._copy(array)

    def _guard(self, buffer):
        if buffer is None or buffer.size > Fence.SIZE:
            return buffer
        pages = fence(len(self.buffers))
        self.buffers.append((pages.at_end if self._at_end else pages.at_start)(buffer.to_pybytes()))
        return pa.py_buffer(self.buffers[-1])

    def _copy(self, array):
        # Pickling is the one way to see an array's parts as they are, offsets and all.
        restore, (data,) = array.__reduce__()
        return restore(self._copy_data(data))

    def _copy_data(self, data):
        arrow, length, null_count, offset, buffers, children, dictionary = data
        buffers, children = list(map(self._guard, buffers)), list(map(self._copy_data, children))
        dictionary = dictionary and self._copy_data(dictionary)
        return arrow, length, null_count, offset, buffers, children, dictionary

    @contextlib.contextmanager
    def damaged(self, draw):
        """Change an offset, a view, an index, a run end, a null bit or a value."""
        buffer = draw.choice([each for each in self.buffers if len(each)])
        sound, width = bytes(buffer), min(draw.choice([1, 2, 4, 4, 4, 8]), len(buffer))
        at = draw.randrange(len(buffer) // width) * width
        room = len(draw.choice(self.buffers))
        buffer[at : at + width] = edge_number(draw, width, number_at(sound, at, width), room)
        yield
        buffer[:] = sound


def fuzz_arrow(number, count):
    schema, rows = schema_and_rows(number)
    draw, tally = random.Random(number), Counter()
    layout = draw.choice(LAYOUTS)
    codec = build(schema, layout, header="none")
    expected = list(map(Reference(schema, layout).encode, rows))
    batch = max(to_table(schema, rows, draw).to_batches(), key=len)
    sound_rows = codec.encode_arrow(batch).to_pylist()
    assert set(sound_rows) <= set(expected)

    for at_end in True, False:
        guarded = Guarded(batch.to_struct_array(), at_end)
        source = pa.RecordBatch.from_struct_array(guarded.array)
        assert codec.encode_arrow(source).to_pylist() == sound_rows
        for _ in range(count // 2 if any(guarded.buffers) else 0):
            tally["Arrow inputs"] += 1
            with guarded.damaged(draw):
                try:
                    written = codec.encode_arrow(source)
                except EncodeError:
                    tally["Arrow inputs refused"] += 1
                else:
                    codec.decode_arrow(written).validate(full=True)

    for form, at_end in itertools.product(ROW_FORMS, (True, False)):
        guarded = Guarded(pa.array([*expected, None, *expected], form).slice(1), at_end)
        for read in (codec.decode_many, functools.partial(codec.decode_arrow, missing="null")) * (
            count // 50
        ):
            tally["Arrow arrays of rows"] += 1
            with guarded.damaged(draw), contextlib.suppress(DecodeError):
                read(guarded.array)

    for plain, row in zip(rows, expected, strict=True):
        tally["encode_into targets"] += _fill_targets(codec, to_python(schema, plain), row)
    return tally


def _fill_targets(codec, value, row):
    sizes = [size for size in (0, len(row) - 1, len(row), len(row) + 1) if 0 <= size <= Fence.SIZE]
    for size, place in itertools.product(sizes, (fence(0).at_end, fence(0).at_start)):
        target = place(b"\xaa" * size)
        with contextlib.suppress(EncodeError):
            codec.encode_into(value, target)
        assert target == (row if size >= len(row) else b"").ljust(size, b"\xaa")
    return 2 * len(sizes)
