"""Encodes an item that the daemon holds, to send it or to queue it."""

import numpy as np

from execsvc.items.codec import Body
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.memory.arena import Arena
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.memory.payload import OVERHEAD_BYTES, Payload, allocate_on_heap
from execsvc_server.runtime.jobs import Steps, in_thread
from execsvc_server.runtime.scheduler import Workers

# Up to here, a copy takes less time than a hop to a thread and back.
_COPY_ON_LOOP_BYTES = 2**19


def pack_body(body: Body, arena: Arena | None, budget: Budget, workers: Workers) -> Steps[Payload]:
    """Copy `body` into a payload of its own, in shared memory if there is room."""
    if body.nbytes < INLINE_BYTES:
        charge = Charge(budget, body.nbytes + OVERHEAD_BYTES, "an item")
        return Payload(body.layout, body.tobytes(), charge)
    shared = yield from pack_in_slot(body, arena, workers)
    return shared or (yield from pack_on_heap(body, budget, workers))


def pack_in_slot(body: Body, arena: Arena | None, workers: Workers) -> Steps[Payload | None]:
    if arena is None or (slot := arena.allocate(body.nbytes)) is None:
        return None
    view = arena.view[slot.offset : slot.offset + body.nbytes]
    return (yield from _filled(Payload(body.layout, view, slot, slot.offset), body, workers))


def pack_on_heap(body: Body, budget: Budget, workers: Workers) -> Steps[Payload]:
    payload = Payload(body.layout, allocate_on_heap(budget, body.nbytes).data, None)
    return (yield from _filled(payload, body, workers))


def _filled(payload: Payload, body: Body, workers: Workers) -> Steps[Payload]:
    def fill() -> None:
        # Through the payload, so that a cancelled job's slot is not reused under the thread.
        body.write_into(np.frombuffer(payload.data, np.uint8))

    if body.nbytes <= _COPY_ON_LOOP_BYTES:
        fill()
    else:
        yield from in_thread(workers, fill)
    return payload
