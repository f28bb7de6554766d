"""Finds the root, if any, that the path of a model or a repository names."""

import os
from typing import NamedTuple

from execsvc.errors import InvalidArgumentError, NotFoundError, PermissionDeniedError
from execsvc_server.files.paths import joined, split_path
from execsvc_server.models.spelling import ROOT_PREFIX, GivenPath
from execsvc_server.settings import Settings


class Place(NamedTuple):
    path: str
    """Inside the root if that is remote. Otherwise an absolute path, or a file on the Hub."""
    root: str | None = None
    root_folder: str | None = None

    @property
    def is_remote(self) -> bool:
        return self.root is not None and self.root_folder is None

    def check_holds(self, file: str) -> None:
        if self.root_folder and not lies_in(os.path.realpath(file), self.root_folder):
            raise PermissionDeniedError(f"{file} leads out of the root {self.root!r}")


def lies_in(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def place_of(given: str, settings: Settings) -> Place:
    roots = {**settings.root, **settings.read_root}
    written = given.written if isinstance(given, GivenPath) else given
    is_explicit = written.startswith(ROOT_PREFIX)
    if not is_explicit and written.partition("/")[0] not in roots:
        return Place(str(given))
    name, inside = split_path(written.removeprefix(ROOT_PREFIX))
    if name not in roots:
        raise NotFoundError(f"{written} names no root; the settings root and read_root name them")
    if roots[name].is_url:
        place = Place(inside, name)
    else:
        folder = os.path.realpath(roots[name].location)
        place = Place(joined(folder, inside), name, folder)
    if not is_explicit and os.path.exists(given) and not _is_at(place, given):
        raise InvalidArgumentError(
            f"{written} is both in the root {name!r} and at {given}; "
            f"write {ROOT_PREFIX}{written} or ./{written}"
        )
    return place


def _is_at(place: Place, path: str) -> bool:
    return not place.is_remote and os.path.realpath(place.path) == os.path.realpath(path)
