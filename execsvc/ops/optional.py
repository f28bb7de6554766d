"""Ops with inputs that a call may leave out."""

from collections.abc import Callable, Sequence
from typing import Any

from execsvc.ops.attributes import FLAG, Attribute
from execsvc.ops.op import Bound, Op, Prediction


class OptionalInputsOp(Op):
    """Those that are given follow the other inputs, and an attribute `has_<name>` marks each."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[str],
        optional: Sequence[str],
        rule: Callable[..., Prediction],
        *attributes: Attribute,
        cost: int,
        doc: str,
    ) -> None:
        self._optional = {each: f"has_{each}" for each in optional}
        self._keywords = attributes
        marks = (Attribute(mark, FLAG, False) for mark in self._optional.values())
        super().__init__(name, inputs, rule, *attributes, *marks, cost=cost, doc=doc)

    @property
    def signature(self) -> str:
        parts = [*self.inputs, *(f"{name}=None" for name in self._optional)]
        if self._keywords:
            parts += ["*", *map(str, self._keywords)]
        return f"{self.name}({', '.join(parts)})"

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        arity = len(self.inputs)
        self.check_input_count(min(len(args), arity), {})
        values = self._name_values(args, list(self._optional), kwargs)
        inputs = list(args[:arity])
        for name, mark in self._optional.items():
            given = values.pop(name, None)
            values[mark] = given is not None
            if given is not None:
                inputs.append(given)
        return tuple(inputs), self.pack_attrs(values)

    def _count_inputs(self, attributes: dict[str, Any]) -> int:
        return len(self.inputs) + sum(attributes.get(mark, 0) for mark in self._optional.values())
