"""A ProcessQueue's order and count: one log of records, whose newest pages all of its users map.

A record is a small pickle, or the ticket of a large item that the daemon already has. When the log
outgrows the ring, its oldest page moves to the daemon, and consumers load it when they reach it.

Each change takes effect with one store, so a killed process leaves the ring whole. No call comes
between that store and the checks before it, so Ctrl-C and signal handlers cannot either.
"""

import mmap
import os
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from execsvc.linux import memory_file
from execsvc_client.dropin.anchor import Descriptor
from execsvc_client.dropin.primitives import Bell, Mutex

MOST_PICKLE_BYTES = 2**17
UNBOUNDED = 2**30

# An end is a count of records, and then two positions, of which the count's parity picks one.
_HEAD, _TAIL = 0, 16  # On cache lines of their own.
_OLDEST_PAGE, _LOADED_PAGE, _LAST_TICKET = range(32, 35)
_PUT_LOCK, _GET_LOCK, _ITEM_BELL, _ROOM_BELL = range(384, 896, 128)

_PAGES = 6
_PAGE_BITS = 19
_PAGE_BYTES = 1 << _PAGE_BITS
_OFFSET_MASK = _PAGE_BYTES - 1
_HEADER_BYTES = 8  # The pickle's length, or minus the ticket.
_LAST_OFFSET = _PAGE_BYTES - _HEADER_BYTES - MOST_PICKLE_BYTES  # Any record fits from here.
_RING_START = 1024
_LOADED_START = _RING_START + _PAGES * _PAGE_BYTES
_FILE_BYTES = _LOADED_START + _PAGE_BYTES

# Elsewhere a consumer could see the tail before the record, unless it takes the producers' lock.
_STORES_STAY_IN_ORDER = os.uname().machine == "x86_64"


class Refusal(Enum):
    FULL = auto()
    """There is no place, or the lock is not to be had."""
    CRAMPED = auto()
    """Call `retire_page` first."""
    OVERTAKEN = auto()
    """A signal handler has drawn a later ticket, which makes this one void."""


class Away(NamedTuple):
    """The oldest item is in the daemon: under its ticket, or with ticket 0 as part of a page."""

    head: int
    page: int
    ticket: int


class Ring:
    def __init__(self, file: Descriptor, places: int) -> None:
        self.places = places
        self.bounded = places < UNBOUNDED
        self._file = file
        self._memory = memory = mmap.mmap(file.number, _FILE_BYTES)
        self._words = memoryview(memory).cast("q")
        self._usable_pages = _PAGES - 1
        self.put_lock = Mutex(memory, _PUT_LOCK)
        self.get_lock = Mutex(memory, _GET_LOCK if _STORES_STAY_IN_ORDER else _PUT_LOCK)
        self.item_bell = Bell(memory, _ITEM_BELL)
        self.room_bell = Bell(memory, _ROOM_BELL)

    @classmethod
    def create(cls, places: int) -> "Ring":
        ring = cls(Descriptor(memory_file("execsvc-ring", _FILE_BYTES)), places)
        ring._words[_LOADED_PAGE] = -1
        ring.put_lock.initialize()
        ring.get_lock.initialize()
        ring.item_bell.initialize(0)
        ring.room_bell.initialize(places if ring.bounded else 0)
        return ring

    def count(self) -> int:
        words = self._words
        while True:
            head, tail = words[_HEAD], words[_TAIL]
            if head == words[_HEAD]:
                return tail - head

    def draw_ticket(self) -> int:
        """Hold the producers' lock until it is offered. So tickets ascend along the log."""
        self._words[_LAST_TICKET] = ticket = self._words[_LAST_TICKET] + 1
        return ticket

    def offer(self, pickled: bytes, ticket: int = 0) -> Refusal | None:
        """Append a pickle, whose length is a multiple of 8, or a ticket. With neither, only ask."""
        words, length = self._words, len(pickled)
        try:
            if not self.put_lock.acquire() or (tail := words[_TAIL]) - words[_HEAD] >= self.places:
                return Refusal.FULL
            position = words[_TAIL + 1 + (tail & 1)]
            page = position >> _PAGE_BITS
            if page - words[_OLDEST_PAGE] >= self._usable_pages:
                return Refusal.CRAMPED
            if ticket and ticket != words[_LAST_TICKET]:
                return Refusal.OVERTAKEN
            if length or ticket:
                start = _RING_START + page % _PAGES * _PAGE_BYTES + (position & _OFFSET_MASK)
                words[start >> 3] = length or -ticket
                self._memory[start + _HEADER_BYTES : start + _HEADER_BYTES + length] = pickled
                after = position + _HEADER_BYTES + length
                if after - (page << _PAGE_BITS) > _LAST_OFFSET:
                    after = page + 1 << _PAGE_BITS
                words[_TAIL + 2 - (tail & 1)] = after
                words[_TAIL] = tail + 1
            return None
        finally:
            self.put_lock.release()

    def take(self) -> bytes | Away | None:
        words = self._words
        try:
            if not self.get_lock.acquire() or (head := words[_HEAD]) == words[_TAIL]:
                return None
            position = words[_HEAD + 1 + (head & 1)]
            page = position >> _PAGE_BITS
            loaded = page == words[_LOADED_PAGE]
            start = _LOADED_START if loaded else _RING_START + page % _PAGES * _PAGE_BYTES
            start += (position & _OFFSET_MASK) + _HEADER_BYTES
            length = words[(start >> 3) - 1]
            pickled = self._memory[start : start + length] if length > 0 else None
            # Only now, since a producer may have retired and reused the page as we read it.
            if not loaded and page < words[_OLDEST_PAGE]:
                return Away(head, page, 0)
            if pickled is None:
                return Away(head, page, -length)
            after = position + _HEADER_BYTES + length
            if after - (page << _PAGE_BITS) > _LAST_OFFSET:
                after = page + 1 << _PAGE_BITS
            words[_HEAD + 2 - (head & 1)] = after
            words[_HEAD] = head + 1
            return pickled
        finally:
            self.get_lock.release()

    def take_ticket(self, away: Away) -> bool:
        """Hold the consumers' lock. Returns False if a signal handler took it first."""
        words, (head, page, _) = self._words, away
        if words[_HEAD] != head:
            return False
        after = words[_HEAD + 1 + (head & 1)] + _HEADER_BYTES
        if after - (page << _PAGE_BITS) > _LAST_OFFSET:
            after = page + 1 << _PAGE_BITS
        words[_HEAD + 2 - (head & 1)] = after
        words[_HEAD] = head + 1
        return True

    def load_page(self, away: Away, contents: Any) -> bool:
        """Hold the consumers' lock. Returns False if a signal handler has moved on meanwhile."""
        if self._words[_HEAD] != away.head:
            return False
        self._memory[_LOADED_START:] = contents
        self._words[_LOADED_PAGE] = away.page
        return True

    def retire_page(self, keep: Callable[[int, bytes], None]) -> None:
        """Free the oldest page. If it may hold items, `keep` gets its number and contents first."""
        words = self._words
        try:
            if not self.put_lock.acquire():
                return
            page = words[_OLDEST_PAGE]
            if (words[_TAIL + 1 + (words[_TAIL] & 1)] >> _PAGE_BITS) - page < self._usable_pages:
                return
            # The spare page is for signal handlers, or each would start on this same work.
            self._usable_pages = _PAGES
            # Without the consumers' lock, either position could be the head's.
            if words[_HEAD + 1] >> _PAGE_BITS <= page or words[_HEAD + 2] >> _PAGE_BITS <= page:
                start = _RING_START + page % _PAGES * _PAGE_BYTES
                keep(page, self._memory[start : start + _PAGE_BYTES])
            if words[_OLDEST_PAGE] == page:
                words[_OLDEST_PAGE] = page + 1
        finally:
            self._usable_pages = _PAGES - 1
            self.put_lock.release()

    def oldest_page(self) -> int:
        return self._words[_OLDEST_PAGE]

    def __reduce__(self) -> tuple[Any, ...]:
        return (Ring, (self._file, self.places))
