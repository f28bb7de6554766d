"""The line of offered items, and their admission: room, duplicates, numbers and ranks."""

import itertools
import random
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from execsvc.queues.entries import UNTAGGED, Entry, EntryT, ItemId, Rank, tag, take_first
from execsvc.queues.events import Producer
from execsvc.queues.settings import QueueSettings


@dataclass(slots=True)
class Admission(Generic[EntryT]):
    """A run of one producer's items that leaves the line."""

    producer: Producer
    entries: list[EntryT]
    nbytes: int
    ids: list[ItemId]
    duplicates: int
    duplicate_bytes: int

    @property
    def count(self) -> int:
        return len(self.entries) + self.duplicates


class RecentIds:
    """The last `window` ids, each with its number among all ids."""

    def __init__(self, window: int, known: Sequence[ItemId]) -> None:
        self._window = window
        self._confirmed = OrderedDict((id, number) for number, id in enumerate(known))
        self._unconfirmed: dict[ItemId, int] = {}
        self._next_claimed = self._next_confirmed = len(known)

    def __contains__(self, id: ItemId) -> bool:
        number = self._unconfirmed.get(id, self._confirmed.get(id))
        return number is not None and number >= self._next_claimed - self._window

    def __len__(self) -> int:
        return min(self._window, self._next_claimed)

    def claim(self, id: ItemId) -> None:
        self._unconfirmed[id] = self._next_claimed
        self._next_claimed += 1

    def release(self, ids: Sequence[ItemId]) -> None:
        self._next_claimed -= len(ids)
        for id in ids:
            self._unconfirmed.pop(id, None)

    def confirm(self, ids: Sequence[ItemId]) -> None:
        for number, id in enumerate(ids, self._next_confirmed):
            self._confirmed[id] = number
            self._confirmed.move_to_end(id)
            if self._unconfirmed.get(id) == number:
                del self._unconfirmed[id]
        self._next_confirmed += len(ids)
        if self._next_confirmed == self._next_claimed:
            self._unconfirmed.clear()
        while len(self._confirmed) > self._window:
            self._confirmed.popitem(last=False)


class Shuffle:
    """Ranks that make the lowest a uniform pick, however long each item has waited.

    Each is the highest rank taken so far plus an exponential variate, which has no memory.
    """

    def __init__(self) -> None:
        self._reached: Rank = 0
        self._random = random.Random()

    def new_rank(self) -> float:
        return self._reached + self._random.expovariate(1)

    def note_taken(self, entry: Entry) -> None:
        self._reached = max(self._reached, (entry.tags or UNTAGGED).rank)


class Intake(Generic[EntryT]):
    def __init__(
        self,
        settings: QueueSettings,
        clock: Callable[[], float],
        next_sequence: int,
        recent_ids: Sequence[ItemId],
    ) -> None:
        self.line: OrderedDict[int, tuple[Producer, deque[EntryT]]] = OrderedDict()
        self.ids = RecentIds(settings.dedupe_window, recent_ids)
        self.shuffle = Shuffle() if settings.order == "shuffle" else None
        self._settings = settings
        self._clock = clock
        self._stamps = settings.is_ranked or settings.max_age is not None
        self._tickets = itertools.count()
        self.next_sequence = next_sequence

    def line_up(self, producer: Producer, entries: deque[EntryT]) -> None:
        producer.tickets.append(next(self._tickets))
        self.line[producer.tickets[-1]] = (producer, entries)

    def withdraw(self, producer: Producer) -> None:
        producer.waiting = producer.staged
        while producer.tickets:
            del self.line[producer.tickets.pop()]

    def producers(self) -> list[Producer]:
        return list(dict.fromkeys(producer for producer, _ in self.line.values()))

    def admit_first(self, room: int, room_bytes: int) -> Admission[EntryT] | None:
        producer, offered = next(iter(self.line.values()))
        if room <= 0 and offered[0].tags is None:
            return None  # A full queue gets here at every event, so be quick about it.
        admission = self.admit(producer, offered, room, room_bytes)
        if not offered:
            del self.line[producer.tickets.popleft()]
        return admission

    def admit(
        self, producer: Producer, offered: deque[EntryT], room: int, room_bytes: int
    ) -> Admission[EntryT] | None:
        """Take entries from `offered` for as long as they fit, or are duplicates."""
        # A guess first, or a long offer that waits for bytes would be weighed at every event.
        count = min(len(offered), room)
        if count > 1 and count * offered[0].nbytes <= room_bytes and not self._stamps:
            sizes = [each.nbytes for each in itertools.islice(offered, count) if each.tags is None]
            if len(sizes) == count and (nbytes := sum(sizes)) <= room_bytes:
                return self._admit_plain(producer, take_first(offered, count), nbytes)
        entries: list[EntryT] = []
        ids: list[ItemId] = []
        nbytes = duplicates = duplicate_bytes = 0
        sequence, full_at = self.next_sequence, self.next_sequence + room
        dedupes = producer.dedupes and self._settings.dedupe_window
        while offered:
            entry = offered[0]
            id = entry.tags.id if entry.tags is not None and dedupes else None
            if id is not None and id in self.ids:
                duplicates += 1
                duplicate_bytes += offered.popleft().nbytes
                continue
            if sequence >= full_at or nbytes + entry.nbytes > room_bytes:
                break
            if id is not None:
                self.ids.claim(id)
                ids.append(id)
            nbytes += entry.nbytes
            entry.sequence = sequence
            sequence += 1
            entries.append(offered.popleft())
        if not (entries or duplicates):
            return None
        self.next_sequence = sequence
        if self._stamps:
            self._stamp(entries)
        return Admission(producer, entries, nbytes, ids, duplicates, duplicate_bytes)

    def _admit_plain(
        self, producer: Producer, entries: list[EntryT], nbytes: int
    ) -> Admission[EntryT]:
        for sequence, entry in enumerate(entries, self.next_sequence):
            entry.sequence = sequence
        self.next_sequence += len(entries)
        return Admission(producer, entries, nbytes, [], 0, 0)

    def _stamp(self, entries: list[EntryT]) -> None:
        since = None if self._settings.max_age is None else self._clock()
        for entry in entries:
            tags = tag(entry)
            tags.since = since
            if self.shuffle is not None:
                tags.rank = self.shuffle.new_rank()
            elif self._settings.order == "priority":
                tags.rank = tags.priority or 0
