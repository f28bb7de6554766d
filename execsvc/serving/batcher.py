"""Dynamic batching as a state machine: which waiting requests run together next."""

import bisect
import math
from collections import deque
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

# A request joins a padded batch while padding stays under this share of the real work.
_MOST_PADDING = 0.15
# Below this many elements, a run's fixed cost outweighs any padding.
_FREE_PADDING = 16

_RANK = attrgetter("rank")
_ARRIVED = attrgetter("arrived")


class Form(NamedTuple):
    """What batching needs to know of a request's shapes."""

    group: Hashable
    """Requests of one group can share a batch. None runs alone."""
    rows: int
    length: int
    """The elements of one row along the padded axes, or 0 with no padding."""
    extents: tuple[int, ...] = ()
    """Its size along each of them, if there are several: each is padded to its own longest."""


class Waiter:
    __slots__ = ("arrived", "form", "rank", "waiting")

    form: Form
    arrived: float
    rank: tuple[int, int]
    """Its priority and its place in the order of arrival. The batcher sets this and `waiting`."""
    waiting: bool


WaiterT = TypeVar("WaiterT", bound=Waiter)


class _Group(Generic[WaiterT]):
    __slots__ = ("rows", "waiters")

    def __init__(self) -> None:
        self.rows = 0
        self.waiters: list[WaiterT] = []
        """Sorted by rank, so a request nearly always joins at the end and a batch is a slice."""

    def discard(self, waiter: WaiterT) -> None:
        del self.waiters[bisect.bisect_left(self.waiters, waiter.rank, key=_RANK)]
        self.rows -= waiter.form.rows


class Batcher(Generic[WaiterT]):
    def __init__(self, max_rows: int, max_delay: float) -> None:
        self.count = 0
        self._max_rows = max_rows
        self._max_delay = max_delay
        self._groups: dict[Hashable, _Group[WaiterT]] = {}
        self._again: deque[list[WaiterT]] = deque()
        self._added = 0

    def add(self, waiter: WaiterT, priority: int) -> None:
        form = waiter.form
        if (group := self._groups.get(form.group)) is None:
            group = self._groups[form.group] = _Group()
        self._added += 1
        self.count += 1
        group.rows += form.rows
        waiter.waiting = True
        waiter.rank = rank = (priority, self._added)
        if (waiters := group.waiters) and rank < waiters[-1].rank:
            bisect.insort(waiters, waiter, key=_RANK)
        else:
            waiters.append(waiter)

    def run_again(self, batches: Sequence[list[WaiterT]]) -> None:
        """These go first, as they are: parts of a batch that failed."""
        for batch in reversed(batches):
            self._again.appendleft(batch)
            self.count += len(batch)
            for waiter in batch:
                waiter.waiting = True

    def remove(self, waiter: WaiterT) -> None:
        for batch in self._again:
            if waiter in batch:
                batch.remove(waiter)
                break
        else:
            self._groups[waiter.form.group].discard(waiter)
        self._note_taken([waiter])

    def take(self, now: float) -> list[WaiterT]:
        """Return the next batch that is due, or nothing. `now` may be infinite, to flush."""
        while self._again:
            if batch := self._again.popleft():
                return self._note_taken(batch)
        due = list(self._groups.values())
        if self._max_delay:
            due = [group for group in due if self._due_at(group) <= now]
        if not due:
            return []
        # The most urgent request always leads, so that no shape or length starves.
        group = due[0] if len(due) == 1 else min(due, key=lambda each: each.waiters[0].rank)
        first = group.waiters[0]
        if first.form.group is None or first.form.rows >= self._max_rows:
            group.discard(first)
            return self._note_taken([first])
        return self._note_taken(
            self._take_similar(group) if first.form.length else self._take_next(group)
        )

    def next_due(self) -> float:
        return min(map(self._due_at, self._groups.values()), default=math.inf)

    def _due_at(self, group: _Group[WaiterT]) -> float:
        runs_alone = group.waiters[0].form.group is None
        if not self._max_delay or group.rows >= self._max_rows or runs_alone:
            return -math.inf
        oldest: float = min(map(_ARRIVED, group.waiters))
        return oldest + self._max_delay

    def _take_next(self, group: _Group[WaiterT]) -> list[WaiterT]:
        batch, rows = group.waiters[: self._max_rows], group.rows
        if rows > self._max_rows:
            rows = sum([waiter.form.rows for waiter in batch])
            while rows > self._max_rows:
                rows -= batch.pop().form.rows
        del group.waiters[: len(batch)]
        group.rows -= rows
        return batch

    def _take_similar(self, group: _Group[WaiterT]) -> list[WaiterT]:
        first, *others = group.waiters
        rows, extents = first.form.rows, first.form.extents or (first.form.length,)
        batch, real = [first], rows * first.form.length
        others.sort(key=lambda other: (other.rank[0], abs(other.form.length - first.form.length)))
        for other in others:
            _, more, length, own = other.form
            longest = tuple(map(max, extents, own or (length,)))
            allowed = (real + more * length) * (1 + _MOST_PADDING) + _FREE_PADDING
            if rows + more <= self._max_rows and (rows + more) * math.prod(longest) <= allowed:
                batch.append(other)
                rows, extents, real = rows + more, longest, real + more * length
                if rows == self._max_rows:
                    break
        for waiter in batch:
            group.discard(waiter)
        return batch

    def _note_taken(self, batch: list[WaiterT]) -> list[WaiterT]:
        self.count -= len(batch)
        for waiter in batch:
            waiter.waiting = False
        name = batch[0].form.group
        if name in self._groups and not self._groups[name].waiters:
            del self._groups[name]
        return batch
