"""The daemon's models: those that the operator named, and those that clients serve."""

from collections.abc import Callable, Mapping
from typing import Any

from execsvc.errors import AlreadyExistsError, PermissionDeniedError, UnavailableError
from execsvc.serving.config import ModelConfig, plain_overrides
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.model import Launcher, Model
from execsvc_server.models.scratch import remove_scratch_folders
from execsvc_server.models.sources import Source
from execsvc_server.runtime.directory import Directory
from execsvc_server.runtime.jobs import Steps, spawn
from execsvc_server.runtime.scheduler import Scheduler


class ModelTable(Directory[Model]):
    def __init__(self, launcher: Launcher, scheduler: Scheduler) -> None:
        super().__init__("model", "start the daemon with --model NAME=PATH or --model-repository")
        self.launcher = launcher
        self.discover: Callable[[str], Steps[None]] | None = None
        """Declares a model that has appeared in a repository, if one has that name."""
        self.closed = False
        self._scheduler = scheduler

    def declare(self, name: str, source: Source | None, launcher: Launcher | None = None) -> Model:
        if name in self.by_name:
            raise AlreadyExistsError(f"there already is a model named {name!r}")
        model = Model(name, source, launcher or self.launcher, self._scheduler)
        self.add(name, model)
        return model

    def remove(self, model: Model) -> None:
        """Requests that it already has are still answered."""
        del self.by_name[model.name]
        spawn(model.unload())

    def serving(self, name: str, version: int | None) -> Deployment:
        """For fronts that answer with a status: a failed load is not the request's fault."""
        model = self.find(name)
        if not model.versions and model.state == "failed":
            raise UnavailableError(str(model.error))
        return model.deployment(version)

    def load(self, name: str, overrides: Mapping[str, Any]) -> Steps[None]:
        """Load or reload it, with these keys in place of those that the operator configured."""
        # First, so that a bad argument is not recorded as a failure of the model.
        plain_overrides(overrides)
        if name not in self.by_name and self.discover is not None:
            yield from self.discover(name)
        model = self._named_by_operator(name)
        if model.plan is not None:
            ModelConfig.checked({**model.plan.config, **overrides})
        yield from model.load(overrides)

    def unload(self, name: str) -> Steps[None]:
        yield from self._named_by_operator(name).unload()

    def close(self) -> None:
        """The daemon is stopping."""
        self.closed = True
        for model in self.by_name.values():
            for deployment in model.versions.values():
                deployment.retire()
                for runner in list(deployment.runners):
                    runner.instance.close()
        remove_scratch_folders()

    def stats(self) -> dict[str, Any]:
        return {name: model.stats() for name, model in self.by_name.items()}

    def _named_by_operator(self, name: str) -> Model:
        model = self.find(name)
        if model.source is None:
            raise PermissionDeniedError(
                f"model {name!r} is served by a client, which alone can change or end it"
            )
        return model
