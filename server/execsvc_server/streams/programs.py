"""The nodes that wait for a queue or a model."""

from collections.abc import Sequence
from typing import Any

from execsvc.errors import Error, InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc.items.batches import stack_items
from execsvc.items.codec import encode
from execsvc.queues.settings import BatchRule
from execsvc.serving.tensors import arrays_from, item_from, nbytes_of
from execsvc_server.devices.entering import enter, wait_for_place
from execsvc_server.devices.leaving import host_item, with_host_items
from execsvc_server.devices.table import DeviceTable
from execsvc_server.memory.arena import Slots
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.memory.packing import COPY_ON_LOOP_BYTES, pack_body
from execsvc_server.models.model import Model
from execsvc_server.queues.calls import Dequeuer, enqueue
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.jobs import Steps, in_thread
from execsvc_server.runtime.scheduler import Workers
from execsvc_server.streams.values import Value

Output = tuple[Any, object]

# Small batches are stacked on the loop, so that one with `timeout=0` is done in time.
_STACK_ON_LOOP_ITEMS = 64


class Template:
    """An item that a node carries, with holes where the values of handles go."""

    def __init__(self, carried: Value, holes: Sequence[tuple[tuple[Any, ...], Value]]) -> None:
        self.inputs = [carried, *(value for _, value in holes)]
        self._holes = holes

    def filled(self, workers: Workers) -> Steps[Any]:
        return (yield from with_host_items(self.inputs, self.fill, workers))

    def fill(self) -> Any:
        """On a thread, since a value may have to leave its device. The loop uses `filled`."""
        item = self.inputs[0].data
        for path, value in self._holes:
            try:
                item = _with_part(item, path, host_item(value))
            except (LookupError, TypeError, RecursionError):
                raise InvalidArgumentError(f"the item has no place {path!r:.80}") from None
        return item


def _with_part(item: Any, path: Sequence[Any], part: Any) -> Any:
    if not path:
        return part
    if not isinstance(item, dict | list | tuple):
        raise TypeError
    changed: Any = dict(item) if isinstance(item, dict) else list(item)
    changed[path[0]] = _with_part(item[path[0]], path[1:], part)
    return tuple(changed) if isinstance(item, tuple) else changed


def enqueue_node(
    queue: HostedQueue, item: Template, slots: Slots | None, budget: Budget, workers: Workers
) -> Steps[Output]:
    body = encode((yield from item.filled(workers)))
    queue.settings.check_item(body.layout, body.nbytes)
    yield from enqueue(queue, [(yield from pack_body(body, slots, budget, workers))])
    return None, None


def dequeue_node(
    queue: HostedQueue,
    batch: BatchRule | None,
    pad: Any,
    devices: DeviceTable,
    device: str | None,
    budget: Budget,
    workers: Workers,
) -> Steps[Output]:
    if device is not None:
        # First, so that no item is held for the seconds that a back end takes to start.
        yield from wait_for_place(devices, device, workers)
    consumer = Dequeuer(queue, batch)
    yield from consumer.wait()
    try:
        if batch is None:
            output = consumer.leases[0].decode(), consumer.leases[0].owner
        else:
            output = yield from _stack(consumer, pad, budget, workers)
        if device is not None:
            place = yield from wait_for_place(devices, device, workers)  # It may have been reset.
            output = (yield from enter(place, *output, budget, workers)).as_output()
    except (Error, MemoryError):
        queue.withdraw(consumer)
        raise
    yield from consumer.ack_all()
    return output


def _stack(consumer: Dequeuer, pad: Any, budget: Budget, workers: Workers) -> Steps[Output]:
    payloads = list(consumer.leases)
    charges: list[Charge] = []

    def stack() -> Output:
        batch = stack_items(
            [(payload.layout, payload.body()) for payload in payloads],
            pad,
            check_size=lambda nbytes: charges.append(Charge(budget, nbytes, "the batch")),
        )
        return batch, charges

    if len(payloads) <= _STACK_ON_LOOP_ITEMS and consumer.leased_bytes <= COPY_ON_LOOP_BYTES:
        return stack()
    return (yield from in_thread(workers, stack))


def infer_node(
    model: Model, version: int | None, inputs: Template, budget: Budget, workers: Workers
) -> Steps[Output]:
    deployment = yield from model.loaded(version)
    arrays = arrays_from((yield from inputs.filled(workers)), "input")
    outputs = yield from deployment.infer(arrays, keeps=inputs)
    # A view would keep its whole batch alive, for as long as the handle lives.
    owned = {name: _unshared(array) for name, array in outputs.items()}
    return item_from(owned), Charge(budget, nbytes_of(owned), f"the output of model {model.name!r}")


def _unshared(array: Array) -> Array:
    return array.copy() if array.base is not None and array.nbytes <= COPY_ON_LOOP_BYTES else array
