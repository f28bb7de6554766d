"""`svc.files`, under Trio or asyncio."""

import builtins
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc_client.aio.driver import run
from execsvc_client.core.limits import Limits
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.aio_file import AsyncFile, AsyncTextFile
from execsvc_client.files.core import BaseFiles, FileInfo, Path, TextOptions, Undeleted, check_path
from execsvc_client.files.file import Mode
from execsvc_client.files.transactions import TransactionCore


class Opening:
    def __init__(self, open: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        self._open = open

    def __await__(self) -> Generator[Any, None, Any]:
        return self._open().__await__()

    async def __aenter__(self) -> Any:
        self._file = await self
        return self._file

    async def __aexit__(self, *exception: object) -> None:
        await self._file.__aexit__(*exception)


class AsyncFiles(BaseFiles):
    """The files in the daemon's roots. Each path begins with the name of a root."""

    def open(
        self,
        path: Path,
        mode: str = "rb",
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Opening:
        """Like the built-in `open`. Use the result with `async with`, or await it."""
        text, parsed = TextOptions(encoding, errors, newline), Mode.parse(mode)
        if parsed.is_text and parsed.both_ways:
            raise InvalidArgumentError(f"async text goes one way; for {mode!r}, use a binary mode")

        async def opened() -> AsyncFile | AsyncTextFile:
            file = await run(self._open(path, mode, text, Limits(timeout, cancel)))
            return AsyncTextFile(file, text) if parsed.is_text else AsyncFile(file)

        return Opening(opened)

    async def stat(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> FileInfo:
        """Return a path's kind, size and time of last change."""
        return FileInfo(*(await run(self._ask("path.stat", Limits(timeout, cancel), path)))[:3])

    async def exists(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> bool:
        """Return whether there is a file or a folder at this path."""
        return bool(await run(self._ask("path.exists", Limits(timeout, cancel), path)))

    async def list(
        self, path: Path = "", *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> builtins.list[str]:
        """Return the sorted names in a folder, or with no path those of the roots."""
        return list(await run(self._ask("path.list", Limits(timeout, cancel), path)))

    async def glob(
        self, pattern: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> builtins.list[str]:
        """Return the sorted paths that match `*`, `?`, `[...]` and `**`, within one root."""
        return list(await run(self._ask("path.glob", Limits(timeout, cancel), pattern)))

    async def rename(
        self,
        source: Path,
        target: Path,
        *,
        overwrite: bool = True,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Move a file or a folder within its root."""
        await run(
            self._ask(
                "path.rename", Limits(timeout, cancel), source, check_path(target), bool(overwrite)
            )
        )

    async def makedirs(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> None:
        """Make a folder and those above it, unless they exist."""
        await run(self._ask("path.makedirs", Limits(timeout, cancel), path))

    async def delete(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> None:
        """Delete a file, a link or an empty folder."""
        await run(self._ask("path.delete", Limits(timeout, cancel), path))

    async def delete_recursively(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Undeleted:
        """Delete all that can be, and return how many files and folders are left."""
        return Undeleted(
            *(await run(self._ask("path.delete_tree", Limits(timeout, cancel), path)))[:2]
        )

    @contextlib.asynccontextmanager
    async def transaction(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> AsyncIterator[None]:
        """Files that this task opens for writing inside appear on a clean exit, or not at all.

        `timeout` applies to entering, and again to leaving.
        """
        limits = Limits(timeout, cancel)
        transaction = await run(TransactionCore.begin(self._source, limits))
        try:
            yield
            await run(transaction.commit(limits.restarted()))
        finally:
            transaction.leave()
