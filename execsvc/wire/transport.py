"""What the inbox and outbox need from a byte stream."""

from typing import Protocol


class Transport(Protocol):
    """A non-blocking socket, or anything that acts like one: waiting is `BlockingIOError`."""

    def recv(self, limit: int, /) -> bytes: ...

    def recv_into(self, target: memoryview, /) -> int: ...

    def send(self, data: bytearray | memoryview, flags: int, /) -> int: ...
