"""Reading a whole row: finding its version by its header, and following that version's plan."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import attrs

from rowcodec.jit.flow import Variable, loop, switch
from rowcodec.jit.memory import Span
from rowcodec.jit.records import Record, Word, address_of
from rowcodec.jit.values import Address, Int, lift
from rowcodec.kernels.context import Context, Reason, Site
from rowcodec.kernels.dictionary import stored_table
from rowcodec.kernels.plan import Plan, Step
from rowcodec.kernels.reader import Sink, read_nested
from rowcodec.layout.frames import HEADER_SIZE, Layout
from rowcodec.schema.tree import LayoutName, Match


@attrs.frozen(eq=False)
class Version:
    """One stored form of the wanted type."""

    match: Match
    layout: Layout
    header: bytes = b""

    def plan(self, name: LayoutName, forms: Sequence[Hashable]) -> Plan:
        return Plan.of(self.match, self.layout, name, forms)


class VersionEntry(Record):
    header = Word()
    stored = Word()
    """The table of `StoredEntry`; 0 after the last version."""
    case = Word()


class Cases(NamedTuple):
    """What the code for some versions depends on. Versions of one shape share a case."""

    steps: tuple[Step, ...]
    has_header: bool


class VersionTable:
    def __init__(self, versions: Sequence[Version], plans: Sequence[Plan]) -> None:
        self.headers = tuple(version.header for version in versions)
        self.stored = [stored_table(plan, searchable=False) for plan in plans]
        self._entries = VersionEntry.table(len(versions) + 1)
        cases: dict[Step, int] = {}
        for index, version in enumerate(versions):
            header = int.from_bytes(version.header, "little", signed=True)
            case = cases.setdefault(plans[index].root, len(cases))
            self._entries[index] = header, address_of(self.stored[index].table), case
        self.cases = Cases(tuple(cases), bool(versions[0].header))
        self.address = address_of(self._entries)


def find_version(site: Site, first: Address, data: Span) -> tuple[VersionEntry, Span]:
    """The version that has the row's header, and the bytes after the header."""
    site.require(lift(data.size) >= HEADER_SIZE, Reason.TOO_SHORT, lift(data.size))
    header, candidate = data.start.load(), Variable(first)
    with loop() as found:
        version = VersionEntry(candidate.get())
        found.jump_if(version.header == header)
        candidate.set(version.address + VersionEntry.size)
        site.require(VersionEntry(candidate.get()).stored != 0, Reason.BAD_HEADER, header)
    return version, data.part(HEADER_SIZE, data.size - HEADER_SIZE)


def root_site(context: Context, cases: Cases) -> Site:
    return Site.enter(context.address, cases.steps[0])


def read_row(sink: Sink, site: Site, cases: Cases, first: Address, place: Int, data: Span) -> Int:
    """Read a row of the version at `first`, or of the later one that has its header."""
    version, result = VersionEntry(first), Variable(0)
    if cases.has_header:
        version, data = find_version(site, first, data)
    site.context.stored = stored = version.stored
    for case in switch(version.case, len(cases.steps)) if len(cases.steps) > 1 else [0]:
        root = site._replace(step=cases.steps[case], stored=stored)
        result.set(read_nested(sink, root, place, data))
    return result.get()
