"""Items on lease to a client: the answer to one dequeue, or what a reader holds."""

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
        self._queue = queue
        self._consumer = consumer
        self._acked = 0
        # Ctrl-C can strike between a client's ack and its return, so the last ack can be undone.
        self._last_acked: list[Payload] = []

    def ack(self, count: int) -> None:
        fresh = count - self._acked
        if fresh <= 0:
            return
        if count > self.delivery.sent:
            raise InvalidArgumentError(f"cannot ack {count} items: {self.delivery.sent} were sent")
        leases = self._consumer.leases
        self._last_acked = list(leases)[:fresh] if self._consumer.batch else [leases[fresh - 1]]
        self._acked = count
        self._queue.perform(self._queue.core.ack(self._consumer, fresh))

    def give_back(self, kept: int) -> None:
        undone = self._acked - kept
        if undone > len(self._last_acked):
            raise InvalidArgumentError(f"only the last {len(self._last_acked)} acks can be undone")
        if undone > 0:
            self._queue.core.unack(self._consumer, self._last_acked[-undone:])
        else:
            self.ack(kept)

    def end(self) -> None:
        self.delivery.end()
        self._last_acked = []
        self._queue.withdraw(self._consumer)
