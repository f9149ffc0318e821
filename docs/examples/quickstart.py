"""Encode a record, read one field of it, and turn many rows into columns."""

from dataclasses import dataclass
from typing import Literal

import rowcodec


@dataclass
class Trade:
    id: int
    price: float
    size: rowcodec.Int32
    side: Literal["buy", "sell"]
    note: str | None = None


codec = rowcodec.builder(Trade).build()
trade = Trade(1, 101.5, 200, "buy", "first")

row = codec.encode(trade)
assert codec.decode(row) == trade
print(f"{trade} is a row of {len(row)} bytes")
print(f"its price, read in place: {codec.view(row).price}\n")
print(codec.explain(), "\n")

rows = codec.encode_many(Trade(n, 100 + n / 4, 10, "sell") for n in range(3))
print(codec.decode_arrow(rows, columns=["id", "price"]).to_pydict())
