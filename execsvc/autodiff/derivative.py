"""The forms of an op's derivative. `call.py` says what a rule is given.

A reverse rule is the adjoint of the forward one, so it conjugates: for `x1 * x2` it is
`g * conj(x2)`. Whoever calls a rule fits its result to the right shape and dtype, so rules ignore
broadcasting and promotion. For an op with several outputs, `g` and a forward rule's result are
tuples, with None for zero. Any rule may return None for zero.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

from execsvc.autodiff.call import Array, Call, Ops, Rule, Type
from execsvc.errors import UnimplementedError
from execsvc.ops.op import Op, VariadicOp


class Derivative:
    """A reverse and a forward rule for each input, or None where no gradient flows.

    The forward rules' results are added up. An op on a list of arrays has one rule for them all.
    """

    def __init__(self, reverse: Sequence[Rule | None], forward: Sequence[Rule | None] = ()) -> None:
        self._reverse = reverse
        self._forward = forward

    def flows_to(self, op: Op, index: int) -> bool:
        return _pick(self._reverse, op, index) is not None

    def is_constant(self, types: Sequence[Type]) -> bool:
        """Whether the op is constant between jumps for inputs of these types, if not for all."""
        return False

    def reverse_rules(self, op: Op, wanted: Sequence[bool]) -> list[Rule]:
        """Those that `reverse` would run, and so say what a tape must keep."""
        return [_pick(self._reverse, op, index) for index, wants in enumerate(wanted) if wants]

    def reverse(self, xp: Ops, call: Call, g: Any, wanted: Sequence[bool]) -> Sequence[Array]:
        """Return a gradient or None for each input."""
        return [
            self._pull(xp, call, g, index) if wants else None for index, wants in enumerate(wanted)
        ]

    def forward(self, xp: Ops, call: Call, tangents: Sequence[Array]) -> Sequence[Any]:
        """Return the terms of the output's tangent, given a tangent or None for each input."""
        return [
            self._push(xp, call, tangent, index)
            for index, tangent in enumerate(tangents)
            if tangent is not None
        ]

    def _pull(self, xp: Ops, call: Call, g: Any, index: int) -> Array:
        return call.ask(_pick(self._reverse, call.op, index), xp, g, index=index)

    def _push(self, xp: Ops, call: Call, tangent: Array, index: int) -> Any:
        return call.ask(_pick(self._forward, call.op, index), xp, tangent, index=index)


def _pick(rules: Sequence[Rule | None], op: Op, index: int) -> Any:
    if rules and isinstance(op, VariadicOp):
        return rules[0]
    return rules[index] if index < len(rules) else None


class Elementwise(Derivative):
    """Each rule multiplies `g` by the slope in one input, and serves both modes."""

    def __init__(self, *rules: Rule | None) -> None:
        super().__init__(rules, rules)

    def _pull(self, xp: Ops, call: Call, g: Any, index: int) -> Array:
        if not call.out_types[0].may_be_complex:
            return super()._pull(xp, call, g, index)
        product = super()._pull(xp, call, xp.conj(g), index)
        return None if product is None else xp.conj(product)


class Linear(Derivative):
    """Linear in all the inputs that have a reverse rule together, as `concat` is."""

    def __init__(self, *reverse: Rule | None) -> None:
        super().__init__(reverse)

    def forward(self, xp: Ops, call: Call, tangents: Sequence[Array]) -> Sequence[Any]:
        inputs = list(call.inputs)
        for index, tangent in enumerate(tangents):
            if tangent is not None:
                inputs[index] = tangent
            elif self.flows_to(call.op, index):
                is_weak = type(inputs[index]) in (bool, int, float, complex)
                inputs[index] = 0 if is_weak else xp.zeros_as(call.types[index])
        return [call.again(xp, inputs)]


class Multilinear(Derivative):
    """Linear in each input that has a reverse rule while the others are fixed, as `matmul` is."""

    def __init__(self, *reverse: Rule | None) -> None:
        super().__init__(reverse)

    def _push(self, xp: Ops, call: Call, tangent: Array, index: int) -> Any:
        return call.again(xp, [*call.inputs[:index], tangent, *call.inputs[index + 1 :]])


class Joint(Derivative):
    """One rule each way for all inputs, where they share work.

    `reverse` returns a list with a gradient or None for each input. `forward` is given a list with
    a tangent or None for each.
    """

    def __init__(self, reverse: Rule, forward: Rule) -> None:
        super().__init__([reverse], [forward])
        self._pull_all, self._push_all = reverse, forward

    def flows_to(self, op: Op, index: int) -> bool:
        return True

    def reverse_rules(self, op: Op, wanted: Sequence[bool]) -> list[Rule]:
        return [self._pull_all]

    def reverse(self, xp: Ops, call: Call, g: Any, wanted: Sequence[bool]) -> Sequence[Array]:
        gradients: Sequence[Array] = call.ask(self._pull_all, xp, g, wanted=wanted)
        return gradients

    def forward(self, xp: Ops, call: Call, tangents: Sequence[Array]) -> Sequence[Any]:
        return [call.ask(self._push_all, xp, tangents)]


class Unimplemented(Joint):
    """The op has a derivative, and we have no rule for it. Only needing one is an error."""

    def __init__(self, name: str) -> None:
        def refuse(xp: Ops, g: Any) -> NoReturn:
            raise UnimplementedError(
                f"{name} has no derivative rule; give it one with execsvc.custom_gradient, "
                "or pass its inputs through stop_gradient"
            )

        super().__init__(refuse, refuse)


NOT_DIFFERENTIABLE = Derivative(())
"""For an op whose outputs are constant, or constant between jumps. No gradient passes it."""


def not_differentiable(names: str) -> dict[str, Derivative]:
    return dict.fromkeys(names.split(), NOT_DIFFERENTIABLE)
