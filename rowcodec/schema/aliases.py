"""Short names for the common `Annotated[python_type, arrow_type]` pairs."""

from datetime import datetime
from typing import Annotated

import pyarrow as pa

Int8 = Annotated[int, pa.int8()]
Int16 = Annotated[int, pa.int16()]
Int32 = Annotated[int, pa.int32()]
Int64 = Annotated[int, pa.int64()]
UInt8 = Annotated[int, pa.uint8()]
UInt16 = Annotated[int, pa.uint16()]
UInt32 = Annotated[int, pa.uint32()]
UInt64 = Annotated[int, pa.uint64()]
Float16 = Annotated[float, pa.float16()]
Float32 = Annotated[float, pa.float32()]
Float64 = Annotated[float, pa.float64()]
NaiveDatetime = Annotated[datetime, pa.timestamp("us")]
