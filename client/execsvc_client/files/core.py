"""The calls of `svc.files`, for both faces."""

import codecs
import os
from typing import Any, NamedTuple

from execsvc.errors import InvalidArgumentError
from execsvc.wire.file_messages import MAX_PATH_BYTES
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, ask, open_link
from execsvc_client.core.tokens import BaseToken
from execsvc_client.files.file import FileCore, Mode
from execsvc_client.files.transactions import TransactionCore

Path = str | os.PathLike[str]


class FileInfo(NamedTuple):
    kind: str
    """Either "file", "directory" or "other"."""
    size: int
    modified: float | None
    """Seconds since the epoch, if the file system keeps that."""

    @property
    def is_dir(self) -> bool:
        return self.kind == "directory"


class Undeleted(NamedTuple):
    undeleted_files: int
    undeleted_dirs: int


class TextOptions(NamedTuple):
    encoding: str | None
    errors: str | None
    newline: str | None

    def check(self, mode: Mode) -> None:
        """Before the file is opened, which may empty it."""
        if not mode.is_text and self != (None, None, None):
            raise InvalidArgumentError("a binary mode takes no encoding, errors or newline")
        if self.newline not in (None, "", "\n", "\r", "\r\n"):
            raise InvalidArgumentError(f"newline cannot be {self.newline!r:.80}")
        try:
            "".encode(self.encoding or "utf-8")
            codecs.lookup_error(self.errors or "strict")
        except (LookupError, TypeError) as error:
            raise InvalidArgumentError(str(error)) from None


class BaseFiles:
    def __init__(self, source: LinkSource) -> None:
        self._source = source

    def __repr__(self) -> str:
        return "<execsvc files>"

    def _stat(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[FileInfo]:
        """Return a path's kind, size and time of last change."""
        return FileInfo(*(yield from self._ask("path.stat", Limits(timeout, cancel), path))[:3])

    def _exists(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[bool]:
        """Return whether there is a file or a folder at this path."""
        return bool((yield from self._ask("path.exists", Limits(timeout, cancel), path)))

    def _list(
        self, path: Path = "", *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[str]]:
        """Return the sorted names in a folder, or with no path those of the roots."""
        return list((yield from self._ask("path.list", Limits(timeout, cancel), path)))

    def _glob(
        self, pattern: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[str]]:
        """Return the sorted paths that match `*`, `?`, `[...]` and `**`, within one root."""
        return list((yield from self._ask("path.glob", Limits(timeout, cancel), pattern)))

    def _rename(
        self,
        source: Path,
        target: Path,
        *,
        overwrite: bool = True,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """Move a file or a folder within its root."""
        limits = Limits(timeout, cancel)
        yield from self._ask("path.rename", limits, source, check_path(target), bool(overwrite))

    def _makedirs(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Make a folder and those above it, unless they exist."""
        yield from self._ask("path.makedirs", Limits(timeout, cancel), path)

    def _delete(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Delete a file, a link or an empty folder."""
        yield from self._ask("path.delete", Limits(timeout, cancel), path)

    def _delete_recursively(
        self, path: Path, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[Undeleted]:
        """Delete all that can be, and return how many files and folders are left."""
        left = yield from self._ask("path.delete_tree", Limits(timeout, cancel), path)
        return Undeleted(*left[:2])

    def _ask(self, message: str, limits: Limits, path: Path, *fields: Any) -> Steps[Any]:
        return ask(self._source, message, limits, check_path(path), *fields)

    def _open(self, path: Path, mode: str, text: TextOptions, limits: Limits) -> Steps[FileCore]:
        name, parsed = check_path(path), Mode.parse(mode)
        text.check(parsed)
        transaction = TransactionCore.around(self._source) if parsed.writes else None
        if transaction is None:
            file = FileCore((yield from open_link(self._source, limits)), name, parsed)
            yield from file.open(None, limits)
        else:
            # Its own link, even a dead one: on a new one the file would show at once.
            file = FileCore(transaction.link, name, parsed)
            yield from file.open(transaction.id, limits)
            transaction.files.append(file)
        return file


def check_path(path: object) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str):
        raise InvalidArgumentError(f"a path must be a str such as 'ROOT/NAME', not {path!r:.80}")
    try:
        nbytes = len(text.encode())
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"the path {text!r:.80} is not valid UTF-8") from None
    if nbytes > MAX_PATH_BYTES:
        raise InvalidArgumentError(f"the path {text!r:.80} is over {MAX_PATH_BYTES} bytes long")
    return str(text)
