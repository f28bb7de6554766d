"""Sends frames that come in quick succession through shared memory, with no system call each.

The daemon reads a burst when the next frame arrives on the socket, and every millisecond meanwhile.
So a burst is used only while frames follow each other closely, where that delay buys throughput.
"""

import os
from time import monotonic
from typing import TYPE_CHECKING

from execsvc.wire.frames import pack_frame
from execsvc.wire.limits import BURST_HEADER_BYTES

if TYPE_CHECKING:
    from execsvc_client.core.link import Link

# The daemon must see a frame before the length that covers it. Python has no memory fence, and
# only x86 keeps stores in order without one.
_STORES_STAY_IN_ORDER = os.uname().machine == "x86_64"

_SLOT_BYTES = 2**19
_CLOSE_SECONDS = 50e-6
_CLOSE_FRAMES_TO_BEGIN = 16
_ASK_SECONDS = 0.001
_NO_MEMORY = memoryview(b"")


class Bursts:
    """Hold the link's lock to use it."""

    def __init__(self, link: "Link") -> None:
        self.open = False
        self._length = self._frames = _NO_MEMORY
        self._written = 0
        self._link = link
        self._socket_mark = 0
        self._latest = 0.0
        self._close_frames = 0
        self._asked = 0.0

    def append(self, frames: bytes | bytearray) -> bool:
        """Add them to the open burst, if it goes on and they come next. Returns whether.

        Ctrl-C cannot strike as it returns, so the caller's next assignments are part of the step.
        """
        link, now, start = self._link, monotonic(), self._written
        stop, outbox = start + len(frames), link.outbox
        if (
            stop <= len(self._frames)
            and now - self._latest < _CLOSE_SECONDS
            and outbox.frame_bytes_sent == self._socket_mark
            and (not outbox.frames or frames is outbox.frames)
            and not link.stuck
        ):
            self._frames[start:stop] = frames
            self._length[0] = self._written = stop
            self._latest = now
            self._close_frames += 1
            return True
        return False

    def flush(self) -> None:
        """Like the link's, for frames that name no transfer and that nobody waits on at once."""
        link = self._link
        if self.open and self.append(link.outbox.frames):
            del link.outbox.frames[:]
            return
        now = monotonic()
        if now - self._latest < _CLOSE_SECONDS:
            self._close_frames += 1
        else:
            # After a long run, one gap is likely a wait for the window or the scheduler's doing.
            long_run = self._close_frames > 2 * _CLOSE_FRAMES_TO_BEGIN
            self._close_frames = _CLOSE_FRAMES_TO_BEGIN if long_run else 0
        self.forget()
        if self._close_frames > _CLOSE_FRAMES_TO_BEGIN:
            self._begin(now)
        link.flush()
        self._latest = monotonic() if self.open else now

    def end(self) -> None:
        """Have the daemon read the burst now, and stop polling it. Any frame will do."""
        self._link.outbox.add(("free", 0, ()))
        self.forget()

    def forget(self) -> None:
        """Only when a frame is about to go on the socket, or the link has ended."""
        self.open, self._frames, self._length = False, _NO_MEMORY, _NO_MEMORY

    def _begin(self, now: float) -> None:
        link, shared = self._link, self._link.shared
        self._close_frames = 0
        if shared is None or not _STORES_STAY_IN_ORDER:
            return
        if (slot := shared.take_slot(_SLOT_BYTES)) is None:
            if now - self._asked > _ASK_SECONDS:
                self._asked = now
                link.outbox.add(("slot.request", 0, None, None, _SLOT_BYTES))
            link.catch_up()
            return
        try:
            if slot.cold and not shared.back_with_pages(slot.offset, slot.size):
                return
            memory = shared.view(slot.offset, slot.size).data
            length = memory[:BURST_HEADER_BYTES].cast("Q")
            length[0] = 0
            frame = pack_frame(("burst", 0, slot.offset))
            self._socket_mark = link.outbox.frame_bytes_sent + len(link.outbox.frames) + len(frame)
            link.outbox.frames += frame
            self.open, self._length, self._frames = True, length, memory[BURST_HEADER_BYTES:]
            self._written = 0
            self._close_frames = _CLOSE_FRAMES_TO_BEGIN
        finally:
            if not self.open:
                shared.return_slot(slot)
