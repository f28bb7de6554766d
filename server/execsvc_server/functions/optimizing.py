"""Takes one graph through the optimizers that are switched on, and notes what each did."""

import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from execsvc.errors import Error
from execsvc.graph.graph import Graph
from execsvc.graph.passes import names
from execsvc.graph.passes.arithmetic import simplify_arithmetic
from execsvc.graph.passes.buffers import reuse_buffers
from execsvc.graph.passes.folding import fold_constants
from execsvc.graph.passes.pruning import prune
from execsvc.graph.passes.subexpressions import merge_common_subexpressions
from execsvc.plugins import OptimizerPlugin
from execsvc.plugins.loading import describe
from execsvc.plugins.optimizers import run_optimizer
from execsvc_server.functions.charged import charged, run_charged
from execsvc_server.functions.plugins import Plugins
from execsvc_server.memory.budget import Budget

logger = logging.getLogger("execsvc")

# Folded constants stay, so they must leave most of the free memory to the calls.
_SHARE_FOR_FOLDING = 4


class Optimization:
    def __init__(
        self, label: str, graph: Graph, choices: Mapping[str, bool], plugins: Plugins
    ) -> None:
        self.graph = graph
        self.reports: dict[str, dict[str, Any]] = {
            name: {"state": "off"} for name in (*plugins.optimizers, *names.BUILT_IN)
        }
        self.failures: list[str] = []
        self._label = label
        self._choices = dict(choices)
        self._plugins = plugins

    def rewrite(self, budget: Budget) -> None:
        """Plugins go first, so that it is known whether they worked before a pass is left out."""
        for name, plugin in self._plugins.optimizers.items():
            self._apply_plugin(name, plugin, budget)
        self._apply(names.PRUNING, prune)
        self._apply(names.FOLDING, functools.partial(_fold, budget))
        self._apply(names.ARITHMETIC, simplify_arithmetic)
        self._apply(names.SUBEXPRESSIONS, merge_common_subexpressions)
        self._apply(names.PRUNING, prune)

    def reuse_buffers(self) -> None:
        if self._apply(names.BUFFERS, reuse_buffers):
            reused = sum(node.into is not None for node in self.graph.nodes)
            self.reports[names.BUFFERS] = {"state": "on", "buffers_reused": reused}

    def _apply_plugin(self, name: str, plugin: OptimizerPlugin | str, budget: Budget) -> None:
        if isinstance(plugin, str):
            if self._choices.get(name, True):
                self._report_failure(name, plugin)
        elif self._apply(name, functools.partial(_run_plugin, plugin, budget)):
            for built_in in plugin.switches_off:
                if built_in not in self._choices:
                    self._choices[built_in] = False
                    self.reports[built_in]["switched_off_by"] = name

    def _apply(self, name: str, optimize: Callable[[Graph], Graph]) -> bool:
        if not self._choices.get(name, True):
            return False
        before, report = self.graph, self.reports[name]
        try:
            self.graph = after = optimize(before)
        except Exception as error:
            cause = str(error) if isinstance(error, Error) else f"it raised {describe(error)}"
            logger.warning("the optimizer %r failed on function %r: %s", name, self._label, cause)
            self._plugins.note_failure(name, cause)
            self._report_failure(name, cause)
            return False
        report["state"] = "on"
        for key, removed in (
            ("nodes_removed", len(before.nodes) - len(after.nodes)),
            ("constants_removed", len(before.constants.keys() - after.constants.keys())),
            ("constants_added", len(after.constants.keys() - before.constants.keys())),
        ):
            report[key] = report.get(key, 0) + removed
        return True

    def _report_failure(self, name: str, cause: str) -> None:
        self._choices[name] = False
        self.reports[name] = {"state": "failed"}
        self.failures.append(f"{name}: {cause}")


def _fold(budget: Budget, graph: Graph) -> Graph:
    free = min(each.limit - each.used for each in (budget, budget.whole or budget))
    return fold_constants(graph, functools.partial(run_charged, budget), free // _SHARE_FOR_FOLDING)


def _run_plugin(plugin: OptimizerPlugin, budget: Budget, graph: Graph) -> Graph:
    result = run_optimizer(plugin, graph)
    paid_for = set(map(id, graph.constants.values()))
    made = {
        value: charged(each, budget, "a constant that it made")
        for value, each in result.constants.items()
        if isinstance(each, np.ndarray) and id(each) not in paid_for
    }
    return result._replace(constants={**result.constants, **made})
