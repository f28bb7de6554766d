"""One enqueue or dequeue as a job, for plain calls and for nodes alike."""

from collections.abc import Sequence

from execsvc.errors import Error
from execsvc.queues.events import Consumer, Producer
from execsvc.queues.settings import BatchRule
from execsvc_server.memory.payload import Payload
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.jobs import Event, Steps
from execsvc_server.runtime.timers import Timer


class _Enqueuer(Producer):
    def __init__(self) -> None:
        super().__init__()
        self.answered = Event()
        self.error: Error | None = None

    def on_accepted(self) -> None:
        if not self.waiting:
            self.answered.set()

    def on_refused(self, error: Error) -> None:
        self.error = error
        self.answered.set()


class Dequeuer(Consumer[Payload]):
    def __init__(self, queue: HostedQueue, batch: BatchRule | None) -> None:
        super().__init__(batch)
        self.queue = queue
        self._answered = Event()
        self._error: Error | None = None
        self._timer: Timer | None = None

    def wait(self) -> Steps[None]:
        """Wait until `leases` holds the item or the batch. A failure puts everything back."""
        try:
            self.queue.perform(self.queue.core.request(self))
            yield self._answered
            if self._error is not None:
                raise self._error
        except Error:
            self.queue.withdraw(self)
            raise
        finally:
            self._error = None
            if self._timer is not None:
                self._timer.cancel()

    def on_delivered(self, _payloads: list[Payload]) -> None:
        self._answered.set()

    def on_ended(self, error: Error) -> None:
        self._error = error
        self._answered.set()

    def on_gathering(self) -> None:
        assert self.batch is not None and self.batch.within is not None
        if self.batch.within:
            self._timer = self.queue.scheduler.later(self.batch.within, self._settle_for_less)
        else:
            self._settle_for_less()  # Now, so that it comes before a timeout of 0.

    def _settle_for_less(self) -> None:
        self.queue.perform(self.queue.core.expire(self))


def enqueue(queue: HostedQueue, payloads: list[Payload]) -> Steps[None]:
    """Wait until all are in. An error counts those that went in, and the rest never will."""
    producer = _Enqueuer()
    try:
        _check(queue, payloads)
        queue.perform(queue.core.offer(producer, payloads))
        # The queue has them now, and those that it delivers must not be kept alive from here.
        payloads.clear()
        yield producer.answered
        if producer.error is not None:
            raise producer.error.copy()
    except Error as error:
        error.enqueued = producer.accepted
        queue.withdraw_offers(producer)
        raise


def _check(queue: HostedQueue, payloads: Sequence[Payload]) -> None:
    """The rows of a batch share a layout, so the largest one speaks for all."""
    if payloads:
        queue.settings.check_item(payloads[0].layout, max([row.nbytes for row in payloads]))
