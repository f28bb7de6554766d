"""Leases."""

from types import TracebackType
from typing import Self

from execsvc_client.blocking.binding import blocking
from execsvc_client.blocking.driver import run
from execsvc_client.core.queues.leases import BaseLease, Holding, Settling


class _Settling(Settling):
    extend = blocking(Settling._extend)
    nack = blocking(Settling._nack)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        if (steps := self._holding.leave(self._indexes, error)) is not None:
            run(steps)


class Lease(BaseLease, _Settling):
    """An item on loan. A clean exit acks it. An exception, death or expiry puts it back."""

    ack = blocking(BaseLease._ack)


class LeaseBatch(_Settling, list[Lease]):  # type: ignore[misc]
    """A list of leases. Its own methods, and its exit, act on those that have not ended."""

    ack = blocking(Settling._ack_all)

    def __init__(self, holding: Holding) -> None:
        self._holding = holding
        # Kept, so that a lease which the caller takes out of the list is not taken for dropped.
        self._leases = [Lease(holding, index) for index in range(len(holding.items))]
        super().__init__(self._leases)
