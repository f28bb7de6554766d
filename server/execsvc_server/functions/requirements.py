"""Checks settings and options against what is installed on this machine."""

import importlib.util
from collections.abc import Callable

from execsvc.errors import Error, missing_extra
from execsvc.graph.passes.names import BUILT_IN, check_names
from execsvc.plugins.loading import OPTIMIZERS_GROUP
from execsvc_server.functions.plugins import among, check_installed
from execsvc_server.settings import Settings

SETTING_CHECKS: dict[str, Callable[[Settings], None]] = {
    "jit": lambda settings: check_jit(settings.jit, "compiling with XLA"),
    "plugin": lambda settings: check_installed(settings.plugin),
    "optimizer": lambda settings: check_names(
        settings.optimizer, (*BUILT_IN, *among(OPTIMIZERS_GROUP, settings.plugin))
    ),
}
"""By setting: what only this machine's packages can tell."""


def check_settings(settings: Settings) -> None:
    for name, check in SETTING_CHECKS.items():
        try:
            check(settings)
        except Error as error:
            origin = settings.origins.get(name, "the settings")
            raise type(error)(f"bad {name} in {origin}: {error}") from None


def check_jit(wanted: bool | None, purpose: str) -> None:
    if wanted and importlib.util.find_spec("jax") is None:
        raise missing_extra("jax", purpose)
