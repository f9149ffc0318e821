"""The file formats that the commands convert, by their suffixes."""

from pathlib import Path

from rowcodec.cli.options import InputError

SUFFIXES = {
    "parquet": (".parquet", ".pq"),
    "orc": (".orc",),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "csv": (".csv", ".tsv", ".txt"),
    "ndjson": (".ndjson", ".jsonl", ".json"),
}
TEXT_FORMATS = ("csv", "ndjson")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def compression_of(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


def suffix_of(path: Path) -> str:
    """The suffix that tells the format: `.csv` for `DATA.CSV.gz`."""
    return (path.with_suffix("") if compression_of(path) else path).suffix.lower()


def format_of(path: Path) -> str:
    for name, suffixes in SUFFIXES.items():
        if suffix_of(path) in suffixes and (name in TEXT_FORMATS or not compression_of(path)):
            return name
    raise InputError(f"the name does not tell the format; give --format {'|'.join(SUFFIXES)}")
