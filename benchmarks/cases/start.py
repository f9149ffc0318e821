"""Import and first use. Machine code is shared within a process, so each run gets a new one."""

from collections.abc import Iterator

from benchmarks.measure import Case, Cold

_RECORD = """
import attrs, msgspec, rowcodec
values = [(7, 0.5, "text", True)[n % 4] for n in range({fields})]
fields = {{f"f{{n}}": attrs.field(type=type(value)) for n, value in enumerate(values)}}
Record = attrs.make_class("Record", fields, slots=True)
record = Record(*values)
"""
_OURS = "codec = rowcodec.builder(Record).build(); codec.decode(codec.encode(record))"
_MSGSPEC = "msgspec.msgpack.Decoder(Record).decode(msgspec.msgpack.encode(record))"


def first_use(code: str, fields: int) -> Cold:
    return Cold(code, _RECORD.format(fields=fields))


def cases() -> Iterator[Case]:
    yield Case(
        "start/import", lambda: (Cold("import rowcodec"), {"msgspec": Cold("import msgspec")})
    )
    yield Case(
        "start/first-use/16-fields",
        lambda: (first_use(_OURS, 16), {"msgspec": first_use(_MSGSPEC, 16)}),
    )
    yield Case(
        "start/first-use/1000-fields",
        lambda: (first_use(_OURS, 1_000), {"16 fields": first_use(_OURS, 16)}),
        floor=1 / 10,
        aim=1 / 3,
        baseline=True,
    )
