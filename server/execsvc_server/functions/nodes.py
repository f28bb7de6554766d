"""The nodes that define and call functions."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc.ops.promotion import as_array_type
from execsvc_server.functions.library import Entry, Source
from execsvc_server.functions.running import Functions, mismatch
from execsvc_server.limits.clients import Client
from execsvc_server.memory.budget import Budget
from execsvc_server.streams.nodes import CommittingNode
from execsvc_server.streams.programs import Template
from execsvc_server.streams.values import Value


class DefineNode(CommittingNode):
    """Its output is the function, by which calls name it."""

    __slots__ = ("_client", "_facts", "_functions", "_item", "_source")
    op = "define"

    def __init__(
        self,
        item: Template,
        outputs: Sequence[Value],
        facts: Mapping[str, Any],
        functions: Functions,
        client: Client,
    ) -> None:
        super().__init__(item.inputs, outputs)
        self._item = item
        self._facts = facts
        self._functions = functions
        self._client = client
        self._source = _source_of(facts, next(functions.library.arrivals))

    def compute(self, only_if_cheap: bool) -> bool:
        if only_if_cheap:
            return False
        functions, client, outputs = self._functions, self._client, self.outputs
        owners = [value.owner for value in self._item.inputs]
        entry = functions.entry_of(self._item.fill(), self._facts, owners, client.memory)
        self.commit()
        try:
            entry = functions.library.add(entry, self._source, client.queues)
        except Exception:
            self.committed = False  # The name was refused, so nothing has changed.
            raise
        for output in outputs:
            output.fill(entry, None)
        return True


def _source_of(facts: Mapping[str, Any], arrival: int) -> Source:
    name, origin = facts.get("name"), facts.get("origin")
    if not isinstance(origin, int | None):
        raise InvalidArgumentError("a function's origin is an integer")
    return Source(
        None if name is None else check_name("function", name),
        secrets.randbits(63) if origin is None else origin,
        bool(facts.get("copy")),
        arrival,
    )


class CallNode(CommittingNode):
    __slots__ = ("_budget", "_functions")
    may_fill_a_turn = True

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        functions: Functions,
        budget: Budget,
    ) -> None:
        CommittingNode.__init__(self, inputs, outputs)
        self._functions = functions
        self._budget = budget

    @property
    def op(self) -> str:
        entry = self.inputs[0].data if self.inputs else None
        return f"function {entry.label}" if isinstance(entry, Entry) else "function"

    def compute(self, only_if_cheap: bool) -> bool:
        (function, *inputs), outputs = self.inputs, self.outputs
        entry, cheap = self.entry_of(function), None
        if only_if_cheap and (cheap := self._functions.cheap_program(entry)) is None:
            return False
        self.check(entry, tuple([value.operand for value in inputs]), outputs)
        arrays = [np.asarray(value.data) for value in inputs]
        results = self._functions.call(entry, arrays, self, self._budget, cheap)
        for output, held in zip(outputs, results, strict=True):
            output.fill(*held)
        return True

    def entry_of(self, function: Value) -> Entry:
        if type(entry := function.data) is not Entry:
            raise InvalidArgumentError("a call's function must be the output of node.define")
        return entry

    def check(self, entry: Entry, operands: tuple[Any, ...], outputs: Sequence[Value]) -> None:
        if operands != entry.argument_types and not _are_numbers_for(entry, operands):
            raise mismatch(entry, operands)
        if len(outputs) != entry.definition.result_count:
            raise InvalidArgumentError(
                f"function {entry.label!r} has {entry.definition.result_count} results, "
                f"not {len(outputs)}"
            )


def _are_numbers_for(entry: Entry, operands: Sequence[Any]) -> bool:
    """A number out of a nested item looks like a 0-d array to the client."""
    return None not in operands and tuple(map(as_array_type, operands)) == entry.argument_types
