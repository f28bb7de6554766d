"""A reader session: leases fetched a little ahead of the caller, and given back when left lying."""

import functools
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from execsvc.checks import check_count
from execsvc.errors import Error, FailedPreconditionError
from execsvc.items.arrays import wants_torch
from execsvc.items.codec import decode
from execsvc.items.grammar import MAX_RANK
from execsvc.items.layout import bare_type
from execsvc.spinning import SPIN_SECONDS
from execsvc.wire.frames import ProtocolError
from execsvc.wire.limits import MAX_WINDOW_ITEMS
from execsvc.wire.runs import Run
from execsvc_client.core.calls import confirm, request, wait_locally, wait_until_written
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Party, Steps
from execsvc_client.core.queues.pace import AUTO_WINDOW_BYTES, ReaderPace, Width
from execsvc_client.core.queues.queue import QueueCore
from execsvc_client.core.queues.shown import damage_in

NOTHING = object()

_STALE_SECONDS = 0.02
_STALE_PERIODS = 2
_BRISK_ITEMS = 32


@functools.cache
def _keep_heap_warm() -> None:
    """Free one large block, after which glibc keeps twice as much free heap instead of 128 KiB.

    Otherwise it gives back the pages of each window of items, and faults them in again.
    """
    bytes(2**22)


class _Take(Party):
    """One stretch of a reader's life in the daemon. Giving back ends it, and `get` starts anew."""

    spin_seconds = SPIN_SECONDS

    def __init__(self, link: Link, arrays: str) -> None:
        super().__init__()
        self._arrays = arrays
        self.link = link
        self.id = link.new_ids()
        self.open = False
        self.error: Error | None = None
        self.items: deque[Any] = deque()
        """Each is a layout and a body, or an array that is ready to be handed over."""
        self.counter: memoryview | None = None
        self.received = self.taken = self.acked = self.upto = 0
        self.refill_at = 0
        self.item_bytes = 0
        self.ack_mark = 0
        """The latest ack has left the process once `Link.departed` reaches this."""
        self.callers_waiting = 0
        self._last_seen = (0, 0.0)

    def on_ok(self, value: Any) -> None:
        if value is not None:
            self.counter = self.link.body_of(value).data.cast("Q", (2,))

    def on_error(self, error: Error) -> None:
        self.error = self.error or error

    def on_items(self, first: int, items: Sequence[Any], last: bool) -> None:
        received = first + len(items)
        if first == self.received:
            self.items += items
            self.received = received
            are_large = False
            if items and type(items[0]) is tuple:
                self.item_bytes, are_large = len(items[0][1]), type(items[0][1]) is not bytes
            # Large items' writer needs the core more than their reader needs microseconds.
            self.spin_seconds = 0 if are_large else SPIN_SECONDS
        elif first > self.received:
            raise ProtocolError("a reader's items have a gap")

    def on_run(self, first: int, layout: bytes, run: Run, last: bool) -> None:
        self.item_bytes = run.nbytes
        bare = bare_type(layout) if self._arrays == "numpy" else None
        if bare is not None and bare.nbytes == run.nbytes and 0 < len(bare.shape) < MAX_RANK:
            # Copies, so that an item that is kept does not keep the whole run.
            rows = np.ndarray((run.length, *bare.shape), bare.dtype, run.data)
            self.on_items(first, list(map(np.ndarray.copy, rows)), last)
        else:
            super().on_run(first, layout, run, last)

    def on_link_ended(self) -> None:
        was_open, self.open = self.open, False
        if was_open and self.link.closed_on_purpose and self.acked > self.taken:
            self.link.outbox.add(("give_back", self.id, self.taken))
        self.items.clear()
        self.counter = None

    def on_dropped(self) -> None:
        self.give_back()

    on_revoked = on_dropped

    def watch_pace(self) -> None:
        if self not in self.link.ticking:
            self._last_seen = (self.taken, time.monotonic())
            self.link.ticking[self] = None

    def tick(self, now: float) -> None:
        taken, since = self._last_seen
        if self.callers_waiting or self.upto <= self.taken or not self.open:
            self.link.ticking.pop(self, None)
        elif now - since >= _STALE_SECONDS:
            self._last_seen = (self.taken, now)
            # It has stopped, or has slowed so much that its items would lie here for a long time.
            if self.taken == taken or len(self.items) > _STALE_PERIODS * (self.taken - taken):
                self.give_back()

    def give_back(self) -> None:
        """Queue the message. Hold the lock, and flush."""
        link = self.link
        self.open = False
        if self.id in link.parties:
            link.outbox.add(("give_back", self.id, self.taken))
            del link.parties[self.id]
        link.untrack(self.id)
        link.ticking.pop(self, None)
        self.items.clear()
        self.counter = None
        self.wake()


class ReaderCore:
    def __init__(self, queue: QueueCore, prefetch: int | str, arrays: str) -> None:
        wants_torch(arrays)
        self._fixed_ahead: int | None = None
        if prefetch != "auto":
            self._fixed_ahead = check_count(
                'prefetch, if not "auto",', prefetch, least=0, most=MAX_WINDOW_ITEMS
            )
        _keep_heap_warm()
        self._queue = queue
        self._arrays = arrays
        self._link = queue.source.link()
        self._take = _Take(self._link, arrays)
        self._width = Width.of(queue.settings, queue.memory_on(self._link))
        self._pace = ReaderPace(self._width)
        self._closed = False
        self._outcome_told = False
        """Whether the caller knows what became of its acks: from `close`, or from an error."""

    def get_nowait(self) -> Any:
        """Return an item that is already here, or NOTHING."""
        take = self._take
        while take.items:
            number, item, counter = take.taken, take.items[0], take.counter
            is_large = is_damaged = False
            try:
                if type(item) is tuple:  # Otherwise it is an array out of a run.
                    layout, body = item[0], item[1]
                    is_large, is_damaged = type(body) is not bytes, not layout
                    item = damage_in(body) if is_damaged else decode(layout, body, self._arrays)
                # The counter is an ack that the daemon seldom reads. It is told at once when the
                # reader needs more, has run dry, or is half through its large items.
                if (
                    counter is None
                    or number >= take.refill_at
                    or number + 1 == take.received
                    or (is_large and take.acked + take.received <= 2 * number)
                ) and not self._acknowledge(take, number + 1):
                    return NOTHING
            except BaseException:
                self.give_back()
                raise
            # With no call from here to the return, neither Ctrl-C nor another thread can cut in.
            if take.open and take.taken == number:
                if counter is not None:
                    counter[0] = number + 1
                    if counter[1]:  # The daemon took us for stalled, and the item is its own.
                        self.give_back()
                        return NOTHING
                take.taken = number + 1
                del take.items[0]
                if is_damaged:
                    raise item
                return item
        return NOTHING

    def get(self, limits: Limits) -> Steps[Any]:
        try:
            while True:
                limits.check_token()
                if (item := self.get_nowait()) is not NOTHING:
                    return item
                if self._take.items:
                    yield from wait_until_written(self._link, limits)
                else:
                    yield from self._wait_for_items(limits)
        except BaseException:
            self._outcome_told |= self._link.failure is not None
            self.give_back()
            raise

    def give_back(self) -> None:
        link = self._link
        with link.lock:
            if link.failure is None:
                self._take.give_back()
                link.flush()

    def close(self) -> Steps[None]:
        self.abandon()
        # So that whoever looks next, in any process, finds the items back in the queue.
        link, unsaid = self._link, not self._outcome_told
        self._outcome_told = True
        if (
            self._queue.settings.durable
            and unsaid
            and not (link.inherited or link.closed_on_purpose)
        ):
            link.check(outcome_unknown=True)
            yield from request(link, "queue.commit", UNLIMITED, self._queue.id)
        else:
            yield from confirm(link)

    def abandon(self) -> None:
        self._closed = True
        self.give_back()

    def _wait_for_items(self, limits: Limits) -> Steps[None]:
        link = self._link
        with link.lock:
            if self._closed:
                raise FailedPreconditionError("the reader is closed")
            link.check()
            take = self._take if self._take.open else self._start_take()
            if take.items:
                return
            if take.error is not None:
                raise take.error.copy()
            wanted = take.taken + take.callers_waiting + 1
            if take.upto < wanted:
                link.send(("reader.want", take.id, take.acked, wanted))
                take.upto = wanted
        what = f"get on queue {self._queue.settings.name!r}"
        started = time.monotonic()
        take.callers_waiting += 1
        try:
            yield from wait_locally(
                link, take, lambda: bool(take.items or take.error or not take.open), limits, what
            )
        finally:
            take.callers_waiting -= 1
            self._pace.waited += time.monotonic() - started
            if self._fixed_ahead is None and take.upto > take.taken + 1:
                take.watch_pace()

    def _start_take(self) -> _Take:
        link = self._link
        take = self._take = _Take(link, self._arrays)
        auto = self._fixed_ahead is None
        window_bytes = AUTO_WINDOW_BYTES if auto else self._queue.settings.max_bytes
        self._pace = ReaderPace(self._width)
        link.parties[take.id] = take
        link.track(self, take.id)
        link.outbox.add(("reader.open", take.id, self._queue.id, window_bytes, auto))
        take.open = True
        return take

    def _acknowledge(self, take: _Take, count: int) -> bool:
        """Tell the daemon, and ask for more when it is time. Returns whether that has left."""
        link = self._link
        with link.lock:
            if take.counter is not None and take.acked + _BRISK_ITEMS < count == take.received:
                link.catch_up()  # More are likely in the socket, which spares a wait and an ack.
                if count < take.received and count <= take.refill_at:
                    return True
            if take.open and take.acked < count:
                message: tuple[Any, ...] = ("ack", take.id, count)
                if count > take.refill_at:
                    ahead = self._fixed_ahead
                    if ahead is None:
                        ahead = self._pace.items_ahead(count, take.item_bytes)
                    take.refill_at = count + ahead // 2
                    take.upto = max(take.upto, count + ahead)
                    message = ("reader.want", take.id, count, take.upto)
                if self._fixed_ahead is None and take.upto > count:
                    take.watch_pace()
                link.send(message)
                take.acked = count
                take.ack_mark = link.outbox.frame_bytes_sent + len(link.outbox.frames)
            elif link.failure is None:
                link.flush()
            link.check()
            return take.counter is not None or link.departed >= take.ack_mark
