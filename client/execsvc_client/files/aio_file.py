"""Open files, under Trio or asyncio."""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from execsvc.errors import FailedPreconditionError
from execsvc_client.aio.driver import run
from execsvc_client.core.binding import standing_for
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.core import TextOptions
from execsvc_client.files.file import FileCore
from execsvc_client.files.file_calls import FileCalls
from execsvc_client.files.text import TextCore

P = ParamSpec("P")
T = TypeVar("T")


def _alone(
    exchange: Callable[Concatenate["_AsyncBase", P], Steps[T]],
) -> Callable[Concatenate["_AsyncBase", P], Coroutine[Any, Any, T]]:
    async def call(self: "_AsyncBase", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(exchange(self, *args, **kwargs))

    return standing_for(exchange, call)


class _AsyncBase(FileCalls):
    flush = _alone(FileCalls._flush)
    sync = _alone(FileCalls._sync)
    close = _alone(FileCalls._close)

    def __init__(self, file: FileCore) -> None:
        self._file = file
        self._busy = False
        file.close_when_dropped(self)

    @property
    def mode(self) -> str:
        return self._file.mode.spelt(self._file.mode.is_text)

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

    read = _alone(FileCalls._read)
    readinto = _alone(FileCalls._readinto)
    readline = _alone(FileCalls._readline)
    write = _alone(FileCalls._write)
    seek = _alone(FileCalls._seek)
    truncate = _alone(FileCalls._truncate)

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
