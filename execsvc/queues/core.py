"""The queue as a state machine: an event goes in, and what to do comes out."""

import itertools
from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence
from typing import Any, Generic

from execsvc.errors import AbortedError, Error, NotFoundError, QueueClosedError
from execsvc.queues.events import (
    Accepted,
    Action,
    Consumer,
    Delivered,
    Ended,
    EntryT,
    Gathering,
    Producer,
    Refused,
)
from execsvc.queues.settings import QueueSettings
from execsvc.queues.store import FifoStore


class QueueCore(Generic[EntryT]):
    def __init__(self, settings: QueueSettings) -> None:
        self.settings = settings
        self.closed = False
        self.deleted = False
        self._failure: str | None = None
        self._store: FifoStore[EntryT] = FifoStore()
        self._offers: OrderedDict[int, tuple[Producer, deque[EntryT]]] = OrderedDict()
        self._tickets = itertools.count()
        self._consumers: OrderedDict[Consumer[EntryT], None] = OrderedDict()
        self._leased = 0
        self._enqueued = 0
        self._dequeued = 0

    def offer(self, producer: Producer, entries: Sequence[EntryT]) -> list[Action]:
        """Line up entries that `settings.check_item` has passed."""
        if self.closed:
            return [Refused(producer, self._refusal())]
        if not entries:
            return [Accepted(producer)]
        producer.waiting += len(entries)
        producer.tickets.append(next(self._tickets))
        self._offers[producer.tickets[-1]] = (producer, deque(entries))
        return self._settle([])

    def withdraw_offers(self, producer: Producer, settle: bool = True) -> list[Action]:
        """Without `settle`, the offers behind these move up only with the next event."""
        if not producer.waiting:
            return []
        producer.waiting = 0
        while producer.tickets:
            del self._offers[producer.tickets.pop()]
        return self._settle([]) if settle else []

    def request(self, consumer: Consumer[EntryT], count: int = 1) -> list[Action]:
        """Ask for `count` more items, or for the consumer's batch."""
        if self.deleted:
            consumer.wanted = 0
            return [Ended(consumer, self._refusal())]
        consumer.wanted += count
        if consumer.hungry:
            self._consumers[consumer] = None
        return self._settle([])

    def ack(self, consumer: Consumer[EntryT], count: int) -> list[Action]:
        """End the consumer's oldest `count` leases for good."""
        for _ in range(count):
            consumer.leased_bytes -= consumer.leases.popleft().nbytes
        self._leased -= count
        self._dequeued += count
        return self.request(consumer, 0) if consumer.hungry else self._settle([])

    def unack(self, consumer: Consumer[EntryT], entries: Sequence[EntryT]) -> None:
        """Make leases again of entries whose ack was sent, but which never reached the caller."""
        consumer.leases.extendleft(reversed(entries))
        consumer.leased_bytes += sum(entry.nbytes for entry in entries)
        self._leased += len(entries)
        self._dequeued -= len(entries)

    def withdraw(self, consumers: Iterable[Consumer[EntryT]]) -> list[Action]:
        """End these consumers' waits, and put all that they hold back at the head."""
        returned: list[EntryT] = []
        for consumer in consumers:
            self._consumers.pop(consumer, None)
            self._leased -= len(consumer.leases)
            returned += consumer.leases
            returned += consumer.gathered
            consumer.leases.clear()
            consumer.gathered = []
            consumer.wanted = consumer.leased_bytes = 0
        if returned and not self.deleted:
            self._put_back(returned)
        return self._settle([])

    def expire(self, consumer: Consumer[EntryT]) -> list[Action]:
        """A batch's `within` has passed: give it what it has."""
        return self._settle([self._deliver_batch(consumer)] if consumer.gathered else [])

    def close(self, cancel_pending_enqueues: bool, error: str | None) -> list[Action]:
        self.closed = True
        if self._failure is None:
            self._failure = error
        return self._settle(self._refuse_offers() if cancel_pending_enqueues else [])

    def delete(self) -> list[Action]:
        self.closed = self.deleted = True
        self._store = FifoStore()
        actions = self._refuse_offers()
        while self._consumers:
            actions.append(self._end(next(iter(self._consumers)), self._refusal()))
        return actions

    def stats(self) -> dict[str, Any]:
        return {
            "size": len(self._store.entries),
            "bytes": self._store.nbytes,
            "capacity": self.settings.capacity,
            "max_bytes": self.settings.max_bytes,
            "leased": self._leased,
            "enqueued": self._enqueued,
            "dequeued": self._dequeued,
            "waiting_enqueues": len({producer for producer, _ in self._offers.values()}),
            "waiting_dequeues": len(self._consumers),
            "closed": self.closed,
        }

    def _settle(self, actions: list[Action]) -> list[Action]:
        """Move items until nobody can move."""
        store = self._store
        while True:
            if self._offers:
                self._admit(actions)
            if not self._consumers:
                return actions
            if store.entries:
                self._serve(actions)
            elif self.closed and not self._leased:
                self._end_first_consumer(actions)
            else:
                return actions

    def _admit(self, actions: list[Action]) -> None:
        store, settings = self._store, self.settings
        while self._offers:
            producer, entries = next(iter(self._offers.values()))
            count, nbytes = store.fill_from(entries, settings.capacity, settings.max_bytes)
            if count:
                self._enqueued += count
                producer.waiting -= count
                producer.accepted += count
                producer.accepted_bytes += nbytes
                actions.append(Accepted(producer))
            if entries:
                return
            del self._offers[producer.tickets.popleft()]

    def _serve(self, actions: list[Action]) -> None:
        """Deal stored items to the waiting consumers in turn, one each."""
        store, consumers = self._store, self._consumers
        dealt: dict[Consumer[EntryT], list[EntryT]] = {}
        while store.entries and consumers:
            consumer = next(iter(consumers))
            if consumer.batch is not None:
                self._gather(consumer, actions)
                continue
            share = consumer.wanted if len(consumers) == 1 else 1
            entries = store.take(share, consumer.window_bytes - consumer.leased_bytes)
            self._lease(consumer, entries)
            consumer.wanted -= len(entries)
            dealt.setdefault(consumer, []).extend(entries)
            if consumer.hungry:
                consumers.move_to_end(consumer)
            else:
                del consumers[consumer]
        actions += [Delivered(consumer, entries) for consumer, entries in dealt.items()]

    def _gather(self, consumer: Consumer[EntryT], actions: list[Action]) -> None:
        assert consumer.batch is not None
        consumer.gathered += self._store.take(consumer.batch.count - len(consumer.gathered))
        if len(consumer.gathered) == consumer.batch.count:
            actions.append(self._deliver_batch(consumer))
        elif consumer.batch.within is not None and not consumer.gathering:
            consumer.gathering = True
            actions.append(Gathering(consumer))

    def _deliver_batch(self, consumer: Consumer[EntryT]) -> Delivered:
        entries, consumer.gathered = consumer.gathered, []
        self._lease(consumer, entries)
        consumer.wanted = 0
        del self._consumers[consumer]
        return Delivered(consumer, entries)

    def _lease(self, consumer: Consumer[EntryT], entries: list[EntryT]) -> None:
        consumer.leases += entries
        consumer.leased_bytes += sum([entry.nbytes for entry in entries])
        self._leased += len(entries)

    def _put_back(self, entries: list[EntryT]) -> None:
        # A half-gathered batch starts again, since these items are older than its own.
        for first in self._consumers:
            entries, first.gathered = entries + first.gathered, []
            break
        self._store.put_back(entries)

    def _end_first_consumer(self, actions: list[Action]) -> None:
        consumer = next(iter(self._consumers))
        tail = consumer.gathered
        if tail and consumer.batch is not None and not consumer.batch.exact:
            actions.append(self._deliver_batch(consumer))
            return
        actions.append(self._end(consumer, self._ending(len(tail))))
        if tail:
            self._store.put_back(tail)

    def _end(self, consumer: Consumer[EntryT], error: Error) -> Ended:
        del self._consumers[consumer]
        consumer.wanted = 0
        consumer.gathered = []
        return Ended(consumer, error)

    def _refuse_offers(self) -> list[Action]:
        producers = dict.fromkeys(producer for producer, _ in self._offers.values())
        self._offers.clear()
        for producer in producers:
            producer.waiting = 0
            producer.tickets.clear()
        return [Refused(producer, self._refusal()) for producer in producers]

    def _refusal(self) -> Error:
        if self.deleted:
            return NotFoundError(f"queue {self.settings.name!r} was deleted")
        reason = "" if self._failure is None else f": {self._failure}"
        return QueueClosedError(f"queue {self.settings.name!r} is closed{reason}")

    def _ending(self, left: int) -> Error:
        name = self.settings.name
        if self._failure is not None:
            return AbortedError(f"queue {name!r} was closed with an error: {self._failure}")
        state = f"its last {left} items do not fill the batch" if left else "empty"
        return QueueClosedError(f"queue {name!r} is closed, and {state}")
