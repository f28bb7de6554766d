"""A reader session: leases ahead of the client's calls, taken back if the client stalls."""

import time
from collections import deque
from collections.abc import Callable

from execsvc.errors import Error
from execsvc.queues.events import Consumer
from execsvc_server.memory.payload import Payload
from execsvc_server.net.connection import Connection
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.queues.loading import damage_of, sendable
from execsvc_server.queues.takes import Take
from execsvc_server.runtime.jobs import Job, Steps
from execsvc_server.runtime.timers import Timer

_TAKEN, _REVOKED = 0, 1
# A client that runs gives back by itself much sooner. This is for one that cannot run.
_STALLED_SECONDS = 0.2
# A client counts an item, then looks for the flag. If it missed the flag, its count is in by now.
_SETTLE_SECONDS = 0.005


class _Prefetcher(Consumer[Payload]):
    on_delivered: Callable[[list[Payload]], None]
    on_ended: Callable[[Error], None]


class Reader(Take):
    def __init__(
        self,
        connection: Connection,
        id: int,
        queue: HostedQueue,
        window_bytes: int,
        revocable: bool,
    ) -> None:
        consumer = self._prefetcher = _Prefetcher(
            window_bytes=min(window_bytes, queue.working_bytes)
        )
        super().__init__(connection, id, queue, consumer)
        consumer.on_delivered, consumer.on_ended = self._deliver, self._tell
        self._connection = connection
        self._id = id
        self._upto = self._told = 0
        self._damaged_at: list[int] = []
        self._unloaded: deque[list[Payload] | Error] = deque()
        """What waits behind bodies that are being read from disk."""
        self._timer: Timer | None = None
        self._stopped = self._revoked = False
        # The client counts its acks in these words, with no system call.
        words = connection.bodies.shared_words(2)
        self._words_slot = words
        self._words = None if words is None else memoryview(words.data).cast("Q")
        self._revocable = revocable
        self.counter_body = None if words is None else connection.bodies.refer(words)

    def want(self, acked: int, upto: int) -> None:
        self.ack(acked)
        if upto > self._upto and not self._revoked:
            more, self._upto = upto - self._upto, upto
            self.queue.perform(self.queue.core.request(self.consumer, more))

    def ack(self, count: int) -> None:
        if self._revoked:
            return
        super().ack(count)
        while self._damaged_at and self._damaged_at[0] < count:
            del self._damaged_at[0]
            self.queue.core.counts["dequeued"] -= 1
            self.queue.core.counts["damaged"] += 1

    def give_back(self, kept: int) -> None:
        super().give_back(kept)
        self._words = None
        if self.counter_body is not None:
            # The client may have given up before it heard of the pin.
            self._connection.bodies.pinned.pop(self.counter_body[2], None)

    def end(self) -> None:
        self._stop_delivering()
        self._words = self._words_slot = None
        super().end()
        # Or the two would keep each other, and the connection, until a full collection.
        self._prefetcher.on_delivered = lambda _: None
        self._prefetcher.on_ended = lambda _: None

    def work(self) -> str | None:
        return None  # What it fetched ahead goes back.

    def _deliver(self, payloads: list[Payload]) -> None:
        self.since = time.monotonic()
        if self.queue.ledger is None:
            self.delivery.send(payloads)
        else:
            self._tell(payloads)
        if self._timer is None:
            self._check_progress(since=-1)

    def _tell(self, news: list[Payload] | Error) -> None:
        self._unloaded.append(news)
        if len(self._unloaded) == 1:
            Job(self._send_loaded(), self._on_load_ended).advance()

    def _send_loaded(self) -> Steps[None]:
        while self._unloaded and not self._stopped:
            if isinstance(news := self._unloaded[0], Error):
                self.delivery.send_error(news)
            else:
                yield from self.queue.load(news)
                self._damaged_at += [
                    at for at, each in enumerate(news, self._told) if damage_of(each)
                ]
                self._told += len(news)
                self.delivery.send(map(sendable, news))
            del self._unloaded[0]
        self._unloaded.clear()

    def _on_load_ended(self, _result: None, error: Error | None) -> None:
        # What failed stays first in `_unloaded`, so that nothing later is sent.
        if error is not None:
            self.delivery.send_error(error)

    def _check_progress(self, since: int) -> None:
        self._timer = None
        if self._words is None or self._stopped or not self.consumer.leases:
            return
        later, taken = self._connection.reactor.later, self._words[_TAKEN]
        # Never before its first item, or a client that is always this slow would never get one.
        if taken != since or not taken or self.delivery.transferring or not self._revocable:
            self._timer = later(_STALLED_SECONDS, lambda: self._check_progress(taken))
            if since >= 0:
                self.ack(min(taken, self.delivery.sent))
        else:
            self._words[_REVOKED] = 1
            self._timer = later(_SETTLE_SECONDS, self._revoke)

    def _revoke(self) -> None:
        self._stop_delivering()
        self._revoked = True
        self.queue.withdraw(self.consumer)
        self._connection.send(("revoke", self._id))

    def _stop_delivering(self) -> None:
        self._stopped = True
        if self._timer is not None:
            self._timer.cancel()
        self.delivery.end()
        if self._words is not None:
            self.ack(min(self._words[_TAKEN], self.delivery.sent))
