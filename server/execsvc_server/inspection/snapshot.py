"""Takes a snapshot, a millisecond at a time. Its parts are therefore of slightly different ages."""

import os
import time
import weakref
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from execsvc.errors import Error
from execsvc.version import VERSION
from execsvc_server.inspection import rows
from execsvc_server.inspection.cluster import cluster_facts, list_unclaimed, list_workers
from execsvc_server.inspection.pacing import Pace
from execsvc_server.inspection.refusals import refusal_rows
from execsvc_server.inspection.shapes import (
    CellRow,
    ClientRow,
    Limit,
    ModelRow,
    PipeRow,
    QueueRow,
    Snapshot,
    StreamRow,
    Totals,
    Use,
    Wait,
)
from execsvc_server.inspection.shortlist import Shortlist
from execsvc_server.inspection.survey import Survey
from execsvc_server.limits.clients import Client
from execsvc_server.models.model import Model
from execsvc_server.pipes.pipe import Pipe
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.jobs import Event, Job, Steps
from execsvc_server.runtime.turns import Turns

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

T = TypeVar("T")
Row = TypeVar("Row")

_EXACT_IN_JAVASCRIPT = 2**53

_traffic: weakref.WeakKeyDictionary[HostedQueue, int] = weakref.WeakKeyDictionary()


class _Round(Event):
    """One snapshot, for all who asked before it began."""

    __slots__ = ("outcome",)

    def finish(self, snapshot: Snapshot, error: Error | None) -> None:
        self.outcome = error or snapshot
        self.set()


class _Rounds:
    """One at a time, so that many viewers take no more of the loop than one."""

    def __init__(self) -> None:
        self._turns = Turns()
        self._next: _Round | None = None

    def join(self, daemon: "Daemon") -> _Round:
        if (round := self._next) is None:
            round = self._next = _Round()
            Job(self._turns.take(self._take(daemon)), round.finish).advance()
        return round

    def _take(self, daemon: "Daemon") -> Steps[Snapshot]:
        pace = Pace(daemon.reactor)
        yield from pace.rest()
        self._next = None
        return (yield from _Draft(daemon, pace).complete())


_rounds: "weakref.WeakKeyDictionary[Daemon, _Rounds]" = weakref.WeakKeyDictionary()


def take_snapshot(daemon: "Daemon") -> Steps[Snapshot]:
    """Callers may share the result, so it must not be changed."""
    round = _rounds.setdefault(daemon, _Rounds()).join(daemon)
    yield round
    if isinstance(round.outcome, Error):
        raise round.outcome.copy()
    return round.outcome


class _Draft:
    def __init__(self, daemon: "Daemon", pace: Pace) -> None:
        self._daemon = daemon
        self._pace = pace
        self._survey = Survey(daemon, pace)
        self._totals = self._survey.totals
        self._left_out: dict[str, int] = {}

    def complete(self) -> Steps[Snapshot]:
        daemon, survey = self._daemon, self._survey
        yield from survey.walk()
        workers = yield from list_workers(daemon.cluster, self._pace)
        unclaimed = yield from list_unclaimed(daemon.cluster, self._pace)
        snapshot = Snapshot(
            waits=(yield from self._waits()),
            holdings=(yield from self._list("holdings", survey.holdings, lambda row: row)),
            streams=(yield from self._streams()),
            clients=(yield from self._clients()),
            cells=(yield from self._cells()),
            queues=(yield from self._queues()),
            models=(yield from self._models()),
            pipes=(yield from self._pipes()),
            workers=(yield from self._list("workers", workers, lambda row: row)),
            unclaimed=(yield from self._list("unclaimed", unclaimed, lambda row: row)),
            cluster=cluster_facts(daemon.cluster),
            refusals=(yield from refusal_rows(daemon, self._pace)),
            version=VERSION,
            pid=os.getpid(),
            incarnation=daemon.incarnation % _EXACT_IN_JAVASCRIPT,
            time=time.time(),
            uptime=daemon.uptime,
            stopping=daemon.stopping,
            memory=Use(used=daemon.budget.used, limit=daemon.budget.limit),
            shared_memory=self._shared_memory(),
            limits=self._limits(),
            totals=self._all_totals(),
            left_out=self._left_out,
        )
        yield from self._pace.drain(survey.uses, lambda *_: None)  # Freeing takes time too.
        return snapshot

    def _list(self, name: str, best: Shortlist[T], row: Callable[[T], Row]) -> Steps[list[Row]]:
        listed = yield from best.rows(self._pace, row)
        self._left_out[name] = best.offered - len(listed)
        return listed

    def _waits(self) -> Steps[list[Wait]]:
        listed = yield from self._list("waits", self._survey.waits, rows.wait_row)
        return sorted(listed, key=lambda row: -row["seconds"])

    def _streams(self) -> Steps[list[StreamRow]]:
        survey = self._survey
        return self._list(
            "streams", survey.streams, lambda seen: rows.stream_row(survey.reasons, *seen)
        )

    def _queues(self) -> Steps[list[QueueRow]]:
        best: Shortlist[HostedQueue] = Shortlist()
        totals, uses = self._totals, self._survey.uses

        def visit(queue: HostedQueue) -> None:
            stats = queue.core.stats()
            totals["queues"] += 1
            totals["items"] += stats["size"]
            for key in ("bytes", "enqueued", "dequeued"):
                totals[key] += stats[key]
            waiters = stats["waiting_enqueues"] + stats["waiting_dequeues"]
            # What has moved since the last snapshot comes first, however empty it is just now.
            traffic = stats["enqueued"] + stats["dequeued"]
            moved, _traffic[queue] = traffic - _traffic.get(queue, traffic), traffic
            best.offer(queue, moved, stats["size"] + stats["leased"] + waiters, traffic)

        yield from self._pace.each(self._daemon.queues.directory.by_name.values(), visit)
        return (
            yield from self._list("queues", best, lambda each: rows.queue_row(each, uses[each]))
        )

    def _clients(self) -> Steps[list[ClientRow]]:
        best: Shortlist[Client] = Shortlist()
        table, counts = self._daemon.clients, self._survey.counts

        def visit(client: Client) -> None:
            memory, shared = client.memory.used, rows.shared_memory_of(client)
            if client not in table.all:
                self._totals.update(gone_memory=memory, gone_shared_memory=shared)
            if client in table.all or memory or shared:
                best.offer(client, memory + shared, -client.number)

        def row(client: Client) -> ClientRow:
            return rows.client_row(client, counts.get(client, Counter()), client not in table.all)

        yield from self._pace.each([*table.all, *table.gone], visit)
        return (yield from self._list("clients", best, row))

    def _cells(self) -> Steps[list[CellRow]]:
        best: Shortlist[CellRow] = Shortlist()
        cells = self._daemon.cells.by_name

        def visit(name: str) -> None:
            if (cell := cells.get(name)) is not None:
                nbytes = cell.payload.nbytes
                best.offer(CellRow(name=name, version=cell.version, bytes=nbytes), nbytes)

        yield from self._pace.each(cells, visit)
        return (yield from self._list("cells", best, lambda row: row))

    def _models(self) -> Steps[list[ModelRow]]:
        best: Shortlist[Model] = Shortlist()

        def visit(model: Model) -> None:
            waiting = sum(deployment.waiting for deployment in model.versions.values())
            requests = sum(each.requests for each in model.statistics.values())
            best.offer(model, waiting, requests)

        yield from self._pace.each(self._daemon.models.by_name.values(), visit)
        return (yield from self._list("models", best, rows.model_row))

    def _pipes(self) -> Steps[list[PipeRow]]:
        best: Shortlist[Pipe] = Shortlist()

        def visit(pipe: Pipe) -> None:
            if pipe.state != "cancelled":
                best.offer(pipe, pipe.state != "finished", pipe.in_flight)

        def row(pipe: Pipe) -> PipeRow:
            return rows.pipe_row(self._survey.reasons, pipe, pipe.model)

        yield from self._pace.each(self._daemon.pipes.by_name.values(), visit)
        return (yield from self._list("pipes", best, row))

    def _shared_memory(self) -> Use:
        if (arena := self._daemon.arena) is None:
            return Use(used=0, limit=0)
        return Use(used=arena.stats()["used"], limit=arena.limit)

    def _limits(self) -> list[Limit]:
        limits, rendezvous = self._daemon.allowances, self._daemon.cluster.rendezvous.table
        counted = (limits.connections, limits.streams, limits.queues, limits.tokens)
        return [
            *(
                Limit(setting=f"max_{whole.resource.name}", used=whole.used, limit=whole.limit)
                for whole, _ in counted
            ),
            # Its budget is taken in blocks, and so says more than are in use.
            Limit(
                setting="max_handles",
                used=self._totals["handles"],
                limit=limits.handles.whole.limit,
            ),
            Limit(
                setting="max_rendezvous_bytes", used=rendezvous.nbytes, limit=rendezvous.max_bytes
            ),
        ]

    def _all_totals(self) -> Totals:
        totals = self._totals
        totals.update(clients=len(self._daemon.clients.all), messages=self._daemon.messages)
        return cast(Totals, {key: totals[key] for key in Totals.__annotations__})
