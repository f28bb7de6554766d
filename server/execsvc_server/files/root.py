"""What the daemon needs of a root. Every method may block, so only threads call them.

A path is relative to its root and already checked: names joined by `/`, or "" for the root itself.
A method raises an execsvc error, or an `OSError` that `failures.translated` makes into one.
"""

from typing import NamedTuple, Protocol

Bytes = bytes | bytearray | memoryview


class Info(NamedTuple):
    kind: str
    """Either file, directory, link (only in a list) or other."""
    size: int
    modified: float | None
    """Seconds since the epoch."""


class Readable(Protocol):
    """Several threads may read at once."""

    @property
    def size(self) -> int: ...

    @property
    def fileno(self) -> int | None:
        """Set if the file is local."""

    def readinto_at(self, buffer: memoryview, offset: int) -> int:
        """Fill the buffer, unless the file ends first. Returns how many bytes were read."""

    def close(self) -> None: ...


class Writable(Readable, Protocol):
    def write_at(self, data: Bytes, offset: int) -> None: ...

    def truncate(self, size: int) -> None: ...

    def flush(self) -> None:
        """Hand what was written to the file system."""

    def sync(self) -> None:
        """Put what was written on stable storage."""


class Staged(Writable, Protocol):
    """A new file that nobody sees before `commit`. Closing it any sooner discards it."""

    def prepare(self) -> None:
        """Do the slow part of a commit, such as syncing, while nothing shows yet."""

    def commit(self, undoable: bool = False) -> None:
        """After `prepare`: take the place of any old file, atomically and durably."""

    def undo(self) -> None:
        """After an undoable commit, and before `close`: put back what was there."""


class Root(Protocol):
    name: str
    writable: bool

    @property
    def folder(self) -> str | None:
        """The real path of a local root, which clients are never shown."""

    def stat(self, path: str) -> Info: ...

    def list(self, path: str) -> dict[str, Info]:
        """A folder's entries, by their bare names. Links are not followed."""

    def open_read(self, path: str) -> Readable: ...

    def open_write(self, path: str, mode: str) -> Writable:
        """Outside a transaction. The mode is w, x, a or r+. An object store uploads at `close`."""

    def stage(self, path: str, exclusive: bool = False) -> Staged:
        """With `exclusive`, the commit fails if the file exists."""

    def rename(self, source: str, target: str, overwrite: bool) -> None: ...

    def makedirs(self, path: str) -> None:
        """It is no error if the folder exists."""

    def delete(self, path: str) -> None:
        """Remove a file, a link or an empty folder."""

    def sweep(self) -> None:
        """Remove what a killed daemon had staged. Called once, if the root is writable."""
