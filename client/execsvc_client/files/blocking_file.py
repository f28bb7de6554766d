"""Open files, as `io` objects."""

import contextlib
import io
import threading
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from execsvc_client.blocking.driver import run
from execsvc_client.core.binding import standing_for
from execsvc_client.core.party import Steps
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.core import TextOptions
from execsvc_client.files.file import FileCore
from execsvc_client.files.file_calls import FileCalls

P = ParamSpec("P")
T = TypeVar("T")


def _in_turn(
    exchange: Callable[Concatenate["File", P], Steps[T]],
) -> Callable[Concatenate["File", P], T]:
    def call(self: "File", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = exchange(self, *args, **kwargs)
        with self._turn:
            return run(steps)

    return standing_for(exchange, call)


class File(FileCalls, io.BufferedIOBase):
    """A binary file in one of the daemon's roots. Threads that share it take turns."""

    read = _in_turn(FileCalls._read)
    readinto = _in_turn(FileCalls._readinto)
    readline = _in_turn(FileCalls._readline)
    write = _in_turn(FileCalls._write)
    seek = _in_turn(FileCalls._seek)
    truncate = _in_turn(FileCalls._truncate)
    sync = _in_turn(FileCalls._sync)
    close = _in_turn(FileCalls._close)

    def __init__(self, file: FileCore) -> None:
        self._file = file
        self._turn = threading.Lock()
        self._skips_flush = False
        file.close_when_dropped(self)

    @property
    def mode(self) -> str:
        return self._file.mode.spelt(as_text=False)

    def readable(self) -> bool:
        return self._file.mode.reads

    def writable(self) -> bool:
        return self._file.mode.writes

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(io.DEFAULT_BUFFER_SIZE if size < 0 else size)

    def flush(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Hand what was written to the file system, where it outlives the daemon."""
        if not self._skips_flush:
            with self._turn:
                run(self._flush(timeout=timeout, cancel=cancel))

    def __del__(self) -> None:
        """The connection closes it instead: a finalizer that waited for it could deadlock."""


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
