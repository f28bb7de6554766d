"""Items on lease to a client: the answer to one dequeue, or what a reader holds."""

import time

from execsvc.errors import InvalidArgumentError
from execsvc.queues.events import Consumer
from execsvc_server.memory.payload import Payload
from execsvc_server.net.connection import Connection
from execsvc_server.net.delivery import Delivery
from execsvc_server.net.party import Party
from execsvc_server.queues.hosting import HostedQueue


class Take(Party):
    def __init__(
        self, connection: Connection, id: int, queue: HostedQueue, consumer: Consumer[Payload]
    ) -> None:
        self.delivery = Delivery(connection, id)
        self.queue = queue
        self.consumer = consumer
        self.since = time.monotonic()
        self._acked = 0
        # Ctrl-C can strike between a client's ack and its return, so the last ack can be undone.
        self._last_acked: list[Payload] = []

    def ack(self, count: int) -> None:
        fresh = count - self._acked
        if fresh <= 0:
            return
        if count > self.delivery.sent:
            raise InvalidArgumentError(f"cannot ack {count} items: {self.delivery.sent} were sent")
        leases = self.consumer.leases
        self._last_acked = list(leases)[:fresh] if self.consumer.batch else [leases[fresh - 1]]
        self._acked = count
        self.queue.perform(self.queue.core.ack(self.consumer, fresh))

    def give_back(self, kept: int) -> None:
        undone = self._acked - kept
        if undone > len(self._last_acked):
            raise InvalidArgumentError(f"only the last {len(self._last_acked)} acks can be undone")
        if undone > 0:
            self.queue.core.unack(self.consumer, self._last_acked[-undone:])
        else:
            self.ack(kept)

    def work(self) -> str | None:
        return "dequeues" if self.consumer.leases else None

    def end(self) -> None:
        self.delivery.end()
        self._last_acked = []
        if self.consumer.leases or self.consumer.wanted:
            self.queue.withdraw(self.consumer)
