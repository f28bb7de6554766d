"""Where items are written: files that appear whole and synced, or standard output."""

import contextlib
import errno
import fcntl
import os
import select
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from execsvc.errors import AlreadyExistsError, FailedPreconditionError, InvalidArgumentError
from execsvc_server.cli.files.formats import FORMATS, JSON, NPZ, Format, extension_of
from execsvc_server.cli.notation import DoesNotFit
from execsvc_server.storage.folder import sync_path

NUMBER = "{n}"


def with_number(pattern: str, number: int) -> str:
    # Padded, so that a shell's * lists the files in the queue's order.
    return pattern.replace(NUMBER, f"{number:06}")


def encode(item: Any, file_format: Format) -> bytes:
    try:
        return file_format.encode(item)
    except DoesNotFit as error:
        raise InvalidArgumentError(f"{error}; an .npz file holds any item") from None


class Files:
    """A file for each item."""

    def __init__(self, pattern: str, format_name: str | None, several: bool, force: bool) -> None:
        self._pattern = pattern
        self._force = force
        self.format = _choose_format(pattern, format_name)
        if several and NUMBER not in pattern:
            raise InvalidArgumentError(
                f"several items need a file each; put {NUMBER} in the name, "
                f"as in 'item-{NUMBER}.{self.format.name}'"
            )

    def name(self, number: int) -> str:
        return with_number(self._pattern, number)

    def check(self, number: int) -> None:
        """Raise whatever can be foreseen of `write`."""
        name = self.name(number)
        with _explaining(name):
            with contextlib.suppress(FileNotFoundError):
                if not stat.S_ISREG(os.stat(name).st_mode):
                    raise InvalidArgumentError(f"cannot write {name}: it is not a plain file")
                if not self._force:
                    raise FileExistsError
            folder = Path(name).resolve().parent
            with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(b"\0")  # A full disk still makes empty files.
            os.close(os.open(folder, os.O_RDONLY))  # To sync a folder, one must read it.

    def write(self, number: int, data: bytes) -> None:
        name = self.name(number)
        path = Path(name).resolve()
        partial = path.with_name(f".execsvc-{uuid.uuid4().hex}.partial")
        with _explaining(name):
            try:
                with partial.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                (os.replace if self._force else _rename_if_absent)(partial, path)
            finally:
                partial.unlink(missing_ok=True)
            sync_path(path.parent)


class StandardOutput:
    """One item after another."""

    def __init__(self, format_name: str | None, several: bool) -> None:
        self.format = FORMATS[format_name or "json"]
        if several and self.format is NPZ:
            raise InvalidArgumentError(
                f"an .npz file holds one item; write files such as 'item-{NUMBER}.npz' instead"
            )

    def name(self, number: int) -> str:
        return "standard output"

    def check(self, number: int) -> None:
        descriptor = sys.stdout.fileno()
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise FailedPreconditionError("cannot write standard output: it is read-only")
        if self.format is not JSON and os.isatty(descriptor):
            raise InvalidArgumentError(
                f"{self.format.name} is binary, and standard output is a terminal; name a file"
            )
        poll = select.poll()
        poll.register(descriptor, 0)  # Errors and hang-ups are reported unasked.
        if poll.poll(0):
            raise BrokenPipeError

    def write(self, number: int, data: bytes) -> None:
        descriptor = sys.stdout.fileno()
        with _explaining(self.name(number)):
            # Unbuffered, so that nothing of a failed write is left for Python's last flush.
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.fsync(descriptor)


def _choose_format(path: str, format_name: str | None) -> Format:
    by_extension = FORMATS.get(extension_of(path))
    chosen = FORMATS[format_name] if format_name else by_extension
    if not os.path.basename(path):
        raise InvalidArgumentError(f"{path!r} does not name a file")
    if chosen is None:
        raise InvalidArgumentError(
            f"cannot tell the format of {path}; end it in .npy, .npz or .json, or give --format"
        )
    if by_extension not in (None, chosen):
        raise InvalidArgumentError(f"--format {format_name} contradicts the name {path}")
    return chosen


@contextlib.contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except FileExistsError:
        raise AlreadyExistsError(f"{name} exists; choose another name, or give --force") from None
    except FileNotFoundError:
        raise FailedPreconditionError(f"cannot write {name}: its folder does not exist") from None
    except OSError as error:
        raise FailedPreconditionError(f"cannot write {name}: {error.strerror}") from None


def _rename_if_absent(source: Path, path: Path) -> None:
    try:
        os.link(source, path)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        # FAT has no links. Claiming the name first shows an empty file for an instant.
        path.touch(exist_ok=False)
        os.replace(source, path)
