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

    CAPACITIES_AT_EACH_END = 1

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self.address = f"ipc://{tempfile.gettempdir()}/{uuid.uuid4().hex}"

    @contextmanager
    def sending(self) -> Iterator[Send]:
        with self._socket(zmq.PUSH) as socket:
            socket.connect(self.address)
            yield self.sender(socket)

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        with self._socket(zmq.PULL) as socket:
            socket.bind(self.address)
            yield self.receiver(socket)

    def sender(self, socket: zmq.Socket) -> Send:
        arrays = self.payload.arrays_by_mark()
        return lambda mark: socket.send(arrays[mark], copy=False)

    def receiver(self, socket: zmq.Socket) -> Receive:
        dtype = np.dtype(self.payload.dtype)
        return lambda: np.frombuffer(socket.recv(copy=False), dtype)

    @contextmanager
    def _socket(self, kind: int) -> Iterator[zmq.Socket]:
        with zmq.Context() as context, context.socket(kind) as socket:
            socket.hwm = self.CAPACITIES_AT_EACH_END * self.payload.capacity
            # Otherwise a sender that fails would wait for ever to flush.
            socket.linger = 0
            yield socket


class OneFrame(PushPull):
    """Each item carries its dtype and shape, in one frame with a copy of its bytes."""

    def sender(self, socket: zmq.Socket) -> Send:
        arrays = self.payload.arrays_by_mark()
        pack = msgpack.Packer().pack

        def send(mark: int) -> None:
            array = arrays[mark]
            socket.send(pack((array.dtype.str, array.shape, array.tobytes())))

        return send

    def receiver(self, socket: zmq.Socket) -> Receive:
        def receive() -> Array:
            dtype, shape, data = msgpack.unpackb(socket.recv())
            return np.ndarray(shape, dtype, data)

        return receive


class OneFrameFarAhead(OneFrame):
    """Each end holds as many items as execsvc's widest window."""

    CAPACITIES_AT_EACH_END = 4


class TwoFrames(PushPull):
    """The dtype and shape go in a frame before the bytes, as is usual with pyzmq."""

    def sender(self, socket: zmq.Socket) -> Send:
        arrays = self.payload.arrays_by_mark()
        pack = msgpack.Packer().pack

        def send(mark: int) -> None:
            array = arrays[mark]
            socket.send(pack((array.dtype.str, array.shape)), zmq.SNDMORE)
            socket.send(array)

        return send

    def receiver(self, socket: zmq.Socket) -> Receive:
        def receive() -> Array:
            dtype, shape = msgpack.unpackb(socket.recv())
            return np.ndarray(shape, dtype, socket.recv())

        return receive


class PushPullFilled(PushPull):
    """Fills each item in a small ring of arrays, which spares allocation and stays in cache."""

    RING_LENGTH = 3

    def sender(self, socket: zmq.Socket) -> Send:
        ring = deque(
            (self.payload.filled(0), zmq.MessageTracker()) for _ in range(self.RING_LENGTH)
        )

        def send(mark: int) -> None:
            array, last_send = ring.popleft()
            last_send.wait()
            array.fill(mark)
            ring.append((array, socket.send(array, copy=False, track=True)))

        return send
