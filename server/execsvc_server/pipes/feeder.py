"""Leases items from a pipe's source, as many as its hand has room for."""

import logging

from execsvc.errors import (
    AbortedError,
    DataLossError,
    Error,
    NotFoundError,
    QueueClosedError,
    ResourceExhaustedError,
)
from execsvc.queues.settings import BatchRule
from execsvc_server.memory.budget import Budget
from execsvc_server.memory.payload import Payload
from execsvc_server.pipes.hand import Hand, Work
from execsvc_server.pipes.stages import SHARE_OF_MEMORY
from execsvc_server.pipes.submitter import Submitter
from execsvc_server.queues.calls import Dequeuer
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.jobs import Event, Steps, as_error

logger = logging.getLogger("execsvc")


class Feeder:
    def __init__(
        self,
        name: str,
        source: HostedQueue,
        budget: Budget,
        hand: Hand,
        submitter: Submitter | None,
    ) -> None:
        self.draining = False
        self._name = name
        self._source = source
        self._budget = budget
        self._hand = hand
        self._submitter = submitter
        self._taking: Dequeuer | None = None

    def run(self, after: Event | None) -> Steps[Error | None]:
        """Until the source ends. Return how it did, if not cleanly."""
        hand, most_items = self._hand, 1
        if after is not None:
            yield after
        while True:
            while (room := min(hand.window, most_items) - len(hand.works)) <= 0 or self.draining:
                yield hand.changed
            consumer = self._taking = Dequeuer(self._source, BatchRule(room, within=0))
            try:
                yield from consumer.wait()
            except DataLossError as error:
                logger.error("pipe %r: %s", self._name, error)
                hand.failed += 1
            except ResourceExhaustedError as error:
                most_items = 1
                yield from hand.wait_for_memory(error)
            except QueueClosedError:
                return None
            except (AbortedError, NotFoundError) as ending:
                return as_error(ending)
            else:
                most_items = self._take(self._source.core.detach(consumer))

    def drain(self) -> None:
        self.draining = True
        if self._taking is not None and not self._taking.leases:
            self._source.withdraw(self._taking)

    def _take(self, payloads: list[Payload]) -> int:
        """Return how many of their size the pipe may hold."""
        if self._submitter is None:
            fresh = [Work(each, each.decode) for each in payloads]
        else:
            fresh = list(map(Work, payloads))
            self._submitter.waiting += fresh
        self._hand.add(fresh)
        largest = max(each.nbytes for each in payloads)
        return max(1, self._budget.limit // SHARE_OF_MEMORY // max(1, largest))
