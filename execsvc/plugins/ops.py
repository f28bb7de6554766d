"""This process's plugin ops. A client imports one when it meets its name; a daemon never does."""

from collections.abc import Callable, Iterable
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.ops import table
from execsvc.ops.op import Op
from execsvc.plugins import OpPlugin
from execsvc.plugins.guarded_op import guarded
from execsvc.plugins.loading import OPS_GROUP, PluginError, installed, load

_loaded: dict[str, OpPlugin] = {}
_failures: dict[str, str] = {}
_discovers = True


def stop_discovering() -> None:
    """From now on, only `load_ops` imports a plugin."""
    global _discovers
    _discovers = False


def load_ops(names: Iterable[str]) -> dict[str, str | None]:
    """Return why each failed, or None."""
    for name in (names := list(names)):
        try:
            _loaded[name] = _load(name)
        except PluginError as error:
            _failures[name] = str(error)
    return {name: _failures.get(name) for name in names}


def find_plugin_op(name: str) -> Op | None:
    if name not in _loaded and name not in _failures:
        if name not in installed(OPS_GROUP):
            return None
        if not _discovers:
            raise InvalidArgumentError(
                f"the op {name!r} is a plugin that this daemon does not load; its operator can "
                f"allow it with --plugin {name}"
            )
        load_ops([name])
    if name in _failures:
        raise InvalidArgumentError(f"the plugin op {name!r} cannot be used: {_failures[name]}")
    return _loaded[name].op


def plugin_kernel(name: str) -> Callable[..., Any]:
    return _loaded[name].kernel


def _load(name: str) -> OpPlugin:
    if table.is_builtin(name):
        raise PluginError("it cannot replace the built-in op of that name")
    plugin = load(OPS_GROUP, name, OpPlugin)
    if not isinstance(plugin.op, Op) or not callable(plugin.kernel):
        raise PluginError("it needs an Op, and a kernel that can be called")
    if plugin.op.name != name:
        raise PluginError(f"its op is named {plugin.op.name!r:.80}, and not as its entry point is")
    return guarded(plugin)
