"""Puts a queue's item on a device while it is still leased, so that a failure gives it back."""

from typing import Any

import numpy as np

from execsvc_server.devices.places import Place, Resident
from execsvc_server.devices.table import DeviceTable
from execsvc_server.memory.budget import Budget
from execsvc_server.memory.packing import COPY_ON_LOOP_BYTES
from execsvc_server.runtime.jobs import Steps, in_thread
from execsvc_server.runtime.scheduler import Workers


def wait_for_place(table: DeviceTable, device: str, workers: Workers) -> Steps[Place]:
    return table.ready(device) or (yield from in_thread(workers, lambda: table.find(device)))


def enter(
    place: Place, item: Any, owner: object, budget: Budget, workers: Workers
) -> Steps[Resident]:
    if _is_quick(place, item):  # A hop to a thread would always miss a timeout of 0.
        return place.receive(item, owner, budget)
    return (yield from in_thread(workers, lambda: place.receive(item, owner, budget)))


def _is_quick(place: Place, item: Any) -> bool:
    if not isinstance(item, np.ndarray | np.generic):
        return True
    device = place.device
    return device.in_host_memory and (
        item.nbytes <= COPY_ON_LOOP_BYTES or device.shares(np.asarray(item))
    )
