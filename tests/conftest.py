"""Options for the whole suite.

`--hypothesis-profile=long` draws many more examples, from a new seed each time, and runs every
Java vector. `--large` adds the tests that need several gigabytes.
"""

import gc

import pytest
from hypothesis import HealthCheck, Phase, settings

# A new schema costs a compile, so examples are few, have no deadline and are not explained.
_COMMON = {
    "deadline": None,
    "suppress_health_check": list(HealthCheck),
    "phases": [Phase.explicit, Phase.reuse, Phase.generate, Phase.shrink],
    "print_blob": True,
}
settings.register_profile("quick", max_examples=20, derandomize=True, database=None, **_COMMON)
settings.register_profile("long", max_examples=500, derandomize=False, **_COMMON)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="run the tests that need several GB")


def pytest_configure(config):
    config.addinivalue_line("markers", "large: needs several GB; runs only with --large")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--large"):
        for item in items:
            if item.get_closest_marker("large"):
                item.add_marker(pytest.mark.skip(reason="needs --large"))


def pytest_collection_finish():
    gc.freeze()  # compiling makes much garbage, and each collection would walk all the imports
