"""Functions and control flow, written as `with` blocks."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from llvmlite import ir

from rowcodec.jit import ssa
from rowcodec.jit.values import (
    POINTER,
    WORD,
    Address,
    Bool,
    Int,
    Operand,
    current_builder,
    declare,
    emitter,
    integer_type,
    lift,
)

FAILED = -1
"""What a function returns when it fails. No size, count or address is negative."""

_WORD_TYPE = integer_type(WORD)
_RARELY = 1, 2000


class Module:
    """The functions of one piece of machine code. Each takes words and returns a word."""

    def __init__(self) -> None:
        self.llvm = ir.Module()
        self._functions: dict[Hashable, ir.Function] = {}
        self._unwritten: list[tuple[ir.Function, Callable[..., Operand]]] = []

    def function(
        self, key: Hashable, body: Callable[..., Operand], arity: int, name: str | None = None
    ) -> ir.Function:
        """The one function for `key`. Bodies are written later, so nesting costs no recursion."""
        function = self._functions.get(key)
        if function is None:
            signature = ir.FunctionType(_WORD_TYPE, [_WORD_TYPE] * arity)
            function = ir.Function(self.llvm, signature, name or f"f{len(self._functions)}")
            function.attributes.add("nounwind")
            function.linkage = "" if name else "internal"
            self._functions[key] = function
            self._unwritten.append((function, body))
        return function

    def write_bodies(self) -> None:
        while self._unwritten:
            function, body = self._unwritten.pop()
            token = current_builder.set(_Builder(self, function))
            try:
                failure = _builder().failure = Label(rare=True)
                leave(body(*map(Int, function.args)))
                failure.place()
                emitter().ret(lift(FAILED).llvm)
                ssa.finish(function, _builder().reads)
            finally:
                current_builder.reset(token)


class _Builder(ir.IRBuilder):  # type: ignore[misc]
    failure: Label

    def __init__(self, owner: Module, function: ir.Function) -> None:
        self.owner = owner
        self.reads: list[ssa.Incoming] = []
        self.stack = ir.IRBuilder(function.append_basic_block())
        super().__init__(function.append_basic_block())
        self.stack.position_before(self.stack.branch(self.block))


def _builder() -> _Builder:
    return cast(_Builder, emitter())


def _start_dead_code() -> None:
    emitter().position_at_end(emitter().append_basic_block())


class Label:
    """A place to jump to. Jumps to a `rare` one are kept off the hot path."""

    def __init__(self, rare: bool = False) -> None:
        self._block: Any = None
        self._rare = rare

    @property
    def used(self) -> bool:
        return self._block is not None

    @property
    def block(self) -> Any:
        if self._block is None:
            self._block = emitter().append_basic_block()
        return self._block

    def jump(self) -> None:
        emitter().branch(self.block)
        _start_dead_code()

    def jump_if(self, condition: Bool) -> None:
        self._branch(condition, 1)

    def jump_unless(self, condition: Bool) -> None:
        self._branch(condition, -1)

    def _branch(self, condition: Bool, order: int) -> None:
        onward = emitter().append_basic_block()
        branch = emitter().cbranch(condition.llvm, *(self.block, onward)[::order])
        if self._rare:
            branch.set_weights(_RARELY[::order])
        emitter().position_at_end(onward)

    def place(self) -> None:
        """Put the label here. The code above falls through to it."""
        emitter().branch(self.block)
        emitter().position_at_end(self.block)


@contextmanager
def block(rare: bool = False) -> Iterator[Label]:
    """Yield a label for the end of the block."""
    end = Label(rare)
    yield end
    if end.used:
        end.place()


@contextmanager
def diverted(handler: Callable[[], object], rare: bool = True) -> Iterator[Label]:
    """Yield a label that skips the rest of the block and runs `handler` in its place."""
    label = Label(rare)
    yield label
    if label.used:
        with block() as end:
            end.jump()
            label.place()
            handler()


@contextmanager
def when(condition: Bool, rare: bool = False) -> Iterator[None]:
    body, end = Label(rare), Label()
    body.jump_if(condition)
    end.jump()
    body.place()
    yield
    end.place()


def either(
    condition: Bool,
    usually: Callable[[], Operand],
    otherwise: Callable[[], Operand],
    rare: bool = False,
) -> Int:
    """A conditional expression of one word. With `rare`, `otherwise` is kept off the hot path."""
    result = Variable()
    with diverted(lambda: result.set(otherwise()), rare) as other:
        other.jump_unless(condition)
        result.set(usually())
    return result.get()


@contextmanager
def loop() -> Iterator[Label]:
    """Repeat the block until it jumps to the yielded label."""
    start, end = Label(), Label()
    start.place()
    yield end
    start.jump()
    end.place()


@contextmanager
def for_range(start: Operand, stop: Operand, step: int = 1) -> Iterator[Int]:
    counter = Variable(start)
    with block() as end:
        end.jump_unless(counter.get() < stop)
        with loop() as done:
            index = counter.get()
            yield index
            counter.set(index + step)
            done.jump_unless(counter.get() < stop)


def switch(value: Int, count: int) -> Iterator[int]:
    """Iterate over the cases 0 to count - 1. The loop's body runs for the one that is `value`."""
    end = Label()
    instruction = emitter().switch(value.llvm, end.block)
    _start_dead_code()
    for case in range(count):
        instruction.add_case(case, emitter().block)
        yield case
        end.jump()
    end.place()


def leave(result: Operand) -> None:
    emitter().ret(lift(result).llvm)
    _start_dead_code()


def failure() -> Label:
    """Where to jump to fail: through each enclosing clean-up, then out with FAILED."""
    return _builder().failure


@contextmanager
def on_failure(clean_up: Callable[[], object]) -> Iterator[None]:
    builder = _builder()
    outer = builder.failure

    def unwind() -> None:
        clean_up()
        outer.jump()

    with diverted(unwind) as builder.failure:
        yield
        builder.failure = outer


@contextmanager
def finally_(clean_up: Callable[[], object]) -> Iterator[None]:
    with on_failure(clean_up):
        yield
    clean_up()


def cell(kind: ir.Type) -> ssa.Cell:
    """A variable of any LLVM type."""
    return ssa.Cell(_builder(), kind, _builder().reads)


class Variable:
    def __init__(self, initial: Operand | None = None, width: int = WORD) -> None:
        self._width = width
        self._cell = cell(integer_type(width))
        if initial is not None:
            self.set(initial)

    def get(self) -> Int:
        return Int(self._cell.get())

    def set(self, value: Operand) -> None:
        self._cell.set(lift(value).resize(self._width).llvm)


def scratch(size: int) -> Address:
    """Stack memory that lasts until the function returns."""
    memory = _builder().stack.alloca(ir.ArrayType(_WORD_TYPE, -(-size // WORD)))
    return Int(_builder().stack.ptrtoint(memory, _WORD_TYPE))


def constant_words(words: Any) -> Address:
    """The address of an array of words that is compiled into the code."""
    data = bytearray(np.asarray(words, np.int64).tobytes())
    module = emitter().module
    value = ir.Constant(ir.ArrayType(integer_type(1), len(data)), data)
    table = ir.GlobalVariable(module, value.type, module.get_unique_name("table"))
    table.initializer, table.global_constant, table.linkage = value, True, "private"
    table.align = WORD
    return Int(emitter().ptrtoint(table, _WORD_TYPE))


def call(key: Hashable, body: Callable[..., Operand], *arguments: Operand) -> Int:
    """Call the function that `body` writes. Calls with an equal key share one function."""
    function = _builder().owner.function(key, body, len(arguments))
    return Int(emitter().call(function, [lift(argument).llvm for argument in arguments]))


def address_of_function(key: Hashable, body: Callable[..., Operand], arity: int) -> Address:
    return Int(emitter().ptrtoint(_builder().owner.function(key, body, arity), _WORD_TYPE))


def checked(result: Int) -> Int:
    """Fail if the call that gave `result` failed."""
    failure().jump_if(result < 0)
    return result


def call_address(function: Operand, *arguments: Operand) -> Int:
    signature = ir.FunctionType(_WORD_TYPE, [_WORD_TYPE] * len(arguments))
    callee = emitter().inttoptr(lift(function).llvm, signature.as_pointer())
    return Int(emitter().call(callee, [lift(argument).llvm for argument in arguments]))


def call_library(name: str, *arguments: Any, returns: ir.Type = _WORD_TYPE) -> Int:
    """Call a function of CPython or the C library. An `int` result needs `c_int`."""
    # LLVM accepts an unknown symbol and crashes on the call; this raises.
    getattr(ctypes.pythonapi, name)
    values = [lift(value).llvm if isinstance(value, Operand) else value for value in arguments]
    function = declare(name, returns, *(value.type for value in values))
    return Int(emitter().call(function, values))


def c_int(result: Int) -> Int:
    return result.resize(4).resize(WORD)


def compare(first: Address, second: Address, size: Operand) -> Int:
    """Negative, zero or positive, as one run of bytes sorts before, with or after another."""
    pointers = (emitter().inttoptr(address.llvm, POINTER) for address in (first, second))
    return call_library("memcmp", *pointers, size, returns=integer_type(4)).resize(WORD)
