"""Shuffled batches from worker processes, as a training loop's data loader takes them."""

import multiprocessing
import random

import pytest

from tests.ecosystem.conftest import COUNT, TRADES

_sources = {}


def _start(sources):
    _sources.update(sources)


def _fetch(name, indices):
    return _sources[name].__getitems__(indices)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_shuffled_reads_in_workers(file, dataset, method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform cannot {method}")
    rows, sources = TRADES.to_pylist(), {"file": file, "dataset": dataset}
    order = random.Random(0).sample(range(COUNT), COUNT)
    with_parent_first = [source[7] for source in sources.values()]
    assert with_parent_first == [rows[7]] * 2
    with multiprocessing.get_context(method).Pool(2, _start, [sources]) as pool:
        for name in sources:
            tasks = [(name, order[start : start + 32]) for start in range(0, COUNT, 32)]
            batches = pool.starmap_async(_fetch, tasks, chunksize=1).get(timeout=60)
            assert [row for batch in batches for row in batch] == [rows[n] for n in order]
