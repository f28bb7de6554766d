"""The names inside a data folder, and the lock that keeps a second daemon out."""

import contextlib
import fcntl
import os
import sys
from pathlib import Path

from execsvc.errors import FailedPreconditionError
from execsvc_server.storage import disk

_locked: "set[Folder]" = set()


class Folder:
    """A data folder, created if need be, and locked until `close`."""

    def __init__(self, path: str) -> None:
        self.path = Path(path).absolute()
        self.database = self.path / "queues.db"
        self.log = self.path / "queues.db-wal"
        self.payloads = self.path / "payloads"
        self.ballast = self.path / "ballast"
        self.damage_marker = self.path / "check-at-start"
        self._pid_file = self.path / "pid"
        make_folder(self.path)
        # The lock is on the folder itself, because a lock file could be deleted while held.
        self._descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self._lock()
        except BaseException:
            os.close(self._descriptor)
            raise
        _locked.add(self)

    def sync(self) -> None:
        disk.sync(self._descriptor)

    def mark_damaged(self) -> None:
        """Have the next start check the whole database."""
        with contextlib.suppress(OSError):
            if sys.platform == "linux":
                os.mknod(self.damage_marker)  # Needs neither a descriptor nor a block.
            else:
                self.damage_marker.touch(0o600)
            self.sync()

    def close(self) -> None:
        if self in _locked:
            _locked.remove(self)
            os.close(self._descriptor)

    def _lock(self) -> None:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FailedPreconditionError(
                f"data_dir {self.path} is in use by another daemon ({self._holder()}); "
                "stop that one, or give this one a folder of its own"
            ) from None
        # The number only serves the message above, so a full disk must not stop the start.
        with contextlib.suppress(OSError):
            self._pid_file.write_text(f"{os.getpid()}\n")

    def _holder(self) -> str:
        try:
            return f"pid {int(self._pid_file.read_text())}"
        except (OSError, ValueError):
            return "pid unknown"


def make_folder(path: Path) -> None:
    """Create a private folder and its missing parents, so that they outlast a power cut."""
    if path.is_dir():
        return
    if not path.parent.exists():
        make_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    sync_path(path.parent)


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        disk.sync(descriptor)
    finally:
        os.close(descriptor)


def size_of(path: Path) -> int:
    """Return a file's length, or 0 if there is none."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _unlock_in_child() -> None:
    # A forked child shares the lock, and would hold it after the daemon's death.
    for folder in list(_locked):
        folder.close()


os.register_at_fork(after_in_child=_unlock_in_child)
