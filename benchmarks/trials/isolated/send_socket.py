"""The limit for TCP: raw bytes on a blocking socket, read into one buffer that stays in cache."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.trials.channel import Receive, Send
from benchmarks.trials.measuring import Effort, Figures, WrongResult
from benchmarks.trials.payloads import PAYLOADS, Array, Payload
from benchmarks.trials.queues import item_rate


def throughput(effort: Effort, size: str) -> Figures:
    payload = PAYLOADS[size]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return item_rate(effort, BareSocket(payload, listener), payload)


class BareSocket:
    def __init__(self, payload: Payload, listener: socket.socket) -> None:
        self.payload, self.listener = payload, listener

    @contextmanager
    def sending(self) -> Iterator[Send]:
        arrays = self.payload.arrays_by_mark()
        with socket.create_connection(self.listener.getsockname()) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            yield lambda mark: connection.sendall(arrays[mark])

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        array = self.payload.filled(0)
        buffer = array.data.cast("B")
        with self.listener.accept()[0] as connection:

            def receive() -> Array:
                filled = 0
                while filled < len(buffer):
                    if not (count := connection.recv_into(buffer[filled:])):
                        raise WrongResult("the sender left in the middle of an item")
                    filled += count
                return array

            yield receive
