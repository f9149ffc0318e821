"""Small things that many tests need."""

import contextlib
import ctypes
import functools
import mmap
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import attrs
import pyarrow as pa
import pytest
from hypothesis import settings

import rowcodec
from tests.support.reference import LAYOUTS

ROOT = Path(__file__).parent.parent.parent
LONG = settings.get_current_profile_name() == "long"

both_layouts = pytest.mark.parametrize("layout", LAYOUTS)


def examples(count):
    """Settings for `count` examples in the quick profile, and in proportion in the others."""
    return settings(max_examples=count * settings().max_examples // 20)


def build(source, layout="compact", header="fingerprint"):
    return rowcodec.builder(source).layout(layout).header(header).build()


def record_class(**hints):
    """A slotted attrs class with these fields."""
    members = {name: attrs.field(type=hint) for name, hint in hints.items()}
    return attrs.make_class("Record", members, slots=True)


@functools.cache
def boxed(kind):
    """A headerless codec of one field `x`, and a function that wraps a value for it.

    `kind` is an annotation, or an Arrow type for a nullable field.
    """
    if isinstance(kind, pa.DataType):
        return build(pa.schema([("x", kind)]), header="none"), lambda x: {"x": x}
    cls = record_class(x=kind)
    return build(cls, header="none"), cls


def required(name, arrow):
    return pa.field(name, arrow, nullable=False)


@contextlib.contextmanager
def raises(error, *words, row=None):
    """Expects an error whose message has all of `words`, and names the batch's `row` if given."""
    with pytest.raises(error) as caught:
        yield caught
    message = str(caught.value)
    for word in words:
        assert word in message
    assert row is None or re.search(rf"\b[Rr]ow {row}\b", message.replace(",", "")), message


def run_python(code, *options, **environment):
    """What `code` prints in a new interpreter, which must exit cleanly."""
    done = subprocess.run(
        [sys.executable, *options, "-c", textwrap.dedent(code)],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


class Fence:
    """Memory between two unreadable pages, so that a read outside a buffer is a crash."""

    SIZE = 64 * mmap.PAGESIZE

    def __init__(self):
        pages = mmap.mmap(-1, self.SIZE + 2 * mmap.PAGESIZE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        for address in (start, start + mmap.PAGESIZE + self.SIZE):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), mmap.PAGESIZE, 0) == 0
        self._inside = memoryview(pages)[mmap.PAGESIZE : -mmap.PAGESIZE]

    def at_end(self, data):
        """A copy of `data` that ends at the fence. It lasts until the next call."""
        place = self._inside[self.SIZE - len(data) :]
        place[:] = data
        return place

    def at_start(self, data):
        place = self._inside[: len(data)]
        place[:] = data
        return place
