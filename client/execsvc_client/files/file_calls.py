"""The calls on an open file that both faces bind."""

from typing import Any

from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.file import FileCore


class FileCalls:
    _file: FileCore

    @property
    def name(self) -> str:
        return self._file.path

    @property
    def closed(self) -> bool:
        return self._file.closed

    def __repr__(self) -> str:
        return f"<execsvc file {self.name!r}>"

    def _read(
        self,
        size: int | None = -1,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[bytes]:
        """Return `size` bytes, or fewer if the file ends first."""
        return self._file.read(size, Limits(timeout, cancel))

    def _readinto(
        self, buffer: Any, /, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[int]:
        """Fill the buffer, unless the file ends first, and return the count."""
        return self._file.readinto(buffer, Limits(timeout, cancel))

    def _readline(
        self,
        size: int | None = -1,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[bytes]:
        return self._file.readline(size, Limits(timeout, cancel))

    def _write(
        self, data: Any, /, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[int]:
        """Write all of `data`. A little may wait in the client until `flush` or `close`."""
        return self._file.write(data, Limits(timeout, cancel))

    def _seek(
        self,
        offset: int,
        whence: int = 0,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[int]:
        return self._file.seek(offset, whence, Limits(timeout, cancel))

    def _truncate(
        self,
        size: int | None = None,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[int]:
        return self._file.truncate(size, Limits(timeout, cancel))

    def _flush(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Hand what was written to the file system, where it outlives the daemon."""
        return self._file.push("file.flush", Limits(timeout, cancel))

    def _sync(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Put what was written on stable storage."""
        return self._file.push("file.sync", Limits(timeout, cancel))

    def _close(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Send what is left. It raises if any write was lost."""
        return self._file.close(Limits(timeout, cancel))
