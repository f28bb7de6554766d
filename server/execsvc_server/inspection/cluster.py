"""What a daemon knows of its cluster, and why calls and nodes wait on the other workers."""

import functools
import itertools

from execsvc.cluster.rendezvous import GLOBAL_STEP, Match
from execsvc.cluster.view import Worker
from execsvc_server.cluster.cluster import Cluster
from execsvc_server.inspection.pacing import Pace
from execsvc_server.inspection.shapes import ClusterFacts, UnclaimedRow, WorkerRow
from execsvc_server.inspection.shortlist import Shortlist
from execsvc_server.inspection.sightings import UNDER_WAY, Reason, Target
from execsvc_server.runtime.jobs import Steps, succeeds_within
from execsvc_server.streams.nodes import RendezvousNode

# A viewer is most needed when the leader is frozen, and must not freeze with it.
_ASKING_SECONDS = 0.5
_MOST_BARRIERS = 200
_MATCHES_LOOKED_AT = 1000

_ON_OTHERS = {
    "import": Reason("computing", "that worker has yet to compute the value, or to send it"),
    "pull": Reason("computing", "the value has yet to be computed here"),
    "find": Reason("missing", "no live worker has that name"),
    "probe": Reason("peer", "that worker has not answered"),
    "rendezvous.abort": Reason("peer", "a worker has not answered"),
    "rendezvous.reset": Reason("peer", "a worker has not answered"),
}


class ClusterReasons:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._barriers: dict[str, str | None] = {}

    def key(self, key: str) -> Target:
        unset = Reason("missing", "nobody has set the key")
        return self._without_leader() or ("key", key, lambda: unset)

    def barrier(self, name: str) -> Target:
        self._barriers[name] = None
        return self._without_leader() or ("barrier", name, functools.partial(self._barrier, name))

    def call(self, message: str) -> Target | None:
        """None for the watch on the view, which each worker keeps for as long as all is well."""
        cluster = self._cluster
        if message in _ON_OTHERS and cluster.has_joined:
            return "cluster", "", lambda: _ON_OTHERS[message]
        if (target := self._without_leader()) is not None or message == "cluster.view":
            return target
        if cluster.leader is not None:
            return "cluster", "", lambda: UNDER_WAY
        leader = cluster.view.leader
        return "worker", leader, lambda: Reason("peer", "the leader has not answered")

    def node(self, node: RendezvousNode) -> Target:
        if not self._cluster.has_joined and (target := self._without_leader()):
            return target
        return "worker", node.worker, functools.partial(self._node, node)

    def ask_about_barriers(self) -> Steps[None]:
        """Only the leader knows who has arrived."""
        cluster, names = self._cluster, list(self._barriers)[:_MOST_BARRIERS]

        def ask() -> Steps[None]:
            answers = yield from cluster.ask_leader("barrier.progress", names)
            self._barriers.update(zip(names, answers, strict=False))

        if names and cluster.leader is None and cluster.is_connected:
            yield from succeeds_within(cluster.reactor, _ASKING_SECONDS, ask())

    def _barrier(self, name: str) -> Reason:
        cluster, progress = self._cluster, self._barriers[name]
        if cluster.leader is not None:
            progress = cluster.leader.coordination.barriers.progress(name)
        if progress is None:
            return Reason("absent", f"the leader, {cluster.view.leader!r}, has given no verdict")
        return Reason("absent", f"so far, {progress}")

    def _node(self, node: RendezvousNode) -> Reason:
        worker = self._cluster.view.workers.get(node.worker)
        lost = "; the leader has lost it" * (worker is not None and not worker.alive)
        if node.sends:
            return Reason("peer", f"{node.worker!r} has not yet taken what is sent to it{lost}")
        # Most often the two sides disagree about a key or a step.
        held = itertools.islice(self._cluster.rendezvous.table.matches, _MATCHES_LOOKED_AT)
        others = [match for match in held if match.sender == node.worker]
        unsent = f"{node.worker!r} has not sent it{lost}"
        if not others:
            return Reason("unsent", unsent)
        closest = max(others, key=lambda match: match.key == node.key)
        return Reason("mismatched", f"{unsent}, but nobody has received {closest}")

    def _without_leader(self) -> Target | None:
        cluster = self._cluster
        if cluster.is_connected:
            return None
        addresses = ",".join(map(str, cluster.settings.join))
        state = "has lost its" if cluster.has_joined else "has not yet joined its"
        reason = Reason("no_leader", f"this worker {state} leader, at {addresses}")
        return "cluster", "", lambda: reason


def cluster_facts(cluster: Cluster) -> ClusterFacts:
    return ClusterFacts(
        name=cluster.settings.name,
        leader=cluster.view.leader if cluster.has_joined else None,
        connected=cluster.is_connected,
        version=cluster.view.version,
    )


def list_workers(cluster: Cluster, pace: Pace) -> Steps[Shortlist[WorkerRow]]:
    best: Shortlist[WorkerRow] = Shortlist()

    def visit(worker: Worker) -> None:
        leads = cluster.has_joined and worker.name == cluster.view.leader
        row = WorkerRow(
            name=worker.name,
            address=worker.address,
            incarnation=str(worker.incarnation),
            state=_state(cluster, worker),
            leads=leads,
            here=worker.name == cluster.name,
        )
        best.offer(row, row["state"] == "lost", leads, row["here"])

    if cluster.settings.name is not None:
        yield from pace.each(sorted(cluster.view.workers.values()), visit)
    return best


def _state(cluster: Cluster, worker: Worker) -> str:
    if cluster.is_connected:
        return "alive" if worker.alive else "lost"
    if worker.name == cluster.name:
        return "joining"
    return "unreachable" if worker.name == cluster.view.leader else "unknown"


def list_unclaimed(cluster: Cluster, pace: Pace) -> Steps[Shortlist[UnclaimedRow]]:
    best: Shortlist[UnclaimedRow] = Shortlist()
    table = cluster.rendezvous.table

    def visit(match: Match) -> None:
        tensors, nbytes = table.held(match)
        if tensors:
            step = None if match.step == GLOBAL_STEP else match.step
            row = UnclaimedRow(
                sender=match.sender, key=match.key, step=step, tensors=tensors, bytes=nbytes
            )
            best.offer(row, nbytes)

    yield from pace.each(table.matches, visit)
    return best
