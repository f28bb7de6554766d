"""The nodes that copy to a device, or run an op there."""

from collections.abc import Sequence
from typing import Any

from execsvc.devices import judge_copy
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import plan
from execsvc_server.devices.places import Place, Resident
from execsvc_server.devices.table import DeviceTable
from execsvc_server.memory.budget import Budget
from execsvc_server.streams.nodes import ComputeNode, check_outputs, select
from execsvc_server.streams.values import Value


class Site:
    """Where one node is to run, and how its inputs may get there."""

    __slots__ = ("_device", "_placement", "_table", "budget")

    def __init__(
        self, table: DeviceTable, device: str, placement: str | None, budget: Budget
    ) -> None:
        self.budget = budget
        self._table = table
        self._device = device
        self._placement = placement or table.placement

    def place(self, inputs: Sequence[Value], on_loop: bool) -> Place | None:
        """Return None if the work needs a thread."""
        if not on_loop:
            return self._table.find(self._device)
        place = self._table.ready(self._device)
        sources = [value.data.place for value in inputs if type(value.data) is Resident]
        return place if place and all(each.is_numpy for each in (place, *sources)) else None

    def resident(self, value: Value) -> Resident:
        if type(value.data) is not Resident:
            return self._table.host.receive(value.data, value.owner, self.budget)
        value.data.check()
        return value.data

    def bring(self, value: Value, place: Place, what: str) -> Resident:
        """Return an input on `place`. What the node carried itself lies on no device."""
        found = self.resident(value)
        if value.stream is not None:
            self.judge(found, place, what)
        return found.moved_to(place, self.budget)

    def judge(self, found: Resident, place: Place, what: str) -> None:
        if found.place is not place and isinstance(found.operand, ArrayType):
            source, target = found.place.name, place.name
            if warning := judge_copy(self._placement, what, source, target, found.operand.dtype):
                self._table.warn_once(source, target, warning)

    def deliver(self, results: Sequence[Resident], outputs: Sequence[Value]) -> None:
        for output, result in zip(outputs, results, strict=True):
            output.fill(*result.as_output())


class CopyNode(ComputeNode):
    __slots__ = ("_site",)
    op = "to_device"

    def __init__(self, value: Value, outputs: Sequence[Value], site: Site) -> None:
        super().__init__((value,), outputs)
        self._site = site

    def compute(self, only_if_cheap: bool) -> bool:
        site, inputs, outputs = self._site, self.inputs, self.outputs
        if (place := site.place(inputs, only_if_cheap)) is None:
            return False
        site.deliver([site.resident(each).moved_to(place, site.budget) for each in inputs], outputs)
        return True


class PlacedKernelNode(ComputeNode):
    __slots__ = ("_attrs", "_site", "op")

    def __init__(
        self, inputs: Sequence[Value], outputs: Sequence[Value], op: str, attrs: bytes, site: Site
    ) -> None:
        super().__init__(inputs, outputs)
        self.op = op
        self._attrs = attrs
        self._site = site

    def compute(self, only_if_cheap: bool) -> bool:
        site, inputs, outputs = self._site, self.inputs, self.outputs
        if (place := site.place(inputs, only_if_cheap)) is None:
            return False
        found = list(map(site.resident, inputs))
        operands: tuple[Any, ...] = tuple([each.operand for each in found])
        if None in operands:
            check_outputs(self.op, 1, outputs)
            site.deliver([self._select(found, place)], outputs)
            return True
        planned = plan(self.op, operands, self._attrs)
        if only_if_cheap and not planned.cheap:
            return False
        check_outputs(self.op, len(planned.outputs), outputs)
        brought = [site.bring(value, place, self.op) for value in inputs]
        site.deliver(place.run(planned, brought, site.budget), outputs)
        return True

    def _select(self, found: Sequence[Resident], place: Place) -> Resident:
        nest = next(each for each in found if each.operand is None)
        part = select(self.op, self._attrs, nest.buffer, len(found))
        if nest.place is not place:
            dtype = getattr(part, "dtype", None)
            kind = None if dtype is None else ArrayType(dtype, part.shape)
            self._site.judge(
                Resident(nest.place, part, kind, None, self._site.budget), place, self.op
            )
        return place.receive(part, nest.owner, self._site.budget)
