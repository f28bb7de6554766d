"""Frames that a busy client appends to a slot, which costs it no system call.

They belong between the `burst` message and the next frame on the socket.
"""

from collections import deque
from operator import itemgetter

from execsvc.wire.frames import Message, ProtocolError
from execsvc.wire.inbox import Bytes, Inbox
from execsvc.wire.limits import BURST_HEADER_BYTES

MESSAGES_AT_ONCE = 64
"""Decoding a whole read or burst of tiny messages would keep other clients waiting for 25 ms."""
_NAME_OF = itemgetter(0)


class Burst:
    def __init__(self, offset: int, memory: memoryview) -> None:
        self.offset = offset
        self._length = memory[:BURST_HEADER_BYTES].cast("Q")
        self._frames = memory[BURST_HEADER_BYTES:]
        self._read = 0
        self._inbox = Inbox(_no_transfers, joins="put", most=MESSAGES_AT_ONCE)
        self._ended = False

    @property
    def has_more(self) -> bool:
        return self._inbox.paused

    def read(self, last: bool) -> deque[Message]:
        """Copy what was added since the last time, and return its first messages."""
        length = self._length[0]
        if not self._read <= length <= len(self._frames):
            raise ProtocolError(f"a burst's length of {length} has shrunk, or is past its slot")
        if length > self._read:
            self._inbox.feed(bytes(self._frames[self._read : length]))
            self._read = length
        self._ended = last
        return self._take()

    def more(self) -> deque[Message]:
        self._inbox.parse()
        return self._take()

    def _take(self) -> deque[Message]:
        inbox = self._inbox
        if self._ended and inbox.mid_frame and not inbox.paused:
            raise ProtocolError("truncated frame: a burst ended inside it")
        messages, inbox.messages = inbox.messages, deque()
        if "burst" in map(_NAME_OF, messages):
            raise ProtocolError("a burst cannot hold another")
        return messages


def _no_transfers(_nbytes: int) -> Bytes:
    raise ProtocolError("a burst cannot hold a transfer")
