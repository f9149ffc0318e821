"""What the user can say about an input file, and how a command refuses one."""

import attrs
import pyarrow as pa

from rowcodec.errors import RowCodecError


class InputError(RowCodecError):
    """A file that cannot be converted without a guess or a loss."""


@attrs.frozen(kw_only=True)
class Options:
    """The reading options of `rowcodec pack`. None leaves the choice to the file."""

    types: dict[str, pa.DataType] = attrs.Factory(dict)
    union: bool = False
    encoding: str = "utf-8"
    delimiter: str | None = None
    escape: str | None = None
    skip: int | None = None
    header: bool | None = None
    nulls: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    date_format: str | None = None
    empty_rows: str | None = None
    units: str | None = None
    totals: str | None = None
    raw_text: bool = False
