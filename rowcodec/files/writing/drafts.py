"""A file that is written under a hidden name, and then appears whole or not at all."""

from __future__ import annotations

import errno
import os
import posixpath
import stat
from contextlib import suppress
from typing import Any

from rowcodec.files.locations import Location

_NO_HARD_LINKS = errno.EPERM, errno.ENOTSUP, errno.ENOSYS


def start_draft(location: Location, overwrite: bool, sync: bool) -> LocalDraft | RemoteDraft:
    if location.filesystem is None:
        return LocalDraft(location.path, overwrite, sync)
    return RemoteDraft(location, overwrite)


def _hidden_name() -> str:
    return f".rowcodec-{os.urandom(8).hex()}.tmp"


def _exists(path: str) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "File exists; pass overwrite=True to replace it", path)


def _not_a_file(path: str) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "A folder or a device has this name", path)


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: str) -> None:
    """Make a folder and any that are missing above it, so that a power cut leaves them."""
    if not os.path.isdir(path):
        parent = os.path.dirname(os.path.realpath(path))
        make_folder(parent)
        os.makedirs(path, exist_ok=True)
        sync_folder(parent)


class LocalDraft:
    def __init__(self, path: str, overwrite: bool, sync: bool) -> None:
        self._path, self._overwrite = os.path.realpath(path), overwrite
        self._folder = os.path.dirname(self._path)
        self.hidden_path = os.path.join(self._folder, _hidden_name())
        replaces = os.path.exists(self._path)
        if replaces and not os.path.isfile(self._path):
            raise _not_a_file(path)
        if replaces and not overwrite:
            raise _exists(path)
        # Without a sync, a power cut could take the old file and the new one with it.
        self._syncs_bytes, self._syncs_name = sync or replaces, sync
        mode = stat.S_IMODE(os.stat(self._path).st_mode) if replaces else 0o666
        try:
            descriptor = os.open(self.hidden_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        self._file = open(descriptor, "wb", buffering=0)  # noqa: SIM115
        if replaces:
            with suppress(OSError):
                os.chmod(self.hidden_path, mode)

    def write(self, data: memoryview) -> None:
        while data:
            data = data[self._file.write(data) :]

    def finish(self) -> None:
        if self._syncs_bytes:
            os.fsync(self._file.fileno())
        self._file.close()

    def publish(self) -> None:
        if self._overwrite:
            os.replace(self.hidden_path, self._path)
        elif not self.claim(self._path):
            raise _exists(self._path)
        if self._syncs_name:
            sync_folder(self._folder)

    def claim(self, path: str) -> bool:
        """Give the file this name, unless another has it. Of several rivals exactly one wins."""
        try:
            os.link(self.hidden_path, path)
        except FileExistsError:
            # Over NFS, a link whose reply was lost is tried again and finds itself.
            return os.path.samefile(self.hidden_path, path)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            return self._claim_under_lock(path)
        return True

    def _claim_under_lock(self, path: str) -> bool:
        import fcntl

        folder = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if free := not os.path.lexists(path):
                os.rename(self.hidden_path, path)
            return free
        finally:
            os.close(folder)

    def discard(self) -> None:
        """Remove the hidden name. What was published stays."""
        with suppress(OSError):
            self._file.close()
        with suppress(FileNotFoundError):
            os.unlink(self.hidden_path)


class RemoteDraft:
    """As atomic as the file system's move. Of two rival writers, the later one wins."""

    def __init__(self, location: Location, overwrite: bool) -> None:
        self._path, self._filesystem = location
        self._overwrite = overwrite
        self._check_name()
        self._hidden_path = posixpath.join(posixpath.dirname(self._path), _hidden_name())
        self._file: Any = self._filesystem.open_output_stream(self._hidden_path, compression=None)

    def _check_name(self) -> None:
        from pyarrow.fs import FileType

        found = self._filesystem.get_file_info(self._path).type
        if found == FileType.Directory:
            raise _not_a_file(self._path)
        if found != FileType.NotFound and not self._overwrite:
            raise _exists(self._path)

    def write(self, data: memoryview) -> None:
        # Some file systems upload in the background, and the caller reuses its buffer.
        self._file.write(bytes(data))

    def finish(self) -> None:
        self._file.close()

    def publish(self) -> None:
        self._check_name()
        self._filesystem.move(self._hidden_path, self._path)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self._filesystem.delete_file(self._hidden_path)
