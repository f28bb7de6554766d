"""A writer session: a window of puts, confirmed by running counts."""

import time

from execsvc.errors import Error, FailedPreconditionError, ResourceExhaustedError
from execsvc.queues.events import Producer
from execsvc_server.memory.payload import OVERHEAD_BYTES, Payload
from execsvc_server.net.connection import Connection
from execsvc_server.net.party import Party
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.jobs import DECIDED, Event, Steps

_ORPHANS_SHARE_OF_MEMORY = 8
_CONNECTION_BYTES = 12 * 2**10


class Writer(Producer, Party):
    def __init__(
        self, connection: Connection, id: int, queue: HostedQueue, window: int, window_bytes: int
    ) -> None:
        super().__init__()
        _check_orphans(queue, connection.daemon.budget.limit // _ORPHANS_SHARE_OF_MEMORY)
        queue.core.open_writer()
        self.since = time.monotonic()
        """When it last got anywhere, or began to wait."""
        self._counted = False
        self._connection = connection
        self._id = id
        self.queue = queue
        self._window = window
        self._window_bytes = window_bytes
        self._received = 0
        self._received_bytes = 0
        self._reported = 0
        self._reported_bytes = 0
        self._run: list[Payload] = []
        self._checked_layout = b""
        self._error: Error | None = None
        self._error_sent = False
        self._closed = False
        self._moved = Event()

    def put(self, payloads: list[Payload]) -> None:
        """Take items of one layout and size. Puts that arrive together reach the queue as one."""
        if self._error is not None:
            return
        settings, layout, nbytes = self.queue.settings, payloads[0].layout, payloads[0].nbytes
        if layout is not self._checked_layout or nbytes > settings.max_bytes:
            settings.check_item(layout, nbytes)
            self._checked_layout = layout
        ahead = self._received - self.accepted + len(payloads) - 1
        bytes_ahead = self._received_bytes - self.accepted_bytes + (len(payloads) - 1) * nbytes
        if ahead >= self._window or (bytes_ahead >= self._window_bytes and ahead >= 2):
            raise ResourceExhaustedError(
                f"the writer put more than its window of {self._window} items "
                f"or {self._window_bytes} bytes; wait for `confirm`"
            )
        if not self._run:
            self._connection.after_this_run(self._offer_run)
        self._run += payloads
        self._received += len(payloads)
        self._received_bytes += len(payloads) * nbytes

    def put_tagged(self, payload: Payload) -> None:
        if payload.tags is not None and payload.tags.id is not None:
            coming = self._received - self.accepted + 1
            self.queue.make_room_for_ids(coming, self._connection.client.memory)
        self.put([payload])

    def flush(self, upto: int) -> Steps[None]:
        try:
            while self.accepted < upto:
                if self._error is not None and not self.waiting:
                    raise self._error.copy()
                yield self._moved
        except Error as error:
            error.enqueued = self.accepted
            raise

    def withdraw(self) -> Steps[int]:
        self.queue.withdraw_offers(self)
        self.fail(FailedPreconditionError("the writer's puts were withdrawn"))
        yield DECIDED
        while self.staged:
            yield self._moved
        return self.accepted

    def finish(self) -> Steps[None]:
        yield from self.flush(self._received)
        if self._error is not None:
            raise self._error.copy()
        self._error = FailedPreconditionError("the writer is closed")
        self._count_as_ended(finished=True)
        yield from self.queue.committed()

    def fail(self, error: Error) -> bool:
        """Ignore every later put, so that what the queue accepts stays a prefix."""
        self._connection.end_run()
        self.on_refused(error)
        return True

    def end(self) -> None:
        # Puts that wait for room stay in line: they had left the client, and items outlive it.
        self._closed = True
        if self.waiting and self not in self.queue.orphans:
            puts = self._received_bytes - self.accepted_bytes + self.waiting * OVERHEAD_BYTES
            self.queue.orphans[self] = puts + _CONNECTION_BYTES
            self.queue.orphaned_bytes += puts + _CONNECTION_BYTES
        self._count_as_ended(finished=False)

    def on_accepted(self) -> None:
        self._announce()

    def on_refused(self, error: Error) -> None:
        self._error = self._error or error
        self._announce()

    def report(self) -> None:
        if self._closed:
            return
        if self.accepted > self._reported:
            self._reported, self._reported_bytes = self.accepted, self.accepted_bytes
            self.since = time.monotonic()
            self._connection.send(("confirm", self._id, self.accepted, self.accepted_bytes))
        # Held back until earlier puts have gone in, so that its count is final.
        if self._error is not None and not self.waiting and not self._error_sent:
            self._error_sent = True
            error = self._error.copy()
            error.enqueued = self.accepted
            self._connection.send_error(self._id, error)

    def _count_as_ended(self, finished: bool) -> None:
        if not self._counted:
            self._counted = True
            self.queue.perform(self.queue.core.end_writer(finished))

    def _offer_run(self) -> None:
        run, self._run = self._run, []
        if not self.waiting:
            self.since = time.monotonic()
        self.queue.perform(self.queue.core.offer(self, run))

    def _announce(self) -> None:
        if self._closed and not self.waiting:
            self.queue.orphaned_bytes -= self.queue.orphans.pop(self, 0)
        # Waking a blocked writer for half a window costs far less than once for each item.
        urgent = (
            self._error is not None
            or 2 * (self.accepted - self._reported) >= self._window
            or 2 * (self.accepted_bytes - self._reported_bytes) >= self._window_bytes
        )
        self._connection.report(self, urgent)
        self._moved.wake()


def _check_orphans(queue: HostedQueue, limit: int) -> None:
    """Or a producer that crashes in a loop, on a full queue, would fill the daemon's memory."""
    if (waiting := queue.orphaned_bytes) > limit:
        raise ResourceExhaustedError(
            f"queue {queue.settings.name!r} is full, and writers that have gone left {waiting} "
            "bytes waiting for it, over an eighth of max_memory; drain it, or raise max_memory"
        )
