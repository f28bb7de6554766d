"""Queues."""

import contextlib
from collections.abc import Iterator
from typing import Any, Literal, Self

from execsvc.errors import QueueClosedError
from execsvc.queues.entries import ItemId, Rank
from execsvc_client.blocking.binding import blocking, blocking_into
from execsvc_client.blocking.driver import run
from execsvc_client.blocking.leases import Lease, LeaseBatch
from execsvc_client.blocking.sessions import Reader, Writer
from execsvc_client.core.limits import limits_of
from execsvc_client.core.queues.leases import LoopWatch
from execsvc_client.core.queues.queue import Arrays
from execsvc_client.core.queues.queue_calls import QueueCalls
from execsvc_client.core.queues.reader import ReaderCore
from execsvc_client.core.queues.writer import WriterCore
from execsvc_client.core.tokens import BaseToken


class Queue(QueueCalls):
    """A reference to a named queue in the daemon. It pickles, and survives a fork."""

    enqueue_batch = blocking(QueueCalls._enqueue_batch)
    dequeue_batch = blocking(QueueCalls._dequeue_batch)
    lease = blocking_into(Lease, QueueCalls._lease)
    lease_batch = blocking_into(LeaseBatch, QueueCalls._lease_batch)
    join = blocking(QueueCalls._join)
    peek = blocking(QueueCalls._peek)
    redrive = blocking(QueueCalls._redrive)
    size = blocking(QueueCalls._size)
    is_closed = blocking(QueueCalls._is_closed)
    stats = blocking(QueueCalls._stats)
    close = blocking(QueueCalls._close)
    delete = blocking(QueueCalls._delete)

    def enqueue(
        self,
        item: Any,
        *,
        id: ItemId | None = None,
        priority: Rank | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Add a snapshot of `item`, waiting for room. If this raises, the item is not in.

        An item whose `id` is among the queue's last `dedupe_window` is dropped, with no error.
        """
        run(self._queue.enqueue(item, id, priority, limits_of(timeout, cancel)))

    def dequeue(
        self,
        *,
        arrays: Arrays = "numpy",
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Any:
        """Take the next item, waiting for one. If this raises, nothing was taken."""
        return run(self._queue.dequeue(limits_of(timeout, cancel), arrays))

    def leases(
        self,
        ttl: float | None = 30,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Iterator[Lease]:
        """Yield leases until the queue ends. Use each in `with`. `timeout` is for each wait."""
        watch = LoopWatch()
        with contextlib.suppress(QueueClosedError):
            while True:
                yield watch.check(self.lease(ttl, timeout=timeout, cancel=cancel))

    def writer(self, window: int | Literal["auto"] = "auto") -> Writer:
        """Start a session with up to `window` puts unconfirmed."""
        return Writer(WriterCore(self._queue, window))

    def reader(self, prefetch: int | Literal["auto"] = "auto", arrays: Arrays = "numpy") -> Reader:
        """Start a session that fetches `prefetch` items ahead."""
        return Reader(ReaderCore(self._queue, prefetch, arrays))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return self.dequeue()
        except QueueClosedError:
            raise StopIteration from None
