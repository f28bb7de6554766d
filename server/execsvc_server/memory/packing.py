"""Encodes an item that the daemon holds, to send it or to queue it."""

from collections.abc import Callable

import numpy as np

from execsvc.items.codec import Body
from execsvc.wire.inbox import Bytes
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.memory.arena import Slots
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.memory.payload import OVERHEAD_BYTES, Payload, allocate_on_heap, owned_array
from execsvc_server.runtime.jobs import Steps, in_thread
from execsvc_server.runtime.scheduler import Workers

# Up to here, a copy takes less time than a hop to a thread and back.
COPY_ON_LOOP_BYTES = 2**19


def pack_body(body: Body, arena: Slots | None, budget: Budget, workers: Workers) -> Steps[Payload]:
    """Copy `body` into a payload of its own, in shared memory if there is room."""
    if body.nbytes < INLINE_BYTES:
        charge = Charge(budget, body.nbytes + OVERHEAD_BYTES, "an item")
        return Payload(body.layout, body.tobytes(), charge)
    shared = yield from pack_in_slot(body, arena, workers)
    return shared or (yield from pack_on_heap(body, budget, workers))


def pack_in_slot(body: Body, arena: Slots | None, workers: Workers) -> Steps[Payload | None]:
    payload = payload_in_slot(arena, body.layout, body.nbytes)
    return payload and (yield from _filled(payload, body.write_into, workers))


def payload_in_slot(arena: Slots | None, layout: bytes, nbytes: int) -> Payload | None:
    """Return a payload to fill, if shared memory has room."""
    if arena is None or (slot := arena.allocate(nbytes)) is None:
        return None
    return Payload(layout, arena.view[slot.offset : slot.offset + nbytes], slot, slot.offset)


def allocate_in_slot(arena: Slots | None, budget: Budget, nbytes: int) -> Bytes:
    """Return memory for a transfer, on the heap only if shared memory has no room."""
    if nbytes < INLINE_BYTES or (payload := payload_in_slot(arena, b"", nbytes)) is None:
        return allocate_on_heap(budget, nbytes)
    return owned_array(memoryview(payload.data), payload.owner)


def pack_on_heap(body: Body, budget: Budget, workers: Workers) -> Steps[Payload]:
    payload = Payload(body.layout, allocate_on_heap(budget, body.nbytes).data, None)
    return (yield from _filled(payload, body.write_into, workers))


def share(payload: Payload, arena: Slots | None, workers: Workers) -> Steps[Payload]:
    """Return the payload in shared memory, if it is large and there is room."""
    if payload.offset is not None or payload.nbytes < INLINE_BYTES:
        return payload
    if (shared := payload_in_slot(arena, payload.layout, payload.nbytes)) is None:
        return payload
    source = np.frombuffer(payload.data, np.uint8)
    return (yield from _filled(shared, lambda target: np.copyto(target, source), workers))


def _filled(payload: Payload, write: Callable[[Bytes], None], workers: Workers) -> Steps[Payload]:
    def fill() -> None:
        # Through the payload, so that a cancelled job's slot is not reused under the thread.
        write(np.frombuffer(payload.data, np.uint8))

    if payload.nbytes <= COPY_ON_LOOP_BYTES:
        fill()
    else:
        yield from in_thread(workers, fill)
    return payload
