"""The nodes that read and update variables."""

from collections.abc import Sequence

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.graph.definition import Update
from execsvc.items.arraytype import ArrayType
from execsvc_server.devices.leaving import host_item, is_at_hand
from execsvc_server.functions.variables import Held, VariableTable
from execsvc_server.memory.budget import Budget
from execsvc_server.streams.nodes import CommittingNode, ComputeNode
from execsvc_server.streams.values import Value


class ReadNode(ComputeNode):
    __slots__ = ("_name", "_type", "_variables")
    op = "read"

    def __init__(
        self, outputs: Sequence[Value], name: str, kind: ArrayType, variables: VariableTable
    ) -> None:
        super().__init__((), outputs)
        self._name = name
        self._type = kind
        self._variables = variables

    def compute(self, only_if_cheap: bool) -> bool:
        (held,) = self._variables.read([self._name], [self._type])
        for output in self.outputs:
            output.fill(*held)
        return True


class AssignNode(CommittingNode):
    __slots__ = ("_budget", "_update", "_variables")
    op = "assign"

    def __init__(
        self,
        value: Value,
        outputs: Sequence[Value],
        update: Update,
        variables: VariableTable,
        budget: Budget,
    ) -> None:
        super().__init__((value,), outputs)
        self._update = update
        self._variables = variables
        self._budget = budget

    def compute(self, only_if_cheap: bool) -> bool:
        (value,), (name, adds) = self.inputs, self._update
        if only_if_cheap and adds and not self._variables.is_cheap_to_add(name):
            return False
        if only_if_cheap and not is_at_hand(value):
            return False
        item = host_item(value)
        if not isinstance(item, np.ndarray | np.generic | int | float | complex):
            raise InvalidArgumentError(f"variable {name!r} takes an array, not a nested item")
        held = Held(np.asarray(item), value.owner)
        self._variables.update([self._update], [held], self._budget, self)
        return True
