"""Finds installed plugins, and imports one with every check that needs no call of it."""

import functools
from typing import TYPE_CHECKING, TypeVar

from execsvc.errors import InvalidArgumentError
from execsvc.plugins import INTERFACE_VERSION

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

OPS_GROUP = "execsvc.ops"
OPTIMIZERS_GROUP = "execsvc.optimizers"
DEVICES_GROUP = "execsvc.devices"

MISHAPS = (Exception, SystemExit)
"""What a plugin's code may raise without harm to its host."""

_Plugin = TypeVar("_Plugin")


class PluginError(InvalidArgumentError):
    """Its message goes after the plugin's name."""


@functools.cache
def installed(group: str) -> "dict[str, list[EntryPoint]]":
    from importlib.metadata import entry_points  # It would slow every daemon's start.

    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=group):
        found.setdefault(entry.name, []).append(entry)
    return found


def load(group: str, name: str, kind: type[_Plugin]) -> _Plugin:
    entry, *rivals = installed(group)[name]
    if rivals:
        raise PluginError(f"it is installed twice, as {entry.value} and as {rivals[0].value}")
    try:
        plugin = entry.load()
        version = getattr(plugin, "interface_version", None)
    except MISHAPS as error:
        raise PluginError(f"importing {entry.value} raised {describe(error)}") from None
    if type(version) is not int or version != INTERFACE_VERSION:
        raise PluginError(
            f"it declares interface version {version!r:.40}, and this execsvc has "
            f"version {INTERFACE_VERSION}"
        )
    if not isinstance(plugin, kind):
        raise PluginError(f"{entry.value} is no execsvc.plugins.{kind.__name__}")
    return plugin


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
