"""Leases."""

from types import TracebackType
from typing import Self

from execsvc_client.aio.binding import awaited
from execsvc_client.aio.driver import run
from execsvc_client.core.queues.leases import BaseLease, Holding, Settling


class _Settling(Settling):
    extend = awaited(Settling._extend)
    nack = awaited(Settling._nack)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if (steps := self._holding.leave(self._indexes, error)) is not None:
                await run(steps)
        except BaseException as interruption:
            # In a cancelled task the ack was never sent, and the lease must not be left lying.
            self._holding.abandon(self._indexes, interruption)
            raise


class AsyncLease(BaseLease, _Settling):
    """An item on loan. A clean exit acks it. An exception, death or expiry puts it back."""

    ack = awaited(BaseLease._ack)


class AsyncLeaseBatch(_Settling, list[AsyncLease]):  # type: ignore[misc]
    """A list of leases. Its own methods, and its exit, act on those that have not ended."""

    ack = awaited(Settling._ack_all)

    def __init__(self, holding: Holding) -> None:
        self._holding = holding
        # Kept, so that a lease which the caller takes out of the list is not taken for dropped.
        self._leases = [AsyncLease(holding, index) for index in range(len(holding.items))]
        super().__init__(self._leases)
