"""The daemon's queues: creating, finding and deleting them, and bringing durable ones back."""

import contextlib
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from execsvc.errors import Error, FailedPreconditionError, InvalidArgumentError, NotFoundError
from execsvc.queues.ledger import Backlog
from execsvc.queues.settings import QueueSettings
from execsvc.queues.stores import Store
from execsvc.wire.limits import MAX_COUNT
from execsvc_server.memory.arena import Arena
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.memory.payload import Payload
from execsvc_server.queues import moves
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.queues.ledger import DiskLedger
from execsvc_server.queues.loading import FileReader
from execsvc_server.runtime.directory import Directory
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.storage.journal import Journal

_ITEMS_FREED_PER_TURN = 4096


class QueueTable:
    def __init__(
        self,
        scheduler: Scheduler,
        journal: Journal | None,
        arena: Arena | None,
        budget: Budget,
        count: Budget,
    ) -> None:
        self.scheduler = scheduler
        self.journal = journal
        self.directory: Directory[HostedQueue] = Directory(
            "queue", "create it with svc.queue(name), or pass timeout= to wait for it"
        )
        self.held_back: dict[HostedQueue, None] | None = None
        self._arena = arena
        self._budget = budget
        self._count = count
        self._refused_puts = 0
        self._charges: dict[HostedQueue, Charge] = {}
        self._epoch = time.time() - scheduler.now()
        self._by_id: dict[int, HostedQueue] = {}
        self._exclusive: dict[object, dict[HostedQueue, None]] = {}
        self._creators: dict[HostedQueue, object] = {}
        self._sources: dict[str, dict[HostedQueue, None]] = {}
        """By the name of their dead-letter queue."""
        if journal is not None:
            self._recover(journal)

    def clock(self) -> float:
        """The wall clock, so that ages and delays span a restart, but with no jumps."""
        return self._epoch + self.scheduler.now()

    def create(
        self,
        name: str,
        asked: Mapping[str, Any],
        creator: object = None,
        share: Budget | None = None,
    ) -> HostedQueue:
        """Only a client's queue, which counts against its `share`, is refused for their number."""
        sources = [source.settings for source in self._sources.get(name, ())]
        if any(source.durable for source in sources):
            asked = {"durable": True, **asked}
        settings = QueueSettings.for_new_queue(name, asked)
        if settings.durable and self.journal is None:
            raise FailedPreconditionError(
                f"queue {name!r} cannot be durable, since the daemon has no data folder; start it "
                'with `execsvc serve --data-dir FOLDER`, or connect("local", data_dir=FOLDER)'
            )
        for source in sources:
            source.check_dead_letter_queue(settings)
        charge = None if share is None else Charge(share, 1, f"queue {name!r}")
        if settings.dead_letter is not None:
            settings.check_dead_letter_queue(self.dead_letter_queue(settings, share).settings)
        # Random, so that a reference never reaches a later queue of the same name.
        id = secrets.randbits(63)
        ledger = self._ledger_for(id, settings)
        if ledger is not None:
            ledger.create()
        queue = self._add(id, settings, ledger, None, charge)
        if settings.exclusive:
            self._creators[queue] = creator
            self._exclusive.setdefault(creator, {})[queue] = None
        return queue

    def find(self, id: int) -> HostedQueue:
        queue = self._by_id.get(id)
        if queue is None:
            raise NotFoundError(
                "the queue was deleted, was lost when the daemon restarted, or is another "
                "daemon's; svc.queue(name) creates it anew"
            )
        return queue

    def delete(self, queue: HostedQueue) -> None:
        del self._by_id[queue.id], self._charges[queue]
        queue.id_charges.shrink_to(0)
        del self.directory.by_name[queue.settings.name]
        if queue in self._creators:
            _unlist(self._exclusive, self._creators.pop(queue), queue)
        if queue.settings.dead_letter is not None:
            _unlist(self._sources, queue.settings.dead_letter, queue)
        if queue.ledger is not None:
            queue.ledger.drop()
        store = queue.core.store if queue.ledger is None else None
        queue.delete()
        if store is not None:
            self._free_by_degrees(store)

    def delete_owned_by(self, creator: object) -> None:
        for queue in list(self._exclusive.get(creator, ())):
            self.delete(queue)

    def dead_letter_queue(self, source: QueueSettings, share: Budget | None = None) -> HostedQueue:
        assert source.dead_letter is not None
        unbounded = {"capacity": MAX_COUNT, "max_bytes": MAX_COUNT}
        durable = {"durable": True} if source.durable else {}
        found = self.directory.by_name.get(source.dead_letter)
        return found or self.create(source.dead_letter, unbounded | durable, share=share)

    def dead_letter(self, source: HostedQueue, payloads: Sequence[Payload]) -> None:
        moves.start_dead_lettering(source, list(payloads))

    def source_of(self, dead: HostedQueue) -> HostedQueue:
        sources = list(self._sources.get(dead.settings.name, ()))
        if len(sources) != 1:
            raise InvalidArgumentError(
                f"{len(sources)} queues have {dead.settings.name!r} as their dead_letter, "
                "so say where its items should go (to=, or --to on the command line)"
            )
        return sources[0]

    def interrupt(self, error: Error) -> None:
        """End every wait on a queue, since the daemon is stopping."""
        self.directory.stop_waiting(error)
        queues = list(self._by_id.values())
        self._refused_puts = sum(writer.waiting for queue in queues for writer in queue.orphans)
        for queue in queues:
            queue.perform(queue.core.interrupt(error))

    def items_in_memory(self) -> int:
        """Count what the end of the daemon would lose."""
        queues = self._by_id.values()
        stats = [queue.core.stats() for queue in queues if queue.ledger is None]
        waiting = sum(writer.waiting for queue in queues for writer in queue.orphans)
        return self._refused_puts + waiting + sum(each["size"] + each["leased"] for each in stats)

    def bytes_of_ids(self) -> int:
        """What the ids that queues remember take. Draining a queue does not give that back."""
        return sum(queue.id_charges.nbytes for queue in self._by_id.values())

    def stats(self, names: Iterable[str]) -> dict[str, Any]:
        queues = self.directory.by_name
        return {name: queues[name].core.stats() for name in names if name in queues}

    @contextlib.contextmanager
    def withdrawing_together(self) -> Iterator[None]:
        """Withdraw several callers in one step.

        The oldest item then goes out first, and none of them is served by another's leaving.
        """
        if self.held_back is not None:
            yield
            return
        held_back: dict[HostedQueue, None] = {}
        self.held_back = held_back
        try:
            yield
        finally:
            self.held_back = None
            for queue in held_back:
                queue.perform(queue.core.resume())

    def _free_by_degrees(self, store: Store[Payload]) -> None:
        """Freeing a million items at once would hold the loop for a fifth of a second."""
        store.take(_ITEMS_FREED_PER_TURN)
        if store.count:
            self.scheduler.soon(lambda: self._free_by_degrees(store))

    def _ledger_for(self, id: int, settings: QueueSettings) -> DiskLedger | None:
        if not settings.durable or self.journal is None:
            return None
        files = FileReader(self.journal.storage, self.scheduler, self._arena, self._budget)
        return DiskLedger(id, settings, self.journal, files, self._budget)

    def _add(
        self,
        id: int,
        settings: QueueSettings,
        ledger: DiskLedger | None,
        backlog: Backlog[Payload] | None,
        charge: Charge | None = None,
    ) -> HostedQueue:
        queue = self._by_id[id] = HostedQueue(self, id, settings, ledger, backlog)
        self._charges[queue] = charge or Charge.regardless(self._count, 1)
        if settings.dead_letter is not None:
            self._sources.setdefault(settings.dead_letter, {})[queue] = None
        self.directory.add(settings.name, queue)
        return queue

    def _recover(self, journal: Journal) -> None:
        recovered = []
        for stored in journal.storage.queues():
            settings = QueueSettings(**stored.settings)
            ledger = self._ledger_for(stored.id, settings)
            assert ledger is not None
            held = ledger.held(stored)
            backlog = ledger.backlog(stored, self.clock(), held)
            queue = self._add(stored.id, settings, ledger, backlog)
            queue.marks, queue.held = dict(stored.marks), held
            recovered.append(
                (queue, [each for each in backlog.troubled if each.sequence not in held])
            )
        # Only now, when every dead-letter queue is there.
        for queue, troubled in recovered:
            queue.perform(queue.core.recover(troubled, len(queue.held)))


def _unlist(lists: dict[Any, dict[HostedQueue, None]], key: object, queue: HostedQueue) -> None:
    del lists[key][queue]
    if not lists[key]:
        del lists[key]
