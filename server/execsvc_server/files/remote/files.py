"""Open files of a remote root.

What is written waits in a temporary file that has no name: it takes no memory, and goes with the
daemon however that ends. The server hears of it only once it is whole.
"""

import contextlib
import functools
import os
import tempfile
from typing import IO, TYPE_CHECKING

from execsvc.errors import ResourceExhaustedError
from execsvc_server.files.failures import cannot_promise
from execsvc_server.files.remote.block_cache import Version
from execsvc_server.files.root import Bytes
from execsvc_server.storage import disk

if TYPE_CHECKING:
    from execsvc_server.files.remote.root import RemoteRoot

_CLOSE_IT = "a file is uploaded whole, when it is closed"


class CachedFile:
    fileno = None

    def __init__(self, root: "RemoteRoot", path: str, version: Version) -> None:
        self.size = version.size
        self._cache = root.cache
        self._version = version
        self._fetch = functools.partial(root.fetch, path, version)

    def readinto_at(self, buffer: memoryview, offset: int) -> int:
        return self._cache.read_into(self._version, offset, buffer, self._fetch)

    def close(self) -> None:
        """It holds nothing."""


class SpooledFile:
    fileno = None

    def __init__(self) -> None:
        self.spool: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115

    @property
    def size(self) -> int:
        return os.fstat(self.spool.fileno()).st_size

    def readinto_at(self, buffer: memoryview, offset: int) -> int:
        return disk.read_at(self.spool.fileno(), buffer, offset)

    def close(self) -> None:
        self.spool.close()


class _Draft(SpooledFile):
    def __init__(self, root: "RemoteRoot", path: str, exclusive: bool) -> None:
        super().__init__()
        self._root = root
        self._path = path
        self._exclusive = exclusive

    def write_at(self, data: Bytes, offset: int) -> None:
        view = memoryview(data).cast("B")
        self._check_size(offset + len(view))
        disk.write_at(self.spool.fileno(), view, offset)

    def truncate(self, size: int) -> None:
        self._check_size(size)
        os.ftruncate(self.spool.fileno(), size)

    def flush(self) -> None:
        raise cannot_promise(self._root.name, "flush a part of a file", _CLOSE_IT)

    def sync(self) -> None:
        raise cannot_promise(self._root.name, "sync a part of a file", _CLOSE_IT)

    def _check_size(self, size: int) -> None:
        if size > self._root.max_upload_bytes:
            raise ResourceExhaustedError(
                f"a file of {size} bytes is too large for the root {self._root.name!r}, "
                f"whose option max_upload_bytes is {self._root.max_upload_bytes}"
            )


class Upload(_Draft):
    def close(self) -> None:
        if not self.spool.closed:
            with self.spool:
                self._root.upload(self._path, self.spool, self._exclusive)

    def abandon(self) -> None:
        self.spool.close()


class StagedUpload(_Draft):
    _old: SpooledFile | None = None

    def prepare(self) -> None:
        """Anything sent sooner than the commit could be left behind, so this only looks."""
        self._root.check_target(self._path, self._exclusive)

    def commit(self, undoable: bool = False) -> None:
        if undoable:
            with contextlib.suppress(FileNotFoundError):
                self._old = self._root.spooled(self._path)
        self._root.upload(self._path, self.spool, self._exclusive)

    def undo(self) -> None:
        if self._old is None:
            self._root.delete(self._path)
        else:
            self._root.upload(self._path, self._old.spool, exclusive=False)

    def close(self) -> None:
        super().close()
        if self._old is not None:
            self._old.close()
