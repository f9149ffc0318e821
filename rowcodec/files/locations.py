"""Where a file or folder is: on this machine, or on a pyarrow or fsspec file system."""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple, Self

import pyarrow as pa

PathLike = str | os.PathLike[str]

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


class Location(NamedTuple):
    path: str
    filesystem: Any = None
    """A `pyarrow.fs.FileSystem`, or None for a local path."""

    @classmethod
    def of(cls, path: PathLike, filesystem: Any = None) -> Self:
        path = os.fsdecode(path)
        if filesystem is None and not _URL.match(path):
            # Absolute, so that a change of directory or a trip to a worker finds the same file.
            return cls(os.path.join(os.getcwd(), os.path.expanduser(path)))
        from pyarrow import fs

        if filesystem is None:
            filesystem, path = _from_url(path)
        if type(filesystem) is fs.LocalFileSystem:
            return cls.of(path)
        if not isinstance(filesystem, fs.FileSystem):
            filesystem = fs.PyFileSystem(fs.FSSpecHandler(filesystem))
        return cls(path, filesystem)

    def child(self, name: str) -> Self:
        return self._replace(path=f"{self.path.rstrip('/')}/{name}")

    def names(self) -> list[str]:
        """What this folder holds; nothing if it does not exist."""
        if self.filesystem is None:
            return os.listdir(self.path) if os.path.lexists(self.path) else []
        from pyarrow import fs

        selector = fs.FileSelector(self.path, allow_not_found=True)
        return [entry.base_name for entry in self.filesystem.get_file_info(selector)]


def _from_url(url: str) -> tuple[Any, str]:
    from pyarrow import fs

    try:
        filesystem, path = fs.FileSystem.from_uri(url)
    except pa.ArrowInvalid as refusal:
        try:
            import fsspec
        except ImportError:
            raise ValueError(f"{refusal}. For more kinds of URL: pip install fsspec") from None
        filesystem, path = fsspec.url_to_fs(url)
    return filesystem, path
