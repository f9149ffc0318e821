"""The NumPy type of each scalar."""

from typing import Any

import numpy as np

from rowcodec.schema.primitives import Kind, Primitive
from rowcodec.schema.wording import UNIT_OF_TICK

INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
NAT = -(2**63)


def number_dtype(number: Primitive) -> np.dtype[Any]:
    """For a bool, an integer or a float."""
    if number.kind is Kind.BOOL:
        return np.dtype(bool)
    letter = "f" if number.kind is Kind.FLOAT else "i" if number.signed else "u"
    return np.dtype(f"{letter}{number.width}")


def dtype_of(primitive: Primitive) -> np.dtype[Any] | None:
    """None for a scalar that has no NumPy type of one width."""
    match primitive.kind:
        case Kind.BOOL | Kind.INT | Kind.FLOAT:
            return number_dtype(primitive)
        case Kind.DATE | Kind.TIMESTAMP:
            return np.dtype(f"M8[{UNIT_OF_TICK.get(primitive.tick, 'D')}]")
        case Kind.TIME | Kind.DURATION:
            return np.dtype(f"m8[{UNIT_OF_TICK[primitive.tick]}]")
        case Kind.UUID | Kind.FIXED_BINARY if primitive.width:
            return np.dtype(f"V{primitive.width}")
        case Kind.INTERVAL:
            return INTERVAL
    return None
