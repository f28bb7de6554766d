"""Storage in memory, whose commits happen, fail or are lost when a test says so."""

import copy
from dataclasses import dataclass, field

from execsvc.queues.entries import UNTAGGED, Tags, key_of, tag
from execsvc.queues.ledger import Backlog, QueueState

PAGE_ITEMS = 2


@dataclass
class Item:
    number: int
    nbytes: int
    tags: Tags | None = None
    sequence: int = -1


def copy_of(item):
    return Item(item.number, item.nbytes, copy.copy(item.tags), item.sequence)


@dataclass
class Disk:
    items: dict = field(default_factory=dict)
    ids: list = field(default_factory=list)
    state: QueueState = field(default_factory=QueueState)
    next_sequence: int = 0

    def apply(self, kind, value):
        if kind == "state":
            self.state = value
        elif kind == "ids":
            self.ids += value
        elif kind == "remove":
            del self.items[value.sequence]
        else:
            assert (value.sequence in self.items) == (kind == "note")
            self.items[value.sequence] = value
            self.next_sequence = max(self.next_sequence, value.sequence + 1)

    def backlog(self, settings, now):
        def is_troubled(tags):
            return tags.attempts >= (settings.max_attempts or 1000) or (tags.due or 0) > now

        items = [copy_of(item) for item in self.items.values()]
        return Backlog(
            copy.copy(self.state),
            len(items),
            sum(item.nbytes for item in items),
            self.next_sequence,
            self.ids[-settings.dedupe_window :] if settings.dedupe_window else [],
            [item for item in items if is_troubled(item.tags or UNTAGGED)],
        )


class FakeLedger:
    """A change is `pending`, then on disk and `unheard`, and then the queue is told."""

    def __init__(self, disk, head_items):
        self.disk = disk
        self.pending, self.unheard = [], []
        self.staged = self.committed = 0
        self._head_items = head_items

    def commit(self):
        for change in self.pending:
            self.disk.apply(*change)
        self.unheard += self.pending
        self.pending, self.committed, self.staged = [], self.committed + self.staged, 0

    def announce(self):
        """Return how many admissions to confirm."""
        count, self.committed, self.unheard = self.committed, 0, []
        return count

    def run_out_of_space(self):
        """Return how many admissions to refuse. The other changes are tried again."""
        self.pending = [change for change in self.pending if change[0] not in ("add", "ids")]
        count, self.staged = self.staged, 0
        return count

    def stage(self, admission):
        self.staged += 1
        self._record("add", admission.entries)
        self.pending.append(("ids", list(admission.ids)))

    def remove(self, entries):
        self._record("remove", entries)

    def restore(self, entries):
        self._record("restore", entries)

    def note_attempts(self, entries, under_way):
        noted = list(map(copy_of, entries))
        for item in noted:
            tag(item).attempts += under_way
        self._record("note", noted)

    def save_state(self, state):
        self.pending.append(("state", copy.copy(state)))

    def read(self, start):
        later = [item for item in self.disk.items.values() if key_of(item) >= start]
        return [copy_of(item) for item in sorted(later, key=key_of)[:PAGE_ITEMS]]

    def leaving(self):
        return {item.sequence for kind, item in self.unheard + self.pending if kind == "remove"}

    def without_bodies(self, entries):
        return [copy_of(entry) for entry in entries]

    def may_keep(self, count, nbytes):
        return count <= self._head_items

    def fail(self, reason):
        raise AssertionError(reason)

    def _record(self, kind, entries):
        self.pending += [(kind, copy_of(entry)) for entry in entries]
