"""A local file that waits in a hidden folder at the top of its root, until it is committed.

The folder is locked while it is in use, which tells it from one that a killed daemon left.
"""

import contextlib
import errno
import fcntl
import os
import secrets
import stat
from collections.abc import Iterator

from execsvc_server.files.failures import cannot_promise
from execsvc_server.files.local.file import LocalFile
from execsvc_server.files.local.walking import FOLDER, Walker, sync_folder
from execsvc_server.files.paths import STAGING_PREFIX

_NEW, _OLD = "new", "old"
_PREFIX = STAGING_PREFIX + "staged-"


class StagedFile(LocalFile):
    def __init__(self, root: str, walker: Walker, path: str, exclusive: bool) -> None:
        self._root, self._walker, self._path, self._exclusive = root, walker, path, exclusive
        self._replaced = False
        with walker.to(path) as (folder, name):
            old = self._check_target(folder, name)
        with contextlib.ExitStack() as undo:
            self._stage = undo.enter_context(_hidden_folder(walker.top))
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            super().__init__(os.open(_NEW, flags, 0o666, dir_fd=self._stage))
            undo.callback(super().close)
            if old is not None:
                with contextlib.suppress(OSError):  # Not every file system has permissions.
                    os.fchmod(self.fileno, old.st_mode & 0o777)
            self._cleanup = undo.pop_all()

    def prepare(self) -> None:
        self.sync()

    def commit(self, undoable: bool = False) -> None:
        with self._walker.to(self._path) as (folder, name), self._promising():
            if self._check_target(folder, name) is not None and undoable:
                os.link(
                    name, _OLD, src_dir_fd=folder, dst_dir_fd=self._stage, follow_symlinks=False
                )
                self._replaced = True
            move = os.link if self._exclusive else os.rename
            move(_NEW, name, src_dir_fd=self._stage, dst_dir_fd=folder)
            try:
                sync_folder(folder)
            except OSError:
                if undoable:
                    self.undo()
                raise

    def undo(self) -> None:
        with self._walker.to(self._path) as (folder, name):
            if self._replaced:
                os.rename(_OLD, name, src_dir_fd=self._stage, dst_dir_fd=folder)
            else:
                os.unlink(name, dir_fd=folder)
            sync_folder(folder)

    def close(self) -> None:
        self._cleanup.close()

    def _check_target(self, folder: int, name: str) -> os.stat_result | None:
        try:
            old = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            return None
        if stat.S_ISDIR(old.st_mode):
            raise IsADirectoryError
        if self._exclusive:
            raise FileExistsError
        return old

    @contextlib.contextmanager
    def _promising(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.ENOTSUP):
                raise
            raise cannot_promise(
                self._root,
                f"put {self._path!r} in place atomically",
                "that takes hard links, and no mount point between the root and the file",
            ) from None


@contextlib.contextmanager
def _hidden_folder(top: int) -> Iterator[int]:
    name = _PREFIX + secrets.token_hex(8)
    os.mkdir(name, 0o700, dir_fd=top)
    stage = None
    try:
        stage = os.open(name, FOLDER, dir_fd=top)
        with contextlib.suppress(OSError):  # Where nobody can lock it, nobody sweeps it either.
            fcntl.flock(stage, fcntl.LOCK_EX)
        yield stage
    finally:
        _remove(top, name, stage)
        if stage is not None:
            os.close(stage)


def _remove(top: int, name: str, stage: int | None) -> None:
    for each in (_NEW, _OLD) if stage is not None else ():
        with contextlib.suppress(OSError):
            os.unlink(each, dir_fd=stage)
    with contextlib.suppress(OSError):
        os.rmdir(name, dir_fd=top)


def sweep(top: int, names: list[str]) -> None:
    for name in names:
        if name.startswith(_PREFIX):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                stage = os.open(name, FOLDER, dir_fd=top)
                stack.callback(os.close, stage)
                fcntl.flock(stage, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(top, name, stage)
