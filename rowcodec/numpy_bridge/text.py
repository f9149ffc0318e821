"""NumPy's padded strings to Arrow's offsets and UTF-8, and back, with no object for each cell."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_PADDING_ALLOWED = 1 << 24
"""In characters. Beyond it, padding may be at most `_PADDING_RATIO` times the text."""
_PADDING_RATIO = 16


def from_padded(cells: NDArray[Any], validity: pa.Buffer | None) -> pa.Array:
    """A large_string array from 'U' cells, or a large_binary one from 'S' cells.

    What UTF-8 cannot hold becomes invalid UTF-8, which the encoder refuses by row.
    """
    is_text = cells.dtype.kind == "U"
    unit = np.dtype(np.uint32 if is_text else np.uint8)
    lengths = np.strings.str_len(cells)
    grid = np.ndarray((len(cells), cells.itemsize // unit.itemsize), unit, cells)
    units = grid[np.arange(grid.shape[1]) < lengths[:, None]]
    offsets = np.concatenate([[0], lengths.cumsum()])
    if is_text and units.max(initial=0) > 0x7F:
        units[units > 0x10FFFF] = 0xD800
        data = str(units.data, "utf-32-le", "surrogatepass").encode(errors="surrogatepass")
        offsets = _character_starts(np.frombuffer(data, np.uint8))[offsets]
    else:
        data = units.astype(np.uint8).tobytes()
    arrow = pa.large_string() if is_text else pa.large_binary()
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(arrow, len(cells), buffers)


def to_padded(array: pa.Array) -> NDArray[Any] | None:
    """'U' cells from UTF-8, unless they would drop a final NUL or be nearly all padding."""
    if not len(array):
        return np.empty(0, "U1")
    _, offsets, data = (array := array.cast(pa.large_binary())).buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    units: Any = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    bounds = bounds - bounds[0]
    if units.max(initial=0) > 0x7F:
        bounds = np.searchsorted(_character_starts(units), bounds)
        units = np.frombuffer(str(units.data, "utf-8").encode("utf-32-le"), np.uint32)
    lengths = np.diff(bounds)
    width = int(lengths.max(initial=1))
    if len(array) * width > _PADDING_ALLOWED + _PADDING_RATIO * (len(units) + len(array)):
        return None
    if not units[bounds[1:][lengths > 0] - 1].all():
        return None
    grid = np.zeros((len(array), width), np.uint32)
    grid[np.arange(width) < lengths[:, None]] = units
    return grid.view(f"U{width}")[:, 0]


def _character_starts(utf8: NDArray[np.uint8]) -> NDArray[np.intp]:
    """The offset of each character, and then the end."""
    return np.flatnonzero(np.append(utf8 & 0xC0 != 0x80, True))
