"""Folding a group of changes into one net edit for each queue.

A commit then costs a few statements however finely its changes are interleaved, and an item that
comes and goes within one group is never written.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from execsvc_server.storage.records import (
    Add,
    Change,
    CreateQueue,
    DropQueue,
    NoteAttempts,
    Remove,
    Row,
    SaveMark,
    SaveState,
)

Note = tuple[int, int, str | None, float | None]
_sequence_of = attrgetter("sequence")


@dataclass(slots=True)
class Edit:
    """To be applied in the order of the fields."""

    drop: bool = False
    create: CreateQueue | None = None
    removed: set[int] = field(default_factory=set)
    added: dict[int, Row] = field(default_factory=dict)
    notes: dict[int, Note] = field(default_factory=dict)
    recent_ids: list[str | int] = field(default_factory=list)
    state: dict[str, Any] | None = None
    marks: dict[str, Any] = field(default_factory=dict)
    next_sequence: int = 0

    def add(self, change: Add) -> None:
        rows = change.rows
        sequences = list(map(_sequence_of, rows))
        if not change.is_new:
            self.removed.update(sequences)  # An item that is put back replaces its old row.
        self.added.update(zip(sequences, rows, strict=True))
        if self.notes:
            for sequence in sequences:
                self.notes.pop(sequence, None)
        for row in rows:
            if row.attempts or row.error is not None or row.due is not None:
                self.notes[row.sequence] = (row.sequence, row.attempts, row.error, row.due)
        self.recent_ids += change.recent_ids
        self.next_sequence = max(self.next_sequence, max(sequences, default=-1) + 1)

    def remove(self, sequences: Sequence[int]) -> None:
        self.removed.update(sequences)
        for pending in (self.added, self.notes):
            for sequence in pending.keys() & sequences if pending else ():
                del pending[sequence]


def fold(changes: Sequence[Change], stored: Container[int]) -> dict[int, Edit]:
    """Return the edits by queue. `stored` holds the queues that exist beforehand."""
    edits: dict[int, Edit] = {}
    for change in changes:
        queue = change.queue
        if isinstance(change, CreateQueue):
            edits[queue] = Edit(drop=queue in edits and edits[queue].drop, create=change)
        elif isinstance(change, DropQueue):
            if queue in stored:
                edits[queue] = Edit(drop=True)
            else:
                edits.pop(queue, None)
        elif queue in edits or queue in stored:
            edit = edits.get(queue) or edits.setdefault(queue, Edit())
            if edit.create is not None or not edit.drop:
                _fold_into(edit, change)
    return edits


def halve(edits: dict[int, Edit]) -> list[dict[int, Edit]]:
    """Return two groups that together do the same, or none if the edits must stay together."""
    if any(edit.added or edit.create for edit in edits.values()):
        return []
    items = [
        (queue, sequence)
        for queue, edit in edits.items()
        for sequence in sorted(edit.removed | edit.notes.keys())
    ]
    if len(items) < 2:
        return []
    first: dict[int, Edit] = {}
    second = {
        queue: replace(edit, removed=set(edit.removed), notes=dict(edit.notes))
        for queue, edit in edits.items()
    }
    for queue, sequence in items[: len(items) // 2]:
        source, target = second[queue], first.setdefault(queue, Edit())
        if sequence in source.removed:
            source.removed.remove(sequence)
            target.removed.add(sequence)
        if sequence in source.notes:
            target.notes[sequence] = source.notes.pop(sequence)
    return [first, second]


def _fold_into(edit: Edit, change: Add | Remove | NoteAttempts | SaveState | SaveMark) -> None:
    if isinstance(change, Add):
        edit.add(change)
    elif isinstance(change, Remove):
        edit.remove(change.sequences)
    elif isinstance(change, NoteAttempts):
        edit.notes.update({note[0]: note for note in change.notes})
    elif isinstance(change, SaveMark):
        edit.marks[change.name] = change.value
    else:
        edit.state = change.state
