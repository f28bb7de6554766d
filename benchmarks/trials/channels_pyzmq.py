"""pyzmq at its fastest: PUSH to PULL over ipc."""

import tempfile
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import msgpack
import numpy as np
import zmq

from benchmarks.trials.channel import Receive, Send
from benchmarks.trials.payloads import Array, Payload


class PushPull:
    """Sends arrays that were filled beforehand, as raw bytes with no header and no copy."""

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


class OneFrame(PushPull):
    """Each item carries its dtype and shape, in one frame with a copy of its bytes."""

    @contextmanager
    def sending(self) -> Iterator[Send]:
        arrays = self.payload.arrays_by_mark()
        pack = msgpack.Packer().pack
        with self.socket(zmq.PUSH) as socket:
            socket.connect(self.address)

            def send(mark: int) -> None:
                array = arrays[mark]
                socket.send(pack((array.dtype.str, array.shape, array.tobytes())))

            yield send

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        with self.socket(zmq.PULL) as socket:
            socket.bind(self.address)

            def receive() -> Array:
                dtype, shape, data = msgpack.unpackb(socket.recv())
                return np.ndarray(shape, dtype, data)

            yield receive


class TwoFrames(PushPull):
    """The dtype and shape go in a frame before the bytes, as is usual with pyzmq."""

    @contextmanager
    def sending(self) -> Iterator[Send]:
        arrays = self.payload.arrays_by_mark()
        pack = msgpack.Packer().pack
        with self.socket(zmq.PUSH) as socket:
            socket.connect(self.address)

            def send(mark: int) -> None:
                array = arrays[mark]
                socket.send(pack((array.dtype.str, array.shape)), zmq.SNDMORE)
                socket.send(array)

            yield send

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        with self.socket(zmq.PULL) as socket:
            socket.bind(self.address)

            def receive() -> Array:
                dtype, shape = msgpack.unpackb(socket.recv())
                return np.ndarray(shape, dtype, socket.recv())

            yield receive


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
