"""Open files, as `io` objects."""

import contextlib
import io
import threading
from collections.abc import Iterator
from typing import Any, TypeVar, cast

from execsvc_client.blocking.driver import run
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.core import TextOptions
from execsvc_client.files.file import FileCore

T = TypeVar("T")


class File(io.BufferedIOBase):
    """A binary file in one of the daemon's roots. Threads that share it take turns."""

    def __init__(self, file: FileCore) -> None:
        self._file = file
        self._turn = threading.Lock()
        self._skips_flush = False
        file.close_when_dropped(self)

    @property
    def name(self) -> str:
        return self._file.path

    @property
    def mode(self) -> str:
        return self._file.mode.spelt(as_text=False)

    @property
    def closed(self) -> bool:
        return self._file.closed

    def __repr__(self) -> str:
        return f"<execsvc file {self.name!r}>"

    def readable(self) -> bool:
        return self._file.mode.reads

    def writable(self) -> bool:
        return self._file.mode.writes

    def seekable(self) -> bool:
        return True

    def read(
        self,
        size: int | None = -1,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> bytes:
        """Return `size` bytes, or fewer if the file ends first."""
        return self._run(self._file.read(size, Limits(timeout, cancel)))

    def readinto(
        self, buffer: Any, /, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> int:
        """Fill the buffer, unless the file ends first, and return the count."""
        return self._run(self._file.readinto(buffer, Limits(timeout, cancel)))

    def readline(
        self,
        size: int | None = -1,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> bytes:
        return self._run(self._file.readline(size, Limits(timeout, cancel)))

    def write(
        self, data: Any, /, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> int:
        """Write all of `data`. A little may wait in the client until `flush` or `close`."""
        return self._run(self._file.write(data, Limits(timeout, cancel)))

    def seek(
        self,
        offset: int,
        whence: int = 0,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> int:
        return self._run(self._file.seek(offset, whence, Limits(timeout, cancel)))

    def truncate(
        self,
        size: int | None = None,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> int:
        return self._run(self._file.truncate(size, Limits(timeout, cancel)))

    def tell(self) -> int:
        return self._file.tell()

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(io.DEFAULT_BUFFER_SIZE if size < 0 else size)

    def flush(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Hand what was written to the file system, where it outlives the daemon."""
        if not self._skips_flush:
            self._run(self._file.push("file.flush", Limits(timeout, cancel)))

    def sync(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Put what was written on stable storage."""
        self._run(self._file.push("file.sync", Limits(timeout, cancel)))

    def close(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Send what is left. It raises if any write was lost."""
        self._run(self._file.close(Limits(timeout, cancel)))

    def __del__(self) -> None:
        """The connection closes it instead: a finalizer that waited for it could deadlock."""

    def _run(self, steps: Steps[T]) -> T:
        with self._turn:
            return run(steps)


class TextFile(io.TextIOWrapper):
    def __init__(self, file: File, options: TextOptions) -> None:
        self._bytes = file
        encoding, errors, newline = options
        super().__init__(cast(Any, file), encoding or "utf-8", errors, newline, write_through=True)

    @property
    def mode(self) -> str:
        return self._bytes._file.mode.spelt(as_text=True)

    def tell(self) -> int:
        with self._without_flush():
            return super().tell()

    def seek(self, cookie: int, whence: int = 0, /) -> int:
        with self._without_flush():
            return super().seek(cookie, whence)

    def truncate(self, size: int | None = None, /) -> int:
        with self._without_flush():
            return super().truncate(size)

    def sync(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Put what was written on stable storage."""
        self._bytes.sync(timeout=timeout, cancel=cancel)

    def close(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        # Without the usual flush, which an object store could not honour.
        self._bytes.close(timeout=timeout, cancel=cancel)

    def __del__(self) -> None:
        """See `File.__del__`."""

    @contextlib.contextmanager
    def _without_flush(self) -> Iterator[None]:
        """`io` flushes unasked in these calls, which an object store would refuse."""
        before, self._bytes._skips_flush = self._bytes._skips_flush, True
        try:
            yield
        finally:
            self._bytes._skips_flush = before
