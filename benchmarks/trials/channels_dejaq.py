"""dejaq at its fastest: each item is read in place, in a callback, and never copied out."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from dejaq import DejaQueue

from benchmarks.trials.channel import Receive, Send
from benchmarks.trials.payloads import Array, Payload

HEADER_BYTES = 12  # a count, and the lengths of the pickle and of its one buffer


class Queue:
    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        pickled = pickle.dumps(payload.filled(0), protocol=5, buffer_callback=lambda _: None)
        # Whole items, since one that wraps round the ring is copied out. One place stays free.
        item_bytes = HEADER_BYTES + len(pickled) + payload.nbytes
        self.queue = DejaQueue((payload.capacity + 1) * item_bytes)

    @contextmanager
    def sending(self) -> Iterator[Send]:
        arrays = self.payload.arrays_by_mark()
        yield lambda mark: self.queue.put(arrays[mark])

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        yield lambda: self.queue.get(callback=_ends)


def _ends(array: Array) -> Array:
    """All that the consumer checks. The array's memory is reused once the callback returns."""
    return np.array((array.item(0), array.item(-1)))
