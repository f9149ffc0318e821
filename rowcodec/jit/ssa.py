"""Turning assignments into LLVM's single-assignment form.

LLVM has a pass for this, but llvmlite leaks memory each time that it runs any pass.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir

Block = Any


class Cell:
    """Something that is assigned to, and the last value that each block gives it."""

    def __init__(self, builder: ir.IRBuilder, kind: ir.Type, reads: list[Incoming]) -> None:
        self.type = kind
        self.last: dict[Block, Any] = {}
        self._builder, self._reads = builder, reads

    def get(self) -> Any:
        block = self._builder.block
        if block not in self.last:
            self.last[block] = Incoming(self, block)
            self._reads.append(self.last[block])
        return self.last[block]

    def set(self, value: Any) -> None:
        self.last[self._builder.block] = value


class Incoming(ir.Value):  # type: ignore[misc]
    """What a cell holds as a block begins. That is known only once the function is whole."""

    def __init__(self, cell: Cell, block: Block) -> None:
        self.cell, self.block, self.type = cell, block, cell.type
        self.sources: list[Any] = []
        """The cell's value on each way into the block."""
        self.same_as: Any = None

    def get_reference(self) -> str:
        return _settled(self).get_reference()  # type: ignore[no-any-return]


def _settled(value: Any) -> Any:
    passed = []
    while isinstance(value, Incoming) and value.same_as is not None:
        passed.append(value)
        value = value.same_as
    for alias in passed:
        alias.same_as = value
    return value


def finish(function: ir.Function, reads: list[Incoming]) -> None:
    """Drop the blocks that nothing reaches, and give each read its value."""
    ways_in = _ways_in(function.entry_basic_block)
    function.blocks = [block for block in function.blocks if block in ways_in]
    reads = [read for read in reads if read.block in ways_in]
    for read in reads:  # which grows, as a value is traced back through the blocks before
        cell = read.cell
        for block in ways_in[read.block]:
            while block not in cell.last and len(ways_in[block]) == 1:
                block = ways_in[block][0]
            if block not in cell.last:
                cell.last[block] = Incoming(cell, block)
                reads.append(cell.last[block])
            read.sources.append(cell.last[block])
    merges = _without_aliases(reads)
    for merge in merges:
        merge.same_as = phi = ir.PhiInstr(merge.block, merge.type, "")
        phi.incomings = list(zip(merge.sources, ways_in[merge.block], strict=True))
        merge.block.instructions.insert(0, phi)


def _ways_in(entry: Block) -> dict[Block, list[Block]]:
    ways_in: dict[Block, list[Block]] = {entry: []}
    reached = [entry]
    for block in reached:
        jump = block.terminator
        targets = jump.operands
        if isinstance(jump, ir.SwitchInstr):
            targets = [jump.default, *(target for _, target in jump.cases)]
        for target in targets:
            if isinstance(target, ir.Block):
                if target not in ways_in:
                    reached.append(target)
                ways_in.setdefault(target, []).append(block)
    return ways_in


def _without_aliases(reads: list[Incoming]) -> list[Incoming]:
    """Settle each read that only one value can reach, and return the others."""
    while True:
        merges = []
        for read in reversed(reads):
            values = {id(value): value for value in map(_settled, read.sources)}
            values.pop(id(read), None)
            if len(values) > 1:
                merges.append(read)
            else:
                read.same_as = next(iter(values.values()), ir.Constant(read.type, ir.Undefined))
        if len(merges) == len(reads):
            return merges
        reads = merges
