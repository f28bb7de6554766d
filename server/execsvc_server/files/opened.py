"""A file that a client has open."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from execsvc.errors import Error, FailedPreconditionError, ResourceExhaustedError
from execsvc_server.files.paths import joined
from execsvc_server.files.root import Readable, Root, Staged, Writable
from execsvc_server.files.trees import exists
from execsvc_server.files.work import while_wanted
from execsvc_server.limits.threads import ThreadShare
from execsvc_server.net.party import Party
from execsvc_server.runtime.jobs import Steps

if TYPE_CHECKING:
    from execsvc_server.net.connection import Connection

T = TypeVar("T")

MODES = ("r", "r+", "w", "x", "a")
_COPY_BYTES = 2**22


class Place:
    """One of a client's `max_client_files`."""

    def __init__(self, connection: "Connection", what: str) -> None:
        daemon, self._client = connection.daemon, connection.client
        if self._client.files >= (limit := daemon.settings.max_client_files):
            daemon.clients.refusals["max_client_files"] += 1
            raise ResourceExhaustedError(
                f"{what} is refused: this client has {limit} open files and transactions, "
                f"counting files that wait for a commit, and max_client_files is {limit}; "
                "close some, or raise max_client_files"
            )
        self._table = daemon.files
        self._held = 0
        self._hold(1)

    def release(self) -> None:
        self._hold(-self._held)

    def _hold(self, count: int) -> None:
        self._held += count
        self._client.files += count
        self._table.open_files += count


class OpenFile(Party):
    """Its operations run one at a time, in order, so none meets a descriptor that was closed."""

    def __init__(
        self, connection: "Connection", root: Root, path: str, mode: str, is_staged: bool
    ) -> None:
        self.root = root
        self.shown = repr(joined(root.name, path))
        self.place = Place(connection, f"opening {self.shown}")
        self.is_whole = False
        """Whether a staged file was closed with every write done."""
        self._path, self._mode, self._is_staged = path, mode, is_staged
        self._in_order = ThreadShare(connection.daemon.files.threads(root), 1)
        self._file: Readable | None = None
        self._lost_a_write = False

    @property
    def staged(self) -> Staged:
        return cast(Staged, self._file)

    def is_at(self, root: Root, path: str) -> bool:
        return root is self.root and path == self._path

    def open(self) -> Steps[int]:
        return self._run("opening", self._open)

    def size(self) -> Steps[int]:
        return self._run("measuring", lambda: self._readable().size)

    def read(self, work: Callable[[Readable], T]) -> Steps[T]:
        return self._run("reading", lambda: work(self._readable()))

    def change(self, verb: str, work: Callable[[Writable], None]) -> Steps[None]:
        if self._mode == "r":
            raise FailedPreconditionError(f"{self.shown} is open for reading only")
        return self._run(verb, lambda: work(cast(Writable, self._readable())))

    def flush(self) -> Steps[None]:
        """A staged file promises nothing before its commit, and zipfile flushes unasked."""
        return self.change("flushing", lambda file: None if self._is_staged else file.flush())

    def write(self, work: Callable[[Writable], None]) -> Steps[None]:
        """After one has failed, later writes would leave a hole, so they fail too."""

        def guarded(file: Writable) -> None:
            self._check_no_write_lost()
            try:
                work(file)
            except Exception:
                self.spoil()  # Here, before the next write takes the thread.
                raise

        try:
            yield from self.change("writing", guarded)
        except Error:
            self.spoil()
            raise

    def spoil(self) -> None:
        """A write was refused, or cancelled before it began."""
        self._lost_a_write = True

    def close(self) -> Steps[None]:
        try:
            yield from self._run("closing", self._close)
        except Error:
            self.end()
            raise
        if self._is_staged:
            self.is_whole = True
        else:
            self.place.release()

    def end(self) -> None:
        self.is_whole = False
        self._in_order.in_thread(self.abandon, self.place.release)

    def abandon(self) -> None:
        """On a thread. An object store must not be left with half a file."""
        file, self._file = self._file, None
        if file is not None:
            with contextlib.suppress(OSError, Error):
                (file.close if self._is_staged else getattr(file, "abandon", file.close))()

    def _run(self, verb: str, work: Callable[[], T]) -> Steps[T]:
        return while_wanted(self._in_order, f"{verb} {self.shown}", lambda _: work())

    def _readable(self) -> Readable:
        if self._file is None:
            raise FailedPreconditionError(f"{self.shown} is not open")
        return self._file

    def _open(self) -> int:
        if self._mode == "r":
            self._file = self.root.open_read(self._path)
        elif not self._is_staged:
            self._file = self.root.open_write(self._path, self._mode)
        else:
            self._file = self.root.stage(self._path, exclusive=self._mode == "x")
            if self._mode == "r+" or (self._mode == "a" and exists(self.root, self._path)):
                self._copy_old_contents()
        return self._file.size

    def _copy_old_contents(self) -> None:
        buffer, offset = memoryview(bytearray(_COPY_BYTES)), 0
        with contextlib.closing(self.root.open_read(self._path)) as old:
            while count := old.readinto_at(buffer, offset):
                self.staged.write_at(buffer[:count], offset)
                offset += count

    def _close(self) -> None:
        file = self._readable()
        self._check_no_write_lost()
        if self._is_staged:
            self.staged.prepare()
        else:
            self._file = None
            file.close()

    def _check_no_write_lost(self) -> None:
        if self._lost_a_write:
            raise FailedPreconditionError(f"an earlier write to {self.shown} failed")
