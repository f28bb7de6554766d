"""Writer and reader sessions."""

from types import TracebackType
from typing import Any, Self

from execsvc.errors import Error, QueueClosedError
from execsvc.queues.entries import ItemId, Rank
from execsvc_client.aio.driver import Turns, run
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.queues.reader import NOTHING, ReaderCore
from execsvc_client.core.queues.reserving import ReservationCore
from execsvc_client.core.queues.writer import WriterCore
from execsvc_client.core.tokens import BaseToken


class AsyncReservation:
    """An item to fill in place. It is put on a clean exit, and must not be used after it."""

    def __init__(self, reservation: ReservationCore, turns: Turns) -> None:
        self._reservation = reservation
        self._turns = turns

    async def __aenter__(self) -> Any:
        await self._turns.take()
        if (steps := self._reservation.enter()) is not None:
            await run(steps)
        return self._reservation.item

    async def __aexit__(
        self, kind: object, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if error is None and (steps := self._reservation.commit()) is not None:
                await run(steps)
        finally:
            self._reservation.discard()


class AsyncWriter:
    """Enqueues without waiting for each answer. Leaving the block waits for all of them."""

    def __init__(self, writer: WriterCore) -> None:
        self._writer = writer
        self._turns = Turns()

    async def put(
        self,
        item: Any,
        *,
        id: ItemId | None = None,
        priority: Rank | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Return once a snapshot of `item` has left the process. Waits while the window is full."""
        await self._turns.take()
        steps = self._writer.put(item, id, priority, timeout, cancel)
        if steps is not None:
            await run(steps)

    def reserve(
        self,
        spec: Any,
        extra: dict[str, Any] | None = None,
        *,
        id: ItemId | None = None,
        priority: Rank | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> AsyncReservation:
        """Get arrays for a Spec, or a nest of them, in the memory where readers will find them."""
        reservation = ReservationCore(
            self._writer, spec, extra, id, priority, Limits(timeout, cancel)
        )
        return AsyncReservation(reservation, self._turns)

    async def flush(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Wait until the queue has accepted everything put so far."""
        await run(self._writer.flush(Limits(timeout, cancel)))

    async def close(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Flush, and end the session. The queue stays open."""
        limits = Limits(timeout, cancel)
        try:
            await run(self._writer.close(limits))
        finally:
            self._writer.end()

    async def __aenter__(self) -> Self:
        await run(self._writer.wait_until_open())
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if error is None:
                await self.close()
            elif isinstance(error, Error):
                await run(self._writer.leave_after(error))
        finally:
            self._writer.end()


class AsyncReader:
    """Dequeues from items fetched ahead. What it has not handed over goes back to the queue."""

    def __init__(self, reader: ReaderCore) -> None:
        self._reader = reader
        self._turns = Turns()

    async def get(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> Any:
        await self._turns.take()
        if timeout is not None or cancel is not None:
            return await run(self._reader.get(Limits(timeout, cancel)))
        item = self._reader.get_nowait()
        return await run(self._reader.get(UNLIMITED)) if item is NOTHING else item

    async def close(self) -> None:
        self._reader.abandon()
        await run(self._reader.close())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self.get()
        except QueueClosedError:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if error is None:
            await self.close()
        else:
            self._reader.abandon()
