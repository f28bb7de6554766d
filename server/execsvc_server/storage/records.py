"""What goes into the data folder and what comes out, as plain values."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from execsvc.queues.entries import ItemId, Rank


class InFile(NamedTuple):
    """Where a large body lies."""

    file: int
    offset: int
    checksum: int


class Damaged(NamedTuple):
    """Stands for a body that failed its checksum."""

    reason: str


class Row(NamedTuple):
    """One item."""

    sequence: int
    rank: Rank
    """Always 0 in a queue that is not ranked."""
    since: float | None
    id: ItemId | None
    priority: Rank | None
    layout: bytes
    nbytes: int
    body: bytes | memoryview | InFile | Damaged
    """Bytes on the way in. On the way out, checked bytes, or else one of the other two."""
    attempts: int
    error: str | None
    due: float | None


class StoredQueue(NamedTuple):
    id: int
    settings: dict[str, Any]
    state: dict[str, Any]
    size: int
    nbytes: int
    next_sequence: int
    recent_ids: list[ItemId]
    """Oldest first."""
    marks: Mapping[str, Any] = {}


class CreateQueue(NamedTuple):
    queue: int
    settings: dict[str, Any]
    ranked: bool
    dedupe_window: int


class SaveState(NamedTuple):
    queue: int
    state: dict[str, Any]


class SaveMark(NamedTuple):
    """A small value that changes too often to be part of the state. None removes it."""

    queue: int
    name: str
    value: Any


class DropQueue(NamedTuple):
    queue: int


class Add(NamedTuple):
    queue: int
    rows: Sequence[Row]
    recent_ids: Sequence[ItemId]
    """To remember among the queue's last `dedupe_window`."""
    is_new: bool
    """False for items that are put back, which may use the space kept for acks."""


class Remove(NamedTuple):
    """Items that are already gone, or whose queue is, are passed over."""

    queue: int
    sequences: Sequence[int]


class NoteAttempts(NamedTuple):
    queue: int
    notes: Sequence[tuple[int, int, str | None, float | None]]
    """Each item's sequence, attempts, error and due time."""


Change = CreateQueue | SaveState | SaveMark | DropQueue | Add | Remove | NoteAttempts
