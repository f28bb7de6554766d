"""Leases that a client ends by itself, one by one or together, before they expire."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from execsvc.errors import Error, stale_lease
from execsvc.queues.settings import BatchRule
from execsvc_server.memory.payload import Payload
from execsvc_server.net.connection import Connection
from execsvc_server.net.delivery import Delivery
from execsvc_server.net.party import Party
from execsvc_server.queues.calls import Dequeuer
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.queues.moves import Move
from execsvc_server.runtime.jobs import Steps
from execsvc_server.runtime.timers import Timer

_GIVEN_UP = "the lease's holder gave up, died or disconnected while its forward waited"
_HOLDER_GONE = "the lease's holder died or disconnected"


def describe_item(payload: Payload) -> tuple[Any, ...]:
    tags = payload.tags
    return () if tags is None else (tags.attempts, tags.id, tags.priority, tags.error)


def acquire(queue: HostedQueue, batch: BatchRule | None) -> Steps[list[Payload]]:
    consumer = Dequeuer(queue, batch)
    yield from consumer.wait()
    payloads = queue.core.detach(consumer)
    queue.core.note_attempt(payloads)
    try:
        # So that an item that brings the daemon down still runs out of attempts.
        yield from queue.committed_unless_full()
    except Error:
        _take_back(queue, payloads)
        raise
    return payloads


def _take_back(queue: HostedQueue, payloads: Sequence[Payload]) -> None:
    queue.hold_back()
    queue.core.note_attempt(payloads, under_way=False)
    queue.perform(queue.core.release(payloads))


class _Term:
    """The leases that expire at one time."""

    __slots__ = ("count", "indexes", "over", "timer", "ttl")

    def __init__(self, ttl: float | None, indexes: list[int]) -> None:
        self.ttl = ttl
        self.indexes = indexes
        self.count = len(indexes)
        """How many of them still have this term."""
        self.over = False
        self.timer: Timer | None = None

    def leave(self, count: int = 1) -> None:
        self.count -= count
        if not self.count and self.timer is not None:
            self.timer.cancel()

    def expiry(self) -> str:
        return f"the lease expired after {self.ttl:g} s"


class LeaseSet(Party):
    """What one `lease` call was given, by index. Its calls return the indexes that were lost."""

    holds_leases = True

    def __init__(
        self,
        connection: Connection,
        id: int,
        queue: HostedQueue,
        payloads: Sequence[Payload],
        ttl: float | None,
    ) -> None:
        self._connection = connection
        self._id = id
        self.since = time.monotonic()
        self.queue = queue
        self._forwarding: set[int] = set()
        """Held, but by a forward, which alone decides what becomes of them."""
        self._given_up: set[int] = set()
        """Those of them that the client has meanwhile tried to end."""
        self.held = dict(enumerate(payloads))
        self._terms: dict[int, _Term] = {}
        self._begin_term(list(self.held), ttl)
        connection.add(id, self)
        self._delivery = Delivery(connection, id, describe_item)
        self._delivery.send(payloads, last=True)

    def ack(self, indexes: Sequence[int]) -> Steps[list[int]]:
        payloads = self._let_go(indexes)
        self.queue.perform(self.queue.core.finish(list(payloads.values())))
        return (yield from self._conclude(indexes, payloads))

    def nack(self, indexes: Sequence[int], error: str | None, delay: float) -> Steps[list[int]]:
        payloads = self._let_go(indexes)
        self.queue.perform(self.queue.core.fail(list(payloads.values()), error, delay))
        return (yield from self._conclude(indexes, payloads))

    def extend(self, indexes: Sequence[int], ttl: float | None) -> list[int]:
        held = sorted(self.held.keys() & indexes)
        for index in held:
            self._terms[index].leave()
        self._begin_term(held, ttl)
        return [index for index in indexes if index not in self.held]

    def forward(self, index: int, target: HostedQueue, result: Payload) -> Steps[None]:
        """The lease cannot expire while this waits, and is still held if it fails."""
        if index not in self.held or index in self._forwarding:
            self._let_go([index])
            raise stale_lease()
        move = Move(self.queue, [self.held[index]], target, "dequeued")
        # Or workers that all wait for room in their own queue would wait for each other.
        move.waits_for_room = target is not self.queue
        self._forwarding.add(index)
        try:
            yield from move.run([result])
        finally:
            self._forwarding.remove(index)
            term = self._terms[index]
            if not move.originals or term.over or index in self._given_up:
                self._let_go([index])
                self._fail(move.originals, term.expiry() if term.over else _GIVEN_UP)
            self._forget_if_empty()
        if target.ledger is None:
            yield from self.queue.committed()

    def end(self) -> None:
        """A client that is still there ends only those that never reached its caller."""
        self._delivery.end()
        payloads = list(self._let_go(list(self.held)).values())
        if self._connection.closed:
            self._fail(payloads, _HOLDER_GONE)
        else:
            _take_back(self.queue, payloads)
            self._forget_if_empty()

    def work(self) -> str | None:
        return "leases"

    def _begin_term(self, indexes: list[int], ttl: float | None) -> None:
        term = _Term(ttl, indexes)
        if ttl is not None and indexes:
            term.timer = self.queue.scheduler.later(ttl, lambda: self._expire(term))
        self._terms.update(dict.fromkeys(indexes, term))

    def _let_go(self, indexes: Sequence[int]) -> dict[int, Payload]:
        held, terms = self.held, self._terms
        if len(indexes) == len(held) and not self._forwarding and held.keys() == set(indexes):
            # The usual case, with no Python for each item.
            self.held, self._terms = {}, {}
            for term in set(terms.values()):
                term.leave(term.count)
            return held
        payloads = {}
        for index in indexes:
            if index in self._forwarding:
                self._given_up.add(index)
            elif index in held:
                payloads[index] = held.pop(index)
                terms.pop(index).leave()
        return payloads

    def _expire(self, term: _Term) -> None:
        term.over = True
        expired = [
            index
            for index in term.indexes
            if self._terms.get(index) is term and index not in self._forwarding
        ]
        self._fail(self._let_go(expired).values(), term.expiry())
        self._forget_if_empty()

    def _fail(self, payloads: Iterable[Payload], error: str) -> None:
        if failed := list(payloads):
            self.queue.hold_back()
            self.queue.perform(self.queue.core.fail(failed, error))

    def _conclude(self, asked: Sequence[int], held: dict[int, Payload]) -> Steps[list[int]]:
        self._forget_if_empty()
        yield from self.queue.committed()
        return [] if len(held) == len(asked) else [index for index in asked if index not in held]

    def _forget_if_empty(self) -> None:
        if not self.held:
            self._connection.forget(self._id, self)
            if self._connection.daemon.stopping:
                self._connection.refuse_new_work()
