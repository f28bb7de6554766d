"""The calls on a queue that both faces bind. `enqueue` and `dequeue` are not bound, for speed."""

from collections.abc import Iterable
from typing import Any

from execsvc.checks import check_count
from execsvc.queues.entries import ItemId, Rank
from execsvc.queues.settings import BatchRule
from execsvc.wire.limits import MAX_PEEKED_ITEMS
from execsvc_client.core.calls import request_items
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.queues.leases import Holding
from execsvc_client.core.queues.queue import Arrays, BaseQueue, core_of
from execsvc_client.core.queues.shown import Peeked, checked_descriptions
from execsvc_client.core.source import open_link
from execsvc_client.core.tokens import BaseToken


class QueueCalls(BaseQueue):
    def _enqueue_batch(
        self,
        batch: Any,
        *,
        ids: Iterable[ItemId] | None = None,
        priority: Rank | Iterable[Rank] | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """Add an item for each row along axis 0. An error's `enqueued` says how many went in."""
        return self._queue.enqueue_batch(batch, ids, priority, Limits(timeout, cancel))

    def _dequeue_batch(
        self,
        n: int,
        within: float | None = None,
        exact: bool = False,
        pad: Any = None,
        *,
        arrays: Arrays = "numpy",
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[Any]:
        """Stack `n` items along a new axis 0, filling ragged arrays with `pad`.

        There are fewer `within` seconds after the first, and at the end of a closed queue,
        unless `exact` is set.
        """
        batch = BatchRule.checked(n, within, exact)
        return self._queue.dequeue(Limits(timeout, cancel), arrays, batch, pad)

    def _lease(
        self,
        ttl: float | None = 30,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[Holding]:
        """Take an item at least once: it comes back unless it is acked within `ttl` seconds."""
        return (yield from Holding.acquire(self._queue, ttl, None, Limits(timeout, cancel)))

    def _lease_batch(
        self,
        n: int,
        within: float | None = None,
        ttl: float | None = 30,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[Holding]:
        """Lease `n` items, or fewer as with `dequeue_batch`. One that has failed comes alone."""
        batch = BatchRule.checked(n, within, False)
        return (yield from Holding.acquire(self._queue, ttl, batch, Limits(timeout, cancel)))

    def _join(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Wait until nothing is queued or leased."""
        yield from self._queue.ask("queue.join", Limits(timeout, cancel))

    def _peek(
        self, n: int = 1, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[Peeked]]:
        """Return up to `n` of the next items, and leave them in the queue."""
        limits, count = Limits(timeout, cancel), check_count("n", n, most=MAX_PEEKED_ITEMS)
        link = yield from open_link(self._queue.source, limits)
        items = yield from request_items(link, "queue.peek", limits, self._queue.id, count)
        return list(map(Peeked, checked_descriptions(link, items)))

    def _redrive(
        self,
        to: BaseQueue | None = None,
        n: int | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[int]:
        """Move the items here to `to`, with fresh attempts, and return how many moved.

        `to` defaults to the queue whose `dead_letter` this is.
        """
        limits = Limits(timeout, cancel)
        target = None if to is None else core_of(to).id
        count = None if n is None else check_count("n", n)
        return int((yield from self._queue.ask("queue.redrive", limits, target, count)))

    def _size(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> Steps[int]:
        """Count the stored items, leaving out those leased or gathered by a waiting batch."""
        return int((yield from self._stats(timeout=timeout, cancel=cancel))["size"])

    def _is_closed(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[bool]:
        return bool((yield from self._stats(timeout=timeout, cancel=cancel))["closed"])

    def _stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[dict[str, Any]]:
        return dict((yield from self._queue.ask("queue.stats", Limits(timeout, cancel))))

    def _close(
        self,
        cancel_pending_enqueues: bool = False,
        error: str | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """Refuse new items. With `error`, readers get `AbortedError` after the last one."""
        return self._queue.close(cancel_pending_enqueues, error, Limits(timeout, cancel))

    def _delete(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Drop the queue and its items. Every reference to it then raises `NotFoundError`."""
        yield from self._queue.ask("queue.delete", Limits(timeout, cancel))
