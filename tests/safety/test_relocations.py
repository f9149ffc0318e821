"""Machine code must load wherever the system maps its sections."""

import platform
import struct

import pytest

from rowcodec.jit import engine
from rowcodec.jit.flow import Module, call_library, constant_words

RELOCATION_SECTION, ABSOLUTE_64 = 4, 1


def relocation_kinds(elf):
    (table,), (entry_size, count) = (
        struct.unpack_from("<Q", elf, 40),
        struct.unpack_from("<HH", elf, 58),
    )
    for header in range(table, table + entry_size * count, entry_size):
        kind, start, size = struct.unpack_from("<4xI16xQQ", elf, header)
        if kind == RELOCATION_SECTION:
            yield from (
                each for (each,) in struct.iter_unpack("<8xI12x", elf[start : start + size])
            )


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="reads x86-64 ELF"
)
def test_code_reaches_its_constants_at_any_distance():
    def body(offset):
        return call_library("PyLong_FromLongLong", constant_words([1, 2, 3])[offset])

    module = Module()
    module.function("entry", body, 1, "entry")
    module.write_bodies()
    assert set(relocation_kinds(engine._object_code(module))) == {ABSOLUTE_64}
