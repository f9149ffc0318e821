"""Compiling functions to machine code, and owning the result."""

from __future__ import annotations

import _thread
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import cache, lru_cache, partial
from typing import Any

from llvmlite import binding

from rowcodec.jit.flow import Module
from rowcodec.jit.values import Operand

_ENTRY = "entry"
_CACHED_FUNCTIONS = 256
_COMPILER_STACK = 16 << 20

# A child forked while another thread is inside LLVM would wait for this lock for ever.
_llvm_lock = binding.ffi.lib._lock._lock
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_llvm_lock.acquire,
        after_in_parent=_llvm_lock.release,
        after_in_child=_llvm_lock.release,
    )


@cache
def cpu() -> tuple[str, str]:
    """The name and features of the processor to compile for."""
    if os.environ.get("ROWCODEC_CPU") == "generic":
        return "", ""
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


@cache
def _target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple())


@cache
def _machine() -> Any:
    # Code and constants are mapped apart, and LLVM aborts if a 32-bit offset cannot span the gap.
    return _target().create_target_machine(*cpu(), opt=1, codemodel="large", jit=True)


def _object_code(module: Module) -> bytes:
    machine = _machine()
    module.llvm.triple, module.llvm.data_layout = machine.triple, str(machine.target_data)
    # A context of its own is what lets LLVM free the module's types and constants.
    with (
        binding.create_context() as context,
        binding.parse_assembly(str(module.llvm), context) as parsed,
    ):
        parsed.verify()
        # The emitters already write tight code: optimising passes would only triple the wait.
        return bytes(machine.emit_object(parsed))


def _load(module: Module) -> tuple[Any, int]:
    """An engine that holds the module's machine code, and the address of its entry."""
    # An engine that is given finished code holds a fifteenth of what one that compiles it does.
    object_file = binding.ObjectFileRef.from_data(_object_code(module))
    empty = binding.parse_assembly("")
    engine = binding.create_mcjit_compiler(empty, _target().create_target_machine())
    engine.add_object_file(object_file)
    engine.finalize_object()
    return engine, engine.get_function_address(_ENTRY)


def _on_its_own_thread(work: Callable[[], Any]) -> Any:
    """LLVM would overflow a small stack, and Ctrl-C inside llvmlite can free its objects twice."""
    if sys.is_finalizing() or _llvm_lock._is_owned():  # a finalizer, for which no thread could run
        return work()
    outcome: Future[Any] = Future()
    running = threading.Lock()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        running.release()

    running.acquire()
    try:
        _start_with_a_large_stack(run)
    except RuntimeError as error:  # the interpreter is about to exit, or may have no more threads
        if isinstance(error.__context__, KeyboardInterrupt):  # it came before the lock was ours
            raise error.__context__ from None
        return work()
    try:
        running.acquire()
    except KeyboardInterrupt:
        if not outcome.done():
            running.acquire()  # or the process could exit under LLVM
        raise
    return outcome.result()


def _start_with_a_large_stack(run: Callable[[], None]) -> None:
    """The size is a global setting. Two threads must not restore each other's."""
    usual_size = None
    try:
        _llvm_lock.acquire()  # from 3.14, an interrupt just as `with` gets a lock leaves it held
        usual_size = threading.stack_size(_COMPILER_STACK)
        _thread.start_new_thread(run, ())
    finally:
        try:
            if usual_size is not None:
                threading.stack_size(usual_size)
        finally:
            _llvm_lock.release()


class Code:
    """One function of `arity` words, as machine code that lives as long as this object."""

    address: int

    def __init__(self, body: Callable[..., Operand], arity: int) -> None:
        module = Module()
        module.function(_ENTRY, body, arity, _ENTRY)
        module.write_bodies()
        self._engine, self.address = _on_its_own_thread(partial(_load, module))
        signature = [ctypes.c_int64] * (arity + 1)
        self._releasing = ctypes.CFUNCTYPE(*signature)(self.address)
        self._holding = ctypes.PYFUNCTYPE(*signature)(self.address)

    def forever(self) -> Code:
        """Never free this code, because something that Python cannot see will call it."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        return self

    def __call__(self, *words: int, brief: bool = False) -> int:
        """Run the function. A `brief` call keeps the GIL, which could take longer to get back."""
        return (self._holding if brief else self._releasing)(*words)  # type: ignore[no-any-return]


@lru_cache(_CACHED_FUNCTIONS)
def compiled(body: Callable[..., Operand], arity: int, *static: Hashable) -> Code:
    """The code that `body(*static, *words)` writes. `static` must not refer to users' objects."""
    return Code(lambda *words: body(*static, *words), arity)
