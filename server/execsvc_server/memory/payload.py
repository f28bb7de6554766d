"""An encoded item inside the daemon, which queues route without decoding."""

from typing import Any

import numpy as np

from execsvc.errors import ResourceExhaustedError
from execsvc.items.batches import row_spans
from execsvc.items.codec import decode
from execsvc.items.layout import parse_layout
from execsvc.queues.entries import Tags
from execsvc.wire.inbox import Bytes
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.memory.budget import Budget, Charge

OVERHEAD_BYTES = 256
"""About what Python spends on an item besides its body, so that empty items are bounded too."""


class Payload:
    __slots__ = ("data", "layout", "nbytes", "offset", "owner", "sequence", "tags")

    def __init__(
        self, layout: bytes, data: bytes | memoryview, owner: object, offset: int | None = None
    ) -> None:
        self.layout = layout
        self.data = data
        self.nbytes = len(data)
        self.owner = owner
        """The slot or charge that the data lives on."""
        self.offset = offset
        """Where the data is in the arena, if it is there."""
        self.sequence = 0
        self.tags: Tags | None = None

    @classmethod
    def run_of(cls, layout: bytes, bodies: list[bytes], owner: object) -> list["Payload"]:
        """For bodies of one length. Calling the class for each would take twice as long."""
        payloads, nbytes = list(map(object.__new__, [cls] * len(bodies))), len(bodies[0])
        for payload, body in zip(payloads, bodies, strict=True):
            payload.layout = layout
            payload.data = body
            payload.nbytes = nbytes
            payload.owner = owner
            payload.sequence = 0
            payload.offset = payload.tags = None
        return payloads

    def twin(self, tags: Tags | None) -> "Payload":
        """Return another reference to the same data, for another queue or a look."""
        twin = Payload(self.layout, self.data, self.owner, self.offset)
        twin.nbytes, twin.sequence, twin.tags = self.nbytes, self.sequence, tags
        return twin

    def body(self) -> bytes | Bytes:
        return self.data if isinstance(self.data, bytes) else owned_array(self.data, self.owner)

    def decode(self) -> Any:
        return decode(self.layout, self.body())

    def rows(self, count: int, budget: Budget) -> list["Payload"]:
        """Split a batch. Small rows are copied, so that the last one does not hold the rest."""
        layout = parse_layout(self.layout)
        spans = row_spans(layout, self.data, count)
        copied = sum(nbytes for _, nbytes in spans if nbytes < INLINE_BYTES)
        charge = Charge(budget, copied + len(self.layout) + OVERHEAD_BYTES * count, "a batch")
        data, offset = memoryview(self.data), self.offset
        return [
            Payload(layout.packed, bytes(data[start : start + nbytes]), charge)
            if nbytes < INLINE_BYTES
            else Payload(
                layout.packed,
                data[start : start + nbytes],
                self.owner,
                None if offset is None else offset + start,
            )
            for start, nbytes in spans
        ]


class _Owned:
    __slots__ = ("__array_interface__", "_array", "owner")

    def __init__(self, array: Bytes, owner: object) -> None:
        self.__array_interface__ = array.__array_interface__
        self._array, self.owner = array, owner


def owned_array(data: memoryview, owner: object) -> Bytes:
    """Return `data` as an array which, like every view of it, keeps `owner` alive."""
    return np.asarray(_Owned(np.frombuffer(data, np.uint8), owner))


def owner_of(array: Bytes) -> object:
    """The reverse of `owned_array`."""
    base: Any = array.base
    return base.owner


def allocate_on_heap(budget: Budget, nbytes: int) -> Bytes:
    charge = Charge(budget, nbytes, "a body")
    try:
        return owned_array(np.empty(nbytes, np.uint8).data, charge)
    except (MemoryError, ValueError):
        raise ResourceExhaustedError(
            f"the daemon's machine cannot spare {nbytes} bytes; lower max_memory"
        ) from None
