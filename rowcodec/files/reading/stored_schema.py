"""Reading a schema out of a file that cannot be trusted."""

from __future__ import annotations

import struct

import pyarrow as pa

from rowcodec.errors import SchemaError
from rowcodec.schema.limits import Limits

# Positions of members in the tables of Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER = 2
_SCHEMA_FIELDS, _SCHEMA_METADATA = 1, 2
_FIELD_NAME, _FIELD_TYPE_ID, _FIELD_TYPE, _FIELD_CHILDREN, _FIELD_METADATA = 0, 2, 3, 5, 6
_ZONE, _SIZE = 1, 0
_TIMESTAMP, _UNION, _FIXED_SIZE_TYPES = 10, 14, (15, 16)

_CONTINUATION = b"\xff\xff\xff\xff"
_PREFIX_SIZE = 8
_REFERENCE, _INT32, _VTABLE_ENTRY = (struct.Struct(code) for code in ("<I", "<i", "<H"))


def read_schema(message: bytes) -> pa.Schema:
    """The schema in an Arrow IPC message, or a `SchemaError`."""
    try:
        if not message.startswith(_CONTINUATION):
            raise SchemaError("it is not an Arrow IPC message")
        _Audit(message[_PREFIX_SIZE:]).run()
        return pa.ipc.read_schema(pa.py_buffer(message))
    except SchemaError:
        raise
    except Exception as error:  # An extension type's parser can raise anything.
        raise SchemaError(f"Arrow cannot read it ({error})") from error


class _Audit:
    """Refuses a flatbuffer whose parts are shared so as to unfold into more than it holds.

    Arrow checks a message's bounds, but copies a string each time that a table points to it.
    It also lets a negative size through.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._budget = len(data)

    def run(self) -> None:
        schema = self._follow(self._member(self._target(0), _MESSAGE_HEADER))
        self._metadata(self._member(schema, _SCHEMA_METADATA))
        fields = self._tables(self._member(schema, _SCHEMA_FIELDS))
        Limits().enter("$", 0, len(fields))  # before Arrow makes an object of each
        while fields:
            field = fields.pop()
            self._length(self._member(field, _FIELD_NAME))
            self._metadata(self._member(field, _FIELD_METADATA))
            self._type(field)
            fields += self._tables(self._member(field, _FIELD_CHILDREN))

    def _type(self, field: int) -> None:
        type_id = self._data[self._member(field, _FIELD_TYPE_ID)]
        if type_id == _UNION:
            raise SchemaError("it holds a union")
        details = self._follow(self._member(field, _FIELD_TYPE))
        if type_id == _TIMESTAMP:
            self._length(self._member(details, _ZONE))
        size = self._member(details, _SIZE) if type_id in _FIXED_SIZE_TYPES else 0
        if size and _INT32.unpack_from(self._data, size)[0] < 0:
            raise SchemaError("a fixed size is negative")

    def _target(self, reference: int) -> int:
        return reference + int(_REFERENCE.unpack_from(self._data, reference)[0])

    def _follow(self, reference: int) -> int:
        if not reference:
            raise SchemaError("a required part is absent")
        return self._target(reference)

    def _member(self, table: int, position: int) -> int:
        """Where a table's member lies; 0 if it is absent."""
        vtable = table - _INT32.unpack_from(self._data, table)[0]
        entry = (2 + position) * _VTABLE_ENTRY.size
        if entry >= _VTABLE_ENTRY.unpack_from(self._data, vtable)[0]:
            return 0
        offset: int = _VTABLE_ENTRY.unpack_from(self._data, vtable + entry)[0]
        return offset and table + offset

    def _length(self, reference: int, item_size: int = 1) -> int:
        """The length of a string or a vector, which is charged to the budget."""
        if not reference:
            return 0
        length: int = _REFERENCE.unpack_from(self._data, self._target(reference))[0]
        self._budget -= length * item_size
        if self._budget < 0:
            raise SchemaError("it unfolds into more than its own size")
        return length

    def _tables(self, reference: int) -> list[int]:
        step = _REFERENCE.size
        count = self._length(reference, step)
        return [self._target(self._target(reference) + step * (1 + i)) for i in range(count)]

    def _metadata(self, reference: int) -> None:
        for pair in self._tables(reference):
            self._length(self._member(pair, 0))
            self._length(self._member(pair, 1))
