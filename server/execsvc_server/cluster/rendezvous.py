"""Where a sent tensor waits: at its receiver, so that a receive never crosses the network."""

from typing import TYPE_CHECKING, Any

from execsvc.cluster.rendezvous import GLOBAL_STEP, Match, Rendezvous, describe_step
from execsvc.cluster.view import Worker
from execsvc.errors import (
    SHUTTING_DOWN,
    AbortedError,
    Error,
    FailedPreconditionError,
    NotFoundError,
    UnavailableError,
)
from execsvc_server.runtime.jobs import Promise, Steps

if TYPE_CHECKING:
    from execsvc_server.cluster.cluster import Cluster
    from execsvc_server.cluster.link import PeerLink

Parcel = tuple[Any, object]
"""An item, and what it lives on."""


class HostedRendezvous:
    def __init__(self, cluster: "Cluster") -> None:
        self.table: Rendezvous[Parcel, Promise[Parcel]] = Rendezvous(
            cluster.settings.max_rendezvous_bytes
        )
        self._cluster = cluster

    def stats(self) -> dict[str, int]:
        table = self.table
        return {
            "unclaimed": table.unclaimed,
            "bytes": table.nbytes,
            "limit": table.max_bytes,
            "waiting": table.waiting,
        }

    def put(self, match: Match, parcel: Parcel, nbytes: int) -> None:
        if (waiter := self.table.put(match, parcel, nbytes)) is not None:
            waiter.keep(parcel)

    def receive(self, match: Match, incarnation: int | None) -> Steps[Parcel]:
        cluster, link = self._cluster, None
        if incarnation is not None:
            yield from cluster.find(match.sender, incarnation)
        if (parcel := self.table.take(match)) is not None:
            return parcel
        if match.sender != cluster.name and not (link := cluster.link_at_hand(match.sender)):
            # The link carries nothing. It tells of the sender's end, even with no leader.
            try:
                link = yield from cluster.link_to(match.sender, incarnation)
            except (UnavailableError, NotFoundError):
                if (parcel := self.table.take(match)) is None:
                    raise
            if (parcel := parcel or self.table.take(match)) is not None:
                return parcel
        return (yield from self._wait(match, link))

    def abort(self, step: int, reason: str | None) -> None:
        error = AbortedError(f"step {step} was aborted" + (f": {reason}" if reason else ""))
        _fail(self.table.abort(step, error), error)

    def reset(self, step: int | None, reason: str | None = None) -> None:
        reason = reason or f"{describe_step(step if step is not None else GLOBAL_STEP)} was reset"
        _fail(self.table.reset(step), AbortedError(reason))

    def drain(self) -> None:
        _fail(self.table.dismiss(), UnavailableError(SHUTTING_DOWN))

    def meet(self, worker: Worker) -> None:
        waiters = self.table.meet(worker.name, worker.incarnation)
        _fail(
            waiters, FailedPreconditionError(f"the sender, worker {worker.name!r}, was restarted")
        )

    def _wait(self, match: Match, link: "PeerLink | None") -> Steps[Parcel]:
        if self._cluster.stopping:
            raise UnavailableError(SHUTTING_DOWN)
        waiter: Promise[Parcel] = Promise()

        def on_link_ended() -> None:
            assert link is not None
            waiter.fail(UnavailableError(f"cannot receive {match}: {link.failure}"))

        self.table.wait(match, waiter)
        if link is not None:
            link.ended.listen(on_link_ended)
        try:
            return (yield from waiter.wait())
        finally:
            self.table.withdraw(match, waiter)
            if link is not None:
                link.ended.ignore(on_link_ended)


def _fail(waiters: list[Promise[Parcel]], error: Error) -> None:
    for waiter in waiters:
        waiter.fail(error)
