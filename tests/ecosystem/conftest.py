from datetime import date

import pyarrow as pa
import pytest

import rowcodec

COUNT = 600
TRADES = pa.table(
    {
        "id": range(COUNT),
        "side": ["buy", "sell", None] * (COUNT // 3),
        "price": [n / 4 for n in range(COUNT)],
        "day": [date(2024, 1, 1 + n % 31) for n in range(COUNT)],
        "fee": [None if n == COUNT - 1 else 2**60 + n for n in range(COUNT)],
    }
)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    dataset = rowcodec.Dataset(tmp_path_factory.mktemp("trades"))
    for batch in TRADES.to_batches(250):
        dataset.append(batch)
    dataset.refresh()
    return dataset


@pytest.fixture(scope="session")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("file") / "trades.rows"
    rowcodec.write(path, TRADES, page_rows=64)
    with rowcodec.open(path) as file:
        yield file


@pytest.fixture(params=["file", "dataset"])
def trades(request):
    return request.getfixturevalue(request.param)
