"""Space that is set aside so that queues can be drained when the disk is full."""

import contextlib
import os
from pathlib import Path

from execsvc_server.storage import disk
from execsvc_server.storage.failures import NO_SPACE
from execsvc_server.storage.folder import Folder, size_of

BALLAST_BYTES = 4 * 2**20
_LOG_BYTES = 2**20
_STEP_BYTES = 2**16


class SpareSpace:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.is_held = False

    def hold(self) -> bool:
        """Make the ballast file unless it is there, and return whether it now is."""
        if not self.is_held:
            self.is_held = _allocate(self._folder.ballast, 0, BALLAST_BYTES)
            if not self.is_held:
                self.release()
        return self.is_held

    def release(self) -> None:
        self.is_held = False
        self._folder.ballast.unlink(missing_ok=True)

    def give_to_log(self) -> None:
        """Lengthen the log, before another program takes the space. SQLite ignores the zeros."""
        _grow_as_far_as_possible(self._folder.log)

    def take_from_log(self) -> None:
        """Keep the room of a log that SQLite has just deleted, or the next start may find none."""
        if not self.is_held:
            _grow_as_far_as_possible(self._folder.ballast)

    def log_cannot_grow(self) -> bool:
        """Try a write like the log's next, as SQLite calls a quota or size limit an I/O error."""
        probe = self._folder.path / "probe"
        try:
            return not _allocate(probe, size_of(self._folder.log), _STEP_BYTES)
        except OSError:
            return False
        finally:
            with contextlib.suppress(OSError):
                probe.unlink()


def _grow_as_far_as_possible(path: Path) -> None:
    with contextlib.suppress(OSError):
        for offset in range(size_of(path), _LOG_BYTES, _STEP_BYTES):
            if not _allocate(path, offset, _STEP_BYTES):
                break


def _allocate(path: Path, offset: int, length: int) -> bool:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            disk.allocate(descriptor, offset, length)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise
        return False
    return True
