"""The errors that rowcodec raises."""


class RowCodecError(Exception):
    """The base of every error that rowcodec raises."""


class SchemaError(RowCodecError):
    """A type, a builder option or a column selection that cannot work."""


class EncodeError(RowCodecError):
    """A value that cannot be stored without loss."""


class DecodeError(RowCodecError):
    """Bytes that are damaged, or that hold a value the reader cannot represent."""


class SchemaMismatchError(DecodeError):
    """A row whose header belongs to another schema."""


class BadOption(RowCodecError, ValueError):
    """An argument that is not one of the values that a call takes."""


class Refusal(Exception):
    """Why one value was refused. Whoever knows the path turns it into a public error."""
