"""The plugins that the operator named: no other is ever imported by the daemon."""

from collections.abc import Sequence
from typing import Any

from execsvc.errors import NotFoundError
from execsvc.plugins import OptimizerPlugin
from execsvc.plugins.loading import OPS_GROUP, OPTIMIZERS_GROUP, PluginError, installed
from execsvc.plugins.ops import load_ops, stop_discovering
from execsvc.plugins.optimizers import load_optimizer


class Plugins:
    def __init__(self, names: Sequence[str]) -> None:
        """A name that is not installed is left to `check_installed`."""
        stop_discovering()
        self.ops = load_ops(among(OPS_GROUP, names))
        """Why each failed to load, or None."""
        self.optimizers = {name: _optimizer(name) for name in among(OPTIMIZERS_GROUP, names)}
        """Each, or why it failed to load."""
        self._latest_failures: dict[str, str] = {}
        self._failure_counts = dict.fromkeys(self.optimizers, 0)

    def load_failures(self) -> list[str]:
        return [
            f"the plugin {name!r} is not loaded: {outcome}"
            for name, outcome in (*self.ops.items(), *self.optimizers.items())
            if isinstance(outcome, str)
        ]

    def note_failure(self, optimizer: str, cause: str) -> None:
        if optimizer in self.optimizers:
            self._failure_counts[optimizer] += 1
            self._latest_failures[optimizer] = cause

    def stats(self) -> dict[str, Any]:
        ops = {name: {"loaded": cause is None, "error": cause} for name, cause in self.ops.items()}
        optimizers = {
            name: {
                "loaded": not isinstance(each, str),
                "error": each if isinstance(each, str) else self._latest_failures.get(name),
                "failures": self._failure_counts[name],
            }
            for name, each in self.optimizers.items()
        }
        return {"ops": ops, "optimizers": optimizers}


def among(group: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if name in installed(group)]


def check_installed(names: Sequence[str]) -> None:
    for name in names:
        if name not in (known := {*installed(OPS_GROUP), *installed(OPTIMIZERS_GROUP)}):
            raise NotFoundError(
                f"no package has an entry point {name!r:.80} in {OPS_GROUP} or {OPTIMIZERS_GROUP}; "
                f"the installed plugins are: {', '.join(sorted(known)) or 'none'}"
            )


def _optimizer(name: str) -> OptimizerPlugin | str:
    try:
        return load_optimizer(name)
    except PluginError as error:
        return str(error)
