"""Writer and reader sessions."""

from types import TracebackType
from typing import Any, Self

from execsvc.errors import QueueClosedError
from execsvc.queues.entries import ItemId, Rank
from execsvc_client.blocking.driver import run
from execsvc_client.core.limits import UNLIMITED, Limits, limits_of
from execsvc_client.core.queues.reader import NOTHING, ReaderCore
from execsvc_client.core.queues.reserving import ReservationCore
from execsvc_client.core.queues.writer import WriterCore
from execsvc_client.core.tokens import BaseToken


class Reservation:
    """An item to fill in place. It is put on a clean exit, and must not be used after it."""

    def __init__(self, reservation: ReservationCore) -> None:
        self._reservation = reservation

    def __enter__(self) -> Any:
        if (steps := self._reservation.enter()) is not None:
            run(steps)
        return self._reservation.item

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        if error is not None:
            self._reservation.discard()
        elif (steps := self._reservation.commit()) is not None:
            run(steps)


class Writer:
    """Enqueues without waiting for each answer. Leaving the block waits for all of them."""

    def __init__(self, writer: WriterCore) -> None:
        self._writer = writer
        run(writer.wait_until_open())

    def put(
        self,
        item: Any,
        *,
        id: ItemId | None = None,
        priority: Rank | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Return once a snapshot of `item` has left the process. Waits while the window is full."""
        steps = self._writer.put(item, id, priority, timeout, cancel)
        if steps is not None:
            run(steps)

    def reserve(
        self,
        spec: Any,
        extra: dict[str, Any] | None = None,
        *,
        id: ItemId | None = None,
        priority: Rank | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Reservation:
        """Get arrays for a Spec, or a nest of them, in the memory where readers will find them."""
        limits = limits_of(timeout, cancel)
        return Reservation(ReservationCore(self._writer, spec, extra, id, priority, limits))

    def flush(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Wait until the queue has accepted everything put so far."""
        run(self._writer.flush(Limits(timeout, cancel)))

    def close(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Flush, and end the session. The queue stays open."""
        run(self._writer.close(Limits(timeout, cancel)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        run(self._writer.close(UNLIMITED) if error is None else self._writer.leave_after(error))


class Reader:
    """Dequeues from items fetched ahead. What it has not handed over goes back to the queue."""

    def __init__(self, reader: ReaderCore) -> None:
        self._reader = reader

    def get(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> Any:
        if timeout is not None or cancel is not None:
            return run(self._reader.get(Limits(timeout, cancel)))
        item = self._reader.get_nowait()
        return run(self._reader.get(UNLIMITED)) if item is NOTHING else item

    def close(self) -> None:
        run(self._reader.close())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        item = self._reader.get_nowait()
        try:
            return run(self._reader.get(UNLIMITED)) if item is NOTHING else item
        except QueueClosedError:
            raise StopIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            self._reader.abandon()
