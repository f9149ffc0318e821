"""A quick share of the long leak check."""

import gc
import weakref

from rowcodec.jit import engine
from tests.safety.child import MIB, isolated
from tests.safety.leaks import growth, use_a_new_codec


@isolated
def test_codecs_that_are_built_and_dropped_leave_memory_flat():
    assert growth(use_a_new_codec, 100, 300) < MIB


@isolated
def test_machine_code_is_freed_once_no_codec_and_no_cache_has_it():
    def engines():
        return [each._engine for each in gc.get_objects() if isinstance(each, engine.Code)]

    use_a_new_codec()
    gc.freeze()
    use_a_new_codec(width=1234)
    witnesses = list(map(weakref.ref, engines()))
    engine.compiled.cache_clear()
    for _ in range(3):  # each lets go of what the last one finalized
        gc.collect()
    assert witnesses
    assert not any(witness() for witness in witnesses)
