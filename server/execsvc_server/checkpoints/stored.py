"""A checkpoint's file in a root, as the thread of one node reads or replaces it."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from execsvc.errors import (
    CancelledError,
    DataLossError,
    FailedPreconditionError,
    NotFoundError,
    UnimplementedError,
)
from execsvc_server.checkpoints.formats import Format
from execsvc_server.checkpoints.reading import Contents, Damaged, Source
from execsvc_server.checkpoints.writing import Draft
from execsvc_server.files.failures import translated
from execsvc_server.files.root import Readable, Root, Staged
from execsvc_server.functions.callers import Caller, Committer
from execsvc_server.memory.budget import Budget

_NAMES_SHOWN = 8


class Checkpoint:
    def __init__(self, path: str, root: Root, relative: str, format: Format) -> None:
        self.path = path
        self.format = format
        self._root = root
        self._relative = relative

    @contextlib.contextmanager
    def opened(self, budget: Budget, caller: Caller) -> Iterator[Contents]:
        def read_at(offset: int, view: memoryview) -> int:
            _check_wanted(caller)
            return file.readinto_at(view, offset)

        with (
            translated(f"loading {self.path!r}"),
            contextlib.closing(self._root.open_read(self._relative)) as file,
        ):
            version = _version_of(file)
            try:
                yield self.format.open(Source(file.size, read_at, budget, file.fileno is not None))
            except Damaged as fault:
                raise DataLossError(
                    f"{self.path!r} is refused as a {self.format.suffix} file: {fault}"
                ) from None
            if _version_of(file) != version:
                raise FailedPreconditionError(
                    f"{self.path!r} was written to while it was loaded; load it again"
                )

    def check_names(self, contents: Contents, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in contents.entries]:
            raise NotFoundError(
                f"{self.path!r} has no array named {_some(missing)}; "
                f"it has {_some(list(contents.entries)) or 'none'}"
            )

    def replace(self, draft: Draft, caller: Committer) -> None:
        size = 0

        def write(data: bytes | memoryview) -> None:
            nonlocal size
            _check_wanted(caller)
            file.write_at(data, size)
            size += len(data)

        with (
            translated(f"saving {self.path!r}"),
            contextlib.closing(self._stage()) as file,
        ):
            self.format.write(write, draft)
            _check_wanted(caller)
            file.prepare()
            caller.commit()
            self._commit(file)

    def _stage(self) -> Staged:
        try:
            return self._root.stage(self._relative)
        except FileNotFoundError:
            raise NotFoundError(
                f"saving {self.path!r} failed: its folder does not exist; "
                "svc.files.makedirs makes it"
            ) from None

    def _commit(self, file: Staged) -> None:
        if self._root.folder is not None:
            # Then a folder that cannot be synced gets its old file back. That takes a hard link,
            # which a file system may refuse, and which fails if a rival replaces the file.
            with contextlib.suppress(UnimplementedError, PermissionError, FileNotFoundError):
                file.commit(undoable=True)
                return
        file.commit()


def _check_wanted(caller: Caller) -> None:
    if caller.over:
        raise CancelledError("the node was cancelled")


def _version_of(file: Readable) -> tuple[int, int] | None:
    """A remote file keeps to one version by itself."""
    if file.fileno is None:
        return None
    status = os.fstat(file.fileno)
    return status.st_size, status.st_mtime_ns


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(f"{name!r:.80}" for name in names[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")
