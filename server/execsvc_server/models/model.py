"""A model's name, and the versions that are served under it as they come and go."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, Literal

from execsvc.errors import (
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    NotFoundError,
    UnavailableError,
)
from execsvc.serving.config import ModelConfig
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.instance import Launch
from execsvc_server.models.sources import Plan, Source
from execsvc_server.models.statistics import Statistics
from execsvc_server.models.supervision import deploy
from execsvc_server.runtime.jobs import Event, Steps, as_error, in_thread, shielded
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.runtime.turns import Turns

logger = logging.getLogger("execsvc")

State = Literal["loading", "ready", "restarting", "failed", "unloaded"]
Launcher = Callable[[str, int, str, ModelConfig], Launch]
"""Takes a model's name, its version, its file and its configuration."""


class Model:
    def __init__(
        self, name: str, source: Source | None, launcher: Launcher, scheduler: Scheduler
    ) -> None:
        self.name = name
        self.source = source
        """None for a model that a client serves."""
        self.versions: dict[int, Deployment] = {}
        self.statistics: defaultdict[int, Statistics] = defaultdict(Statistics)
        """By version. They outlast a reload."""
        self.error: Error | None = None
        """Why the latest load failed. Earlier versions may still be serving."""
        self.unloaded = False
        self.expected = False
        """Whether the daemon is unready without it: it was named at the start, or has served."""
        self.overrides: Mapping[str, Any] = {}
        self.plan: Plan | None = None
        """What the latest load found, whether or not it succeeded."""
        self.last_tried: int | None = None
        """The version that the latest load had got to, if any."""
        self._launcher = launcher
        self._scheduler = scheduler
        self._latest: Deployment | None = None
        self._stamps: dict[int, object] = {}
        self._changes = 0
        self._turns = Turns()
        self._changed = Event()

    @property
    def changing(self) -> bool:
        return self._changes > 0

    @property
    def state(self) -> State:
        if self._latest is not None:
            return "ready" if self._latest.ready else "restarting"
        if self._changes or not (self.unloaded or self.error):
            return "loading"
        return "unloaded" if self.unloaded else "failed"

    def deployment(self, version: int | None = None) -> Deployment:
        """Return the one that takes a request now: by default, the highest version."""
        found = self._latest if version is None else self.versions.get(version)
        if found is not None:
            return found
        if self.versions:
            served = ", ".join(map(str, sorted(self.versions)))
            raise NotFoundError(f"model {self.name!r} has version {served}, not {version}")
        if self.state == "loading":
            raise UnavailableError(f"model {self.name!r} is still loading")
        if self.error is not None and not self.unloaded:
            raise self.error.copy()
        raise FailedPreconditionError(f"model {self.name!r} is not loaded; svc.load_model loads it")

    def loaded(self, version: int | None = None, patient: bool = False) -> Steps[Deployment]:
        """Wait for a load that is under way. If `patient`, wait for later ones too."""
        while (self._latest if version is None else self.versions.get(version)) is None:
            if not (
                self._changes or self.state == "loading" or (patient and self.state != "failed")
            ):
                break
            try:
                yield self._changed
            except DeadlineExceededError:
                if self.state == "loading":
                    raise
                break
        return self.deployment(version)

    def load(self, overrides: Mapping[str, Any] | None, everything: bool = True) -> Steps[None]:
        """Load it anew, and only then retire what is serving. A cancelled load goes on.

        With no `overrides`, the last ones stay. Without `everything`, so do unchanged versions.
        """
        return self._in_turn(self._load(overrides, everything))

    def unload(self) -> Steps[None]:
        """Requests that it already has are still answered."""
        return self._in_turn(self._unload())

    def install(self, versions: Mapping[int, Deployment]) -> None:
        """Serve these from now on, and retire the others."""
        old, self.versions = self.versions, dict(versions)
        self._latest = versions[max(versions)] if versions else None
        for version, deployment in old.items():
            if versions.get(version) is not deployment:
                deployment.retire()
        self._changed.wake()

    def stats(self, version: int | None = None) -> dict[str, Any]:
        deployment = self._latest if version is None else self.deployment(version)
        idle = {"version": None, "instances": 0, "running": 0, "waiting": 0, "generating": 0}
        return {
            "state": self.state,
            "error": None if self.error is None else str(self.error),
            "versions": sorted(self.versions),
            **(idle | Statistics().summary() if deployment is None else deployment.stats()),
        }

    def _in_turn(self, steps: Steps[None]) -> Steps[None]:
        self._changes += 1

        def change() -> Steps[None]:
            try:
                yield from steps
            finally:
                self._changes -= 1
                self._changed.wake()

        return shielded(self._turns.take(change()))

    def _load(self, overrides: Mapping[str, Any] | None, everything: bool) -> Steps[None]:
        assert self.source is not None
        overrides = self.overrides if overrides is None else overrides
        fresh: dict[int, Deployment] = {}
        self.last_tried = None
        try:
            plan = self.plan = yield from in_thread(self._scheduler, self.source.read)
            for warning in plan.warnings:
                logger.warning("model %r: %s", self.name, warning)
            config = ModelConfig.checked({**plan.config, **overrides})
            chosen = plan.chosen(config)
            for version in chosen:
                old = self.versions.get(version)
                same = (
                    old and old.config == config and self._stamps[version] == plan.stamps[version]
                )
                if everything or not same:
                    self.last_tried = version
                    statistics = self.statistics[version]
                    fresh[version] = yield from self._deploy(plan, version, config, statistics)
                    yield from self._check_warmth(fresh[version], plan)
        except Exception as failure:
            for deployment in fresh.values():
                deployment.retire()
            error = as_error(failure)
            self.error = type(error)(f"model {self.name!r} failed to load: {error}")
            self.unloaded = False
            raise self.error.copy() from None
        self.error, self.unloaded, self.overrides = None, False, overrides
        self._stamps, self.expected = dict(plan.stamps), True
        self.install({version: fresh.get(version) or self.versions[version] for version in chosen})
        logger.info("model %r is ready, in version %s", self.name, ", ".join(map(str, chosen)))

    def _deploy(
        self, plan: Plan, version: int, config: ModelConfig, statistics: Statistics
    ) -> Steps[Deployment]:
        launch = self._launcher(self.name, version, plan.files[version], config)
        return deploy(launch, self.name, version, config, statistics, self._scheduler)

    def _check_warmth(self, fresh: Deployment, plan: Plan) -> Steps[None]:
        """Some models rightly refuse made-up inputs, so only another version can tell."""
        if (failure := fresh.warmth.failure) is None:
            return
        other = self._latest or (yield from self._try_version_before(fresh, plan))
        if other is not None and other.warmth.size is not None:
            raise type(failure)(
                f"version {fresh.version} fails its warm-up, which version {other.version} "
                f"passed (warmup=false in its configuration file skips it): {failure}"
            )
        logger.warning("model %r fails its warm-up on made-up inputs: %s", self.name, failure)

    def _try_version_before(self, fresh: Deployment, plan: Plan) -> Steps[Deployment | None]:
        """So that a broken version on top of a sound one does not go live at the next start."""
        version = max((each for each in plan.files if each < fresh.version), default=None)
        if version is None or isinstance(fresh.config.versions, tuple):
            return None  # Versions that were left out by name must not run.
        logger.info("model %r fails its warm-up, so version %d is tried too", self.name, version)
        config = dataclasses.replace(fresh.config, instances=1)
        try:
            trial = yield from self._deploy(plan, version, config, Statistics())
        except Error:
            return None
        trial.retire()
        return trial

    def _unload(self) -> Steps[None]:
        yield from ()
        self.unloaded, self.error = True, None
        self.install({})
