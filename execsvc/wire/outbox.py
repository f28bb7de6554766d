"""Orders what a connection sends: frames first, and transfers in chunks between them.

Like the inbox, each step commits with no call in between, so Ctrl-C never tears a frame.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from execsvc.wire.frames import Message, pack_frame
from execsvc.wire.limits import INLINE_BYTES, MAX_CHUNK_BYTES, MAX_FRAME_BYTES
from execsvc.wire.transport import Transport

# A fast reader would otherwise keep one flush going for a whole tensor.
_CHUNKS_PER_FLUSH = 2
# These take turns. The rest wait unannounced, and so take none of the peer's memory.
_TRANSFERS_AT_ONCE = 16


class Transfer:
    """A body on its way out. Its buffers must not change until it is `done` or abandoned."""

    __slots__ = ("begun", "chunks", "done", "id", "nbytes", "on_done")

    def __init__(self, id: int, buffers: Iterable[memoryview], on_done: Callable[[], None]) -> None:
        self.id = id
        self.chunks = deque(_chunks(buffers))
        self.nbytes = sum(map(len, self.chunks))
        self.on_done = on_done
        self.begun = self.done = False


def _chunks(buffers: Iterable[memoryview]) -> Iterator[memoryview]:
    """Cut large buffers and join small ones, so that each system call is worth making."""
    joined = bytearray()
    for buffer in buffers:
        small = len(buffer) < INLINE_BYTES
        if joined and (not small or len(joined) + len(buffer) > MAX_CHUNK_BYTES):
            yield memoryview(joined)
            joined = bytearray()
        if small:
            joined += buffer
        else:
            for start in range(0, len(buffer), MAX_CHUNK_BYTES):
                yield buffer[start : start + MAX_CHUNK_BYTES]
    if joined:
        yield memoryview(joined)


class Outbox:
    def __init__(self, send_flags: int = 0, more_flag: int = 0) -> None:
        """With `more_flag`, a chunk's header waits for its bytes, and wakes nobody on its own."""
        self.frames = bytearray()
        """Whole frames that wait to be sent. Appending to it commits a message."""
        self.frame_bytes_sent = 0
        self.frame_limit = MAX_FRAME_BYTES
        """The largest frame that the peer takes."""
        self.transfers: deque[Transfer] = deque()
        self._flags = (send_flags,)
        self._header_flags = (send_flags | more_flag,)
        self._counts: list[int] = []
        self._chunk: list[memoryview] = []
        self._finishing: Transfer | None = None

    @property
    def busy(self) -> bool:
        return bool(self.frames or self.transfers or self._chunk or self._finishing)

    def add(self, message: Message) -> None:
        self.frames += pack_frame(message)

    def begin(self, transfer: Transfer) -> None:
        self.transfers.append(transfer)

    def abandon(self, transfer: Transfer) -> None:
        """Stop sending, and have the peer drop what it got."""
        if transfer in self.transfers:
            self.transfers.remove(transfer)
        if self._finishing is transfer:
            self._finishing = None
        self.add(("abandon", transfer.id))

    def flush(self, transport: Transport) -> bool:
        """Send what the transport takes now. Returns whether nothing is left."""
        counts, frames = self._counts, self.frames
        if counts or self._chunk or self._finishing or self.transfers:
            return self._flush_with_chunks(transport)
        if frames:
            try:
                # `extend(map(...))` stores the count before Ctrl-C gets its next chance.
                counts.extend(map(transport.send, (frames,), self._flags))
            except BlockingIOError:
                return False
            del frames[: counts[0]]
            self.frame_bytes_sent += counts[0]
            del counts[0]
        return not frames

    def _flush_with_chunks(self, transport: Transport) -> bool:
        if self._counts:
            self._commit_send()
        try:
            for _ in range(_CHUNKS_PER_FLUSH + 1):
                if self._chunk or self._finishing:
                    self._finish_chunk(transport)
                while self.frames:
                    self._counts.extend(map(transport.send, (self.frames,), self._flags))
                    self._commit_send()
                if not self.transfers:
                    return True
                self._next_chunk()
        except BlockingIOError:
            pass
        return False

    def clear(self) -> None:
        self.frames = bytearray()
        self.transfers.clear()
        self._counts, self._chunk, self._finishing = [], [], None

    def _finish_chunk(self, transport: Transport) -> None:
        while self._chunk:
            flags = self._header_flags if len(self._chunk) > 1 else self._flags
            self._counts.extend(map(transport.send, (self._chunk[0],), flags))
            self._commit_send()
        if (transfer := self._finishing) is not None:
            transfer.done = True
            transfer.on_done()
            self._finishing = None

    def _commit_send(self) -> None:
        count = self._counts[0]
        if not self._chunk:
            del self.frames[:count]
            self.frame_bytes_sent += count
        elif rest := self._chunk[0][count:]:
            self._chunk[0] = rest
        else:
            del self._chunk[0]
        del self._counts[0]

    def _next_chunk(self) -> None:
        transfer = self.transfers[0]
        raw = transfer.chunks[0]
        header = pack_frame(("chunk", transfer.id, len(raw)))
        if not transfer.begun:
            header = pack_frame(("transfer", transfer.id, transfer.nbytes)) + header
        self._chunk = [memoryview(header), raw]
        transfer.begun = True
        del transfer.chunks[0]
        del self.transfers[0]
        if transfer.chunks:
            self.transfers.insert(_TRANSFERS_AT_ONCE - 1, transfer)
        else:
            self._finishing = transfer
