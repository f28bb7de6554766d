"""Stands in for tokens that were made on other workers, for as long as something here uses them."""

import contextlib
import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from execsvc.cancellation import Scope
from execsvc.cluster.view import check_worker_name
from execsvc.errors import CancelledError, Error
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.runtime.jobs import Event, Job, Steps, spawn

if TYPE_CHECKING:
    from execsvc_client.core import party
    from execsvc_server.cluster.cluster import Cluster
    from execsvc_server.cluster.link import PeerLink

Name = tuple[int, int, str]
"""The creator's key, the token's id, and its home."""


class Mirror(Scope):
    __slots__ = ("confirmed", "name")

    def __init__(self, name: Name) -> None:
        super().__init__()
        self.name = name
        self.confirmed = Event()
        """Its home has said that it is live, and keeps it for us."""


class Mirrors:
    def __init__(self, cluster: "Cluster") -> None:
        self.own_name = cluster.name
        self._cluster = cluster
        self._live: weakref.WeakValueDictionary[Name, Mirror] = weakref.WeakValueDictionary()

    def __len__(self) -> int:
        return len(self._live)

    def of(self, name: Name, cancel: Callable[[Scope, Error], None]) -> Mirror:
        if (mirror := self._live.get(name)) is not None:
            return mirror
        check_worker_name(name[2])
        mirror = self._live[name] = Mirror(name)
        reference = weakref.ref(mirror)

        def on_ended(verdict: Error | None, failure: Error | None) -> None:
            if (ended := reference()) is not None:
                del self._live[name]
                lost = f"the token has ended, since its worker {name[2]!r} is gone: {failure}"
                cancel(ended, verdict or CancelledError(lost))

        job = Job(self._follow(name, mirror.confirmed), on_ended)
        # Posted, since the last reference may go on any thread.
        stop = functools.partial(job.cancel, CancelledError())
        weakref.finalize(mirror, self._cluster.reactor.post, stop).atexit = False
        job.advance()
        return mirror

    def cancel_at_home(self, mirror: Mirror, budget: Budget) -> None:
        """It counts as a token until its home has answered, which a frozen one is slow to do."""

        def tell(name: Name, _held: Charge) -> Steps[None]:
            with contextlib.suppress(Error):
                link = yield from self._cluster.link_to(name[2])
                yield from link.ask("token.cancel", name[:2])

        spawn(tell(mirror.name, Charge(budget, 1, "cancelling another worker's token")))

    def _follow(self, name: Name, confirmed: Event) -> Steps[Error | None]:
        link = yield from self._cluster.link_to(name[2])
        return (yield from link.drive(_watch(link, name, confirmed)))


def _watch(link: "PeerLink", name: Name, confirmed: Event) -> "party.Steps[Error | None]":
    """Return the error that the token was cancelled with."""
    # Only now, since a daemon that is alone has no use for the client's code.
    from execsvc_client.core.calls import Call, request
    from execsvc_client.core.limits import UNLIMITED
    from execsvc_client.core.party import Wait

    watch = Call(link)
    link.parties[watch.id] = watch
    try:
        link.send(("token.watch", watch.id, None, name[:2]))
        yield from request(link, "ping", UNLIMITED)
        if not watch.done:
            confirmed.set()
            yield Wait(link, watch, watch.is_over)
        if not watch.done:
            link.check()
        return watch.error
    finally:
        if link.parties.pop(watch.id, None) is not None:
            link.tell(("cancel", watch.id))
