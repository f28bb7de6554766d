"""Walks a path one name at a time, so that no link leads out, whatever is renamed meanwhile."""

import contextlib
import errno
import os
from collections.abc import Iterator

from execsvc.errors import PermissionDeniedError
from execsvc_server.files.paths import is_reserved, joined

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_LINKS = 40


class Walker:
    def __init__(self, name: str, folder: str) -> None:
        self.folder = os.path.realpath(folder)
        # Held open, so that replacing a folder above the root with a link cannot move it.
        self.top = os.open(self.folder, FOLDER)
        self._name = name
        self._spellings = (_names(self.folder), _names(folder))

    @contextlib.contextmanager
    def to(self, path: str, follow: bool = True, make: bool = False) -> Iterator[tuple[int, str]]:
        """Yield an open folder and the last name, which the caller must use with O_NOFOLLOW.

        `follow` is about a link at the very end. `make` creates the folders on the way.
        """
        trail: list[int] = []
        try:
            name = self._walk(path, trail, follow, make)
            yield (trail[-1] if trail else self.top), name
        finally:
            _back_to_top(trail)

    def _walk(self, path: str, trail: list[int], follow: bool, make: bool) -> str:
        ahead, links = _names(path)[::-1], 0
        while ahead:
            name, here = ahead.pop(), trail[-1] if trail else self.top
            if is_reserved(name) or (name == ".." and not trail):
                raise self._leaves(path)
            if name == "..":
                os.close(trail.pop())
            elif (ahead or follow) and (target := _link_target(here, name)) is not None:
                if (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, "too many links")
                if target.startswith("/"):
                    _back_to_top(trail)
                ahead += reversed(self._inside(target, path))
            elif not ahead:
                return name
            else:
                if make:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=here)
                trail.append(os.open(name, FOLDER, dir_fd=here))
        return "."

    def _inside(self, target: str, path: str) -> list[str]:
        names = _names(target)
        if not target.startswith("/"):
            return names
        for top in self._spellings:
            if names[: len(top)] == top:
                return names[len(top) :]
        raise self._leaves(path)

    def _leaves(self, path: str) -> PermissionDeniedError:
        return PermissionDeniedError(
            f"{joined(self._name, path)!r} goes through a symbolic link that leaves its root"
        )


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _link_target(folder: int, name: str) -> str | None:
    try:
        return os.readlink(name, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT):
            return None
        raise


def _back_to_top(trail: list[int]) -> None:
    while trail:
        os.close(trail.pop())


def sync_folder(folder: int) -> None:
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Such a file system has nothing to sync for a folder.
            raise
