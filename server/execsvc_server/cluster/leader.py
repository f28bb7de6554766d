"""The leader's side of membership. A worker is alive for as long as its connection lasts."""

import functools
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from execsvc.cluster.view import MAX_WORKERS, ClusterView, Worker
from execsvc.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
)
from execsvc_server.cluster import admission
from execsvc_server.cluster.coordination import Coordination
from execsvc_server.net.liveness import SilenceWatch
from execsvc_server.runtime.jobs import DECIDED, Steps, shielded, spawn, succeeds_within

if TYPE_CHECKING:
    from execsvc_server.cluster.cluster import Cluster
    from execsvc_server.net.connection import Connection

logger = logging.getLogger("execsvc")


class Leader:
    def __init__(self, cluster: "Cluster") -> None:
        self.coordination = Coordination(cluster.reactor)
        self._cluster = cluster
        self._connections: dict[str, Connection] = {}
        self._removed: dict[int, None] = {}
        """Incarnations that were removed, and may not have heard of it."""
        self._save_due = False
        self._saving: ClusterView | None = None
        self._saved_version = -1
        self._on_the_wire: tuple[ClusterView | None, dict[str, Any]] = (None, {})

    def wire_view(self) -> Steps[dict[str, Any]]:
        """Made once for each view, since every worker asks for every one."""
        if (view := self._cluster.view) is not self._on_the_wire[0]:
            self._on_the_wire = (view, view.to_wire())
        wire = self._on_the_wire[1]
        # Nobody hears of a version before the disk has it, or a restart would use it again.
        # A disk that fails must not stop the cluster, and workers that rejoin bring their version.
        if view.version > self._saved_version and self._cluster.settings.name is not None:
            self._save()
            yield from self.coordination.settle()
            self._saved_version = max(self._saved_version, view.version)
        return wire

    def start(self) -> None:
        cluster, view = self._cluster, None
        if cluster.settings.data_dir is not None:
            view = self.coordination.open_records(cluster.settings.data_dir)
        if cluster.settings.name is None:
            return
        if view is None:
            self._save()
            return
        others = {name: each for name, each in view.workers.items() if name != view.leader}
        workers = {**others, cluster.name: cluster.me}
        self._publish(ClusterView(view.version + 1, cluster.name, workers, view.resets))
        # They count as alive until they have had time to come back.
        cluster.reactor.later(cluster.settings.keep_alive, self._lose_the_absent)

    def join(self, connection: "Connection", worker: Worker, seen_version: int) -> Steps[None]:
        """The new view's version is above `seen_version`, even if this leader lost its state."""
        cluster = self._cluster
        if cluster.settings.name is None:
            raise FailedPreconditionError("the daemon there has no --name, so nobody can join it")
        if worker.incarnation in self._removed:
            return  # It stops when it sees the view.
        admission.check_encryption(cluster, worker)
        if not seen_version:
            yield from admission.call_back(cluster, worker)
        yield from admission.check_name_is_free(cluster, worker, self._connections)
        if worker.name not in cluster.view.workers and len(cluster.view.workers) >= MAX_WORKERS:
            raise ResourceExhaustedError(f"a cluster has at most {MAX_WORKERS} workers")
        earlier = self._connections.get(worker.name)
        self._connections[worker.name] = connection
        if earlier is not connection:
            connection.cleanups.append(functools.partial(self._on_closed, worker.name, connection))
            SilenceWatch(connection, cluster.settings.keep_alive, early=True)
            if earlier is not None:
                earlier.close(UnavailableError(f"worker {worker.name!r} has joined again"))
        before, view = cluster.view.workers.get(worker.name), cluster.view.with_worker(worker)
        if before is not None and before.incarnation != worker.incarnation:
            self.coordination.lose(worker.name)
        if view.version <= seen_version:
            view = view._replace(version=seen_version + 1)
        self._publish(view)
        logger.info("worker %r joined, at %s", worker.name, worker.address)

    def leave(self, connection: "Connection") -> None:
        for name in [name for name, each in self._connections.items() if each is connection]:
            logger.info("worker %r left", name)
            self._remove([name])

    def update(self, remove: Sequence[str], reset: bool, timeout: float | None) -> Steps[None]:
        """A worker that is alive stops when it sees a view without itself."""
        cluster = self._cluster
        if cluster.name in [cluster.view.find(name).name for name in remove]:
            raise InvalidArgumentError(f"{cluster.name!r} is the leader, and cannot be removed")
        yield DECIDED
        self._removed |= dict.fromkeys(cluster.view.workers[name].incarnation for name in remove)
        while len(self._removed) > MAX_WORKERS:
            del self._removed[next(iter(self._removed))]
        self._remove(remove)
        if not reset:
            yield from self.coordination.save_view(lambda: cluster.view)
            return
        yield from shielded(self._reset())
        # Each must have the view before the caller goes on, or would drop what is sent next.
        # One that cannot be told finds the reset in the view when it is back.
        telling = cluster.tell_all("cluster.view", -1)
        seconds = cluster.settings.keep_alive if timeout is None else timeout
        yield from succeeds_within(cluster.reactor, seconds, telling)

    def move_to(self, address: str) -> None:
        self._publish(self._cluster.view.with_worker(self._cluster.me._replace(address=address)))

    def _reset(self) -> Steps[None]:
        def after_reset() -> ClusterView:
            view = self._cluster.view
            return view._replace(version=view.version + 1, resets=view.resets + 1)

        yield from self.coordination.save_view(after_reset, reset=True)
        self._publish(after_reset())

    def _remove(self, names: Sequence[str]) -> None:
        self._publish(self._cluster.view.without(names))
        for name in names:
            self._connections.pop(name, None)
            self.coordination.lose(name)

    def _on_closed(self, name: str, connection: "Connection") -> None:
        if self._connections.get(name) is connection:
            del self._connections[name]
            self._lose(name)

    def _lose_the_absent(self) -> None:
        for name in self._cluster.view.workers.keys() - self._connections - {self._cluster.name}:
            self._lose(name)

    def _lose(self, name: str) -> None:
        view = self._cluster.view
        if not self._cluster.stopping and view.workers[name].alive:
            logger.warning("lost worker %r, at %s", name, view.workers[name].address)
            self._publish(view.with_worker(view.workers[name]._replace(alive=False)))
            self.coordination.lose(name)

    def _publish(self, view: ClusterView) -> None:
        if view is not self._cluster.view:
            self._cluster.adopt(view)
            self._save()

    def _save(self) -> None:
        if not self._save_due and self._saving is not self._cluster.view:
            self._save_due = True
            spawn(self.coordination.save_view(self._view_to_save))

    def _view_to_save(self) -> ClusterView:
        self._save_due, self._saving = False, self._cluster.view
        return self._saving
