"""The calls of `svc.files`, for both faces."""

import codecs
import os
from typing import Any, NamedTuple

from execsvc.errors import InvalidArgumentError
from execsvc.wire.file_messages import MAX_PATH_BYTES
from execsvc_client.core.calls import request
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, open_link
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

    def _ask(self, message: str, limits: Limits, path: Path, *fields: Any) -> Steps[Any]:
        checked = check_path(path)
        link = yield from open_link(self._source, limits)
        return (yield from request(link, message, limits, checked, *fields))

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
