"""Carries out what a queue's state machine decides."""

import contextlib
import secrets
from collections import deque
from collections.abc import Iterator
from typing import Any

from execsvc.errors import NotFoundError
from execsvc.queues.core import QueueCore
from execsvc.queues.events import (
    Accepted,
    Action,
    Consumer,
    Delivered,
    Ended,
    Gathering,
    Producer,
    Refused,
)
from execsvc.queues.settings import QueueSettings
from execsvc_server.memory.payload import Payload
from execsvc_server.runtime.directory import Directory
from execsvc_server.runtime.scheduler import Scheduler


class HostedQueue:
    def __init__(self, table: "QueueTable", settings: QueueSettings) -> None:
        # Random, so that a reference never reaches a later queue of the same name.
        self.id = secrets.randbits(63)
        self.settings = settings
        self.core: QueueCore[Payload] = QueueCore(settings)
        self.scheduler = table.scheduler
        self._table = table
        self._actions: deque[Action] = deque()
        self._performing = False

    def perform(self, actions: list[Action]) -> None:
        """Tell producers and consumers, in order, even when one of them calls back in."""
        self._actions += actions
        if self._performing:
            return
        self._performing = True
        try:
            while self._actions:
                match self._actions.popleft():
                    case Accepted() as action:
                        action.producer.on_accepted()
                    case Delivered() as action:
                        action.consumer.on_delivered(action.entries)
                    case Refused() as action:
                        action.producer.on_refused(action.error)
                    case Ended() as action:
                        action.consumer.on_ended(action.error)
                    case Gathering() as action:
                        action.consumer.on_gathering()
        finally:
            self._performing = False

    def withdraw(self, consumer: Consumer[Payload]) -> None:
        if (held_back := self._table.held_back) is not None:
            held_back.setdefault(self, []).append(consumer)
        else:
            self.perform(self.core.withdraw([consumer]))

    def withdraw_offers(self, producer: Producer) -> None:
        if (held_back := self._table.held_back) is not None:
            held_back.setdefault(self, [])
        self.perform(self.core.withdraw_offers(producer, settle=held_back is None))


class QueueTable:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.directory: Directory[HostedQueue] = Directory(
            "queue", "create it with svc.queue(name), or pass timeout= to wait for it"
        )
        self.held_back: dict[HostedQueue, list[Consumer[Payload]]] | None = None
        self._by_id: dict[int, HostedQueue] = {}

    def create(self, settings: QueueSettings) -> None:
        queue = HostedQueue(self, settings)
        self._by_id[queue.id] = queue
        self.directory.add(settings.name, queue)

    def find(self, id: int) -> HostedQueue:
        queue = self._by_id.get(id)
        if queue is None:
            raise NotFoundError(
                "the queue was deleted, was lost when the daemon restarted, or is another "
                "daemon's; svc.queue(name) creates it anew"
            )
        return queue

    def delete(self, queue: HostedQueue) -> None:
        del self._by_id[queue.id]
        del self.directory.by_name[queue.settings.name]
        queue.perform(queue.core.delete())

    def stats(self) -> dict[str, Any]:
        return {name: queue.core.stats() for name, queue in self.directory.by_name.items()}

    @contextlib.contextmanager
    def withdrawing_together(self) -> Iterator[None]:
        """Withdraw several callers in one step.

        The oldest item then goes out first, and none of them is served by another's leaving.
        """
        if self.held_back is not None:
            yield
            return
        held_back: dict[HostedQueue, list[Consumer[Payload]]] = {}
        self.held_back = held_back
        try:
            yield
        finally:
            self.held_back = None
            for queue, consumers in held_back.items():
                queue.perform(queue.core.withdraw(consumers))
