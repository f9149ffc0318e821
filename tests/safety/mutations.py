"""Damage that knows a row's structure: it aims at pointers, counts, null bits and values."""

from typing import NamedTuple

from tests.support.reference import Reference

BAD_TEXT = [b"\x80", b"\xc0\x80", b"\xe2\x82", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf0"]


class Part(NamedTuple):
    role: str
    at: int
    size: int
    room: int
    """The size of the row or array that holds it."""


class Anatomy(Reference):
    """Finds the parts of a sound row."""

    def parts(self, row, header_size=0):
        return list(self._parts(self.root, row, header_size, len(row) - header_size))

    def _parts(self, node, row, at, size):
        if self._is_row(node):
            yield from self._frame_parts(self._row_frame(node), row, at, size)
        elif node.kind == "map":
            split = 8 + number_at(row, at, 8)
            yield Part("count", at, 8, size)
            yield from self._array_parts(node.children[0], row, at + 8, split - 8)
            yield from self._array_parts(node.children[1], row, at + split, size - split)
        elif node.children:
            yield from self._array_parts(node.children[0], row, at, size)
        elif size:
            yield Part("text" if node.kind in ("string", "binary") else "number", at, size, size)

    def _array_parts(self, element, row, at, size):
        width = 4 if self.compact else 8
        yield Part("count", at, width, size)
        frame = self._array_frame(element, number_at(row, at, width))
        yield from self._frame_parts(frame, row, at, size)

    def _frame_parts(self, frame, row, at, size):
        bitmap = at + frame.bitmap_at
        if frame.bitmap_size:
            yield Part("bitmap", bitmap, max((len(frame.slots) + 7) // 8, 1), size)
        for position, (_, node, offset) in enumerate(frame.slots):
            width = self.inline_width(node)
            if width is None:
                yield Part("pointer", at + offset, 8, size)
            if frame.bitmap_size and row[bitmap + position // 8] >> position % 8 & 1:
                continue
            if width is None:
                width, offset = (number_at(row, at + offset + half, 4) for half in (0, 4))
            yield from self._parts(node, row, at + offset, width)


def guessed_parts(row):
    """For a row whose stored types are unknown: any word may be a pointer or a number."""
    places = range(0, len(row) - 7, 4)
    return [Part(role, at, 8, len(row)) for role in ("pointer", "number") for at in places]


def number_at(data, at, width):
    return int.from_bytes(data[at : at + width], "little")


def packed(number, width):
    return (number % 256**width).to_bytes(width, "little")


def edge_number(draw, width, usual, room):
    """A number at which a check is likely to be wrong by one, or to overflow."""
    top = 256**width
    base = draw.choice((0, usual, usual, room, top // 2, top, 1 << draw.randrange(8 * width)))
    return packed(base + draw.choice((-8, -1, -1, 0, 0, 1, 1, 8)), width)


def _pointer(draw, row, part, others):
    size, offset = number_at(row, part.at, 4), number_at(row, part.at + 4, 4)
    match draw.randrange(4):
        case 0:
            return part.at, edge_number(draw, 4, size, part.room - offset)
        case 1:
            return part.at + 4, edge_number(draw, 4, offset, part.room - size)
        case 2:  # a short target at the very end, where a read of a whole word would overrun
            size = draw.randrange(70)
            return part.at, packed(size, 4) + packed(part.room - size, 4)
    other = draw.choice(others)
    return part.at, row[other.at : other.at + 8]


def patch(draw, row, by_role):
    """Where to write, and what."""
    others = draw.choice(by_role)
    role, at, size, room = part = draw.choice(others)
    if role == "pointer":
        return _pointer(draw, row, part, others)
    if role in ("count", "number"):
        return at, edge_number(draw, size, number_at(row, at, size), room // draw.choice((1, 4, 8)))
    if role == "text":
        return at + draw.choice((size - 1, draw.randrange(size))), draw.choice(BAD_TEXT)
    at += draw.randrange(size)
    return at, bytes([row[at] ^ 1 << draw.randrange(8)])


def mutants(draw, row, parts):
    """Damaged copies of a row without end. Each has one to three changes."""
    by_role = {"any": [Part("any", 0, len(row), len(row))]}
    for part in parts:
        by_role.setdefault(part.role, []).append(part)
    by_role, size = list(by_role.values()), len(row)
    while True:
        # Drawing a patch costs more than decoding a row, so each is used several times.
        patches = [patch(draw, row, by_role) for _ in range(50)]
        first, second, third = patches, *(draw.sample(patches, len(patches)) for _ in range(2))
        for changes in (
            *zip(first),
            *zip(first, second, strict=True),
            *zip(second, third, strict=True),
            *zip(first[:25], second, third, strict=False),
            *[()] * 25,
        ):
            mutant = bytearray(row)
            for at, data in changes:
                mutant[at : at + len(data)] = data
            del mutant[size if changes and draw.random() < 0.9 else draw.randrange(size) :]
            if mutant != row:
                yield mutant
