"""A root that is a folder of the daemon's machine."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from execsvc.errors import FailedPreconditionError, InvalidArgumentError
from execsvc_server.files.failures import cannot_promise
from execsvc_server.files.local import staging
from execsvc_server.files.local.file import AppendedFile, LocalFile
from execsvc_server.files.local.walking import FOLDER, Walker, sync_folder
from execsvc_server.files.paths import is_reserved, joined
from execsvc_server.files.root import Info

_FLAGS = {
    "w": os.O_RDWR | os.O_CREAT | os.O_TRUNC,
    "x": os.O_RDWR | os.O_CREAT | os.O_EXCL,
    "a": os.O_RDWR | os.O_CREAT | os.O_APPEND,
    "r+": os.O_RDWR,
}
# Without O_NONBLOCK, opening a FIFO that has just taken a file's place would wait for ever.
_CAREFULLY = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


class LocalRoot:
    def __init__(self, name: str, folder: str, writable: bool) -> None:
        self.name = name
        self.writable = writable
        try:
            self._walker = Walker(name, folder)
        except OSError as error:
            raise InvalidArgumentError(
                f"the root {name!r} cannot be opened: {folder}: {error.strerror}"
            ) from None
        self.folder = self._walker.folder
        # Listed now, so that the sweep cannot meet a folder that this daemon has yet to lock.
        self._leftovers = [*filter(is_reserved, os.listdir(self.folder))] if writable else []

    def stat(self, path: str) -> Info:
        with self._walker.to(path) as (folder, name):
            return _info(os.lstat(name, dir_fd=folder))

    def list(self, path: str) -> dict[str, Info]:
        found = {}
        with self._opened_folder(path) as folder, os.scandir(folder) as entries:
            for entry in entries:
                if not is_reserved(entry.name):
                    with contextlib.suppress(FileNotFoundError):
                        found[entry.name] = _info(entry.stat(follow_symlinks=False))
        return found

    def open_read(self, path: str) -> LocalFile:
        with self._walker.to(path) as (folder, name):
            return LocalFile(self._open_regular(path, folder, name, os.O_RDONLY))

    def open_write(self, path: str, mode: str) -> LocalFile:
        with self._walker.to(path) as (folder, name), contextlib.ExitStack() as undo:
            descriptor = self._open_regular(path, folder, name, _FLAGS[mode])
            undo.callback(os.close, descriptor)
            file = (AppendedFile if mode == "a" else LocalFile)(descriptor, os.dup(folder))
            undo.pop_all()
            return file

    def stage(self, path: str, exclusive: bool = False) -> staging.StagedFile:
        return staging.StagedFile(self.name, self._walker, path, exclusive)

    def rename(self, source: str, target: str, overwrite: bool) -> None:
        with (
            self._walker.to(source, follow=False) as (old_folder, old),
            self._walker.to(target, follow=False) as (new_folder, new),
        ):
            try:
                (_replace if overwrite else _move)(old_folder, old, new_folder, new)
            except OSError as error:
                if error.errno == errno.EXDEV:
                    raise cannot_promise(self.name, "rename across a mount point") from None
                raise
            sync_folder(new_folder)
            sync_folder(old_folder)

    def makedirs(self, path: str) -> None:
        with self._walker.to(path, make=True) as (folder, name):
            try:
                os.mkdir(name, dir_fd=folder)
            except FileExistsError:
                if not _is_folder(folder, name):
                    raise

    def delete(self, path: str) -> None:
        with self._walker.to(path, follow=False) as (folder, name):
            (os.rmdir if _is_folder(folder, name) else os.unlink)(name, dir_fd=folder)

    def sweep(self) -> None:
        staging.sweep(self._walker.top, self._leftovers)

    @contextlib.contextmanager
    def _opened_folder(self, path: str) -> Iterator[int]:
        with self._walker.to(path) as (folder, name):
            descriptor = os.open(name, FOLDER, dir_fd=folder)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _open_regular(self, path: str, folder: int, name: str, flags: int) -> int:
        # Looked at first too, since merely opening a device can have an effect.
        with contextlib.suppress(FileNotFoundError):
            self._check_regular(path, os.lstat(name, dir_fd=folder))
        descriptor = os.open(name, flags | _CAREFULLY, 0o666, dir_fd=folder)
        try:
            self._check_regular(path, os.fstat(descriptor))
            os.set_blocking(descriptor, True)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def _check_regular(self, path: str, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            it_is = "a directory" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise FailedPreconditionError(f"{joined(self.name, path)!r} is {it_is}")


def _info(status: os.stat_result) -> Info:
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
    return Info(kind, status.st_size if kind == "file" else 0, status.st_mtime)


def _is_folder(folder: int, name: str) -> bool:
    return stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)


def _replace(old_folder: int, old: str, new_folder: int, new: str) -> None:
    os.rename(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder)


def _move(old_folder: int, old: str, new_folder: int, new: str) -> None:
    """Fail if the new name is taken, even by a rival at the same moment."""
    if not _is_folder(old_folder, old):
        os.link(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder, follow_symlinks=False)
        os.unlink(old, dir_fd=old_folder)
        return
    os.mkdir(new, dir_fd=new_folder)
    try:
        _replace(old_folder, old, new_folder, new)
    except OSError:
        os.rmdir(new, dir_fd=new_folder)
        raise
