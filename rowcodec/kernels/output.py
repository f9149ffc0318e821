"""Where the writer's bytes go. Positions are offsets, because the buffer can move as it grows."""

from __future__ import annotations

from rowcodec.jit import memory
from rowcodec.jit.flow import Variable, when
from rowcodec.jit.memory import Span
from rowcodec.jit.values import Address, Int, Operand
from rowcodec.kernels.context import Context, Reason, Site
from rowcodec.layout.frames import WORD, round_up
from rowcodec.schema.tree import MAX_ROW_SIZE


class Output:
    """A buffer of fixed capacity, with `SPARE_BYTES` after that."""

    stores = True

    def __init__(self, context: Context, end: Operand) -> None:
        self._context = context
        self._end = Variable(end)
        self._base, self._capacity = Variable(context.output), Variable(context.capacity)

    @property
    def end(self) -> Int:
        return self._end.get()

    def resume(self, end: Int) -> None:
        """Go on after another function has appended up to `end`."""
        self._end.set(end)

    def reserve(self, site: Site, size: Operand) -> Int:
        start = self.end
        self._end.set(start + size)
        with when(self.end > self._capacity.get(), rare=True):
            self._make_room(site, start)
        return start

    def require_row_fits(self, site: Site) -> None:
        site.require(self.end - self._context.row_start <= MAX_ROW_SIZE, Reason.TOO_LARGE)

    def _make_room(self, site: Site, used: Int) -> None:
        site.fail(Reason.NO_ROOM)

    def address(self, offset: Int) -> Address:
        return self._base.get() + offset

    def store(self, offset: Int, value: Operand, width: int = WORD) -> None:
        self.address(offset).store(value, width)

    def zero(self, offset: Int, size: Operand) -> None:
        memory.fill(self.address(offset), size)

    def copy(self, offset: Int, data: Span) -> None:
        memory.copy(self.address(offset), data)

    def set_bit(self, offset: Int, index: Operand, bit: Operand = 1) -> None:
        self.address(offset).flip_bit(index, bit)

    def append_padded(self, site: Site, data: Span, check_text: bool) -> None:
        site.copy_padded(self.address(self.reserve(site, round_up(data.size))), data, check_text)


class Measure(Output):
    """Keeps nothing, and so finds how many bytes the rows need."""

    stores = False

    def reserve(self, site: Site, size: Operand) -> Int:
        start = self.end
        self._end.set(start + size)
        self.require_row_fits(site)
        return start

    def store(self, offset: Int, value: Operand, width: int = WORD) -> None:
        pass

    def zero(self, offset: Int, size: Operand) -> None:
        pass

    def copy(self, offset: Int, data: Span) -> None:
        pass

    def set_bit(self, offset: Int, index: Operand, bit: Operand = 1) -> None:
        pass

    def append_padded(self, site: Site, data: Span, check_text: bool) -> None:
        self._end.set(self.end + round_up(data.size))


class NullBits:
    """The null bits of one row or array.

    Those of an unrolled row gather in a register, because reading back a byte that was zeroed a
    moment ago stalls the processor.
    """

    def __init__(self, output: Output, container: Int) -> None:
        self._output, self.container = output, container
        self._bits = Variable(0)
        self._shifts: dict[int, int] = {}
        """For each byte that has a bit, its place in `_bits`."""

    def set(self, index: Operand | None, bit: Int) -> None:
        assert index is not None, "whatever has a nullable member has a bitmap"
        if isinstance(index, int):
            shift = self._shifts.setdefault(index >> 3, 8 * len(self._shifts))
            self._bits.set(self._bits.get() | bit << shift + (index & 7))
        else:
            self._output.set_bit(self.container, index, bit)

    def flush(self) -> None:
        for offset, shift in self._shifts.items():
            self._output.store(self.container + offset, self._bits.get() >> shift, 1)
