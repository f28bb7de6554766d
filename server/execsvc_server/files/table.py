"""The daemon's roots, each with threads of its own."""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

from execsvc.errors import NotFoundError, PermissionDeniedError
from execsvc_server.files.failures import translated
from execsvc_server.files.local.root import LocalRoot
from execsvc_server.files.paths import split_path
from execsvc_server.files.root import Root
from execsvc_server.limits.threads import ThreadShare
from execsvc_server.runtime.jobs import Steps, in_thread, spawn
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.runtime.timers import Callback
from execsvc_server.settings import Settings
from execsvc_server.settings.roots import DeclaredRoot

T = TypeVar("T")


class FileTable:
    def __init__(self, settings: Settings, scheduler: Scheduler) -> None:
        self.roots: dict[str, Root] = {}
        self.cache: Any = None
        """The block cache, if any root is remote."""
        self.open_files = 0
        self._settings = settings
        for writable, declared in ((True, settings.root), (False, settings.read_root)):
            for name, each in declared.items():
                self.roots[name] = self._open(name, each, writable)
        # Not shared, so that a root that hangs holds up neither streams nor other roots.
        self._threads = {
            name: ThreadShare(scheduler, settings.max_file_threads) for name in self.roots
        }

    def sweep(self) -> None:
        for root in self.roots.values():
            if root.writable:
                spawn(self.run(root, f"tidying the root {root.name!r}", root.sweep))

    def resolve(self, path: str, write: bool = False) -> tuple[Root, str]:
        """Touches no file, so the loop may call it."""
        name, relative = split_path(path)
        if (root := self.roots.get(name)) is None:
            known = f"the roots are {', '.join(self.roots)}" if self.roots else "there is none"
            raise NotFoundError(
                f"{path!r} does not begin with the name of a root: {known}; "
                "the daemon's settings root and read_root name them"
            )
        if write and not root.writable:
            raise PermissionDeniedError(
                f"{path!r} cannot be changed: {name!r} is a read_root, not a root"
            )
        return root, relative

    def threads(self, root: Root) -> ThreadShare:
        return self._threads[root.name]

    def run(
        self, root: Root, what: str, work: Callable[[], T], then: Callback | None = None
    ) -> Steps[T]:
        """`in_thread` on the root's threads. `what` is such as "reading 'data/a.bin'"."""
        return in_thread(self.threads(root), translated(what)(work), then)

    def stats(self) -> dict[str, Any]:
        return {
            "roots": {
                name: {"writable": root.writable, "local": root.folder is not None}
                for name, root in self.roots.items()
            },
            "open": self.open_files,
            "cache": None if self.cache is None else self.cache.stats(),
        }

    def _open(self, name: str, declared: DeclaredRoot, writable: bool) -> Root:
        if not declared.is_url:
            return LocalRoot(name, declared.location, writable)
        # Only now, since most daemons have no use for fsspec.
        remote = importlib.import_module("execsvc_server.files.remote.root")
        if self.cache is None:
            self.cache = remote.open_cache(self._settings)
        root: Root = remote.open_root(name, declared, writable, self.cache)
        return root
