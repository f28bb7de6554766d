"""Walks every connection and pipe for who waits, and who holds what."""

import functools
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from execsvc_server.inspection.backlogs import bytes_in_line, unread_since, unsent_bytes
from execsvc_server.inspection.calls import CallTargets
from execsvc_server.inspection.cluster import ClusterReasons
from execsvc_server.inspection.pacing import Pace
from execsvc_server.inspection.reasons import NOT_READING, Reasons
from execsvc_server.inspection.shapes import FOR_WORK, ON_PROGRESS, Holding
from execsvc_server.inspection.shortlist import Shortlist
from execsvc_server.inspection.sightings import (
    Actor,
    QueueUses,
    Reason,
    Target,
    Waiting,
    actor_of,
    age,
)
from execsvc_server.limits.clients import Client
from execsvc_server.models.calls import Inference
from execsvc_server.models.model import Model
from execsvc_server.net.calls import Call
from execsvc_server.net.connection import Connection
from execsvc_server.net.party import Party
from execsvc_server.pipes.pipe import Pipe
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.queues.leases import LeaseSet
from execsvc_server.queues.reader import Reader
from execsvc_server.queues.takes import Take
from execsvc_server.queues.writer import Writer
from execsvc_server.runtime.jobs import Steps
from execsvc_server.streams.executor import Executor
from execsvc_server.streams.nodes import RendezvousNode
from execsvc_server.streams.purposes import describe_node, subject_of
from execsvc_server.streams.stream import Stream

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

How = Literal["leased", "prefetched", "unacknowledged", "piped"]
SeenStream = tuple[Actor, int, Executor]


class Survey:
    def __init__(self, daemon: "Daemon", pace: Pace) -> None:
        self.uses = QueueUses()
        self.reasons = Reasons(self.uses, ClusterReasons(daemon.cluster))
        self.waits: Shortlist[Waiting] = Shortlist()
        self.holdings: Shortlist[Holding] = Shortlist()
        self.streams: Shortlist[SeenStream] = Shortlist()
        self.counts: dict[Client, Counter[str]] = {}
        self.totals: Counter[str] = Counter()
        self.targets = CallTargets(daemon, self.reasons)
        self._unranked: dict[int, Waiting] = {}
        self._daemon = daemon
        self._pace = pace

    def walk(self) -> Steps[None]:
        for connection in list(self._daemon.connections):
            yield from self._visit_connection(connection)
        for pipe in list(self._daemon.pipes.by_name.values()):
            visit = _Visit(self, Actor(None, None, f"pipe {pipe.name!r}"))
            visit.pipe(pipe, pipe.model)
            yield from self._pace.pause()
            yield from self._conclude(visit)
        yield from self.reasons.cluster.ask_about_barriers()
        yield from self._pace.drain(self._unranked, self._rank_wait)

    def _visit_connection(self, connection: Connection) -> Steps[None]:
        visit = _Visit(self, actor_of(connection.client), connection.outbox.busy)
        parties = connection.parties
        yield from self._pace.pause()
        yield from self._pace.each(parties, lambda id: visit.party(id, parties.get(id)))
        if (since := unread_since(connection)) is not None:
            visit.wait(
                "sending it replies", ("client", visit.actor.who, lambda: NOT_READING), since
            )
        visit.counts.update(handles=len(connection.handles), unsent=unsent_bytes(connection))
        self.counts[connection.client] = visit.counts
        yield from self._conclude(visit)

    def _conclude(self, visit: "_Visit") -> Steps[None]:
        self.totals.update(visit.counts)
        yield from self._pace.drain(visit.waits, self._list_wait)
        yield from self._pace.drain(visit.holdings, self._list_holding)

    def _list_wait(self, _key: object, waiting: Waiting) -> None:
        self._unranked[len(self._unranked)] = waiting

    def _rank_wait(self, _key: object, waiting: Waiting) -> None:
        """By cause before age, or a crowd of idle workers would push out the one that is stuck."""
        cause = waiting.explain().cause
        urgency = 0 if cause in FOR_WORK else 1 if cause in ON_PROGRESS else 2
        self.waits.offer(waiting, urgency, -waiting.since)

    def _list_holding(self, key: tuple[HostedQueue, How], holding: Holding) -> None:
        self.holdings.offer(holding, holding["seconds"])
        use = self.uses[key[0]]
        if use.oldest_holding is None or holding["seconds"] > use.oldest_holding["seconds"]:
            use.oldest_holding = holding


class _Visit:
    """To one client or pipe. Its like waits, and its like holdings, are added up."""

    def __init__(self, survey: Survey, actor: Actor, is_behind: bool = False) -> None:
        self.actor = actor
        self._is_behind = is_behind
        self.waits: dict[tuple[str, str], Waiting] = {}
        self.holdings: dict[tuple[HostedQueue, How], Holding] = {}
        self.counts: Counter[str] = Counter()
        self._survey = survey
        self._reasons = survey.reasons

    def party(self, id: int, party: Party | None) -> None:
        if self._is_behind:
            self.counts["unsent"] += bytes_in_line(party)
        match party:
            case Call():
                if (target := self._survey.targets.of(party)) is not None:
                    self.wait(party.what, target, party.since)
            case Stream():
                self._stream(id, party.executor)
            case Writer():
                self._writer(party)
            case Reader():
                self._reader(party)
            case Take():
                self._hold(party.queue, "unacknowledged", len(party.consumer.leases), party.since)
            case LeaseSet():
                self._hold(party.queue, "leased", len(party.held), party.since)
            case Inference():
                self._inference(party)

    def pipe(self, pipe: Pipe, model: Model | None) -> None:
        if pipe.state != "running":
            return
        route, uses = pipe.route, self._survey.uses
        uses[route.source].readers.add(self.actor)
        if isinstance(route.sink, HostedQueue):
            uses[route.sink].writers.add(self.actor)
        moving, sending_to = pipe.forwarder.moving, pipe.forwarder.sending_to
        since = pipe.hand.since
        self._hold(route.source, "piped", pipe.in_flight, since)
        if moving is not None:
            self._on_queue("forwarding to", moving.queue, self._reasons.putting, since)
        elif pipe.in_flight or pipe.waiting_for:
            explain = functools.partial(self._reasons.pipe, pipe, model)
            if sending_to or route.model_worker or (pipe.outlets and route.through is None):
                self.wait("another worker", ("pipe", pipe.name, explain), since)
            elif route.is_function or route.through is None:
                what = f"function {route.through!r}" if route.is_function else "its items"
                self.wait(what, ("pipe", pipe.name, explain), since)
            else:
                what = f"inference on model {route.through!r}"
                self.wait(what, ("model", route.through, explain), since)
        else:
            self._on_queue("reading", route.source, self._reasons.taking, since)

    def wait(self, what: str, target: Target, since: float) -> None:
        kind, name, explain = target
        self.counts["waits"] += 1
        if (like := self.waits.get((what, name))) is None:
            self.waits[what, name] = Waiting(self.actor, what, kind, name, since, explain)
        else:
            like.count += 1
            like.since = min(like.since, since)

    def _stream(self, id: int, executor: Executor) -> None:
        self.counts["streams"] += 1
        self.counts["nodes"] += len(executor.nodes)
        self._survey.streams.offer(
            (self.actor, id, executor), len(executor.nodes), executor.accepted
        )
        if executor.is_held_up:
            head = executor.nodes[0]
            explain = functools.partial(self._reasons.stream, executor)
            subject = subject_of(head) if executor.blocker is None else None
            target: Target = ("stream", executor.name, explain)
            if isinstance(subject, HostedQueue):
                target = ("queue", subject.settings.name, explain)
            elif subject is not None:
                target = ("model", subject.name, explain)
            elif executor.blocker is None and isinstance(head, RendezvousNode):
                target = self._reasons.cluster.node(head)
            self.wait(f"{describe_node(head)} in stream {id}", target, executor.since)

    def _writer(self, writer: Writer) -> None:
        self._survey.uses[writer.queue].writers.add(self.actor)
        if writer.waiting:
            self._on_queue("writing to", writer.queue, self._reasons.putting, writer.since)

    def _reader(self, reader: Reader) -> None:
        self._survey.uses[reader.queue].readers.add(self.actor)
        if reader.consumer.leases:
            self._hold(reader.queue, "prefetched", len(reader.consumer.leases), reader.since)
        elif reader.consumer.hungry:
            self._on_queue("reading", reader.queue, self._reasons.taking, reader.since)

    def _inference(self, inference: Inference) -> None:
        deployment = inference.deployment
        since = time.monotonic() - (deployment.scheduler.now() - inference.request.arrived)
        explain = functools.partial(self._reasons.deployment, deployment)
        what = f"inference on model {deployment.name!r}"
        self.wait(what, ("model", deployment.name, explain), since)

    def _on_queue(
        self, verb: str, queue: HostedQueue, reason: Callable[[HostedQueue], Reason], since: float
    ) -> None:
        name = queue.settings.name
        self.wait(f"{verb} queue {name!r}", ("queue", name, lambda: reason(queue)), since)

    def _hold(self, queue: HostedQueue, how: How, items: int, since: float) -> None:
        if not items:
            return
        self.counts["leases"] += items
        if (like := self.holdings.get((queue, how))) is not None:
            like["items"] += items
            like["seconds"] = max(like["seconds"], age(since))
            return
        number, pid, who = self.actor
        self.holdings[queue, how] = Holding(
            client=number,
            pid=pid,
            who=who,
            queue=queue.settings.name,
            how=how,
            items=items,
            seconds=age(since),
        )
