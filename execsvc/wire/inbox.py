"""Turns received bytes into messages and finished transfers.

Ctrl-C can strike at any call or loop turn, but never between plain assignments. So each step here
first computes and then commits with no call in between, and an interrupted step can be run again.
"""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from execsvc.errors import Error, InvalidArgumentError
from execsvc.wire.frames import LENGTH, Message, ProtocolError, oversized_frame, unpack_message
from execsvc.wire.limits import (
    MAX_CHUNK_BYTES,
    MAX_FRAME_BYTES,
    MAX_HANDSHAKE_FRAME_BYTES,
    MAX_OPEN_TRANSFERS,
)
from execsvc.wire.runs import join_frames
from execsvc.wire.transport import Transport

Bytes = np.ndarray[Any, np.dtype[np.uint8]]

# Just under malloc's mmap threshold, past which every read would cost extra system calls.
_READ_BYTES = 120 * 2**10
# Between chunks, read little more than the next header, so that raw bytes land in place.
_HEADER_READ_BYTES = 4096

_TRANSFER_MESSAGES = frozenset({"transfer", "chunk", "abandon"})
_unpack_length = LENGTH.unpack_from


class _Incoming:
    """A transfer's buffer, or the reason why its bytes are being thrown away."""

    __slots__ = ("filled", "nbytes", "outcome")

    def __init__(self, nbytes: int, outcome: Bytes | Error) -> None:
        self.nbytes = nbytes
        self.outcome = outcome
        self.filled = 0


class Inbox:
    def __init__(
        self, allocate: Callable[[int], Bytes], joins: str | None = None, most: int = sys.maxsize
    ) -> None:
        """Messages named `joins` that differ only in their last field, a bin, arrive as one.

        That field may then be a list, which msgpack itself never gives us.
        """
        self._joins = joins
        self._most = most
        self.paused = False
        """The messages must be handled first, so the bytes behind them await another `parse`."""
        self.messages: deque[Message] = deque()
        self._max_frame_bytes = MAX_FRAME_BYTES
        self._read_bytes = _READ_BYTES
        self._special = _TRANSFER_MESSAGES | {joins}
        self.allocate = allocate
        self._reads: list[Any] = []
        self._data = b""
        self._start = 0
        self._transfers: dict[int, _Incoming] = {}
        self._filling: _Incoming | None = None
        self._chunk_left = 0

    @property
    def mid_frame(self) -> bool:
        return self._start < len(self._data) or self._chunk_left > 0

    def set_trust(self, trusted: bool, max_frame_bytes: int = MAX_FRAME_BYTES) -> None:
        """A peer that has yet to shake hands gets only small reads and frames, and no transfers."""
        self._max_frame_bytes = max_frame_bytes if trusted else MAX_HANDSHAKE_FRAME_BYTES
        self._read_bytes = _READ_BYTES if trusted else MAX_HANDSHAKE_FRAME_BYTES
        self._special = _TRANSFER_MESSAGES | {self._joins} if trusted else frozenset()

    def receive(self, transport: Transport) -> None:
        """Read once. Raises `BlockingIOError` if nothing is there, and `EOFError` at the end."""
        if self._reads or (self._chunk_left and self._start < len(self._data)):
            self.parse()
        filling = self._filling
        # `extend(map(...))` stores the result before Ctrl-C gets its next chance.
        if filling is None:
            self._reads.extend(map(transport.recv, (self._read_bytes,)))
        elif self._chunk_left and not isinstance(filling.outcome, Error):
            room = filling.outcome.data[filling.filled : filling.filled + self._chunk_left]
            self._reads.extend(map(transport.recv_into, (room,)))
        else:
            limit = min(_READ_BYTES, self._chunk_left + _HEADER_READ_BYTES)
            self._reads.extend(map(transport.recv, (limit,)))
        self.parse()

    def feed(self, data: bytes) -> None:
        self._reads.append(data)
        self.parse()

    def parse(self) -> None:
        self.paused = False
        if reads := self._reads:
            if not reads[0]:
                raise EOFError
            if type(reads[0]) is int:
                self._advance_chunk(reads[0], self._start)
            else:
                self._data = self._data[self._start :] + reads[0]
                self._start = 0
                del reads[0]
        data, messages = self._data, self.messages
        end = len(data)
        while (start := self._start) < end:
            if self._chunk_left:
                self._copy_raw(data, start)
                continue
            if (first := start + 4) > end:
                return
            if (length := _unpack_length(data, start)[0]) > self._max_frame_bytes:
                raise oversized_frame(length, self._max_frame_bytes)
            if (stop := first + length) > end:
                return
            message = unpack_message(data[first:stop])
            if message[0] in self._special:
                if message[0] == "transfer" and any(each[0] == "free" for each in messages):
                    self.paused = True  # It may need the memory that they give back.
                    return
                if message[0] != self._joins:
                    self._steer_transfer(message, stop)
                    continue
                if len(message) == 4 and type(message[3]) is bytes and stop < end:
                    message, stop = join_frames(message, data, start, stop)
            messages += (message,)
            self._start = stop
            if stop == end:
                break
            if len(messages) >= self._most:
                self.paused = True
                return
        self._data, self._start = b"", 0

    def transferred(self, transfer: int) -> Bytes:
        """Return a finished transfer's bytes. They are kept until `forget`."""
        incoming = self._transfers.get(transfer)
        if incoming is None:
            raise InvalidArgumentError(f"transfer {transfer} was never begun, or is already used")
        if isinstance(incoming.outcome, Error):
            raise incoming.outcome
        if incoming.filled != incoming.nbytes:
            raise InvalidArgumentError(
                f"transfer {transfer} is truncated: {incoming.filled} of {incoming.nbytes} bytes"
            )
        return incoming.outcome

    def length_of(self, transfer: int) -> int:
        incoming = self._transfers.get(transfer)
        return 0 if incoming is None else incoming.nbytes

    def forget(self, transfer: int) -> None:
        self._transfers.pop(transfer, None)

    def clear(self) -> None:
        self.messages.clear()
        self._transfers.clear()
        self.paused = False
        self._filling, self._chunk_left, self._data, self._start = None, 0, b"", 0

    def _copy_raw(self, data: bytes, start: int) -> None:
        filling = self._filling
        assert filling is not None
        count = min(self._chunk_left, len(data) - start)
        if not isinstance(filling.outcome, Error):
            raw = memoryview(data)[start : start + count]
            filling.outcome.data[filling.filled : filling.filled + count] = raw
        self._advance_chunk(count, start + count)

    def _advance_chunk(self, count: int, start: int) -> None:
        filling = self._filling
        assert filling is not None
        filling.filled += count
        self._chunk_left -= count
        self._start = start
        del self._reads[:]
        if filling.filled == filling.nbytes:
            self._filling = None

    def _steer_transfer(self, message: Message, stop: int) -> None:
        name, transfer = message[:2]
        if name == "abandon":
            self.forget(transfer)
            self._filling = None
        elif len(message) < 3 or type(message[2]) is not int or message[2] <= 0:
            raise ProtocolError(f"malformed {name!r} message: nbytes must be a positive integer")
        elif name == "transfer":
            self._begin(transfer, message[2])
        else:
            self._filling = self._check_chunk(transfer, message[2])
            self._chunk_left = message[2]
        self._start = stop

    def _begin(self, transfer: int, nbytes: int) -> None:
        if len(self._transfers) >= MAX_OPEN_TRANSFERS:
            raise ProtocolError(f"more than {MAX_OPEN_TRANSFERS} transfers are open at once")
        try:
            self._transfers[transfer] = _Incoming(nbytes, self.allocate(nbytes))
        except Error as refusal:
            self._transfers[transfer] = _Incoming(nbytes, refusal.copy())

    def _check_chunk(self, transfer: int, nbytes: int) -> _Incoming:
        incoming = self._transfers.get(transfer)
        if incoming is None:
            raise ProtocolError(f"a chunk names transfer {transfer}, which is not open")
        limit = min(MAX_CHUNK_BYTES, incoming.nbytes - incoming.filled)
        if nbytes > limit:
            raise ProtocolError(f"a chunk of {nbytes} bytes is over the limit of {limit}")
        return incoming
