"""Keeps one model in step with its folder."""

import logging
from collections.abc import Mapping

from execsvc.errors import Error, NotFoundError
from execsvc_server.models.model import Model
from execsvc_server.repository.folder import ModelFolder
from execsvc_server.repository.layout import Snapshot
from execsvc_server.runtime.jobs import Steps

logger = logging.getLogger("execsvc")


class Reloader:
    def __init__(self, model: Model, folder: ModelFolder, snapshot: Snapshot | None) -> None:
        self.model = model
        self.folder = folder
        self._handled = snapshot
        self._good_stamps: Mapping[int, object] = {}
        self._broken: dict[int, tuple[object, Error]] = {}
        """By version: its files and the configuration as they were when it failed, and why."""

    def is_due(self, snapshot: Snapshot) -> bool:
        return snapshot != self._handled and self._is_free

    def reload(self, snapshot: Snapshot) -> Steps[None]:
        """Serve what the folder holds, leaving out the versions that are known to be broken."""
        model, self._handled = self.model, snapshot
        if model.plan is not None and model.error is None:
            self._good_stamps = model.plan.stamps
            for version in model.versions:
                self._broken.pop(version, None)
        self._broken = {
            version: (state, error)
            for version, (state, error) in self._broken.items()
            if state == _state_of(version, snapshot)
        }
        while self._is_free and (yield from self._try_loading(snapshot)):
            pass

    @property
    def _is_free(self) -> bool:
        return not (self.model.changing or self.model.unloaded)

    def _try_loading(self, snapshot: Snapshot) -> Steps[bool]:
        """Returns whether it found another broken version, without which the rest may load."""
        model, folder = self.model, self.folder
        folder.masks = self._masks()
        try:
            yield from model.load(None, everything=False)
        except Error as error:
            return self._note_failure(model.last_tried, snapshot, error.copy())
        assert model.plan is not None
        self._good_stamps = model.plan.stamps
        if not model.unloaded:
            model.error = self._standing_error()
        return False

    def _masks(self) -> dict[int, object]:
        """Hide broken versions. One that is serving stays, though its files have been spoilt."""
        return {
            version: self._good_stamps.get(version, "unknown")
            if version in self.model.versions
            else None
            for version in self._broken
        }

    def _note_failure(self, version: int | None, snapshot: Snapshot, error: Error) -> bool:
        model = self.model
        if version is None and self._broken and isinstance(error, NotFoundError):
            model.error = self._standing_error() or error  # It is missing because it is hidden.
            return False
        logger.error("%s", error)
        if version is None or version in self._broken or model.plan is None:
            return False
        self._broken[version] = (_state_of(version, snapshot), error)
        if version in model.versions:
            # If the files that are serving fail now, the configuration is at fault.
            return model.plan.stamps[version] != self._good_stamps.get(version)
        is_pinned = isinstance({**model.plan.config, **model.overrides}.get("versions"), list)
        return len(model.plan.files) > 1 and not is_pinned

    def _standing_error(self) -> Error | None:
        """That of a broken version, unless a later one has taken its place."""
        oldest = min(self.model.versions, default=0)
        relevant = [version for version in self._broken if version >= oldest]
        return self._broken[max(relevant)][1] if relevant else None


def _state_of(version: int, snapshot: Snapshot) -> object:
    return snapshot.config, snapshot.versions.get(version)
