"""This daemon as a worker: what it knows of the others, and how it reaches them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from execsvc.address import Address, TcpAddress, parse_address
from execsvc.cluster.view import UNNAMED, ClusterView, Worker
from execsvc.errors import (
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    UnavailableError,
)
from execsvc_server.cluster.addresses import is_loopback, is_open, own_address
from execsvc_server.cluster.leader import Leader
from execsvc_server.cluster.rendezvous import HostedRendezvous
from execsvc_server.memory.budget import Budget
from execsvc_server.runtime.jobs import Event, Steps, gather, shielded, succeeds_within, within
from execsvc_server.runtime.reactor import Reactor
from execsvc_server.settings import Settings

if TYPE_CHECKING:
    from execsvc_server.cluster.follower import Follower
    from execsvc_server.cluster.link import PeerLink
    from execsvc_server.cluster.peers import Peers

PROBE_SECONDS = 2.0
# Less than a client gives this daemon past a deadline, so that the error names the right one.
_VERDICT_SECONDS = 0.75


class Cluster:
    """A daemon that joins nobody is a leader, if only of itself."""

    def __init__(
        self, settings: Settings, reactor: Reactor, budget: Budget, incarnation: int
    ) -> None:
        self.settings = settings
        self.reactor = reactor
        self.name = settings.name or UNNAMED
        self.incarnation = incarnation
        self.listening: Sequence[Address] = ()
        self.view = ClusterView(0, self.name, {self.name: Worker(self.name, "", incarnation)})
        self.rendezvous = HostedRendezvous(self)
        self.leader = None if settings.join else Leader(self)
        self.stopping = False
        self.on_expelled: Callable[[Error | None], None] = lambda error: None
        """The daemon must stop: it cannot join, for this reason, or the leader has removed it."""
        self._budget = budget
        self._follower: Follower | None = None
        self._changed = Event()

    @property
    def me(self) -> Worker:
        return self.view.workers.get(self.name) or Worker(self.name, "", self.incarnation, False)

    @property
    def is_member(self) -> bool:
        """False once it is removed, even if another has taken its name since."""
        return self.name in self.view.workers and self.me.incarnation == self.incarnation

    @property
    def has_joined(self) -> bool:
        return self.leader is not None or (self._follower is not None and self._follower.has_joined)

    @property
    def is_connected(self) -> bool:
        """Whether it is the leader, or has a link to it."""
        follower = self._follower
        return self.leader is not None or (follower is not None and follower.is_connected)

    @functools.cached_property
    def peers(self) -> "Peers":
        # Only now, since a daemon that is alone has no use for the client's code.
        from execsvc_server.cluster.peers import Peers

        return Peers(self.settings, self.reactor, self._budget)

    def start(self, listening: Sequence[Address]) -> None:
        self.listening = listening
        if self.leader is not None:
            self.adopt(
                self.view.with_worker(
                    self.me._replace(address=own_address(self.settings, listening))
                )
            )
            self.leader.start()
            return
        from execsvc_server.cluster.follower import Follower

        self._follower = Follower(self)
        self.reactor.post(self._follower.start)

    def close(self) -> None:
        self.stopping = True
        if self._follower is not None:
            self._follower.stop()
        if "peers" in vars(self):
            self.peers.close()

    def stats(self) -> dict[str, Any]:
        view, follower = self.view, self._follower
        facts = {
            "name": self.settings.name,
            "leader": view.leader if self.has_joined else None,
            "connected": follower is None or follower.is_connected,
            "version": view.version,
            "workers": sum(each.alive for each in view.workers.values()),
            "lost": sum(not each.alive for each in view.workers.values()),
            "rendezvous": self.rendezvous.stats(),
        }
        if self.leader is not None:
            coordination = self.leader.coordination
            facts |= {
                "keys": len(coordination.store.values),
                "barriers": len(coordination.barriers),
                "waiting": coordination.store.waiting + coordination.barriers.waiting,
            }
        return facts

    def adopt(self, view: ClusterView, counts_resets: bool = True) -> None:
        before, self.view = self.view, view
        if counts_resets and view.resets > before.resets:
            self.rendezvous.reset(None, "the cluster was reset")
        for worker in view.workers.values():
            if before.workers.get(worker.name) != worker:
                self.rendezvous.meet(worker)
        self._changed.wake()

    def catch_up(self, answer: Mapping[str, Any]) -> None:
        """Take the view that the leader answered with, unless a later one has overtaken it."""
        if answer["version"] > self.view.version:
            self.adopt(ClusterView.from_wire(answer))

    def learn_own_address(self, dialed: str) -> None:
        """A leader on every interface is best reached as its workers reach it."""
        address = parse_address(dialed)
        anywhere = any(isinstance(each, TcpAddress) and is_open(each) for each in self.listening)
        usable = isinstance(address, TcpAddress) and not is_loopback(address.host)
        if self.leader is not None and anywhere and usable and self.settings.advertise is None:
            self.leader.move_to(dialed)

    def view_after(self, version: int) -> Steps[ClusterView]:
        while self.view.version <= version:
            yield self._changed
        return self.view

    def ask_leader(self, name: str, *fields: Any, timeout: float | None = None) -> Steps[Any]:
        """Only a worker that follows one may ask."""
        assert self._follower is not None
        if timeout is None or self._follower.is_connected:
            link = yield from self._follower.link()
        else:
            began = self.reactor.now()
            late = DeadlineExceededError(f"waiting for the leader timed out after {timeout:.3g} s")
            link = yield from within(self.reactor, timeout, late, self._follower.link())
            timeout = max(0.0, timeout - (self.reactor.now() - began))
        asking = link.ask(name, *fields, timeout=timeout)
        if timeout is not None:
            silent = UnavailableError(
                f"the leader, {self.view.leader!r}, gave no verdict by the call's deadline; "
                "it may be frozen or cut off",
                outcome_unknown=True,
            )
            asking = within(self.reactor, timeout + _VERDICT_SECONDS, silent, asking)
        try:
            return (yield from asking)
        except UnavailableError as error:
            # A daemon that stops ends the call here, while the leader may be granting it.
            error.outcome_unknown |= self.stopping
            raise

    def refresh(self) -> Steps[None]:
        """Catch up with the leader's view. Work among known workers goes on without a leader."""
        if (follower := self._follower) is None:
            return
        if not follower.has_joined:
            yield from follower.link()
        elif follower.is_connected:
            seconds = min(PROBE_SECONDS, self.settings.keep_alive / 8)
            yield from succeeds_within(self.reactor, seconds, self._fetch_view())

    def known_as(self, name: str) -> Worker:
        """Only the leader can say that there is no such worker."""
        follower = self._follower
        if name not in self.view.workers and follower is not None and not follower.is_connected:
            raise UnavailableError(
                f"{self.name!r} knows no worker named {name!r:.80}, and cannot ask the leader, "
                f"{self.view.leader!r}, which is down"
            )
        return self.view.find(name)

    def known_alive(self, name: str, incarnation: int | None) -> Worker | None:
        known = self.view.workers.get(name)
        if known is None or not known.alive or incarnation not in (None, known.incarnation):
            return None
        return known

    def link_at_hand(self, name: str, incarnation: int | None = None) -> "PeerLink | None":
        """What `link_to` would return without waiting."""
        worker = self.known_alive(name, incarnation)
        return None if worker is None else self.peers.at_hand(worker)

    def find(self, name: str, incarnation: int | None = None) -> Steps[Worker]:
        """Ask the leader only if this daemon's view does not have the worker, alive."""
        if self.known_alive(name, incarnation) is None:
            yield from self.refresh()
        worker = self.known_as(name)
        worker.check(incarnation)
        return worker

    def link_to(self, name: str, incarnation: int | None = None) -> "Steps[PeerLink]":
        """Return the link to a worker as it is now, which must be `incarnation` if given."""
        if (link := self.link_at_hand(name, incarnation)) is not None:
            return link
        worker = yield from self.find(name, incarnation)
        try:
            return (yield from self._open(worker))
        except (UnavailableError, FailedPreconditionError):
            yield from self.refresh()
            if self.view.workers.get(name, worker).incarnation == worker.incarnation:
                raise
        return (yield from self._open((yield from self.find(name, incarnation))))

    def answers(self, worker: Worker, seconds: float = PROBE_SECONDS) -> Steps[bool]:
        """Ping this incarnation of it now, whatever the view says."""

        def ping() -> Steps[None]:
            yield from (yield from self.peers.open(worker)).ask("ping")

        if worker.incarnation == self.incarnation:
            return True
        return (yield from succeeds_within(self.reactor, seconds, ping()))

    def tell_all(self, name: str, *fields: Any) -> Steps[None]:
        """Make a call on every other live worker. Raises the first failure, after the rest."""

        def tell(worker: str) -> Steps[None]:
            yield from (yield from self.link_to(worker)).ask(name, *fields)

        yield from self.refresh()
        others = [each for each in self.view.workers.values() if each.name != self.name]
        # Shielded, so that a caller who gives up does not leave some of them untold.
        yield from gather(shielded(tell(each.name)) for each in others if each.alive)

    def _fetch_view(self) -> Steps[None]:
        self.catch_up((yield from self.ask_leader("cluster.view", -1)))

    def _open(self, worker: Worker) -> "Steps[PeerLink]":
        if (link := self.peers.at_hand(worker)) is not None:
            return link
        if not worker.alive:
            raise UnavailableError(
                f"the leader has lost worker {worker.name!r} at {worker.address}"
            )
        return (yield from self.peers.open(worker))
