"""What every builtin that reads or writes objects does on its way in and out."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rowcodec.jit.builtin import Binding, bound_data
from rowcodec.jit.engine import Code
from rowcodec.jit.flow import call, leave, on_failure, when
from rowcodec.jit.pyobjects import Object, call_python, release, release_if_any, take_exception
from rowcodec.jit.pyscalars import make_int
from rowcodec.jit.records import Record, Word
from rowcodec.jit.values import Address
from rowcodec.kernels.context import Context
from rowcodec.kernels.faults import NO_ROW, Reporter


class Bound(Record):
    """The data of one builtin."""

    nodes = Word()
    stored = Word()
    """For a reader of whole rows, the first `VersionEntry`."""
    raise_error = Word()
    slow_call = Word()
    """Takes the calls whose arguments are not in the usual form."""
    header = Word()
    usual_size = Word()
    slot_offset = Word()
    null_bit = Word()
    fixed_size = Word()


def binding(code: Code, reporter: Reporter, keep: object, **words: int) -> Binding:
    def raise_error(address: int, cause: BaseException | None) -> None:
        report = np.frombuffer(ctypes.string_at(address, Context.size), Context.dtype)[0]
        raise reporter.error_for(report, cause)

    return Binding(code, Bound.words(raise_error=id(raise_error), **words), (raise_error, keep))


def bound(owner: Object) -> Bound:
    return Bound(bound_data(owner))


@contextmanager
def running(data: Bound) -> Iterator[Context]:
    """Yield a fresh context. If the block fails, the builtin raises."""
    context = Context.on_stack()
    context.nodes, context.stored = data.nodes, data.stored
    context.held, context.row = 0, NO_ROW
    with on_failure(lambda: leave(call(_raise, _raise, context.address, data.raise_error))):
        yield context
    release_if_any(context.held)


def _raise(address: Address, raise_error: Object) -> int:
    cause, boxed = take_exception(), make_int(address)
    release_if_any(Context(address).held)
    with when(boxed != 0):
        release_if_any(call_python(raise_error, boxed, cause))
        release(boxed)
    release(cause)
    return 0
