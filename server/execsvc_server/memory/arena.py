"""Shared memory: one sparse, size-sealed memfd, cut into slots.

Pages exist only where a slot was written, so one large slab costs nothing, and each client maps it
once, at the handshake, however many items it goes on to hold.
"""

import ctypes
import logging
import mmap
import os
import time
from collections import deque

import numpy as np

from execsvc.linux import has_memory_files, memory_file
from execsvc.wire.limits import PAGE_BYTES, slot_size
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.memory.extents import FreeExtents

logger = logging.getLogger("execsvc")

Extent = tuple[int, int]


class Slot:
    """A range of the arena. It is reused once nothing refers to this object."""

    __slots__ = ("_released", "charge", "cold", "layout_charge", "offset", "shown", "size")

    def __init__(self, released: deque[Extent], offset: int, size: int, cold: bool) -> None:
        self._released = released
        self.offset = offset
        self.size = size
        self.cold = cold
        self.charge: Charge | None = None
        self.layout_charge: Charge | None = None
        self.shown = False
        """Somebody has had it read-only, and may still be looking. So nobody may write to it."""

    def __del__(self) -> None:
        # Any thread can get here, so only append.
        self._released.append((self.offset, self.size))


class Arena:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        # Twice the limit, so that gaps between slots seldom leave a large one with no place.
        self.size = 2 * slot_size(limit)
        self.descriptor = memory_file("execsvc", self.size)
        try:
            mapping = mmap.mmap(self.descriptor, self.size)
        except BaseException:
            os.close(self.descriptor)
            raise
        mapping.madvise(mmap.MADV_DONTDUMP)
        self.view = memoryview(mapping)
        self._address = np.frombuffer(mapping, np.uint8, 1).ctypes.data
        self._madvise = ctypes.CDLL(None).madvise
        self._madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
        self._free = FreeExtents(self.size)
        self._released: deque[Extent] = deque()
        self._warm: dict[int, deque[tuple[int, float]]] = {}
        self._warm_bytes = 0
        self._committed = 0

    @classmethod
    def open(cls, limit: int) -> "Arena | None":
        if limit < PAGE_BYTES or not has_memory_files():
            return None
        try:
            return cls(limit)
        except (OSError, OverflowError) as error:
            logger.warning("no shared memory (%s): sockets will carry all bytes", error)
            return None

    @property
    def has_warm_slots(self) -> bool:
        return bool(self._warm_bytes or self._released)

    def allocate(self, nbytes: int) -> Slot | None:
        """Return the slot of that size that was used last, as its pages may still be in cache."""
        size = slot_size(nbytes)
        if self._released:
            self._collect_released()
        if warm := self._warm.get(size):
            self._warm_bytes -= size
            return Slot(self._released, warm.pop()[0], size, cold=False)
        if self._committed - self._warm_bytes + size > self.limit:
            return None
        while self._committed + size > self.limit:
            self._evict_one()
        offset = self._free.take(size)
        if offset is None:
            return None
        self._committed += size
        return Slot(self._released, offset, size, cold=True)

    def take_idle(self, seconds: float) -> list[Extent]:
        """Remove slots unused for that long. Pass them to `drop_pages`, then to `recycle`."""
        self._collect_released()
        cutoff = time.monotonic() - seconds
        idle = []
        for size, warm in self._warm.items():
            while warm and warm[0][1] <= cutoff:
                idle.append((warm.popleft()[0], size))
                self._warm_bytes -= size
        return idle

    def drop_pages(self, extents: list[Extent]) -> None:
        # Through ctypes, which releases the GIL where `mmap.madvise` holds it.
        for offset, size in extents:
            self._madvise(self._address + offset, size, mmap.MADV_REMOVE)

    def recycle(self, extents: list[Extent]) -> None:
        for offset, size in extents:
            self._free.give(offset, size)
            self._committed -= size

    def stats(self) -> dict[str, int]:
        self._collect_released()
        return {
            "used": self._committed - self._warm_bytes,
            "resident": os.fstat(self.descriptor).st_blocks * 512,
            "limit": self.limit,
        }

    def _collect_released(self) -> None:
        now = time.monotonic()
        while self._released:
            offset, size = self._released.popleft()
            self._warm.setdefault(size, deque()).append((offset, now))
            self._warm_bytes += size

    def _evict_one(self) -> None:
        _, size = min((warm[0][1], size) for size, warm in self._warm.items() if warm)
        extents = [(self._warm[size].popleft()[0], size)]
        self._warm_bytes -= size
        self.drop_pages(extents)
        self.recycle(extents)


class Allotment:
    """The arena as one client may use it."""

    def __init__(self, arena: Arena, share: Budget) -> None:
        self.view = arena.view
        self._arena = arena
        self._share = share

    def allocate(self, nbytes: int) -> Slot | None:
        size = slot_size(nbytes)
        if not self._share.has_room(size) or (slot := self._arena.allocate(nbytes)) is None:
            return None
        slot.charge = Charge(self._share, size, "a slot")
        return slot


Slots = Arena | Allotment
