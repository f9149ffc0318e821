import sys

import pyarrow as pa
import pytest

if sys.platform != "linux":  # these tests fork, and read /proc
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="package", autouse=True)
def _imports_for_children_to_inherit():
    import rowcodec.views.nodes  # noqa: F401

    pa.array([0]).cast(pa.int8())
