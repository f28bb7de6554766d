"""Which workers serve a model just now.

There is no thread. Each request looks at the answers that have come, and asks again what is due,
without waiting for the leader or for any worker but its own.
"""

import itertools
import time
import weakref
from collections.abc import Collection, Mapping
from typing import Any

from execsvc.cluster.view import UNNAMED, ClusterView, Worker
from execsvc.errors import DeadlineExceededError, Error, NotFoundError, UnavailableError
from execsvc_client.core.answers import ANSWERS, fits
from execsvc_client.core.calls import VERDICT_SECONDS, Call
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.link import Link
from execsvc_client.core.models import GenerationCore
from execsvc_client.core.party import Steps, Wait
from execsvc_client.net import forking
from execsvc_client.net.endpoint import Endpoint

_RETRY_SECONDS = 0.5
# A watch lapses, so that a model that nobody uses leaves nothing waiting on the leader.
_WATCH_SECONDS = 10.0
# A wait covers one link, and the answer may come on another.
_GLANCE_SECONDS = 0.02


class _Question:
    """A call whose answer is looked for later."""

    def __init__(self, link: Link, name: str, limits: Limits, *fields: Any) -> None:
        self.name = name
        self.call = Call(link)
        link.tell(self.call.message(name, limits, *fields))

    def error(self) -> Error | None:
        """Once the call is over."""
        call = self.call
        if not call.done:
            return call.link.ending(outcome_unknown=False)
        if call.error is None and self.name in ANSWERS and not fits(call.value, ANSWERS[self.name]):
            return call.link.garbled(f"answer to {self.name}")
        return call.error

    def withdraw(self) -> None:
        if not self.call.is_over():
            self.call.link.parties.pop(self.call.id, None)
            self.call.link.tell(("cancel", self.call.id))


class Replica:
    """The model on one incarnation of one worker."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.link: Link | None = None
        """The one on which the worker said that the model is ready."""
        self.description: Mapping[str, Any] = {}
        self.probe: _Question | None = None
        self.probe_at = 0.0
        self.trouble: Error | None = None
        self.turn = 0
        self.calls: list[Call] = []
        self.generations: weakref.WeakSet[GenerationCore] = weakref.WeakSet()

    @property
    def is_ready(self) -> bool:
        return self.link is not None and self.link.failure is None

    def load(self) -> int:
        # An answered or withdrawn call has left its link's table.
        self.calls = [c for c in self.calls if c.link is self.link and c.id in c.link.parties]
        running = sum(not each.is_over for each in self.generations) if self.generations else 0
        return len(self.calls) + running

    def set_aside(self, error: Error) -> None:
        self.probe_at = time.monotonic() + _RETRY_SECONDS
        self.link, self.trouble = None, error.copy()


class Replicas:
    def __init__(
        self,
        origin: Endpoint,
        home: str,
        model: tuple[str, int | None],
        workers: Collection[Worker],
    ) -> None:
        """`origin` reaches the worker called `home`. `model` is a name and a version."""
        self._origin = origin
        self._home = home
        self._model = model
        self._by_name = {worker.name: Replica(worker) for worker in workers if worker.alive}
        self._turns = itertools.count(1)
        self._watch: _Question | None = None
        self._watch_at = 0.0
        self._version = -1

    def __reduce__(self) -> tuple[Any, ...]:
        workers = [each.worker for each in self._by_name.values()]
        return (Replicas, (self._origin, self._home, self._model, workers))

    def ready(self) -> list[Replica]:
        # This lock, since one of our own could be held by another thread at a fork.
        with forking.LOCK:
            self._origin.check_open()
            self._follow_view()
            for replica in self._by_name.values():
                if not replica.is_ready:
                    self._probe(replica)
            return [each for each in self._by_name.values() if each.is_ready]

    def choose(self, tried: Collection[str]) -> tuple[Replica, Link] | None:
        """The one with the least of our work, and of those the one that has waited longest."""
        with forking.LOCK:
            able = [each for each in self.ready() if each.worker.name not in tried]
            best = min(able, key=lambda each: (each.load(), each.turn), default=None)
            if best is None or best.link is None:
                return None
            best.turn = next(self._turns)
            return best, best.link

    def note(self, replica: Replica, call: Call) -> None:
        with forking.LOCK:
            replica.calls.append(call)

    def note_generation(self, replica: Replica, generation: GenerationCore) -> None:
        with forking.LOCK:
            replica.generations.add(generation)

    def survey(self, limits: Limits, tried: Collection[str], patience: float) -> Steps[None]:
        """Ask the workers now. Once one is ready, the slow ones get `patience` seconds in all."""
        began = time.monotonic()
        with forking.LOCK:
            if self._watch is not None and self._version >= 0:
                self._watch.withdraw()
                self._watch = None
            self._watch_at, self._version = min(began, self._watch_at), -1
            for replica in self._by_name.values():
                replica.probe_at = 0.0
        awaited: dict[object, _Question] = {}
        while True:
            with forking.LOCK:
                found = any(each.worker.name not in tried for each in self.ready())
                # Only the first question to each, or dead workers could keep this going for ever.
                for replica in self._by_name.values():
                    if replica.probe is not None and replica.worker.name not in tried:
                        awaited.setdefault(replica, replica.probe)
                if self._watch is not None and self._version < 0 and not found:
                    awaited.setdefault(None, self._watch)
                asked = [self._watch, *(each.probe for each in self._by_name.values())]
                unanswered = [each.call for each in awaited.values() if each in asked]
            now = time.monotonic()
            if not unanswered or (found and (now >= began + patience or limits.expired())):
                return
            limits.check_token()
            # The answers to timeout=0 take a moment to come.
            if limits.expired() and now >= began + VERDICT_SECONDS:
                raise limits.timed_out(f"waiting for model {self._model[0]!r}")
            call = unanswered[0]
            yield Wait(call.link, call, call.is_over, now + _GLANCE_SECONDS, limits.scope)

    def pause(self, limits: Limits) -> Steps[None]:
        link, until = self._origin.link(), time.monotonic() + _RETRY_SECONDS / 4
        yield Wait(link, link.changes, lambda: False, min(until, limits.until or until))
        limits.check_token()

    def why_none(self) -> Error:
        """A worker that lacks the model says the least."""
        troubles = {name: r.trouble for name, r in self._by_name.items() if r.trouble is not None}
        telling = {n: e for n, e in troubles.items() if not isinstance(e, NotFoundError)}
        for name, error in (telling or troubles).items():
            return type(error)(f"no worker serves model {self._model[0]!r}; on {name}: {error}")
        return UnavailableError(f"no worker serves model {self._model[0]!r} just now")

    def _probe(self, replica: Replica) -> None:
        if (probe := replica.probe) is None:
            if time.monotonic() >= replica.probe_at:
                link = self._link_to(replica.worker)
                replica.probe = _Question(link, "model.open", UNLIMITED, *self._model)
            return
        if not probe.call.is_over():
            return
        link, worker = probe.call.link, replica.worker
        if (error := probe.error()) is not None:
            replica.set_aside(error)
        elif ((link.facts or {}).get("worker") or UNNAMED) != worker.name:
            replica.set_aside(UnavailableError(f"another daemon now listens at {worker.address}"))
        else:
            replica.link, replica.description, replica.trouble = link, probe.call.value, None
        replica.probe = None

    def _link_to(self, worker: Worker) -> Link:
        if worker.name == self._home:
            return self._origin.link()  # It may have shared memory.
        return self._origin.to_worker(worker.name, worker.address).link()

    def _follow_view(self) -> None:
        if (watch := self._watch) is not None:
            if not watch.call.is_over():
                if time.monotonic() < self._watch_at + _WATCH_SECONDS + VERDICT_SECONDS:
                    return
                watch.withdraw()  # The worker that we asked is frozen.
            elif (error := watch.error()) is None:
                self._adopt(ClusterView.from_wire(watch.call.value))
            elif not isinstance(error, DeadlineExceededError):
                # The workers that we know serve on. A new leader may count its versions anew.
                self._watch_at, self._version = time.monotonic() + _RETRY_SECONDS, -1
            self._watch = None
        if (now := time.monotonic()) >= self._watch_at:
            self._watch_at = now
            self._watch = _Question(
                self._link_for_view(), "cluster.view", Limits(_WATCH_SECONDS), self._version
            )

    def _link_for_view(self) -> Link:
        """Any worker passes the question on to the leader."""
        ready = [each for each in self._by_name.values() if each.is_ready]
        latest = max(ready, key=lambda each: each.turn, default=None)
        return (latest and latest.link) or self._origin.link()

    def _adopt(self, view: ClusterView) -> None:
        known = {each.worker: each for each in self._by_name.values()}
        live = [worker for worker in view.workers.values() if worker.alive]
        self._by_name = {w.name: known.pop(w) if w in known else Replica(w) for w in live}
        self._version = view.version
        for gone in known.values():
            if gone.probe is not None:
                gone.probe.withdraw()
