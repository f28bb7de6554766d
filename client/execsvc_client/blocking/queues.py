"""Queues."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

from execsvc.errors import QueueClosedError
from execsvc.queues.entries import ItemId, Rank
from execsvc.queues.settings import BatchRule
from execsvc_client.blocking.driver import run
from execsvc_client.blocking.leases import Lease, LeaseBatch
from execsvc_client.blocking.sessions import Reader, Writer
from execsvc_client.core.leases import Holding
from execsvc_client.core.limits import Limits, limits_of
from execsvc_client.core.queues import Arrays, BaseQueue
from execsvc_client.core.reader import ReaderCore
from execsvc_client.core.shown import Peeked
from execsvc_client.core.tokens import BaseToken
from execsvc_client.core.writer import WriterCore


class Queue(BaseQueue):
    """A reference to a named queue in the daemon. It pickles, and survives a fork."""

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

    def enqueue_batch(
        self,
        batch: Any,
        *,
        ids: Iterable[ItemId] | None = None,
        priority: Rank | Iterable[Rank] | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Add an item for each row along axis 0. An error's `enqueued` says how many went in."""
        run(self._queue.enqueue_batch(batch, ids, priority, Limits(timeout, cancel)))

    def dequeue(
        self,
        *,
        arrays: Arrays = "numpy",
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Any:
        """Take the next item, waiting for one. If this raises, nothing was taken."""
        return run(self._queue.dequeue(limits_of(timeout, cancel), arrays))

    def dequeue_batch(
        self,
        n: int,
        within: float | None = None,
        exact: bool = False,
        pad: Any = None,
        *,
        arrays: Arrays = "numpy",
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Any:
        """Stack `n` items along a new axis 0, filling ragged arrays with `pad`.

        There are fewer `within` seconds after the first, and at the end of a closed queue,
        unless `exact` is set.
        """
        batch = BatchRule.checked(n, within, exact)
        return run(self._queue.dequeue(Limits(timeout, cancel), arrays, batch, pad))

    def lease(
        self,
        ttl: float | None = 30,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Lease:
        """Take an item at least once: it comes back unless it is acked within `ttl` seconds."""
        return Lease(run(Holding.acquire(self._queue, ttl, None, Limits(timeout, cancel))), 0)

    def lease_batch(
        self,
        n: int,
        within: float | None = None,
        ttl: float | None = 30,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> LeaseBatch:
        """Lease `n` items, or fewer as with `dequeue_batch`. One that has failed comes alone."""
        batch = BatchRule.checked(n, within, False)
        return LeaseBatch(run(Holding.acquire(self._queue, ttl, batch, Limits(timeout, cancel))))

    def leases(self, ttl: float | None = 30) -> Iterator[Lease]:
        """Yield leases until the queue ends. Use each in a `with` block."""
        with contextlib.suppress(QueueClosedError):
            while True:
                yield self.lease(ttl)

    def join(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Wait until nothing is queued or leased."""
        run(self._queue.ask("queue.join", Limits(timeout, cancel)))

    def peek(
        self, n: int = 1, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[Peeked]:
        """Return up to `n` of the next items, and leave them in the queue."""
        return run(self._queue.peek(n, Limits(timeout, cancel)))

    def redrive(
        self,
        to: BaseQueue | None = None,
        n: int | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> int:
        """Move the items here to `to`, with fresh attempts, and return how many moved.

        `to` defaults to the queue whose `dead_letter` this is.
        """
        return run(self._queue.redrive(to, n, Limits(timeout, cancel)))

    def writer(self, window: int | Literal["auto"] = "auto") -> Writer:
        """Start a session with up to `window` puts unconfirmed."""
        return Writer(WriterCore(self._queue, window))

    def reader(self, prefetch: int | Literal["auto"] = "auto", arrays: Arrays = "numpy") -> Reader:
        """Start a session that fetches `prefetch` items ahead."""
        return Reader(ReaderCore(self._queue, prefetch, arrays))

    def size(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> int:
        """Count the stored items, leaving out those leased or gathered by a waiting batch."""
        return int(self.stats(timeout=timeout, cancel=cancel)["size"])

    def is_closed(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> bool:
        return bool(self.stats(timeout=timeout, cancel=cancel)["closed"])

    def stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        return dict(run(self._queue.ask("queue.stats", Limits(timeout, cancel))))

    def close(
        self,
        cancel_pending_enqueues: bool = False,
        error: str | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Refuse new items. With `error`, readers get `AbortedError` after the last one."""
        run(self._queue.close(cancel_pending_enqueues, error, Limits(timeout, cancel)))

    def delete(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Drop the queue and its items. Every reference to it then raises `NotFoundError`."""
        run(self._queue.ask("queue.delete", Limits(timeout, cancel)))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return self.dequeue()
        except QueueClosedError:
            raise StopIteration from None
