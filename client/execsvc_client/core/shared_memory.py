"""The client's view of the daemon's shared memory: slots to write, and pins on what it reads."""

import errno
import io
import mmap
import os
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from execsvc.wire.frames import ProtocolError
from execsvc.wire.inbox import Bytes
from execsvc.wire.limits import slot_size
from execsvc.wire.outbox import Outbox
from execsvc_client.core.party import Tracker

_MADV_POPULATE_WRITE = 23  # Linux 5.14; the mmap module has no name for it.
_IDLE_SLOT_SECONDS = 2.0


class Slot(NamedTuple):
    offset: int
    size: int
    cold: bool


class _Mapping(mmap.mmap):
    """Every array in shared memory keeps this alive, and with it these descriptors.

    The other end of each belongs to a process that will not reuse the memory before it closes.
    """

    witnesses: list["_Descriptor"]


class _Descriptor(io.FileIO):
    """Closes when it is collected, which here is the plan and deserves no warning."""

    __del__ = io.FileIO.close


class _Fork(NamedTuple):
    """Arrays that a child shares. They are kept pinned until it no longer holds the pipe."""

    pipe: _Descriptor
    arrays: list[Bytes]


class SharedMemory:
    def __init__(self, descriptor: int, size: int, witness: int) -> None:
        witnesses = [_Descriptor(witness, "w")]
        try:
            self._mapping = _Mapping(descriptor, size)
        except ValueError as error:  # It is smaller than the daemon said.
            raise OSError(errno.EINVAL, str(error)) from None
        self._mapping.witnesses = witnesses
        self._mapping.madvise(mmap.MADV_DONTDUMP)
        self.unreachable: deque[Tracker] = deque()
        self._pins: dict[int, Tracker] = {}
        self._slots: dict[int, dict[int, bool]] = {}
        self._granted_at: dict[int, float] = {}
        self._forks: list[_Fork] = []
        self._kept_for_good: list[Bytes] = []
        self._child_witness: _Descriptor | None = None

    def view(self, offset: int, nbytes: int) -> Bytes:
        return np.frombuffer(self._mapping, np.uint8, nbytes, offset)

    def pinned(self, offset: int, nbytes: int, pin: int) -> Bytes:
        """Return received bytes, which stay ours until they and all views of them are gone."""
        tracker = self._pins.get(pin)
        array: Bytes | None = None if tracker is None else tracker()
        if array is None:
            array = self.view(offset, nbytes)
            tracker = Tracker(array, self.unreachable.append)
            tracker.id = pin
            self._pins[pin] = tracker
        return array

    def unpin_unreachable(self, outbox: Outbox, most: int) -> None:
        gone = list(self.unreachable.copy())[:most]
        pins = [tracker.id for tracker in gone if self._pins.get(tracker.id) is tracker]
        outbox.add(("unpin", 0, pins))
        for pin in pins:
            del self._pins[pin]
        for _ in gone:
            self.unreachable.popleft()

    def accept_slots(self, size: int, warm: tuple[int, ...], cold: tuple[int, ...]) -> None:
        for offset in warm + cold:
            if type(offset) is not int or not 0 <= offset <= len(self._mapping) - size:
                raise ProtocolError("a slot lies outside the shared memory")
        self.add_slots(size, warm, cold)

    def add_slots(self, size: int, warm: Sequence[int], cold: Sequence[int]) -> None:
        self._granted_at[size] = time.monotonic()
        held = self._slots.get(size, {})
        self._slots[size] = dict.fromkeys(cold, True) | held | dict.fromkeys(warm, False)

    def return_slot(self, slot: Slot) -> None:
        offsets = (slot.offset,)
        self.add_slots(slot.size, () if slot.cold else offsets, offsets if slot.cold else ())

    def take_slot(self, nbytes: int) -> Slot | None:
        """Return the slot granted last, whose pages are the likeliest to be in cache."""
        size = slot_size(nbytes)
        if slots := self._slots.get(size):
            offset, cold = slots.popitem()
            return Slot(offset, size, cold)
        return None

    def take_idle_slots(self, now: float) -> list[int]:
        idle = [size for size, at in self._granted_at.items() if now - at > _IDLE_SLOT_SECONDS]
        for size in idle:
            del self._granted_at[size]
        return [offset for size in idle for offset in self._slots.pop(size, ())]

    def back_with_pages(self, offset: int, nbytes: int) -> bool:
        """Faster than faulting page by page, and a lack of memory is an answer, not SIGBUS."""
        try:
            self._mapping.madvise(_MADV_POPULATE_WRITE, offset, nbytes)
        except OSError as error:
            return error.errno == errno.EINVAL
        return True

    def before_fork(self) -> None:
        arrays = [array for tracker in self._pins.values() if (array := tracker()) is not None]
        if not arrays:
            return
        try:
            watched, witness = os.pipe()
        except OSError:
            self._kept_for_good += arrays  # With no pipe, the child's end cannot be seen.
            return
        os.set_blocking(watched, False)
        self._forks.append(_Fork(_Descriptor(watched), arrays))
        self._child_witness = _Descriptor(witness, "w")

    def after_fork(self, in_child: bool) -> None:
        witness, self._child_witness = self._child_witness, None
        if in_child:
            self._forks.clear()
            if witness is not None:
                self._mapping.witnesses.append(witness)

    def release_ended_forks(self) -> None:
        self._forks = [fork for fork in self._forks if fork.pipe.read(1) is None]
