"""Carries out what a queue's state machine decides."""

import contextlib
import functools
import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from execsvc.errors import Error, ResourceExhaustedError
from execsvc.queues.core import QueueCore
from execsvc.queues.events import (
    Accepted,
    Action,
    Alarm,
    Consumer,
    Delivered,
    Ended,
    Exhausted,
    Gathering,
    Producer,
    Refused,
)
from execsvc.queues.ledger import Backlog
from execsvc.queues.settings import QueueSettings
from execsvc.wire.limits import MAX_COUNT
from execsvc_server.limits.blocks import BlockCharges
from execsvc_server.memory.budget import Budget
from execsvc_server.memory.payload import Payload
from execsvc_server.queues.ledger import DiskLedger
from execsvc_server.queues.loading import damage_of
from execsvc_server.runtime.jobs import Event, Steps
from execsvc_server.runtime.timers import Callback, Timer

if TYPE_CHECKING:
    from execsvc_server.queues.table import QueueTable

logger = logging.getLogger("execsvc")

_ID_BYTES = 200


class HostedQueue:
    def __init__(
        self,
        table: "QueueTable",
        id: int,
        settings: QueueSettings,
        ledger: DiskLedger | None,
        backlog: Backlog[Payload] | None,
    ) -> None:
        self.id = id
        self.settings = settings
        self.subject = ("queue", settings.name)
        self.ledger = ledger
        self.core: QueueCore[Payload] = QueueCore(settings, table.clock, ledger, backlog)
        self.working_bytes = MAX_COUNT if ledger is None else ledger.working_bytes
        self.scheduler = table.scheduler
        self.table = table
        self.id_charges = BlockCharges(_ID_BYTES, "remembering more ids (dedupe_window)")
        self.orphans: dict[Producer, int] = {}
        """Writers that have gone, with about the memory that their waiting puts then took."""
        self.orphaned_bytes = 0
        self.marks: dict[str, dict[str, Any]] = {}
        """How far pipes between workers have got."""
        self.held: dict[int, Payload] = {}
        """By sequence, items that a mark kept leased through a restart, until they are claimed."""
        self._actions: deque[Action] = deque()
        self._performing = False
        self._alarm: Timer | None = None
        self._watchers: dict[Event, Callable[[], bool]] = {}
        if ledger is not None:
            ledger.offerer = self

    def perform(self, actions: list[Action]) -> None:
        """Tell producers and consumers, in order, even when one of them calls back in."""
        if not (actions or self._watchers):
            return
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
                    case Exhausted() as action:
                        self.table.dead_letter(self, action.entries)
                    case Alarm() as action:
                        self._set_alarm(action.at)
        finally:
            self._performing = False
        if self._watchers:
            self._wake_watchers()

    def delete(self) -> None:
        self.perform(self.core.delete())
        self._cancel_alarm()  # It would keep all of this until then, which may be days.

    def on_committed(self) -> None:
        self.perform(self.core.confirm_staged())

    def on_refused(self, count: int, error: Error) -> Callback:
        return functools.partial(self.perform, self.core.refuse_staged(count, error))

    def hold_back(self) -> None:
        """Within `QueueTable.withdrawing_together`, let nothing move before that ends."""
        if (held_back := self.table.held_back) is not None:
            held_back[self] = None
            self.core.paused = True

    def withdraw(self, consumer: Consumer[Payload]) -> None:
        self.hold_back()
        self.perform(self.core.withdraw([consumer]))

    def withdraw_offers(self, producer: Producer) -> None:
        self.hold_back()
        self.perform(self.core.withdraw_offers(producer))

    def wait_until(self, holds: Callable[[], bool]) -> Steps[None]:
        if not (self.core.deleted or self.core.interruption or holds()):
            event = Event()
            self._watchers[event] = holds
            try:
                yield event
            finally:
                del self._watchers[event]
        if self.core.deleted:
            raise self.core.refusal()
        if self.core.interruption is not None and not holds():
            raise self.core.interruption.copy()

    def make_room_for_ids(self, count: int, budget: Budget) -> None:
        remembered = min(self.settings.dedupe_window, self.core.remembered_ids() + count)
        self.id_charges.grow_to(remembered, budget)

    def mark(self, name: str, value: dict[str, Any] | None) -> None:
        """None removes it."""
        if value is not None:
            self.marks[name] = value
        elif self.marks.pop(name, None) is None:
            return
        if self.ledger is not None:
            self.ledger.save_mark(name, value)

    def committed(self) -> Steps[None]:
        """Wait until what has happened to the queue is on disk, if it is durable."""
        if self.ledger is not None:
            yield from self.ledger.journal.committed()

    def committed_unless_full(self) -> Steps[None]:
        """For a step that a full disk must not stop, since it leads to room."""
        with contextlib.suppress(ResourceExhaustedError):
            yield from self.committed()

    def created(self) -> Steps[None]:
        if self.ledger is not None and not self.ledger.created:
            yield from self.committed()

    def load(self, payloads: Sequence[Payload]) -> Steps[None]:
        if self.ledger is not None:
            yield from self.ledger.load(payloads)
            if self.core.deleted:
                raise self.core.refusal()

    def drop_damaged(self, detached: Payload) -> Error:
        """Return the error that tells of it."""
        error = damage_of(detached)
        assert error is not None
        logger.error("%s", error)
        self.perform(self.core.finish([detached], "damaged"))
        return error

    def _set_alarm(self, at: float) -> None:
        self._cancel_alarm()
        if not self.core.deleted:
            seconds = at - self.table.clock()
            self._alarm = self.scheduler.later(seconds, lambda: self.perform(self.core.wake()))

    def _cancel_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()

    def _wake_watchers(self) -> None:
        for event, holds in list(self._watchers.items()):
            if not self.core.paused and (self.core.deleted or self.core.interruption or holds()):
                event.set()
