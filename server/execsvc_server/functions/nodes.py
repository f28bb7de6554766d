"""The nodes that define and call functions, and that read and update variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc.graph.checking import checked
from execsvc.graph.definition import Update, from_item
from execsvc.graph.options import Options
from execsvc.items.arraytype import ArrayType
from execsvc.ops.promotion import as_array_type
from execsvc_server.functions.library import Entry
from execsvc_server.functions.running import Functions, mismatch
from execsvc_server.functions.variables import Held
from execsvc_server.limits.clients import Client
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.streams.nodes import ComputeNode
from execsvc_server.streams.programs import Template
from execsvc_server.streams.values import Value

# What Python spends on a definition and its program, for each byte that it takes on the wire.
_BYTES_PER_PACKED_BYTE = 64


class DefineNode(ComputeNode):
    """Its output is the function, by which calls name it."""

    __slots__ = ("_client", "_facts", "_functions", "_item")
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

    def compute(self, only_if_cheap: bool) -> bool:
        if only_if_cheap:
            return False
        facts, outputs, item = self._facts, self.outputs, self._item.fill()
        name, id, origin = facts.get("name"), facts.get("id", 0), facts.get("origin")
        if type(id) is not int or not isinstance(origin, int | None):
            raise InvalidArgumentError("a function's id and origin are integers")
        if type(item) is not tuple or len(item) != 2 or type(item[0]) is not bytes:
            raise InvalidArgumentError("malformed function: expected (description, constants)")
        name = None if name is None else check_name("function", name)
        label = check_name("function", facts.get("label", name or "function"))
        options = Options.checked(facts.get("jit"), facts.get("optimizers"))
        charge = Charge(
            self._client.memory, _BYTES_PER_PACKED_BYTE * len(item[0]), f"function {label!r}"
        )
        definition = from_item(item)
        definition = definition._replace(graph=checked(definition.graph))
        keeps = (charge, [value.owner for value in self._item.inputs])
        entry = Entry(label, id, definition, options, keeps)
        self._functions.compiler.check(entry)
        entry = self._functions.library.add(entry, name, origin, self._client.queues)
        for output in outputs:
            output.fill(entry, None)
        return True


class CallNode(ComputeNode):
    __slots__ = ("_budget", "_functions")

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        functions: Functions,
        budget: Budget,
    ) -> None:
        ComputeNode.__init__(self, inputs, outputs)
        self._functions = functions
        self._budget = budget

    @property
    def op(self) -> str:
        entry = self.inputs[0].data if self.inputs else None
        return f"function {entry.label}" if isinstance(entry, Entry) else "function"

    def compute(self, only_if_cheap: bool) -> bool:
        (function, *inputs), outputs = self.inputs, self.outputs
        entry = function.data
        if type(entry) is not Entry:
            raise InvalidArgumentError("a call's function must be the output of node.define")
        if only_if_cheap and not self._functions.is_cheap(entry):
            return False
        operands = tuple([value.operand for value in inputs])
        if operands != entry.argument_types and not _are_numbers_for(entry, inputs):
            raise mismatch(entry, operands)
        if len(outputs) != entry.definition.result_count:
            raise InvalidArgumentError(
                f"function {entry.label!r} has {entry.definition.result_count} results, "
                f"not {len(outputs)}"
            )
        arrays = [np.asarray(value.data) for value in inputs]
        results = self._functions.call(entry, arrays, self, self._budget)
        for output, held in zip(outputs, results, strict=True):
            output.fill(*held)
        return True


def _are_numbers_for(entry: Entry, inputs: Sequence[Value]) -> bool:
    """A number out of a nested item looks like a 0-d array to the client."""
    operands: list[Any] = [value.operand for value in inputs]
    return None not in operands and tuple(map(as_array_type, operands)) == entry.argument_types


class ReadNode(ComputeNode):
    __slots__ = ("_functions", "_name", "_type")
    op = "read"

    def __init__(
        self, outputs: Sequence[Value], name: str, kind: ArrayType, functions: Functions
    ) -> None:
        super().__init__((), outputs)
        self._name = name
        self._type = kind
        self._functions = functions

    def compute(self, only_if_cheap: bool) -> bool:
        (held,) = self._functions.variables.read([self._name], [self._type])
        for output in self.outputs:
            output.fill(*held)
        return True


class AssignNode(ComputeNode):
    __slots__ = ("_budget", "_functions", "_update")
    op = "assign"

    def __init__(
        self,
        value: Value,
        outputs: Sequence[Value],
        update: Update,
        functions: Functions,
        budget: Budget,
    ) -> None:
        super().__init__((value,), outputs)
        self._update = update
        self._functions = functions
        self._budget = budget

    def compute(self, only_if_cheap: bool) -> bool:
        (value,), (name, adds) = self.inputs, self._update
        if only_if_cheap and adds and not self._functions.is_cheap_to_add(name):
            return False
        if value.operand is None:
            raise InvalidArgumentError(f"variable {name!r} takes an array, not a nested item")
        held = Held(np.asarray(value.data), value.owner)
        self._functions.variables.update([self._update], [held], self._budget)
        return True
