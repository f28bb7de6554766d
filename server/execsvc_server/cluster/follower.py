"""A worker's side of membership: join, follow the view, and join again whenever that fails."""

import logging
from typing import TYPE_CHECKING

from execsvc.cluster.view import ClusterView
from execsvc.errors import (
    AlreadyExistsError,
    CancelledError,
    DeadlineExceededError,
    Error,
    ResourceExhaustedError,
    UnavailableError,
)
from execsvc_server.cluster.addresses import own_address
from execsvc_server.cluster.link import PeerLink
from execsvc_server.runtime.jobs import Event, Job, Steps, sleep, within

if TYPE_CHECKING:
    from execsvc_server.cluster.cluster import Cluster

logger = logging.getLogger("execsvc")

_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 1.0


class Follower:
    def __init__(self, cluster: "Cluster") -> None:
        self.has_joined = False
        self._cluster = cluster
        self._link: PeerLink | None = None
        self._joined = Event()
        self._trouble: Error = UnavailableError("the leader has not answered")
        self._job = Job(self._follow(), self._ended)

    @property
    def is_connected(self) -> bool:
        return self._link is not None and self._link.failure is None

    def start(self) -> None:
        self._job.advance()

    def link(self) -> Steps[PeerLink]:
        """Wait for the first join however long it takes, and for a later one only briefly."""
        if not self.has_joined:
            yield self._joined
        if not self.is_connected:
            cluster = self._cluster
            down = UnavailableError(
                f"the leader, {cluster.view.leader!r}, is down: {self._trouble}"
            )
            yield from within(
                cluster.reactor, cluster.settings.keep_alive / 2, down, self._rejoin()
            )
        assert self._link is not None
        return self._link

    def stop(self) -> None:
        if (link := self._link) is not None:
            link.tell(("cluster.leave", 0, None, None))
            link.close()
        self._job.cancel(CancelledError("the daemon is stopping"))

    def _rejoin(self) -> Steps[None]:
        while not self.is_connected:
            yield self._joined

    def _follow(self) -> Steps[None]:
        cluster, seconds = self._cluster, self._cluster.settings.join_timeout
        late = DeadlineExceededError(f"no join within the join_timeout of {seconds:g} s")
        try:
            link = yield from within(cluster.reactor, seconds, late, self._join())
        except DeadlineExceededError:
            raise DeadlineExceededError(f"{late}: {self._trouble}") from None
        while True:
            try:
                while cluster.is_member:
                    yield from self._take_next_view(link)
                logger.info("the leader has removed this worker from the cluster")
                return
            except CancelledError:
                raise
            except Error as error:
                self._trouble = error.copy()
                link.close()
                logger.warning("%s; trying to join again", error)
            link = yield from self._join()

    def _take_next_view(self, link: PeerLink) -> Steps[None]:
        cluster = self._cluster
        try:
            cluster.catch_up((yield from link.ask("cluster.view", cluster.view.version)))
        except ResourceExhaustedError:
            # This worker's clients have used up its max_client_calls, which is no reason to leave.
            yield from sleep(cluster.reactor, _LONGEST_RETRY_SECONDS)

    def _join(self) -> Steps[PeerLink]:
        cluster, pause = self._cluster, _FIRST_RETRY_SECONDS
        while True:
            link = cluster.peers.dial(cluster.settings.join, "the leader")
            try:
                yield from self._introduce(link)
                return link
            except Error as error:
                link.close()
                if self._is_final(error):
                    raise
                if str(error) != str(self._trouble):
                    logger.info("%s; trying again", error)
                self._trouble = error.copy()
            yield from sleep(cluster.reactor, pause)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS, cluster.settings.keep_alive / 8)

    def _is_final(self, error: Error) -> bool:
        """A worker that is at work outlasts a leader that comes back with wrong settings."""
        if isinstance(error, CancelledError | AlreadyExistsError):
            return True
        may_pass = isinstance(error, UnavailableError | DeadlineExceededError)
        return not (self.has_joined or may_pass)

    def _introduce(self, link: PeerLink) -> Steps[None]:
        cluster = self._cluster
        yield from link.opened()
        assert link.dialed is not None
        address = own_address(cluster.settings, cluster.listening, link.dialed.socket)
        about_me = (cluster.name, address, cluster.incarnation, cluster.view.version)
        view = yield from link.ask("cluster.join", *about_me, str(link.dialed.address))
        link.hasten(view["keep_alive"])
        cluster.adopt(ClusterView.from_wire(view), counts_resets=self.has_joined)
        if cluster.is_member:
            logger.info("joined the cluster of %r as %r", cluster.view.leader, cluster.name)
        self._link, self.has_joined = link, True
        self._joined.wake()

    def _ended(self, _result: None, error: Error | None) -> None:
        if not isinstance(error, CancelledError):
            name = self._cluster.name
            self._cluster.on_expelled(
                error and type(error)(f"worker {name!r} cannot join: {error}")
            )
