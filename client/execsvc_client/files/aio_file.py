"""Open files, under Trio or asyncio."""

from typing import Any, Self, TypeVar

from execsvc.errors import FailedPreconditionError
from execsvc_client.aio.driver import run
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.core import TextOptions
from execsvc_client.files.file import FileCore
from execsvc_client.files.text import TextCore

T = TypeVar("T")


class _AsyncBase:
    def __init__(self, file: FileCore) -> None:
        self._file = file
        self._busy = False
        file.close_when_dropped(self)

    @property
    def name(self) -> str:
        return self._file.path

    @property
    def mode(self) -> str:
        return self._file.mode.spelt(self._file.mode.is_text)

    @property
    def closed(self) -> bool:
        return self._file.closed

    def __repr__(self) -> str:
        return f"<execsvc file {self.name!r}>"

    async def flush(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Hand what was written to the file system, where it outlives the daemon."""
        await self._run(self._file.push("file.flush", Limits(timeout, cancel)))

    async def sync(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Put what was written on stable storage."""
        await self._run(self._file.push("file.sync", Limits(timeout, cancel)))

    async def close(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Send what is left. It raises if any write was lost."""
        await self._run(self._file.close(Limits(timeout, cancel)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.close()
        finally:
            self._file.abandon()  # In a cancelled task, the close never began.

    def __aiter__(self) -> Self:
        return self

    async def _run(self, steps: Steps[T]) -> T:
        if self._busy:
            raise FailedPreconditionError(
                f"another task is using {self.name!r}; open the file once for each task"
            )
        self._busy = True
        try:
            return await run(steps)
        finally:
            self._busy = False


class AsyncFile(_AsyncBase):
    """A binary file in one of the daemon's roots, for one task at a time."""

    async def read(
        self,
        size: int | None = -1,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> bytes:
        """Return `size` bytes, or fewer if the file ends first."""
        return await self._run(self._file.read(size, Limits(timeout, cancel)))

    async def readinto(
        self, buffer: Any, /, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> int:
        """Fill the buffer, unless the file ends first, and return the count."""
        return await self._run(self._file.readinto(buffer, Limits(timeout, cancel)))

    async def readline(
        self,
        size: int | None = -1,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> bytes:
        return await self._run(self._file.readline(size, Limits(timeout, cancel)))

    async def write(
        self, data: Any, /, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> int:
        """Write all of `data`. A little may wait in the client until `flush` or `close`."""
        return await self._run(self._file.write(data, Limits(timeout, cancel)))

    async def seek(
        self,
        offset: int,
        whence: int = 0,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> int:
        return await self._run(self._file.seek(offset, whence, Limits(timeout, cancel)))

    async def truncate(
        self,
        size: int | None = None,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> int:
        return await self._run(self._file.truncate(size, Limits(timeout, cancel)))

    def tell(self) -> int:
        return self._file.tell()

    async def __anext__(self) -> bytes:
        if line := await self.readline():
            return line
        raise StopAsyncIteration


class AsyncTextFile(_AsyncBase):
    """Text that is read, or written, from start to end."""

    def __init__(self, file: FileCore, options: TextOptions) -> None:
        super().__init__(file)
        self._text = TextCore(file, options)

    async def read(
        self,
        size: int | None = -1,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> str:
        return await self._run(self._text.read(size, Limits(timeout, cancel)))

    async def readline(
        self,
        size: int | None = -1,
        /,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> str:
        return await self._run(self._text.readline(size, Limits(timeout, cancel)))

    async def write(
        self, text: str, /, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> int:
        return await self._run(self._text.write(text, Limits(timeout, cancel)))

    async def __anext__(self) -> str:
        if line := await self.readline():
            return line
        raise StopAsyncIteration
