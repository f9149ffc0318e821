"""Runs the programs in docs/examples."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "docs" / "examples"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("quickstart.py", "{'id': [0, 1, 2], 'price': [100.0, 100.25, 100.5]}"),
        ("flights.py", "336,776 rows came back equal"),
    ],
)
def test_example(name, expected):
    result = subprocess.run([sys.executable, EXAMPLES / name], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert expected in result.stdout
