"""Turning a kernel's report of a failure into an error with a path."""

from __future__ import annotations

import ctypes
import struct
from typing import Any, NamedTuple

from rowcodec.errors import DecodeError, EncodeError, Refusal, RowCodecError, SchemaMismatchError
from rowcodec.jit.memory import CHUNK
from rowcodec.kernels.context import Evidence, Reason
from rowcodec.kernels.plan import ENTRY_SIZE, Node
from rowcodec.layout.frames import target_of
from rowcodec.schema.primitives import TEMPORAL, Kind
from rowcodec.schema.tree import Field, List, Map, Scalar, Struct
from rowcodec.schema.values import describe
from rowcodec.schema.wording import shown

NO_ROW = -(2**62)
"""A row's index that stays negative whatever is added to it, and that no message gives."""

_DAMAGED = "; the row is damaged or cut short"
_MESSAGES = {
    Reason.NULL: "expected {expected}, got null; give a value, or make the field nullable",
    Reason.ABSENT: "expected {expected}, but the key is missing; add it or make the field nullable",
    Reason.NONE_FOR_ABSENT: "expected {expected}, got None; leave the key out",
    Reason.INVALID: "expected {expected}, got {got}, which is not one of its values",
    Reason.OUT_OF_RANGE: "expected {expected}, got {got}, which is out of range",
    Reason.INEXACT: "expected {expected}, got {got}, which would be rounded",
    Reason.OUTSIDE_HINT: "expected {expected}, got {got}",
    Reason.WRONG_LENGTH: "expected {expected}, got a length of {number}",
    Reason.TOO_LARGE: "row too large: a row must be under 2 GiB",
    Reason.NO_ROOM: "the row needs {number} bytes, more than the buffer has after the offset",
    Reason.CHANGED: "the value changed while it was being read",
    Reason.BAD_ARROW: "the Arrow array is invalid: an offset or an index is out of bounds",
    Reason.NOT_UTF8: "expected UTF-8 text, got {got}",
    Reason.TOO_SHORT: "expected {expected}, got only {number} bytes" + _DAMAGED,
    Reason.BAD_COUNT: "expected a length that fits in the row, got {number}" + _DAMAGED,
    Reason.BAD_POINTER: "expected bytes within the row, got (offset, size) {target}" + _DAMAGED,
    Reason.BAD_CODE: "expected the code of a known value, got {number}; the row is damaged",
    Reason.DUPLICATE: (
        "expected distinct keys or elements, but two collide once stored; drop one, or declare a "
        "type that tells them apart"
    ),
    Reason.NOT_A_BUFFER: "expected a row as bytes or another contiguous buffer: {cause}",
    Reason.BAD_HEADER: (
        "expected the header {headers}, got {header:#018x}: the row was written with another "
        "schema or layout. If that is an earlier version, build with .accept(earlier)"
    ),
    Reason.BAD_ROW_RANGE: "the row's offsets lie outside its buffer",
    Reason.MISSING_ROW: 'the row is missing; pass missing="null" to get a row of nulls',
}


class OutsideHint(EncodeError):
    """A value of the right type that a storage hint rules out."""

    column: str


class NoRoom(EncodeError):
    """A buffer that is too small for its rows."""


class NotABuffer(DecodeError, TypeError):
    """Something other than bytes where a row belongs."""


class Reporter(NamedTuple):
    """Words the failures of the kernels for one tree."""

    error: type[RowCodecError]
    nodes: list[Node]
    root_path: str = "$"
    headers: tuple[bytes, ...] = ()

    def error_for(
        self, report: Any, cause: BaseException | None = None, first_row: int = 0
    ) -> BaseException:
        """`report` is a `Context`, as NumPy sees it."""
        indices = [_index_label(int(index)) for index in report["indices"][: report["depth"]]]
        if cause is not None and (
            report["reason"] == Reason.NOT_OURS
            or isinstance(cause, MemoryError)
            or not isinstance(cause, Exception)
        ):
            return cause
        chain = self._chain(int(report["node"]) // ENTRY_SIZE)
        reason, field = Reason(report["reason"]), chain[-1].field
        problem = self._problem(reason, field, report, cause)
        row = first_row + int(report["row"])
        where = at_row(self._path(chain, indices), row)
        special = {
            Reason.BAD_HEADER: SchemaMismatchError,
            Reason.NO_ROOM: NoRoom,
            Reason.NOT_A_BUFFER: NotABuffer,
            Reason.OUTSIDE_HINT: OutsideHint,
        }
        error = special.get(reason, self.error)(f"{where}: {problem}")
        if isinstance(error, OutsideHint):
            error.column = chain[:2][-1].field.name
        error.__cause__ = None if isinstance(cause, Refusal) else cause
        return error

    def _chain(self, number: int) -> list[Node]:
        """The nodes from the root down to this one."""
        chain = [self.nodes[number]]
        while chain[-1].parent >= 0:
            chain.append(self.nodes[chain[-1].parent])
        return chain[::-1]

    def _path(self, chain: list[Node], indices: list[str]) -> str:
        path = self.root_path
        for node in chain[1:]:
            parent = self.nodes[node.parent].field.type
            if isinstance(parent, Struct):
                path += node.field.name and f".{node.field.name}"
                continue
            label = indices.pop() if indices else ""
            if isinstance(parent, Map) and label.isdigit():
                label = f"{'value' if node.position else 'key'} {label}"
            path += f"[{label.strip()}]"
        return path

    def _problem(self, reason: Reason, field: Field, report: Any, cause: object) -> str:
        if reason is Reason.RAISED:
            return _describe_exception(cause)
        number, got = _sample(report, field)
        message = _MESSAGES[reason].format(
            expected=describe_field(field),
            got=got,
            number=number,
            target=target_of(number % 2**64),
            header=number % 2**64,
            headers=" or ".join(f"0x{header[::-1].hex()}" for header in self.headers[:4]),
            cause=cause or "its bytes are not contiguous",
        )
        if reason is Reason.OUTSIDE_HINT and not getattr(field.type, "closed", False):
            return f"{message}; fit the schema to this data too, or remove the field's hint"
        if reason in (Reason.OUT_OF_RANGE, Reason.INEXACT):
            is_input = self.error is EncodeError
            return message + ("; declare a wider type" if is_input else "; the row is damaged")
        return message


def at_row(path: str, row: int) -> str:
    return path if row < 0 else f"{path}, row {row}"


def _describe_exception(cause: object) -> str:
    if isinstance(cause, Refusal):
        return str(cause)
    if isinstance(cause, UnicodeDecodeError):
        return f"expected UTF-8 text, got {shown(cause.object)} ({cause.reason})"
    return f"{type(cause).__name__}: {cause}"


def _index_label(index: int) -> str:
    if index >= 0:
        return str(index)
    key = ctypes.cast(-index, ctypes.py_object).value
    ctypes.pythonapi.Py_DecRef(ctypes.py_object(key))
    return f" {shown(key)}"  # the space tells an integer key from a position


def _sample(report: Any, field: Field) -> tuple[int, str]:
    """The report's sample as an integer, and in words."""
    size, evidence = int(report["sample_size"]), report["evidence"]
    raw = report["sample"].tobytes()[:size]
    number = int.from_bytes(raw, "little", signed=True)
    kind = field.type.primitive.kind if isinstance(field.type, Scalar) else None
    if evidence == Evidence.DOUBLE:
        return number, repr(struct.unpack("<d", raw)[0])
    if evidence == Evidence.BYTES:
        value = raw.decode(errors="backslashreplace") if kind is Kind.STRING else raw
        return number, repr(value) + ("..." if size > CHUNK else "")
    is_scaled = kind in TEMPORAL or kind is Kind.DECIMAL
    return number, f"the raw count {number}" if is_scaled else str(number)


def describe_field(field: Field) -> str:
    match field.type:
        case Scalar() as scalar:
            return describe(scalar)
        case List(size=size):
            return "a list" if size is None else f"a list of {size}"
        case Struct():
            return "a struct"
    return "a map"
