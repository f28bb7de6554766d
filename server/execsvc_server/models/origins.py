"""Where the operator's models come from, and the checks that come before every launch."""

import posixpath
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

from execsvc.errors import PermissionDeniedError
from execsvc.serving.config import ModelConfig
from execsvc_server.files.paths import joined
from execsvc_server.models.code_guard import CodeGuard, is_code, is_python, refuse_code
from execsvc_server.models.instance import Instance, Launch
from execsvc_server.models.places import Place, lies_in, place_of
from execsvc_server.models.sources import FileSource, Source, refuse_triton_python
from execsvc_server.models.spelling import HUB_PREFIX
from execsvc_server.runtime.jobs import Steps, in_thread

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon
    from execsvc_server.files.remote.root import RemoteRoot


def origin_of(daemon: "Daemon", setting: str, given: str) -> "Origin":
    place = place_of(given, daemon.settings)
    return (RemoteOrigin if place.is_remote else Origin)(daemon, setting, place)


class Origin:
    """A model's file, or a repository, on this machine or the Hub."""

    def __init__(self, daemon: "Daemon", setting: str, place: Place) -> None:
        self.path = place.path
        self._daemon = daemon
        self._setting = setting
        self._place = place
        self._guard = CodeGuard(daemon.settings)

    def as_model(self, config: Mapping[str, Any]) -> Source:
        if not self.path.startswith(HUB_PREFIX):
            self.check(self.path)
        return FileSource(self.path, config)

    def as_repository(self) -> str:
        """Returns the folder to read after each `refresh`."""
        return self.path

    def refresh(self) -> None:
        """A local folder is always up to date."""

    def check(self, file: str) -> None:
        self._place.check_holds(file)
        self._guard.check(self._setting, file)

    def launcher(self, name: str, version: int, path: str, config: ModelConfig) -> Launch:
        fetch, daemon = self._fetcher(path), self._daemon

        def checked_path() -> str:
            self.check(path)
            return fetch()

        def launch() -> Steps[Instance]:
            local = yield from in_thread(daemon.reactor, checked_path)
            return (yield from daemon.models.launcher(name, version, local, config)())

        return launch

    def _fetcher(self, file: str) -> Callable[[], str]:
        return lambda: file


class RemoteOrigin(Origin):
    """What it needs is imported only when used, since that brings fsspec in."""

    def __init__(self, daemon: "Daemon", setting: str, place: Place) -> None:
        super().__init__(daemon, setting, place)
        self._remote = {
            name: cast("RemoteRoot", root)
            for name, root in daemon.files.roots.items()
            if root.folder is None
        }
        self._root = self._remote[str(place.root)]
        self._in_root: Callable[[str], str] = lambda file: file
        self._refresh: Callable[[], None] = lambda: None

    def as_model(self, config: Mapping[str, Any]) -> Source:
        from execsvc_server.models.remote_copies import RemoteSource

        self.check(self.path)
        return RemoteSource(self._root, self.path, config)

    def as_repository(self) -> str:
        from execsvc_server.repository.outline import Outline

        outline = Outline(self._root, self.path)
        self._in_root, self._refresh = outline.remote_path, outline.refresh
        return outline.folder

    def refresh(self) -> None:
        self._refresh()

    def check(self, file: str) -> None:
        path = self._in_root(file)
        if ".." in path.split("/"):
            raise PermissionDeniedError(f"{file} leads out of its repository")
        if not is_code(path):
            return
        source = self._root.place(posixpath.dirname(path) if is_python(path) else path)
        shown = joined(self._root.name, path)
        for name, root in self._remote.items():
            if root.writable and lies_in(source, root.place("")):
                refuse_code(self._setting, shown, "it lies in", name)
            if root.writable and lies_in(root.place(""), source):
                refuse_code(self._setting, shown, "the folder that it imports from holds", name)

    def _fetcher(self, file: str) -> Callable[[], str]:
        from execsvc_server.models.remote_copies import RemoteCopy

        copy = RemoteCopy(self._root, self._in_root(file))

        def fetch() -> str:
            local = copy.local_path()
            self._guard.check(self._setting, local)  # The temporary folder may be in a root.
            refuse_triton_python(local)
            return local

        return fetch
