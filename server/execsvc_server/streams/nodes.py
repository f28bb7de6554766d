"""The kinds of node that an executor runs."""

import threading
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from execsvc.errors import CancelledError, InvalidArgumentError
from execsvc.ops.plan import plan
from execsvc.ops.table import find_op
from execsvc_server.devices.places import Resident
from execsvc_server.kernels.run import run_kernel
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.runtime.jobs import Guard, Steps
from execsvc_server.runtime.scheduler import Workers
from execsvc_server.streams.values import Value

_OPERAND, _DATA = attrgetter("operand"), attrgetter("data")

COMMITTING = threading.Lock()
"""Decides the race between a thread that is about to change a variable, and a cancellation."""


class Node:
    __slots__ = ("guard", "index", "inputs", "nbytes", "outputs", "over")

    committed = False
    may_fill_a_turn = False
    """Even when it is cheap, it may take far longer than a cheap kernel."""

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.nbytes = 0
        """The bytes that it carried, which count against `in_flight_bytes`."""
        self.index = 0
        self.guard: Guard | None = None
        self.over = False

    def label(self) -> str:
        """What an error calls it."""
        return "the node"

    def release(self) -> None:
        self.over = True
        self.inputs = self.outputs = ()
        if self.guard is not None:
            self.guard.release()
            self.guard = None


class ComputeNode(Node):
    """Work that never waits, and so may run on the loop or on the stream's thread."""

    __slots__ = ()

    def compute(self, only_if_cheap: bool) -> bool:
        """Fill the outputs. Returns False, having done nothing, if it is not cheap enough."""
        raise NotImplementedError


class CommittingNode(ComputeNode):
    """Work with an effect besides its outputs, which it never has if it is reported failed."""

    __slots__ = ("committed",)

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        Node.__init__(self, inputs, outputs)
        self.committed = False

    def commit(self) -> None:
        """Call this just before the effect. Nothing can fail the node afterwards."""
        with COMMITTING:
            if self.over:
                raise CancelledError("the node was cancelled")
            self.committed = True


class JobNode(Node):
    """Work that waits for something other than its inputs: a queue or a model."""

    __slots__ = ("program",)

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        program: Callable[[Workers], Steps[tuple[Any, object]]],
    ) -> None:
        super().__init__(inputs, outputs)
        self.program = program
        """Returns the output's data, and what that lives on."""


class RendezvousNode(JobNode):
    """A send to `worker`, or a receive from it."""

    __slots__ = ("key", "sends", "step", "worker")

    def about(self, sends: bool, worker: str, key: str, step: int | None) -> "RendezvousNode":
        self.sends, self.worker, self.key, self.step = sends, worker, key, step
        return self

    def label(self) -> str:
        verb, side = ("sending", "to") if self.sends else ("receiving", "from")
        step = "with no step" if self.step is None else f"in step {self.step}"
        return f"{verb} key {self.key!r:.80} {side} {self.worker!r} {step}"


class TensorNode(ComputeNode):
    __slots__ = ()

    def compute(self, only_if_cheap: bool) -> bool:
        for carried, output in zip(self.inputs, self.outputs, strict=False):
            output.fill(carried.data, carried.owner)
        return True


class KernelNode(ComputeNode):
    __slots__ = ("_attrs", "_budget", "op")

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        op: str,
        attrs: bytes,
        budget: Budget,
    ) -> None:
        Node.__init__(self, inputs, outputs)
        self.op = op
        self._attrs = attrs
        self._budget = budget

    def compute(self, only_if_cheap: bool) -> bool:
        inputs, outputs = self.inputs, self.outputs
        operands: tuple[Any, ...] = tuple(map(_OPERAND, inputs))
        if None in operands:
            item = next(value.data for value in inputs if value.operand is None)
            part = select(self.op, self._attrs, item, len(inputs))
            for output in outputs:
                output.fill(part, inputs[0].owner)
            return True
        planned = plan(self.op, operands, self._attrs)
        if only_if_cheap and not planned.cheap:
            return False
        if len(planned.outputs) != len(outputs):
            check_outputs(self.op, len(planned.outputs), outputs)
        charge = Charge(self._budget, planned.nbytes, self.op)
        arrays = run_kernel(np, planned, list(map(_DATA, inputs)))
        if planned.exact and len(arrays) == 1:
            output = outputs[0]
            output.data, output.operand, output.owner = arrays[0], planned.outputs[0], charge
        else:
            del charge
            self._fill_one_by_one(arrays, outputs)
        return True

    def _fill_one_by_one(self, arrays: Sequence[Any], outputs: Sequence[Value]) -> None:
        """Charge what each output really takes, so that each is given back on its own."""
        for output, array in zip(outputs, arrays, strict=True):
            output.fill(array, Charge(self._budget, array.nbytes, self.op))


def check_outputs(op: str, count: int, outputs: Sequence[Value]) -> None:
    if count != len(outputs):
        raise InvalidArgumentError(f"{op} has {count} outputs here, not {len(outputs)}")


def select(op: str, attrs: bytes, item: Any, input_count: int) -> Any:
    """Index a nested item. Every other op needs arrays."""
    if type(item) is Resident:
        raise InvalidArgumentError(f"an input of {op} is on {item.place.name}; use node.run_on")
    if op != "getitem" or input_count != 1 or not isinstance(item, dict | tuple | list):
        raise InvalidArgumentError(
            f"{op} needs arrays or numbers, but an input is a {type(item).__name__}; "
            'pick an array out of a nested item first, as in item["image"]'
        )
    key = find_op("getitem").parse_attrs(attrs)["key"]
    try:
        (part,) = key
        return item[part]
    except (LookupError, TypeError, ValueError):
        holds = f"keys {list(item)}" if isinstance(item, dict) else f"length {len(item)}"
        shown = key[0] if len(key) == 1 else key
        raise InvalidArgumentError(
            f"cannot index a {type(item).__name__} of {holds:.200} with {shown!r}"
        ) from None
