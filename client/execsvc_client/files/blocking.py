"""`svc.files`."""

import contextlib
from collections.abc import Iterator
from typing import Any

from execsvc_client.blocking.binding import blocking
from execsvc_client.blocking.driver import run
from execsvc_client.core.limits import Limits
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.blocking_file import File, TextFile
from execsvc_client.files.core import BaseFiles, Path, TextOptions
from execsvc_client.files.transactions import TransactionCore


class Files(BaseFiles):
    """The files in the daemon's roots. Each path begins with the name of a root."""

    stat = blocking(BaseFiles._stat)
    exists = blocking(BaseFiles._exists)
    list = blocking(BaseFiles._list)
    glob = blocking(BaseFiles._glob)
    rename = blocking(BaseFiles._rename)
    makedirs = blocking(BaseFiles._makedirs)
    delete = blocking(BaseFiles._delete)
    delete_recursively = blocking(BaseFiles._delete_recursively)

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
    ) -> Any:
        """Like the built-in `open`. Returns a `File`, or in a text mode an `io.TextIOWrapper`."""
        text = TextOptions(encoding, errors, newline)
        file = run(self._open(path, mode, text, Limits(timeout, cancel)))
        return TextFile(File(file), text) if file.mode.is_text else File(file)

    @contextlib.contextmanager
    def transaction(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Iterator[None]:
        """Files that this thread opens for writing inside appear on a clean exit, or not at all.

        `timeout` applies to entering, and again to leaving.
        """
        limits = Limits(timeout, cancel)
        transaction = run(TransactionCore.begin(self._source, limits))
        try:
            yield
            run(transaction.commit(limits.restarted()))
        finally:
            transaction.leave()
