"""Queues."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any, Literal, Self

from execsvc.errors import QueueClosedError
from execsvc.queues.entries import ItemId, Rank
from execsvc_client.aio.binding import awaited, entered
from execsvc_client.aio.driver import run
from execsvc_client.aio.leases import AsyncLease, AsyncLeaseBatch
from execsvc_client.aio.sessions import AsyncReader, AsyncWriter
from execsvc_client.blocking.queues import Queue
from execsvc_client.core.limits import Limits
from execsvc_client.core.queues.leases import LoopWatch
from execsvc_client.core.queues.queue import Arrays
from execsvc_client.core.queues.queue_calls import QueueCalls
from execsvc_client.core.queues.reader import ReaderCore
from execsvc_client.core.queues.writer import WriterCore
from execsvc_client.core.tokens import BaseToken


class AsyncQueue(QueueCalls):
    """A reference to a named queue in the daemon. It unpickles as a blocking one."""

    enqueue_batch = awaited(QueueCalls._enqueue_batch)
    dequeue_batch = awaited(QueueCalls._dequeue_batch)
    lease = entered(AsyncLease, QueueCalls._lease)
    lease_batch = entered(AsyncLeaseBatch, QueueCalls._lease_batch)
    join = awaited(QueueCalls._join)
    peek = awaited(QueueCalls._peek)
    redrive = awaited(QueueCalls._redrive)
    size = awaited(QueueCalls._size)
    is_closed = awaited(QueueCalls._is_closed)
    stats = awaited(QueueCalls._stats)
    close = awaited(QueueCalls._close)
    delete = awaited(QueueCalls._delete)

    async def enqueue(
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
        await run(self._queue.enqueue(item, id, priority, Limits(timeout, cancel)))

    async def dequeue(
        self,
        *,
        arrays: Arrays = "numpy",
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Any:
        """Take the next item, waiting for one. If this raises, nothing was taken."""
        return await run(self._queue.dequeue(Limits(timeout, cancel), arrays))

    async def leases(
        self,
        ttl: float | None = 30,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> AsyncIterator[AsyncLease]:
        """Yield leases until the queue ends. Use each in `async with`. `timeout` is for each."""
        watch = LoopWatch()
        with contextlib.suppress(QueueClosedError):
            while True:
                yield watch.check(await self.lease(ttl, timeout=timeout, cancel=cancel))

    def writer(self, window: int | Literal["auto"] = "auto") -> AsyncWriter:
        """Start a session with up to `window` puts unconfirmed."""
        return AsyncWriter(WriterCore(self._queue, window))

    def reader(
        self, prefetch: int | Literal["auto"] = "auto", arrays: Arrays = "numpy"
    ) -> AsyncReader:
        """Start a session that fetches `prefetch` items ahead."""
        return AsyncReader(ReaderCore(self._queue, prefetch, arrays))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self.dequeue()
        except QueueClosedError:
            raise StopAsyncIteration from None

    def __reduce__(self) -> tuple[Any, ...]:
        return (Queue, (self._queue,))
