"""`svc.files`, under Trio or asyncio."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc_client.aio.binding import Entering, awaited
from execsvc_client.aio.driver import run
from execsvc_client.core.limits import Limits
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.aio_file import AsyncFile, AsyncTextFile
from execsvc_client.files.core import BaseFiles, Path, TextOptions
from execsvc_client.files.file import Mode
from execsvc_client.files.transactions import TransactionCore


class AsyncFiles(BaseFiles):
    """The files in the daemon's roots. Each path begins with the name of a root."""

    stat = awaited(BaseFiles._stat)
    exists = awaited(BaseFiles._exists)
    list = awaited(BaseFiles._list)
    glob = awaited(BaseFiles._glob)
    rename = awaited(BaseFiles._rename)
    makedirs = awaited(BaseFiles._makedirs)
    delete = awaited(BaseFiles._delete)
    delete_recursively = awaited(BaseFiles._delete_recursively)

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
    ) -> Entering[Any]:
        """Like the built-in `open`. Use the result with `async with`, or await it."""
        text, parsed = TextOptions(encoding, errors, newline), Mode.parse(mode)
        if parsed.is_text and parsed.both_ways:
            raise InvalidArgumentError(f"async text goes one way; for {mode!r}, use a binary mode")

        async def opened() -> AsyncFile | AsyncTextFile:
            file = await run(self._open(path, mode, text, Limits(timeout, cancel)))
            return AsyncTextFile(file, text) if parsed.is_text else AsyncFile(file)

        return Entering(opened)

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
