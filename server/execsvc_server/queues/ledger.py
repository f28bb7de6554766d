"""Turns what happens to a durable queue into changes of the data folder, and reads it back."""

import dataclasses
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from execsvc.errors import DataLossError, Error
from execsvc.queues.entries import UNTAGGED, Key
from execsvc.queues.intake import Admission
from execsvc.queues.ledger import Backlog, QueueState
from execsvc.queues.settings import QueueSettings
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.memory.payload import OVERHEAD_BYTES, Payload
from execsvc_server.queues.loading import (
    ON_DISK,
    FileReader,
    damage_of,
    mark_damaged,
    payload_of,
    without_body,
)
from execsvc_server.runtime.jobs import Steps, sleep
from execsvc_server.runtime.timers import Callback
from execsvc_server.storage.journal import Journal, Offerer
from execsvc_server.storage.records import (
    Add,
    Change,
    CreateQueue,
    Damaged,
    DropQueue,
    InFile,
    NoteAttempts,
    Remove,
    Row,
    SaveMark,
    SaveState,
    StoredQueue,
)

T = TypeVar("T")

_PAGE_ITEMS = 256
_REWRITE_SECONDS = 0.25
_ROWS_PER_TURN = 256
_HEAD_ITEMS = 4096
_WORKING_BYTES = 64 * 2**20
# What the next holder reads if this attempt never ends any other way.
_INTERRUPTED = "the daemon stopped while the item was leased"


class Replacer(ABC):
    """A producer whose items take the place of others, which leave storage in the same commit.

    For those on another worker, a receipt goes into that commit instead.
    """

    @abstractmethod
    def take_replaced(self, count: int) -> Remove | SaveMark | None: ...


class DiskLedger:
    offerer: Offerer
    """Hears what becomes of staged items."""

    def __init__(
        self, id: int, settings: QueueSettings, journal: Journal, files: FileReader, budget: Budget
    ) -> None:
        self.id = id
        self.journal = journal
        self.created = False
        self.dropped = False
        self.working_bytes = min(_WORKING_BYTES, budget.limit // 8)
        """How much of the backlog its head, a reader or a redrive may each keep in memory."""
        self._settings = settings
        self._files = files
        self._budget = budget
        self._leaving: deque[tuple[Remove, list[int]]] = deque()
        """Removals not yet committed, each with the sequences that can still be struck from it."""
        self._unsaved: dict[int, _Rewrite] = {}
        """Items whose committed ack was undone, until their rows are written again."""

    def create(self) -> None:
        settings = self._settings
        change = CreateQueue(
            self.id, settings.as_dict(), settings.is_ranked, settings.dedupe_window
        )
        self.journal.record(change, lambda: setattr(self, "created", True))

    def held(self, stored: StoredQueue) -> dict[int, Payload]:
        """Return the items that a mark `holds`."""
        sequences = (each for mark in stored.marks.values() for each in mark.get("holds", ()))
        rows = filter(None, (self.journal.storage.read_row(self.id, each) for each in sequences))
        return {row.sequence: without_body(payload_of(row, self._settings.name)) for row in rows}

    def backlog(
        self, stored: StoredQueue, now: float, held: dict[int, Payload]
    ) -> Backlog[Payload]:
        self.created = True
        rows = self.journal.storage.read_troubled(self.id, self._settings.max_attempts, now)
        troubled = [without_body(payload_of(row, self._settings.name)) for row in rows]
        troubled = [each for each in troubled if each.sequence not in held] + [*held.values()]
        state = QueueState(**stored.state)
        return Backlog(
            state, stored.size, stored.nbytes, stored.next_sequence, stored.recent_ids, troubled
        )

    def drop(self) -> None:
        self.dropped = True
        self.journal.record(DropQueue(self.id))

    def stage(self, admission: Admission[Payload]) -> None:
        rows = list(map(_row_of, admission.entries))
        changes: list[Change] = [Add(self.id, rows, admission.ids, True)] if rows else []
        producer = admission.producer
        if isinstance(producer, Replacer) and (removal := producer.take_replaced(admission.count)):
            changes.append(removal)
        self.journal.offer(changes, self.offerer)

    def remove(self, entries: Sequence[Payload]) -> None:
        sequences = _sequences(entries)
        removal = Remove(self.id, sequences)
        unsaved = self._unsaved.keys() & sequences if self._unsaved else ()
        for sequence in unsaved:
            del self._unsaved[sequence]
        # Calling a removal off keeps an item only if its row is there.
        self._leaving.append((removal, [] if unsaved else sequences))
        self.journal.record(removal, self._on_removed)

    def restore(self, entries: Sequence[Payload]) -> None:
        gone = {entry.sequence: entry for entry in entries if damage_of(entry) is None}
        for removal, sequences in self._leaving:
            if self.journal.is_waiting(removal) and (spared := gone.keys() & sequences):
                sequences[:] = [sequence for sequence in sequences if sequence not in spared]
                gone = {key: entry for key, entry in gone.items() if key not in spared}
        for entry in gone.values():
            self._unsaved[entry.sequence] = rewrite = _Rewrite(self, self._unsaved, entry)
            rewrite.offer()

    def note_attempts(self, entries: Sequence[Payload], under_way: bool) -> None:
        notes = [
            (entry.sequence, tags.attempts + 1, _INTERRUPTED, None)
            if under_way
            else (entry.sequence, tags.attempts, tags.error, tags.due)
            for entry in entries
            if (tags := entry.tags or UNTAGGED)
        ]
        self.journal.record(NoteAttempts(self.id, notes))

    def save_state(self, state: QueueState) -> None:
        self.journal.record(SaveState(self.id, dataclasses.asdict(state)))

    def save_mark(self, name: str, value: dict[str, Any] | None) -> None:
        self.journal.record(SaveMark(self.id, name, value and dict(value)))

    def read(self, start: Key) -> list[Payload]:
        name, ranked = self._settings.name, self._settings.is_ranked
        rows = self._read(self.journal.storage.read_page, start, ranked, _PAGE_ITEMS)
        return [payload_of(row, name) for row in rows]

    def leaving(self) -> set[int]:
        return set().union(*(removal.sequences for removal, _ in self._leaving))

    def holds(self, entry: Payload) -> bool:
        return self._read_row(entry) is not None

    def without_bodies(self, entries: Sequence[Payload]) -> list[Payload]:
        return [each if each.sequence in self._unsaved else without_body(each) for each in entries]

    def may_keep(self, count: int, nbytes: int) -> bool:
        budget = self._budget
        return (
            count <= _HEAD_ITEMS
            and nbytes + count * OVERHEAD_BYTES <= self.working_bytes
            and budget.used <= budget.limit // 2
        )

    def fail(self, reason: str) -> NoReturn:
        error = DataLossError(
            f"the data folder is damaged: {reason} (queue {self._settings.name!r}); "
            "restore it from a backup"
        )
        self.journal.stop_for(error)
        raise error

    def load(self, payloads: Sequence[Payload]) -> Steps[None]:
        """Give each payload its data, or mark it as damaged."""
        in_files: list[tuple[Payload, Row]] = []
        for count, payload in enumerate([each for each in payloads if each.owner is ON_DISK], 1):
            if not count % _ROWS_PER_TURN:
                yield from sleep(self.journal.scheduler, 0)
            row = self._read_row(payload)
            if row is None:
                self._fill(payload, Damaged("its row is missing"))
            elif isinstance(row.body, InFile):
                in_files.append((payload, row))
            elif isinstance(row.body, Damaged):
                self._fill(payload, row.body)
            else:
                charge = Charge(self._budget, row.nbytes + OVERHEAD_BYTES, "an item from disk")
                self._fill(payload, Payload(row.layout, row.body, charge))
        if in_files:
            found = yield from self._files.read([row for _, row in in_files])
            for (payload, _), each in zip(in_files, found, strict=True):
                self._fill(payload, each)

    def _fill(self, payload: Payload, found: Payload | Damaged) -> None:
        if payload.owner is not ON_DISK:
            return  # It went back meanwhile, and its next holder was quicker.
        if isinstance(found, Damaged):
            mark_damaged(payload, self._settings.name, found)
        else:
            payload.data, payload.owner, payload.offset = found.data, found.owner, found.offset

    def _read_row(self, entry: Payload) -> Row | None:
        return None if self.dropped else self._read(self.journal.storage.read_row, entry.sequence)

    def _read(self, read: Callable[..., T], *arguments: Any) -> T:
        try:
            return read(self.id, *arguments)
        except DataLossError as error:
            self.journal.stop_for(error)
            raise

    def _on_removed(self) -> None:
        self._leaving.popleft()


class _Rewrite:
    """Offered rather than recorded, or a body too large for a full disk would hold up every ack."""

    def __init__(self, ledger: DiskLedger, unsaved: "dict[int, _Rewrite]", entry: Payload) -> None:
        self._ledger = ledger
        self._unsaved = unsaved
        self._entry = entry

    def offer(self) -> None:
        ledger = self._ledger
        if self._unsaved.get(self._entry.sequence) is self and not ledger.dropped:
            ledger.journal.offer([Add(ledger.id, [_row_of(self._entry)], (), False)], self)

    def on_committed(self) -> None:
        if self._unsaved.get(self._entry.sequence) is self:
            del self._unsaved[self._entry.sequence]

    def on_refused(self, _count: int, _error: Error) -> Callback:
        self._ledger.journal.scheduler.later(_REWRITE_SECONDS, self.offer)
        return lambda: None


def _sequences(entries: Sequence[Payload]) -> list[int]:
    return [entry.sequence for entry in entries]


def _row_of(payload: Payload) -> Row:
    tags = payload.tags or UNTAGGED
    # Past the generated constructor, which would cost more than all the rest.
    return tuple.__new__(
        Row,
        (
            payload.sequence,
            tags.rank,
            tags.since,
            tags.id,
            tags.priority,
            payload.layout,
            payload.nbytes,
            payload.data,
            tags.attempts,
            tags.error,
            None,
        ),
    )
