"""The daemon's model repositories: which models they hold, as these come and go."""

import logging
import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from execsvc.errors import AlreadyExistsError, Error, NotFoundError
from execsvc_server.models.code_guard import is_code
from execsvc_server.models.model import Model
from execsvc_server.models.origins import Origin
from execsvc_server.models.table import ModelTable
from execsvc_server.repository.folder import ModelFolder
from execsvc_server.repository.layout import Snapshot, model_folders, snapshot_of
from execsvc_server.repository.reloading import Reloader
from execsvc_server.runtime.jobs import Steps, in_thread, sleep, spawn
from execsvc_server.runtime.scheduler import Scheduler

logger = logging.getLogger("execsvc")


class Found(NamedTuple):
    name: str
    snapshot: Snapshot


class Scan(NamedTuple):
    models: dict[str, Found]
    """By path."""
    unreadable: dict[str, str]
    """The path of a repository or of a model, and the cause."""
    misplaced: list[str]
    """Warnings about folders that are not taken for models."""


class Repositories:
    def __init__(self, origins: Sequence[Origin], models: ModelTable, scheduler: Scheduler) -> None:
        self._roots = {origin.as_repository(): origin for origin in origins}
        self._models = models
        self._scheduler = scheduler
        self._reloaders: dict[str, Reloader] = {}
        """By path."""
        self._complaints: Collection[str] = ()

    def declare_all(self) -> list[Model]:
        """At the start, when what would later be a warning is an error."""
        scan = self._scan()
        for root in self._roots:
            if root in scan.unreadable:
                raise NotFoundError(scan.unreadable[root])
        self._complain([*scan.unreadable.values(), *scan.misplaced])
        declared = []
        for path, (name, snapshot) in scan.models.items():
            if name in self._models.by_name:
                raise AlreadyExistsError(self._clash(path, name))
            self._check_code(path, snapshot)
            declared.append(self._declare(path, name, snapshot).model)
        if not declared:
            logger.warning(
                "there is no model in %s; one looks like NAME/1/model.onnx", ", ".join(self._roots)
            )
        return declared

    def discover(self, wanted: str) -> Steps[None]:
        """Declare the model, if a folder of that name has appeared."""
        scan = yield from in_thread(self._scheduler, self._scan)
        for path, (name, snapshot) in scan.models.items():
            if name == wanted and name not in self._models.by_name:
                self._declare(path, name, snapshot)

    def watch(self, seconds: float) -> Steps[None]:
        before = None
        while True:
            yield from sleep(self._scheduler, seconds)
            try:
                scan = yield from in_thread(self._scheduler, self._scan)
            except Error as error:
                self._complain([f"cannot look for changed models: {error}"])
                continue
            if before is not None and not self._models.closed:
                self._follow(before, scan)
            before = scan

    def _follow(self, before: Scan, scan: Scan) -> None:
        """Act only on what looked the same twice, since files may still be arriving."""
        complaints = [*scan.unreadable.values(), *scan.misplaced]
        for path in list(self._reloaders):
            if _is_gone(path, before) and _is_gone(path, scan):
                self._remove(path)
        for path, (name, snapshot) in scan.models.items():
            if before.models.get(path) != (name, snapshot):
                continue
            if path not in self._reloaders and name in self._models.by_name:
                complaints.append(self._clash(path, name))
            elif snapshot.versions:
                reloader = self._reloaders.get(path) or self._declare(path, name, None)
                if reloader.is_due(snapshot):
                    spawn(reloader.reload(snapshot))
            else:
                complaints.append(f"{path} has no version: it needs a folder such as 1")
        self._complain(complaints)

    def _declare(self, path: str, name: str, snapshot: Snapshot | None) -> Reloader:
        folder = ModelFolder(name, path, self._roots[os.path.dirname(path)], self._scheduler)
        model = self._models.declare(name, folder, folder.launcher)
        reloader = self._reloaders[path] = Reloader(model, folder, snapshot)
        return reloader

    def _check_code(self, path: str, snapshot: Snapshot) -> None:
        for stamp in snapshot.versions.values():
            for file, *_ in stamp:
                if is_code(file):
                    self._roots[os.path.dirname(path)].check(file)

    def _remove(self, path: str) -> None:
        model = self._reloaders[path].model
        if not model.changing:
            del self._reloaders[path]
            self._models.remove(model)
            logger.info("model %r is removed, since %s has no version any more", model.name, path)

    def _scan(self) -> Scan:
        scan = Scan({}, {}, [])
        for root, origin in self._roots.items():
            try:
                origin.refresh()
                folders = model_folders(root)
            except Error as error:
                scan.unreadable[root] = str(error)
                continue
            for name, path in folders.items():
                try:
                    snapshot = snapshot_of(path)
                except OSError as error:
                    scan.unreadable[path] = f"cannot read {path}: {error.strerror}"
                    continue
                if snapshot.is_meant_as_model:
                    scan.models[path] = Found(name, snapshot)
                else:
                    scan.misplaced.extend(snapshot.misplaced)
        return scan

    def _clash(self, path: str, name: str) -> str:
        source = self._models.by_name[name].source
        other = f"that in {source.path}" if isinstance(source, ModelFolder) else "another model"
        return f"the model in {path} has the same name as {other}; rename one of them"

    def _complain(self, complaints: Sequence[str]) -> None:
        """Once for as long as each lasts."""
        for complaint in complaints:
            if complaint not in self._complaints:
                logger.warning("%s", complaint)
        self._complaints = set(complaints)


def _is_gone(path: str, scan: Scan) -> bool:
    # A folder that cannot be read, as when a mount fails, says nothing of its models.
    if path in scan.unreadable or (path.rpartition("/")[0] or "/") in scan.unreadable:
        return False
    return path not in scan.models or not scan.models[path].snapshot.versions
