"""A device as the daemon uses it, and the values that lie there."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from execsvc.devices import CPU, backend_of
from execsvc.errors import FailedPreconditionError
from execsvc.graph.graph import operand_of
from execsvc.items.arraytype import ArrayType
from execsvc.ops.op import Operand
from execsvc.ops.plan import Plan
from execsvc_server.devices.backend import Buffer, Device
from execsvc_server.functions.charged import charged
from execsvc_server.memory.budget import Budget, Charge

_NUMBERS = (bool, int, float, complex)


class Place:
    """One incarnation of a device."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.name = device.name
        self.backend = backend_of(device.name)
        self.is_numpy = self.backend == "numpy"
        """Only then may it compute on the loop, since other libraries compile and take locks."""
        self.was_reset = False

    def receive(self, item: Any, owner: object, budget: Budget) -> "Resident":
        """Copy in from the host. What is no array stays as it is, and so does a nest of arrays."""
        if not isinstance(item, np.ndarray | np.generic):
            return Resident(
                self, item, type(item) if type(item) in _NUMBERS else None, owner, budget
            )
        array = item if self.is_numpy else np.asarray(item)
        if not self.device.shares(array):  # type: ignore[arg-type]
            owner = self.charge(array.nbytes, f"a copy on {self.name}", budget)
        buffer = self.device.copy_in(array)  # type: ignore[arg-type]
        return Resident(self, buffer, operand_of(array), owner, budget)

    def run(self, planned: Plan, inputs: Sequence["Resident"], budget: Budget) -> list["Resident"]:
        what = planned.op.name
        room = self.charge(planned.nbytes, what, budget)
        buffers = self.device.execute(planned, [each.buffer for each in inputs])
        if planned.exact and len(buffers) == 1:
            return [Resident(self, buffers[0], planned.outputs[0], room, budget)]
        del room
        types = [
            ArrayType(kind.dtype, tuple(buffer.shape))
            for kind, buffer in zip(planned.outputs, buffers, strict=True)
        ]
        return [
            Resident(self, buffer, kind, self.charge(kind.nbytes, what, budget), budget)
            for kind, buffer in zip(types, buffers, strict=True)
        ]

    def charge(self, nbytes: int, what: str, budget: Budget) -> Charge | None:
        return Charge(budget, nbytes, what) if self.device.in_host_memory else None


class Resident:
    """An item on a device. A handle's value is one of these unless it is on cpu:0."""

    __slots__ = ("_budget", "buffer", "operand", "owner", "place")

    def __init__(
        self, place: Place, buffer: Buffer, operand: Operand | None, owner: object, budget: Budget
    ) -> None:
        self.place = place
        self.buffer = buffer
        self.operand = operand
        """Unless this is an `ArrayType`, the buffer is a plain item in the host's memory."""
        self.owner = owner
        self._budget = budget

    @property
    def nbytes(self) -> int:
        return self.operand.nbytes if isinstance(self.operand, ArrayType) else 0

    @property
    def is_at_hand(self) -> bool:
        """Whether `to_host` returns at once."""
        return self.place.device.in_host_memory or not isinstance(self.operand, ArrayType)

    def as_output(self) -> tuple[Any, object]:
        """Return a value's data and owner. A variable that keeps the owner pins no accelerator."""
        return self.buffer if self.place.name == CPU else self, self.owner

    def check(self) -> None:
        if self.place.was_reset:
            raise FailedPreconditionError(
                f"this handle's value was on {self.place.name}, and is gone since the "
                f"{self.place.backend} back end was reset; make it again"
            )

    def to_host(self) -> Any:
        """Return the item as NumPy has it. Keep `owner` for as long as that is used."""
        self.check()
        if not isinstance(self.operand, ArrayType):
            return self.buffer
        device, what = self.place.device, f"a copy from {self.place.name}"
        if device.in_host_memory:
            return device.copy_out(self.buffer)
        room = Charge(self._budget, self.nbytes, what)
        array = device.copy_out(self.buffer)
        del room
        return charged(array, self._budget, what)

    def moved_to(self, place: Place, budget: Budget) -> "Resident":
        self.check()
        if place is self.place:
            return self
        item = self.to_host()
        # A copy is charged while that very array lives, which a back end's view of it is not.
        return place.receive(item, self.owner if self.is_at_hand else item, budget)
