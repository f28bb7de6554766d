"""The sink's end of pipes from other workers.

Each such pipe has a lane, on which it sends one numbered batch at a time. The queue keeps a receipt
of how much of the latest batch it took, in the same commit as the items. A pipe that got no answer
asks for the receipt, which also shuts that batch out, should it still be on its way.
"""

from typing import Any

from execsvc.errors import AbortedError, ResourceExhaustedError, UnavailableError
from execsvc_server.memory.payload import Payload
from execsvc_server.queues.calls import Enqueuer
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.queues.ledger import Replacer
from execsvc_server.runtime.jobs import Event, Steps
from execsvc_server.storage.records import SaveMark

_PREFIX = "lane "


class _Arrival(Enqueuer, Replacer):
    dedupes = False

    def __init__(self, queue: HostedQueue, mark: str, receipt: dict[str, Any]) -> None:
        super().__init__(queue)
        self.over = Event()
        self._mark = mark
        self._receipt = receipt
        self._staged_so_far = 0

    def take_replaced(self, count: int) -> SaveMark:
        self._staged_so_far += count
        return SaveMark(self.queue.id, self._mark, self._receipt | {"taken": self._staged_so_far})

    def on_accepted(self) -> None:
        self._receipt["taken"] = self.accepted
        super().on_accepted()


class Inlets:
    def __init__(self, most_lanes: int) -> None:
        self._most_lanes = most_lanes
        self._arriving: dict[tuple[HostedQueue, int], _Arrival] = {}

    def is_fed(self, queue: HostedQueue) -> bool:
        return any(receipt["is_sink"] for receipt in _receipts(queue).values())

    def settle(
        self, queue: HostedQueue, lane: int, pipe: str, is_sink: bool, batch: int
    ) -> Steps[int]:
        """Open the lane if it is new. Return how many items of this batch will ever have got in."""
        yield from self._shut_out(queue, lane)
        if _mark(lane) not in queue.marks:
            self._make_way(queue, lane, pipe)
        receipt = queue.marks.get(_mark(lane))
        if receipt is None or receipt["batch"] < batch:
            receipt = {"pipe": pipe, "is_sink": is_sink, "batch": batch, "taken": 0}
            queue.mark(_mark(lane), receipt)
        taken: int = receipt["taken"] if receipt["batch"] == batch else 0
        yield from queue.committed_unless_full()
        return taken

    def put(self, queue: HostedQueue, lane: int, batch: int, items: list[Payload]) -> Steps[None]:
        receipt = queue.marks.get(_mark(lane))
        if receipt is None or receipt["batch"] >= batch or (queue, lane) in self._arriving:
            raise UnavailableError(f"queue {queue.settings.name!r} no longer expects this batch")
        receipt.update(batch=batch, taken=0)
        arrival = self._arriving[queue, lane] = _Arrival(queue, _mark(lane), receipt)
        try:
            yield from arrival.run(items)
        finally:
            del self._arriving[queue, lane]
            arrival.over.set()

    def leave(self, queue: HostedQueue, lane: int) -> Steps[None]:
        yield from self._shut_out(queue, lane)
        queue.mark(_mark(lane), None)

    def _shut_out(self, queue: HostedQueue, lane: int) -> Steps[None]:
        """Wait for those of its items that are being committed, and withdraw the rest."""
        while (arrival := self._arriving.get((queue, lane))) is not None:
            queue.withdraw_offers(arrival)
            arrival.on_refused(AbortedError("the pipe has withdrawn this batch"))
            yield arrival.over

    def _make_way(self, queue: HostedQueue, lane: int, pipe: str) -> None:
        """A pipe that is started anew replaces its forerunner, which may never have said so."""
        for other, receipt in _receipts(queue).items():
            if receipt["pipe"] == pipe and other < lane and (queue, other) not in self._arriving:
                queue.mark(_mark(other), None)
        if len(_receipts(queue)) >= self._most_lanes:
            raise ResourceExhaustedError(
                f"queue {queue.settings.name!r} has {self._most_lanes} pipes from other workers, "
                "which is all that max_queues allows; cancel pipes, or raise max_queues"
            )


def _mark(lane: int) -> str:
    return f"{_PREFIX}{lane}"


def _receipts(queue: HostedQueue) -> dict[int, dict[str, Any]]:
    return {
        int(name.removeprefix(_PREFIX)): receipt
        for name, receipt in queue.marks.items()
        if name.startswith(_PREFIX)
    }
