"""Runs a function on a device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from execsvc.errors import CancelledError
from execsvc.graph.checking import check_output_count
from execsvc.graph.graph import Graph
from execsvc.ops.plan import plan
from execsvc_server.devices.nodes import Site
from execsvc_server.devices.places import Place, Resident
from execsvc_server.functions.callers import Caller
from execsvc_server.functions.library import Entry
from execsvc_server.functions.nodes import CallNode
from execsvc_server.functions.program import last_uses
from execsvc_server.functions.running import Functions
from execsvc_server.functions.variables import Held
from execsvc_server.memory.budget import Budget
from execsvc_server.streams.values import Value


class DeviceProgram:
    """A graph whose constants lie on a device, which runs it op by op."""

    def __init__(self, graph: Graph, place: Place, budget: Budget) -> None:
        self.place = place
        self._graph = graph
        self._ends = last_uses(graph)
        fetches = set(graph.fetches)
        used = {*fetches, *(value for node in graph.nodes for value in node.inputs)}
        self._constants: dict[int, Resident] = {}
        for value in used.intersection(graph.constants):
            constant, owner = graph.constants[value], None
            if value in fetches:  # Its handle may outlive the function, and that one's charges.
                owner = place.charge(np.asarray(constant).nbytes, "a constant result", budget)
            self._constants[value] = place.receive(constant, owner, budget)

    def run(self, feeds: Sequence[Resident], caller: Caller, budget: Budget) -> list[Resident]:
        graph, place = self._graph, self.place
        values = self._constants | dict(zip(graph.feeds, feeds, strict=True))
        for node, ended in zip(graph.nodes, self._ends, strict=True):
            if caller.over:
                raise CancelledError("the function was cancelled")
            inputs = [values[value] for value in node.inputs]
            operands: tuple[Any, ...] = tuple([each.operand for each in inputs])
            planned = plan(node.op, operands, node.attrs)
            check_output_count(node, len(planned.outputs))
            values.update(zip(node.outputs, place.run(planned, inputs, budget), strict=True))
            del inputs
            for value in ended:
                del values[value]
        return [_as_array(values[value], budget) for value in graph.fetches]


class PlacedCallNode(CallNode):
    __slots__ = ("_site",)

    def __init__(
        self, inputs: Sequence[Value], outputs: Sequence[Value], functions: Functions, site: Site
    ) -> None:
        super().__init__(inputs, outputs, functions, site.budget)
        self._site = site

    def compute(self, only_if_cheap: bool) -> bool:
        (function, *inputs), outputs, site = self.inputs, self.outputs, self._site
        entry, place = self.entry_of(function), site.place(inputs, only_if_cheap)
        cheap = self._functions.cheap_program(entry) if only_if_cheap else None
        if place is None or (only_if_cheap and cheap is None):
            return False
        self.check(entry, tuple([site.resident(value).operand for value in inputs]), outputs)
        what, budget = f"function {entry.label!r}", site.budget
        feeds = [_as_array(site.bring(value, place, what), budget) for value in inputs]
        compiled = self._functions.library.program_for(entry, budget, cheap)
        is_xla = place.backend == "jax" and place.device.in_host_memory and compiled.facts["jit"]
        if place.is_numpy or is_xla:
            arrays = [np.asarray(each.to_host()) for each in feeds]
            held = self._functions.call(entry, arrays, self, budget, compiled)
            results = [place.receive(*each, budget) for each in held]
        else:
            program = compiled.placed.get(place.name)
            if program is None or program.place is not place:
                program = compiled.placed[place.name] = DeviceProgram(compiled.graph, place, budget)
            results = self._interpret(entry, program, feeds)
        site.deliver(results, outputs)
        return True

    def _interpret(
        self, entry: Entry, program: DeviceProgram, feeds: list[Resident]
    ) -> list[Resident]:
        """Variables lie on the host, so they are copied in for the call, and their updates out."""
        definition, variables, budget = entry.definition, self._functions.variables, self._budget
        entry.calls += 1
        read = variables.read(definition.reads, entry.feed_types[len(feeds) :])
        feeds += [program.place.receive(*held, budget) for held in read]
        fetched, count = program.run(feeds, self, budget), definition.result_count
        if definition.updates:
            updates = [Held(each.to_host(), each.owner) for each in fetched[count:]]
            variables.update(definition.updates, updates, budget, self)
        return fetched[:count]


def _as_array(found: Resident, budget: Budget) -> Resident:
    if isinstance(found.operand, type):
        return found.place.receive(np.asarray(found.buffer), None, budget)
    return found
