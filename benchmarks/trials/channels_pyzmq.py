"""pyzmq at its fastest: PUSH to PULL over ipc, raw bytes with no header, `copy=False`."""

import tempfile
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import zmq

from benchmarks.trials.channel import Receive, Send
from benchmarks.trials.payloads import Payload


class PushPull:
    """Sends arrays that were filled beforehand."""

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self.address = f"ipc://{tempfile.gettempdir()}/{uuid.uuid4().hex}"

    @contextmanager
    def sending(self) -> Iterator[Send]:
        arrays = self.payload.arrays_by_mark()
        with self.socket(zmq.PUSH) as socket:
            socket.connect(self.address)
            yield lambda mark: socket.send(arrays[mark], copy=False)

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        dtype = np.dtype(self.payload.dtype)
        with self.socket(zmq.PULL) as socket:
            socket.bind(self.address)
            yield lambda: np.frombuffer(socket.recv(copy=False), dtype)

    @contextmanager
    def socket(self, kind: int) -> Iterator[zmq.Socket]:
        with zmq.Context() as context, context.socket(kind) as socket:
            socket.hwm = self.payload.capacity
            # Otherwise a sender that fails would wait for ever to flush.
            socket.linger = 0
            yield socket


class PushPullFilled(PushPull):
    """Fills each item in a small ring of arrays, which spares allocation and stays in cache."""

    RING_LENGTH = 3

    @contextmanager
    def sending(self) -> Iterator[Send]:
        ring = deque(
            (self.payload.filled(0), zmq.MessageTracker()) for _ in range(self.RING_LENGTH)
        )
        with self.socket(zmq.PUSH) as socket:
            socket.connect(self.address)

            def send(mark: int) -> None:
                array, last_send = ring.popleft()
                last_send.wait()
                array.fill(mark)
                ring.append((array, socket.send(array, copy=False, track=True)))

            yield send
