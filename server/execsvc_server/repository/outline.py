"""A remote repository's outline on the local disk, which is read like any other repository.

Only configurations are real. Every other file holds its version's tag, so that it changes when the
remote one does. The models themselves are fetched when they are launched, and so only if served.
"""

import contextlib
import os
import threading

from execsvc.errors import Error, UnavailableError
from execsvc_server.files.failures import translated
from execsvc_server.files.paths import joined
from execsvc_server.files.remote.root import RemoteRoot
from execsvc_server.files.remote.store import Entry
from execsvc_server.models.scratch import scratch_folder
from execsvc_server.repository.layout import CONFIG_FILES

_MAX_CONFIG_BYTES = 2**24


class Outline:
    def __init__(self, root: RemoteRoot, path: str) -> None:
        self._root = root
        self._path = path
        self._home = scratch_folder("repository")
        self._draft = os.path.join(self._home.name, ".draft")
        self._drawn: dict[str, Entry] = {}
        self._lock = threading.Lock()
        self.folder = joined(self._home.name, root.name, path)
        os.makedirs(self.folder)

    def remote_path(self, file: str) -> str:
        return joined(self._path, os.path.relpath(file, self.folder))

    def refresh(self) -> None:
        shown = joined(self._root.name, self._path)
        try:
            with self._lock, translated("listing it"):
                self._follow(self._root.tree(self._path))
        except Error as error:
            raise UnavailableError(f"cannot read the model_repository {shown}: {error}") from None

    def _follow(self, found: dict[str, Entry]) -> None:
        for name in self._drawn.keys() - found.keys():
            self._erase(name)
        for name, entry in found.items():
            if self._drawn.get(name) != entry:
                # A store may have a name that a disk cannot, such as both `a` and `a/b`.
                with contextlib.suppress(FileExistsError, IsADirectoryError, NotADirectoryError):
                    self._draw(name, entry)

    def _draw(self, name: str, entry: Entry) -> None:
        with open(self._draft, "wb") as draft:
            if name.partition("/")[2] in CONFIG_FILES and entry.info.size <= _MAX_CONFIG_BYTES:
                self._root.download(joined(self._path, name), draft)
            else:
                draft.write(repr(entry).encode())
        target = joined(self.folder, name)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(self._draft, target)
        self._drawn[name] = entry

    def _erase(self, name: str) -> None:
        os.unlink(joined(self.folder, name))
        del self._drawn[name]
        with contextlib.suppress(OSError):  # The first folder that is not empty.
            while name := os.path.dirname(name):
                os.rmdir(joined(self.folder, name))
