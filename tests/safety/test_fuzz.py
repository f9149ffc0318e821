"""A seeded share of the fuzzer, and the proof that it can fail."""

import signal
import struct
from contextlib import nullcontext
from unittest import mock

import pyarrow as pa
import pytest

from rowcodec.jit import engine
from rowcodec.jit.flow import Label
from rowcodec.kernels.context import Reason, Site
from tests.safety.child import isolated
from tests.safety.fuzz import run_seed
from tests.safety.fuzz_arrow import fuzz_arrow
from tests.safety.fuzz_files import fuzz_files
from tests.safety.fuzz_rows import fuzz_rows
from tests.support.helpers import build


@pytest.mark.parametrize(
    ("fuzzer", "seed", "count", "inputs", "refused"),
    [
        (fuzz_rows, 2, 4000, "rows", "rows refused"),
        (fuzz_rows, 3, 4000, "rows", "rows refused"),
        (fuzz_rows, 4, 4000, "rows", "rows refused"),
        (fuzz_arrow, 1, 600, "Arrow inputs", "Arrow inputs refused"),
        (fuzz_arrow, 3, 600, "Arrow inputs", "Arrow inputs refused"),
        (fuzz_files, 3, 300, "files", "files refused by open"),
    ],
)
def test_damage_gives_a_value_or_one_of_our_errors(fuzzer, seed, count, inputs, refused):
    code, tally = run_seed(fuzzer, seed, count)
    assert code == 0
    assert 0 < tally[refused] < tally[inputs] == count


@pytest.mark.parametrize(
    ("fuzzer", "check"),
    [
        (fuzz_rows, Reason.BAD_POINTER),
        (fuzz_rows, Reason.TOO_SHORT),
        (fuzz_arrow, Reason.BAD_ARROW),
    ],
)
def test_a_missing_bounds_check_is_caught(fuzzer, check):
    refusing = Site.refusing

    class NoJumps(Label):
        def _branch(self, condition, order):
            pass

    def without_the_check(site, reason, got=None):
        return nullcontext(NoJumps()) if reason is check else refusing(site, reason, got)

    def weakened(seed, count):
        engine.compiled.cache_clear()
        with mock.patch.object(Site, "refusing", without_the_check):
            return fuzzer(seed, count)

    # On some schemas the fuzzer sees a wrong result first, and stops before anything crashes.
    codes = (run_seed(weakened, seed, 4000)[0] for seed in range(3, 11))
    assert any(code in (-signal.SIGSEGV, -signal.SIGBUS) for code in codes)


@pytest.mark.parametrize("wrap", ["plain", "dictionary", "extension"])
@isolated
def test_rows_with_garbage_in_the_view_of_a_null(wrap):
    codec = build(list[int])
    sound = pa.array([codec.encode([1]), None, codec.encode([2])], pa.binary_view())
    validity, views, *data = sound.buffers()
    views = views.to_pybytes()
    views = pa.py_buffer(views[:16] + struct.pack("<4i", -(2**27), 0, 99, 2**30) + views[32:])
    rows = pa.Array.from_buffers(sound.type, 3, [validity, views, *data])
    if wrap == "dictionary":
        rows = pa.DictionaryArray.from_arrays([0, 1, 2], rows)
    elif wrap == "extension":
        rows = pa.ExtensionArray.from_storage(pa.opaque(rows.type, "row", "tests"), rows)
    assert codec.decode_many(rows.slice(1)) == [None, [2]]
