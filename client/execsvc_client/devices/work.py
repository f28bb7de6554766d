"""An op's or a function's call, as a custom device gets it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from execsvc.graph import nests
from execsvc.ops.op import Op
from execsvc_client.core.limits import Limits
from execsvc_client.core.streams import knowledge
from execsvc_client.core.streams.inputs import known_of, split_inputs
from execsvc_client.functions.arguments import split_call

if TYPE_CHECKING:
    from execsvc_client.functions.function import BaseFunction


class OpWork:
    def __init__(self, op: Op, attrs: bytes, limits: Limits) -> None:
        self.name = op.name
        self._op = op
        self._attrs = attrs
        self._limits = limits

    def check(self, stream: Any, inputs: Sequence[Any]) -> Sequence[str]:
        _, operands, _, _ = split_inputs(inputs, stream._link)
        knowledge.predict(self._op, known_of(inputs, operands), self._attrs)
        return ()

    def run(self, stream: Any, inputs: Sequence[Any]) -> Sequence[Any]:
        made = stream._apply(self._op, inputs, self._attrs, self._limits)
        return tuple(made) if self._op.several else (made,)


class FunctionWork:
    """Its inputs are the arrays among the arguments. Each set of shapes has its own trace."""

    def __init__(self, function: "BaseFunction", args: Any, kwargs: Any, limits: Limits) -> None:
        self.name = function._label
        self.inputs: list[Any] = []
        self._function = function
        self._limits = limits
        self._given = (args, kwargs)
        self._structure = nests.flatten(self._given, self.inputs, sort_keys=False)
        self._results: tuple[Any, nests.Structure] | None = None

    def check(self, stream: Any, inputs: Sequence[Any]) -> Sequence[str]:
        given, signature, _ = split_call(*self.arguments(inputs))
        with self._function._lock():
            traced = self._function._trace(given, signature, stream)
        if not traced.definition.updates:  # Those have a refusal of their own.
            traced.check_variables(stream)
        return [update.variable for update in traced.definition.updates]

    def run(self, stream: Any, inputs: Sequence[Any]) -> Sequence[Any]:
        args, kwargs = self.arguments(inputs)
        returned = self._function._run(stream, args, kwargs, self._limits)
        outputs: list[Any] = []
        self._results = returned, nests.flatten(returned, outputs, sort_keys=False)
        return outputs

    def arguments(self, inputs: Sequence[Any]) -> Any:
        return nests.replace_leaves(self._given, self._structure, iter(inputs))

    def nest_of(self, outputs: Sequence[Any]) -> Any:
        """A device that never ran the function does not show how its results are nested."""
        if self._results is None:
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        return nests.replace_leaves(*self._results, iter(outputs))
