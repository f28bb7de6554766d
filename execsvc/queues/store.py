"""The order in which a queue keeps its items."""

from collections import deque
from operator import attrgetter
from typing import Generic

from execsvc.queues.events import EntryT
from execsvc.wire.limits import MAX_COUNT


class FifoStore(Generic[EntryT]):
    def __init__(self) -> None:
        self.entries: deque[EntryT] = deque()
        self.nbytes = 0
        self._next_sequence = 0

    def fill_from(self, offered: deque[EntryT], capacity: int, max_bytes: int) -> tuple[int, int]:
        """Move entries in for as long as they fit. Returns their count and their bytes."""
        entries, first = self.entries, self._next_sequence
        sequence, nbytes = first, self.nbytes
        for _ in range(min(len(offered), capacity - len(entries))):
            entry = offered[0]
            if nbytes + entry.nbytes > max_bytes:
                break
            nbytes += entry.nbytes
            entry.sequence = sequence
            sequence += 1
            entries.append(offered.popleft())
        added = nbytes - self.nbytes
        self._next_sequence, self.nbytes = sequence, nbytes
        return sequence - first, added

    def take(self, count: int, enough_bytes: int = MAX_COUNT) -> list[EntryT]:
        """Remove up to `count` entries, stopping after the one that reaches `enough_bytes`."""
        taken = []
        nbytes = 0
        for _ in range(min(count, len(self.entries))):
            entry = self.entries.popleft()
            taken.append(entry)
            nbytes += entry.nbytes
            if nbytes >= enough_bytes:
                break
        self.nbytes -= nbytes
        return taken

    def put_back(self, returned: list[EntryT]) -> None:
        """Return entries to their first places, whatever the limits say."""
        self.nbytes += sum(entry.nbytes for entry in returned)
        newest = max(entry.sequence for entry in returned)
        merged = list(returned)
        while self.entries and self.entries[0].sequence < newest:
            merged.append(self.entries.popleft())
        merged.sort(key=attrgetter("sequence"), reverse=True)
        self.entries.extendleft(merged)
