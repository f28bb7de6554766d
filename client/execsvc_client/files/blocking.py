"""`svc.files`."""

import builtins
import contextlib
from collections.abc import Iterator
from typing import Any

from execsvc_client.blocking.driver import run
from execsvc_client.core.limits import Limits
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.blocking_file import File, TextFile
from execsvc_client.files.core import BaseFiles, FileInfo, Path, TextOptions, Undeleted, check_path
from execsvc_client.files.transactions import TransactionCore


class Files(BaseFiles):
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
    ) -> Any:
        """Like the built-in `open`. Returns a `File`, or in a text mode an `io.TextIOWrapper`."""
        text = TextOptions(encoding, errors, newline)
        file = run(self._open(path, mode, text, Limits(timeout, cancel)))
        return TextFile(File(file), text) if file.mode.is_text else File(file)

    def stat(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> FileInfo:
        """Return a path's kind, size and time of last change."""
        return FileInfo(*(run(self._ask("path.stat", Limits(timeout, cancel), path)))[:3])

    def exists(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> bool:
        """Return whether there is a file or a folder at this path."""
        return bool(run(self._ask("path.exists", Limits(timeout, cancel), path)))

    def list(
        self, path: Path = "", *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> builtins.list[str]:
        """Return the sorted names in a folder, or with no path those of the roots."""
        return list(run(self._ask("path.list", Limits(timeout, cancel), path)))

    def glob(
        self, pattern: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> builtins.list[str]:
        """Return the sorted paths that match `*`, `?`, `[...]` and `**`, within one root."""
        return list(run(self._ask("path.glob", Limits(timeout, cancel), pattern)))

    def rename(
        self,
        source: Path,
        target: Path,
        *,
        overwrite: bool = True,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Move a file or a folder within its root."""
        run(
            self._ask(
                "path.rename", Limits(timeout, cancel), source, check_path(target), bool(overwrite)
            )
        )

    def makedirs(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> None:
        """Make a folder and those above it, unless they exist."""
        run(self._ask("path.makedirs", Limits(timeout, cancel), path))

    def delete(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> None:
        """Delete a file, a link or an empty folder."""
        run(self._ask("path.delete", Limits(timeout, cancel), path))

    def delete_recursively(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Undeleted:
        """Delete all that can be, and return how many files and folders are left."""
        return Undeleted(*(run(self._ask("path.delete_tree", Limits(timeout, cancel), path)))[:2])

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
