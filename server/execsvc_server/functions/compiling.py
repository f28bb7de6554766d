"""From a definition to a program: the optimizers, and then XLA or NumPy."""

import importlib.util
import logging
from collections.abc import Callable
from typing import Any

from execsvc.errors import Error, UnimplementedError, missing_extra
from execsvc.graph.graph import Graph
from execsvc.graph.passes.names import BUILT_IN, check_names
from execsvc.plugins.loading import OPTIMIZERS_GROUP
from execsvc_server.functions.library import Compiled, Entry
from execsvc_server.functions.plugins import Plugins, among, check_installed
from execsvc_server.functions.program import NumpyProgram
from execsvc_server.memory.budget import Budget, Charge, OverBudget
from execsvc_server.settings import Settings

logger = logging.getLogger("execsvc")


class Compiler:
    def __init__(self, settings: Settings) -> None:
        self._jit = settings.jit
        self._choices = {
            name: word == "on" for name, word in settings.optimizer.items() if word != "default"
        }
        self._plugins = Plugins(settings.plugin)
        for failure in self._plugins.load_failures():
            logger.warning("%s", failure)

    def plugin_stats(self) -> dict[str, Any]:
        return self._plugins.stats()

    def check(self, entry: Entry) -> None:
        """Refuse, as it is defined, a function whose options can never be met."""
        check_names(entry.options.optimizers, (*BUILT_IN, *self._plugins.optimizers))
        _check_jit(entry.options.jit, "jit=True")

    def __call__(self, entry: Entry, budget: Budget) -> Compiled:
        # Only now, since most daemons run no function.
        from execsvc_server.functions.optimizing import Optimization

        choices = {**self._choices, **entry.options.optimizers}
        work = Optimization(entry.label, entry.definition.graph, choices, self._plugins)
        work.rewrite(budget)
        compiled, facts = None, {"device": "cpu:0", "jit": False}
        if self._jit if entry.options.jit is None else entry.options.jit:
            try:
                compiled = _compile_with_xla(work.graph, budget)
            except (UnimplementedError, OverBudget) as refusal:
                facts["jit_refusal"] = str(refusal)
        if compiled is None:
            work.reuse_buffers()
            compiled = Compiled(NumpyProgram(work.graph), facts)
        compiled.facts.update(
            nodes_run=len(work.graph.nodes), optimizers=work.reports, failures=work.failures
        )
        return compiled


SETTING_CHECKS: dict[str, Callable[[Settings], None]] = {
    "jit": lambda settings: _check_jit(settings.jit, "compiling with XLA"),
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


def _check_jit(wanted: bool | None, purpose: str) -> None:
    if wanted and importlib.util.find_spec("jax") is None:
        raise missing_extra("jax", purpose)


def _compile_with_xla(graph: Graph, budget: Budget) -> Compiled:
    from execsvc_server.functions.xla import compile_with_xla

    program = compile_with_xla(graph)
    copies = Charge(budget, program.held_bytes, "XLA's copy of a function's constants")
    # The constants too, since those that an optimizer made are charged for as long as they live.
    return Compiled(program, {"device": program.device, "jit": True}, (copies, graph.constants))
