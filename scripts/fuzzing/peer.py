"""One end of a native connection, which sends whatever it is told to."""

import contextlib
import socket
from typing import Any

import numpy as np

from execsvc.wire.frames import Message
from execsvc.wire.inbox import Inbox
from execsvc.wire.limits import MAX_CHUNK_BYTES
from scripts.fuzzing.samples import frame


class Peer:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self._inbox = Inbox(lambda nbytes: np.empty(nbytes, np.uint8))

    def send(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # The next read tells why.
            self.socket.sendall(data)

    def receive(self) -> Message:
        """Raises EOFError at the end."""
        while not self._inbox.messages:
            try:
                self._inbox.receive(self.socket)
            except ConnectionError:
                raise EOFError from None
        return self._inbox.messages.popleft()


def framed(message: Any) -> bytes:
    """A chunk brings its raw bytes, so that it does not swallow the frames after it."""
    match message:
        case ["chunk", _, int(nbytes), *_] if 0 < nbytes <= MAX_CHUNK_BYTES:
            return frame(message) + bytes(nbytes)
    return frame(message)
