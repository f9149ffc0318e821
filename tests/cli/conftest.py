import pytest
from click.testing import CliRunner

import rowcodec
from rowcodec.cli.commands import cli
from rowcodec.cli.readers import blocks


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments):
    """Run a command in this process, which spares its start-up. Its errors are raised."""
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def read_rows(path="out.rows"):
    with rowcodec.open(path) as file:
        return file.scan().read_all()


def pack_text(content, *options, name="in.csv"):
    """The table that a text file packs into, and the notes."""
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    result = invoke("pack", name, "out.rows", "--overwrite", *options)
    assert result.exit_code == 0, result.output
    return read_rows(), result.stderr


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few hundred rows span many blocks, as millions do otherwise."""
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 256)
    monkeypatch.setattr(blocks, "HEAD_SIZE", 64)
