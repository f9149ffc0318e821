"""The NumPy type of each scalar."""

from typing import Any

import numpy as np

from rowcodec.schema.primitives import Kind, Primitive
from rowcodec.schema.wording import UNIT_OF_TICK

INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
NAT = np.iinfo(np.int64).min


def dtype_of(primitive: Primitive) -> np.dtype[Any] | None:
    """None for a scalar that has no NumPy type of one width."""
    match primitive.kind:
        case Kind.BOOL:
            return np.dtype(bool)
        case Kind.INT:
            return np.dtype(f"{'i' if primitive.signed else 'u'}{primitive.width}")
        case Kind.FLOAT:
            return np.dtype(f"f{primitive.width}")
        case Kind.DATE | Kind.TIMESTAMP:
            return np.dtype(f"M8[{UNIT_OF_TICK.get(primitive.tick, 'D')}]")
        case Kind.TIME | Kind.DURATION:
            return np.dtype(f"m8[{UNIT_OF_TICK[primitive.tick]}]")
        case Kind.UUID | Kind.FIXED_BINARY if primitive.width:
            return np.dtype(f"V{primitive.width}")
        case Kind.INTERVAL:
            return INTERVAL
    return None
