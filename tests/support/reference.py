"""A plain, slow codec for both layouts. It shares no code with the package and trusts its input.

Types are Arrow types. Values are *plain*: a date, time, timestamp or duration is its integer, a
decimal its unscaled integer, a UUID or an interval its 16 bytes, a struct a dict, a map a list of
pairs. A field with known values is given as the unsigned integer type of its code.
"""

import functools
import struct
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

LAYOUTS = ["compact", "standard"]
FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


class Node(NamedTuple):
    """A type reduced to those that the format itself knows."""

    kind: str
    size: int = 0  # bytes of a number or a fixed binary; length of a fixed-size list
    children: tuple = ()
    name: str = ""
    nullable: bool = False
    fory_id: int = 0


def storage_of(arrow):
    """The type under any extension, dictionary and run-end wrappers."""
    if isinstance(arrow, pa.BaseExtensionType):
        return storage_of(arrow.storage_type)
    if types.is_dictionary(arrow) or types.is_run_end_encoded(arrow):
        return storage_of(arrow.value_type)
    return arrow


def node_of(source):
    """The node for an Arrow schema, field or type."""
    if isinstance(source, pa.Field):
        return node_of(source.type)._replace(name=source.name, nullable=source.nullable)
    if isinstance(source, pa.Schema):
        return node_of(pa.struct(source))
    arrow = storage_of(source)
    if types.is_struct(arrow):
        return Node("struct", children=tuple(map(node_of, arrow)), fory_id=27)
    if types.is_map(arrow):
        children = node_of(arrow.key_field), node_of(arrow.item_field)
        return Node("map", children=children, fory_id=24)
    if types.is_fixed_size_list(arrow):
        return Node("fixed_list", arrow.list_size, (node_of(arrow.value_field),))
    if types.is_nested(arrow):
        return Node("list", children=(node_of(arrow.value_field),), fory_id=22)
    return _scalar_node(arrow)


def _scalar_node(arrow):
    if arrow == pa.null():
        return Node("null")
    if arrow == pa.bool_():
        return Node("bool", 1, fory_id=1)
    if arrow in (pa.string(), pa.large_string(), pa.string_view()):
        return Node("string", fory_id=21)
    if arrow in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return Node("binary", fory_id=41)
    size = arrow.byte_width
    if types.is_decimal256(arrow):
        return Node("decimal256", size, fory_id=40)
    if types.is_decimal128(arrow):
        return Node("decimal128", size)
    if types.is_fixed_size_binary(arrow) or types.is_interval(arrow):
        return Node("fixed_binary", size, fory_id=41)
    if types.is_floating(arrow):
        return Node("float", size, fory_id={4: 19, 8: 20}.get(size, 0))
    if types.is_unsigned_integer(arrow):
        return Node("uint", size)
    if types.is_signed_integer(arrow):
        return Node("int", size, fory_id={1: 2, 2: 3, 4: 4, 8: 6}[size])
    ids = {pa.duration("us").id: 37, pa.timestamp("us").id: 38, pa.date32().id: 39}
    return Node("int", size, fory_id=ids.get(arrow.id, 0))


def scalar_bytes(node, value):
    if node.kind == "string":
        return value.encode()
    if node.kind in ("binary", "fixed_binary"):
        return value
    if node.kind == "float":
        return struct.pack(FLOAT_FORMATS[node.size], value)
    return int(value).to_bytes(node.size, "little", signed=node.kind != "uint")


def scalar_value(node, data):
    if node.kind == "string":
        return data.decode()
    if node.kind in ("binary", "fixed_binary"):
        return data
    if node.kind == "float":
        return struct.unpack(FLOAT_FORMATS[node.size], data)[0]
    if node.kind == "bool":
        return data != b"\0"
    return int.from_bytes(data, "little", signed=node.kind != "uint")


def up8(size):
    return (size + 7) // 8 * 8


def padded(data):
    return data.ljust(up8(len(data)), b"\0")


class Frame(NamedTuple):
    """Where a row or an array keeps its parts."""

    slots: list  # (index among the children or elements, node, offset), in slot order
    bitmap_at: int
    bitmap_size: int
    size: int  # where the targets start


class Reference:
    """Writes and reads rows of one type, without a header."""

    def __init__(self, source, layout="compact"):
        self.root = node_of(source)
        self.compact = layout == "compact"
        self.inline_width = functools.cache(self._inline_width)

    def encode(self, value):
        return self._write(self.root, value)

    def decode(self, data):
        return self._read(self.root, bytes(data))

    def fory_header(self):
        if self.root.kind != "struct":
            return b""
        digest = 17
        for node in list(self._visit(self.root, self.compact))[1:]:
            while digest * 31 + node.fory_id >= 2**63:
                digest >>= 2
            digest = digest * 31 + node.fory_id
        return digest.to_bytes(8, "little")

    def _visit(self, node, sort):
        yield node
        sort = sort and node.kind == "struct"
        for child in sorted(node.children, key=self._sort_key) if sort else node.children:
            yield from self._visit(child, sort)

    def _inline_width(self, node):
        """The bytes that a value takes in its slot, or None if the slot holds a pointer."""
        if node.kind in ("null", "bool", "int", "uint", "float"):
            return node.size
        if not self.compact:
            return None
        if node.kind in ("fixed_binary", "decimal128"):
            return node.size
        if node.kind in ("struct", "fixed_list") and self._all_inline(node.children):
            return self._row_frame(node).size
        return None

    def _all_inline(self, nodes):
        return all(self.inline_width(node) is not None for node in nodes)

    def _slot_width(self, node):
        width = self.inline_width(node)
        return 8 if width is None else width

    def _sort_key(self, node):
        width = self._slot_width(node)
        return not (width in (2, 4) or width % 8 == 0), -width

    def _is_row(self, node):
        inline_list = node.kind == "fixed_list" and self.inline_width(node) is not None
        return node.kind == "struct" or inline_list

    def _row_frame(self, node):
        fields = node.children * node.size if node.kind == "fixed_list" else node.children
        if not self.compact:
            bitmap_size = (len(fields) + 63) // 64 * 8
            slots = [(i, field, bitmap_size + 8 * i) for i, field in enumerate(fields)]
            return Frame(slots, 0, bitmap_size, bitmap_size + 8 * len(fields))
        slots, end = [], 0
        for i, field in sorted(enumerate(fields), key=lambda pair: self._sort_key(pair[1])):
            slots.append((i, field, end))
            end += self._slot_width(field)
        bitmap_size = (len(fields) + 7) // 8 if any(field.nullable for field in fields) else 0
        size = end + bitmap_size
        return Frame(slots, end, bitmap_size, size if self._all_inline(fields) else up8(size))

    def _array_frame(self, element, count):
        stride = self._slot_width(element)
        if self.compact:
            bitmap_at, bitmap_size = 4, (count + 7) // 8 if element.nullable else 0
            start = bitmap_at + bitmap_size
            if self._all_inline([element]) and stride % 8 == 0:
                start = up8(start)
        else:
            bitmap_at, bitmap_size = 8, (count + 63) // 64 * 8
            start = bitmap_at + bitmap_size
            if element.kind in ("fixed_binary", "decimal128"):
                stride = max(element.size, 8)
        slots = [(i, element, start + i * stride) for i in range(count)]
        return Frame(slots, bitmap_at, bitmap_size, start + up8(count * stride))

    def _write(self, node, value):
        if self._is_row(node):
            if node.kind == "struct":
                value = [value[field.name] for field in node.children]
            return self._write_frame(self._row_frame(node), value)
        if node.kind == "map":
            keys = self._write_array(node.children[0], [key for key, _ in value])
            items = self._write_array(node.children[1], [item for _, item in value])
            return struct.pack("<q", len(keys)) + keys + items
        if node.children:
            return self._write_array(node.children[0], value)
        return scalar_bytes(node, value)

    def _write_array(self, element, values):
        count = struct.pack("<i" if self.compact else "<q", len(values))
        data = self._write_frame(self._array_frame(element, len(values)), values)
        return count + data[len(count) :]

    def _write_frame(self, frame, values):
        out = bytearray(frame.size)
        for position, (index, node, offset) in enumerate(frame.slots):
            if values[index] is None:
                assert node.nullable, f"null in {node.name}"
                out[frame.bitmap_at + position // 8] |= 1 << position % 8
                continue
            data = self._write(node, values[index])
            if self.inline_width(node) is None:
                out[offset : offset + 8] = struct.pack("<II", len(data), len(out))
                out += data if node.children or node.kind == "struct" else padded(data)
            else:
                out[offset : offset + len(data)] = data
        return bytes(out)

    def _read(self, node, data):
        if self._is_row(node):
            values = self._read_frame(self._row_frame(node), data)
            if node.kind == "fixed_list":
                return values
            return {field.name: value for field, value in zip(node.children, values, strict=True)}
        if node.kind == "map":
            (split,) = struct.unpack_from("<q", data)
            keys = self._read_array(node.children[0], data[8 : 8 + split])
            items = self._read_array(node.children[1], data[8 + split :])
            return list(zip(keys, items, strict=True))
        if node.children:
            return self._read_array(node.children[0], data)
        return scalar_value(node, data)

    def _read_array(self, element, data):
        (count,) = struct.unpack_from("<i" if self.compact else "<q", data)
        return self._read_frame(self._array_frame(element, count), data)

    def _read_frame(self, frame, data):
        values = [None] * len(frame.slots)
        for position, (index, node, offset) in enumerate(frame.slots):
            if frame.bitmap_size and data[frame.bitmap_at + position // 8] >> position % 8 & 1:
                continue
            size = self.inline_width(node)
            if size is None:
                size, offset = struct.unpack_from("<II", data, offset)
            values[index] = self._read(node, data[offset : offset + size])
        return values
