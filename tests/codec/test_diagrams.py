"""The byte diagrams in docs/format.md show what the codec writes."""

import re

from tests.support.helpers import ROOT

BLOCK = re.compile(r"^```(python|text)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINE = re.compile(r" *(\d+)  ((?:[0-9a-f]{2} )+) +\S.*")


def drawn_bytes(diagram):
    data = b""
    for line in diagram.splitlines():
        offset, digits = LINE.fullmatch(line).groups()
        assert int(offset) == len(data), line
        data += bytes.fromhex(digits)
    return data


def test_each_diagram_shows_the_row_made_above_it():
    page = (ROOT / "docs" / "format.md").read_text(encoding="utf-8")
    namespace, checked = {"__name__": __name__}, 0
    for language, block in BLOCK.findall(page):
        if language == "python":
            exec(block, namespace)
        else:
            assert drawn_bytes(block).hex(" ") == namespace.pop("row").hex(" ")
            checked += 1
    assert checked == 6
