"""The orders in which a queue keeps its items."""

import heapq
import itertools
from collections import deque
from collections.abc import Sequence
from operator import attrgetter
from typing import Generic, Protocol

from execsvc.queues.entries import EntryT, Key, key_of, take_first, weight
from execsvc.wire.limits import MAX_COUNT

_LEAST_WORTH_COMPACTING = 64


class Store(Protocol[EntryT]):
    """`first`, `oldest` and `take_oldest` need a store that is not empty."""

    count: int
    nbytes: int

    def add(self, entries: Sequence[EntryT], nbytes: int) -> None:
        """Take entries that are newer than all others, and whose weight is `nbytes`."""

    def put_back(self, entries: Sequence[EntryT]) -> None:
        """Return entries to their first places."""

    def first(self) -> EntryT: ...

    def take(self, count: int, enough_bytes: int = MAX_COUNT) -> list[EntryT]:
        """Remove up to `count` entries, stopping after the one that reaches `enough_bytes`."""

    def peek(self, count: int) -> list[EntryT]: ...

    def oldest(self) -> EntryT: ...

    def take_oldest(self) -> EntryT: ...


class FifoStore(Generic[EntryT]):
    def __init__(self) -> None:
        self.count = self.nbytes = 0
        self._entries: deque[EntryT] = deque()

    def add(self, entries: Sequence[EntryT], nbytes: int) -> None:
        self._entries += entries
        self.count += len(entries)
        self.nbytes += nbytes

    def put_back(self, entries: Sequence[EntryT]) -> None:
        self.count += len(entries)
        self.nbytes += weight(entries)
        newest = max(entry.sequence for entry in entries)
        merged = list(entries)
        while self._entries and self._entries[0].sequence < newest:
            merged.append(self._entries.popleft())
        merged.sort(key=attrgetter("sequence"), reverse=True)
        self._entries.extendleft(merged)

    def first(self) -> EntryT:
        return self._entries[0]

    def take(self, count: int, enough_bytes: int = MAX_COUNT) -> list[EntryT]:
        if count == 1 and self.count:
            entry = self._entries.popleft()
            self.count -= 1
            self.nbytes -= entry.nbytes
            return [entry]
        count, take = min(count, self.count), self._entries.popleft
        if self.nbytes < enough_bytes:
            taken = take_first(self._entries, count)
            nbytes = weight(taken) if self._entries else self.nbytes
        else:
            taken, nbytes = [], 0
            for _ in range(count):
                taken.append(take())
                nbytes += taken[-1].nbytes
                if nbytes >= enough_bytes:
                    break
        self.count -= len(taken)
        self.nbytes -= nbytes
        return taken

    def peek(self, count: int) -> list[EntryT]:
        return list(itertools.islice(self._entries, count))

    oldest = first

    def take_oldest(self) -> EntryT:
        return self.take(1)[0]


class RankedStore(Generic[EntryT]):
    """Lowest rank first, and the older of two equals.

    An entry that leaves by one heap is left behind in the other, and passed over when it surfaces.
    """

    def __init__(self, knows_oldest: bool) -> None:
        self.count = self.nbytes = 0
        self._entries: dict[int, EntryT] = {}
        self._by_rank: list[Key] = []
        self._by_age: list[int] | None = [] if knows_oldest else None

    def add(self, entries: Sequence[EntryT], nbytes: int) -> None:
        for entry in entries:
            self._entries[entry.sequence] = entry
            heapq.heappush(self._by_rank, key_of(entry))
            if self._by_age is not None:
                heapq.heappush(self._by_age, entry.sequence)
        self.count += len(entries)
        self.nbytes += nbytes
        if (
            max(len(self._by_rank), len(self._by_age or ()))
            > 2 * self.count + _LEAST_WORTH_COMPACTING
        ):
            self._compact()

    def put_back(self, entries: Sequence[EntryT]) -> None:
        self.add(entries, weight(entries))

    def first(self) -> EntryT:
        while (entry := self._entries.get(self._by_rank[0][1])) is None:
            heapq.heappop(self._by_rank)
        return entry

    def take(self, count: int, enough_bytes: int = MAX_COUNT) -> list[EntryT]:
        taken = []
        least_left = self.nbytes - enough_bytes
        for _ in range(min(count, self.count)):
            taken.append(self.discard(self.first()))
            heapq.heappop(self._by_rank)
            if self.nbytes <= least_left:
                break
        return taken

    def peek(self, count: int) -> list[EntryT]:
        return heapq.nsmallest(count, self._entries.values(), key=key_of)

    def oldest(self) -> EntryT:
        assert self._by_age is not None
        while (entry := self._entries.get(self._by_age[0])) is None:
            heapq.heappop(self._by_age)
        return entry

    def take_oldest(self) -> EntryT:
        return self.discard(self.oldest())

    def discard(self, entry: EntryT) -> EntryT:
        """Remove an entry from wherever it is."""
        del self._entries[entry.sequence]
        self.count -= 1
        self.nbytes -= entry.nbytes
        return entry

    def _compact(self) -> None:
        self._by_rank = sorted(map(key_of, self._entries.values()))
        if self._by_age is not None:
            self._by_age = sorted(self._entries)
