import sys

import pytest


@pytest.fixture(scope="module", autouse=True)
def cached_bytecode(tmp_path_factory):
    """Where Python may not write bytecode, each child process would compile pandas anew."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.dont_write_bytecode:
            patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
        yield
