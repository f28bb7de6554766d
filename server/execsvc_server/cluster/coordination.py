"""The leader's keys and barriers."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from execsvc.cluster.barriers import Barriers, Parties, Verdict
from execsvc.cluster.store import KeyValueStore, Stored
from execsvc.cluster.view import ClusterView
from execsvc.errors import AbortedError, DeadlineExceededError, Error, UnavailableError
from execsvc_server.runtime.jobs import DECIDED, Event, Promise, Steps, in_thread, shielded
from execsvc_server.runtime.scheduler import Scheduler

if TYPE_CHECKING:
    from execsvc_server.cluster.records import Records


class Coordination:
    def __init__(self, scheduler: Scheduler) -> None:
        self.store: KeyValueStore[Promise[Stored]] = KeyValueStore()
        self.barriers: Barriers[Promise[None]] = Barriers()
        self._scheduler = scheduler
        self._records: Records | None = None
        self._latest_change = Event()
        self._latest_change.set()

    def open_records(self, folder: str) -> ClusterView | None:
        """Take the keys that the folder has, and return its view."""
        from execsvc_server.cluster.records import Records

        self._records = Records(folder)
        keys, view = self._records.read()
        for key, value in keys.items():
            self.store.set(key, value)
        return view

    def set(self, key: str, value: Stored) -> Steps[None]:
        def steps() -> Steps[None]:
            self.store.admit(key, value)
            yield from self._write(lambda records: records.set(key, value))
            for waiter in self.store.set(key, value):
                waiter.keep(value)

        return self._in_turn(steps())

    def get(self, key: str) -> Steps[Stored]:
        if key in self.store.values:
            return self.store.values[key]
        waiter: Promise[Stored] = Promise()
        self.store.wait(key, waiter)
        try:
            return (yield from waiter.wait())
        finally:
            self.store.withdraw(key, waiter)

    def delete(self, key: str) -> Steps[None]:
        def steps() -> Steps[None]:
            if key in self.store.values:
                yield from self._write(lambda records: records.delete(key))
                self.store.delete(key)

        return self._in_turn(steps())

    def save_view(self, latest: Callable[[], ClusterView], reset: bool = False) -> Steps[None]:
        def steps() -> Steps[None]:
            view = latest()
            yield from self._write(lambda records: records.save_view(view, reset))
            if reset:
                self.store.clear()
                _tell(*self.barriers.clear(AbortedError("the cluster was reset")))

        return self._in_turn(steps())

    def settle(self) -> Steps[None]:
        """Wait for the changes that have begun."""
        yield self._latest_change

    def barrier(self, name: str, parties: Parties, party: str, view: ClusterView) -> Steps[None]:
        waiter: Promise[None] = Promise()
        is_first = name not in self.barriers
        _tell(self.barriers.arrive(name, parties, party, waiter, self._scheduler.now()))
        if is_first and not isinstance(parties, int):
            for worker in filter(None, map(view.workers.get, parties)):
                if not worker.alive:
                    self.lose(worker.name)
        try:
            yield waiter
        except UnavailableError as stopping:
            # The leader is going, and no party is to blame.
            _tell(*self.barriers.clear(stopping.with_traceback(None)))
        except DeadlineExceededError:
            _tell(self.barriers.time_out(name, waiter))
        except Error:
            _tell(self.barriers.leave(name, waiter, self._scheduler.now()))
            raise
        yield from waiter.wait()

    def lose(self, worker: str) -> None:
        _tell(*self.barriers.lose(worker, self._scheduler.now()))

    def _in_turn(self, steps: Steps[None]) -> Steps[None]:
        """Changes go one at a time, and once begun are finished whatever becomes of the caller."""
        yield DECIDED
        before, self._latest_change = self._latest_change, (done := Event())

        def turn() -> Steps[None]:
            try:
                yield before
                yield from steps
            finally:
                self._scheduler.soon(done.set) if done.is_awaited else done.set()

        yield from shielded(turn())

    def _write(self, change: "Callable[[Records], None]") -> Steps[None]:
        if (records := self._records) is not None:
            yield from in_thread(self._scheduler, lambda: change(records))


def _tell(*verdicts: Verdict[Promise[None]]) -> None:
    for waiters, error in verdicts:
        for waiter in waiters:
            waiter.keep(None) if error is None else waiter.fail(error)
