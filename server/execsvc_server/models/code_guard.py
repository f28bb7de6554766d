"""Keeps code that the daemon would run out of the reach of clients that can write files."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from typing import NoReturn

from execsvc.errors import PermissionDeniedError
from execsvc_server.models.places import lies_in
from execsvc_server.settings import Settings

CODE_SUFFIXES = (".py", ".pt2", ".pt", ".pth", ".ts")
"""Loading any of these runs whatever its author chose."""

_MAX_LINKS = 40


def is_code(path: str) -> bool:
    return path.lower().endswith(CODE_SUFFIXES)


def is_python(path: str) -> bool:
    """Such a model may import whatever is in its folder."""
    return path.lower().endswith(".py")


def refuse_code(setting: str, shown: str, how: str, root: str) -> NoReturn:
    raise PermissionDeniedError(
        f"the setting {setting} would run {shown} as code, but {how} {root!r}, which the setting "
        "root lets clients write; keep the two apart, or make it a read_root"
    )


class CodeGuard:
    def __init__(self, settings: Settings) -> None:
        self._folders = {
            name: os.path.realpath(each.location)
            for name, each in settings.root.items()
            if not each.is_url
        }

    def check(self, setting: str, path: str) -> None:
        """Looks at the disk as it is now."""
        if not (self._folders and is_code(path)):
            return
        if root := self._root_on_the_way_to(path):
            refuse_code(setting, path, "it is reached through", root)
        if is_python(path):
            self._check_neighbours(setting, path)

    def check_import_path(self) -> None:
        """For a root inside a package. One that holds a whole entry fails the preflight."""
        for entry in map(os.path.abspath, sys.path):
            if root := self._root_in_a_package_of(entry):
                raise PermissionDeniedError(
                    f"the setting root lets clients write {root!r}, where they could change what "
                    f"the daemon imports from {entry} (see PYTHONPATH and the working folder); "
                    "choose another folder, or make it a read_root"
                )

    def _check_neighbours(self, setting: str, path: str) -> None:
        ahead, seen = [os.path.dirname(path)], set()
        while ahead:
            if (folder := os.path.realpath(ahead.pop())) in seen:
                continue
            seen.add(folder)
            for root, writable in self._folders.items():
                if lies_in(writable, folder):
                    refuse_code(setting, path, "the folder that it imports from holds", root)
            for link in _links_under(folder):
                if linked := self._root_on_the_way_to(link):
                    refuse_code(setting, path, f"the link {link} beside it leads into", linked)
                if os.path.isdir(link):
                    ahead.append(link)

    def _root_on_the_way_to(self, path: str) -> str | None:
        """Not only where it ends, since a client could replace any link that it passes."""
        for step in _steps_to(path):
            for root, folder in self._folders.items():
                with contextlib.suppress(OSError):
                    # By identity, which sees through bind mounts and ignored case.
                    if os.path.samefile(step, folder):
                        return root
        return None

    def _root_in_a_package_of(self, entry: str) -> str | None:
        """A mere folder of data below the working folder is never imported."""
        entry = os.path.realpath(entry)
        for root, folder in self._folders.items():
            if lies_in(folder, entry):
                top = os.path.relpath(folder, entry).partition("/")[0]
                if "-packages" in entry or _is_module(top):
                    return root
        return None


def _is_module(name: str) -> bool:
    if name in sys.modules or name == "__pycache__" or name.endswith(("-info", "customize")):
        return True
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    return spec is not None and spec.origin is not None


def _steps_to(path: str) -> Iterator[str]:
    """Each folder that opening the path goes through, and its end."""
    here, ahead, links = "/", path.split("/")[::-1], 0
    yield here
    while ahead and links <= _MAX_LINKS:
        step = os.path.normpath(os.path.join(here, ahead.pop()))
        try:
            target = os.readlink(step)
        except OSError:
            yield (here := step)
        else:
            here, links = "/" if target.startswith("/") else here, links + 1
            ahead += reversed(target.split("/"))


def _links_under(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from filter(os.path.islink, (os.path.join(parent, name) for name in folders + files))
