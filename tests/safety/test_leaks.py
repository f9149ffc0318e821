"""A quick share of the long leak check."""

import gc
import weakref

from rowcodec.jit import engine
from tests.safety.child import MIB, isolated
from tests.safety.leaks import use_a_new_codec
from tests.support.helpers import run_python


def growth_of(work):
    """In a new interpreter, since a leak could hide in the free parts of this one's heap."""
    code = f"""
        from tests.safety.leaks import growth, use_a_new_codec

        kept = []
        print(growth({work}, 100, 300))
    """
    return int(run_python(code))


def test_codecs_that_are_built_and_dropped_leave_memory_flat():
    assert growth_of("use_a_new_codec") < MIB


def test_codecs_that_are_kept_show_as_a_leak():
    assert growth_of("lambda: kept.append(use_a_new_codec())") > MIB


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
