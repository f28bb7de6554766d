"""What a queue knows of an item. It never looks at the item itself."""

from collections import deque
from collections.abc import Iterable
from typing import Protocol, TypeVar

ItemId = str | int
Rank = int | float
Key = tuple[Rank, int]
"""A rank and a sequence number. A queue delivers its lowest key first."""


class Tags:
    """Made only for an item that needs one of them, so that a plain item costs nothing."""

    __slots__ = ("attempts", "due", "error", "id", "priority", "rank", "since")

    def __init__(self, id: ItemId | None = None, priority: Rank | None = None) -> None:
        self.id = id
        self.priority = priority
        self.rank: Rank = 0
        self.since: float | None = None
        """When it was admitted, if its queue has a `max_age`."""
        self.attempts = 0
        """Those that have failed."""
        self.error: str | None = None
        self.due: float | None = None
        """When it may be delivered again, after a nack with a delay."""


UNTAGGED = Tags()


class Entry(Protocol):
    nbytes: int
    sequence: int
    tags: Tags | None


EntryT = TypeVar("EntryT", bound=Entry)


def tag(entry: Entry) -> Tags:
    """Return the entry's tags in order to change them."""
    if entry.tags is None:
        entry.tags = Tags()
    return entry.tags


def key_of(entry: Entry) -> Key:
    return ((entry.tags or UNTAGGED).rank, entry.sequence)


def take_first(entries: deque[EntryT], count: int) -> list[EntryT]:
    if count == len(entries):
        taken = list(entries)
        entries.clear()
        return taken
    return [entries.popleft() for _ in range(count)]


def weight(entries: Iterable[Entry]) -> int:
    return sum([entry.nbytes for entry in entries])  # Twice as fast as `attrgetter`.
