"""The daemon's pipes. One between durable queues is kept in its source's state."""

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from execsvc.checks import check_name
from execsvc.errors import (
    AlreadyExistsError,
    Error,
    InvalidArgumentError,
    NotFoundError,
)
from execsvc_server.functions.storing import restore, stored_form
from execsvc_server.pipes.inlets import Inlets
from execsvc_server.pipes.pipe import PARTING_SECONDS, Pipe
from execsvc_server.pipes.route import OUTLET_MARK, RemoteQueue, Route, Target
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.directory import Directory
from execsvc_server.runtime.jobs import Steps, gather, shielded, spawn, succeeds_within

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

logger = logging.getLogger("execsvc")

_ENDED_PIPES_KEPT = 1024
_LEAVING_SECONDS = 600.0


class PipeTable(Directory[Pipe]):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__("pipe", "create it with svc.pipe(name, source=, through=, sink=)")
        self._daemon = daemon
        self._ended: dict[str, None] = {}
        self.inlets = Inlets(daemon.settings.max_queues)
        daemon.functions.library.on_change = lambda name: daemon.reactor.post(
            functools.partial(self._on_function_changed, name)
        )

    def open(self, name: str, route: Route, remember: bool = True) -> Pipe:
        """Start it, unless the same is running. One that has ended makes way."""
        old = self.by_name.get(name)
        if old is not None and not old.ended.happened:
            if old.route != route or not old.is_running:
                raise AlreadyExistsError(
                    f"pipe {name!r} is running with other queues, another model or function, or "
                    "other fields to keep; cancel it first"
                )
            return old
        self._check(route)
        if old is not None:
            self._forget(old)
            self._ended.pop(name, None)
            if old.state == "failed":
                spawn(self._leave(old))
        if route.is_durable:
            if remember:
                route.source.core.note("pipes", name, _stored(route))
            if route.is_function and route.through is not None:
                self._store_function(route.through, {name: route})
        pipe = Pipe(self._daemon, name, route)
        self.add(name, pipe)
        pipe.ended.listen(functools.partial(self._on_ended, pipe))
        pipe.start()
        return pipe

    def cancel(self, pipe: Pipe) -> Steps[None]:
        self._forget(pipe)
        pipe.cancel()
        leaving = shielded(self._leave(pipe)) if pipe.outlets else None
        yield pipe.ended
        yield from pipe.route.source.committed()
        if leaving is not None:
            yield from succeeds_within(self._daemon.reactor, PARTING_SECONDS, leaving)

    def resume(self, except_for: Sequence[str]) -> None:
        sources = list(self._daemon.queues.directory.by_name.values())
        for source in sources:
            self._restore_functions(source, except_for)
        for source in sources:
            for name, stored in list(source.core.state.notes.get("pipes", {}).items()):
                try:
                    if name in except_for:
                        raise NotFoundError("the configuration file has taken its name")
                    self.open(name, self._restored(source, stored))
                except NotFoundError:
                    source.core.note("pipes", name, None)
                    source.core.note("functions", name, None)
            self._release_unclaimed(source)

    def close_sink(self, sink: HostedQueue, error: str | None) -> None:
        """One of its pipes has finished."""
        others = (each for each in self.by_name.values() if each.state in ("running", "failed"))
        is_fed = self.inlets.is_fed(sink) or any(each.route.sink is sink for each in others)
        if error is not None or not is_fed:
            sink.perform(sink.core.close(False, error))

    def drain(self) -> None:
        """The daemon is about to stop: take no new items, and finish those in hand."""
        for pipe in list(self.by_name.values()):
            pipe.drain()

    def in_flight(self) -> int:
        return sum(pipe.in_flight for pipe in self.by_name.values())

    def close(self) -> None:
        """The daemon is stopping. What is stored stays, for its next start."""
        for pipe in list(self.by_name.values()):
            pipe.cancel()

    def names(self) -> list[str]:
        return sorted(name for name, pipe in self.by_name.items() if pipe.state != "cancelled")

    def stats(self) -> dict[str, Any]:
        return {name: self.by_name[name].stats() for name in self.names()}

    def _check(self, route: Route) -> None:
        if route.source in (route.sink, route.errors) or route.sink == route.errors:
            raise InvalidArgumentError("a pipe's source, sink and errors must be different queues")
        if route.keep and route.through is None:
            raise InvalidArgumentError("keep needs through=; without it, items keep every field")
        for field in route.keep:
            check_name("field to keep", field)
        if route.is_durable and route.errors is not None and not route.errors.settings.durable:
            raise InvalidArgumentError(
                f"queue {route.errors.settings.name!r} cannot take the errors of a pipe between "
                "durable queues: it is not durable, so a restart would lose them"
            )

    def _restored(self, source: HostedQueue, stored: Mapping[str, Any]) -> Route:
        def find(target: int | Mapping[str, Any]) -> Target:
            if isinstance(target, int):
                return self._daemon.queues.find(target)
            return RemoteQueue.from_fields(target["worker"], target)

        errors = None if stored["errors"] is None else find(stored["errors"])
        keep = tuple(stored["keep"])
        sink, is_function = find(stored["sink"]), stored.get("is_function", False)
        through, version, worker = stored["model"], stored["version"], stored.get("model_worker")
        return Route(source, through, version, sink, keep, errors, is_function, worker)

    def _release_unclaimed(self, source: HostedQueue) -> None:
        """Undo what pipes that were not resumed have left."""
        resumed = source.core.state.notes.get("pipes", {})
        for mark in [each for each in source.marks if each.startswith(OUTLET_MARK)]:
            if mark.removeprefix(OUTLET_MARK).rpartition("/")[0] not in resumed:
                source.mark(mark, None)
        if source.held:
            held, source.held = source.held, {}
            source.perform(source.core.release(list(held.values())))

    def _leave(self, pipe: Pipe) -> Steps[None]:
        """Tell other workers that the pipe no longer feeds their queues."""
        yield pipe.ended
        leaving = gather(outlet.leave(False) for outlet in pipe.outlets.values())
        yield from succeeds_within(self._daemon.reactor, _LEAVING_SECONDS, leaving)

    def _store_function(self, name: str, routes: Mapping[str, Route]) -> None:
        form = stored_form(self._daemon.functions.library, name)
        for pipe, route in routes.items():
            route.source.core.note("functions", pipe, form)

    def _on_function_changed(self, name: str) -> None:
        routes = {
            pipe.name: route
            for pipe in self.by_name.values()
            if (route := pipe.route).is_function and route.through == name and route.is_durable
            if pipe.state in ("running", "failed")
        }
        if routes:
            self._store_function(name, routes)

    def _restore_functions(self, source: HostedQueue, declared: Sequence[str]) -> None:
        daemon, notes = self._daemon, source.core.state.notes
        for pipe, stored in list(notes.get("functions", {}).items()):
            if pipe not in declared and pipe not in notes.get("pipes", {}):
                source.core.note("functions", pipe, None)
                continue
            names = daemon.allowances.queues.whole
            try:
                restore(daemon.functions, stored["name"], stored, daemon.budget, names)
            except Error as error:
                logger.error("pipe %r waits for its function to be defined again: %s", pipe, error)

    def _on_ended(self, pipe: Pipe) -> None:
        sink = pipe.route.sink
        if pipe.state == "finished":
            if isinstance(sink, HostedQueue):
                self.close_sink(sink, None if pipe.error is None else str(pipe.error))
            self._forget(pipe)
        self._ended[pipe.name] = None
        if len(self._ended) > _ENDED_PIPES_KEPT:
            oldest = next(iter(self._ended))
            del self._ended[oldest], self.by_name[oldest]

    def _forget(self, pipe: Pipe) -> None:
        for subject in ("pipes", "functions"):
            pipe.route.source.core.note(subject, pipe.name, None)
        for outlet in pipe.outlets.values():
            outlet.forget()


def _stored(route: Route) -> dict[str, Any]:
    return {
        "model": route.through,
        "is_function": route.is_function,
        "version": route.version,
        "sink": _stored_target(route.sink),
        "keep": route.keep,
        "errors": route.errors and _stored_target(route.errors),
        "model_worker": route.model_worker,
    }


def _stored_target(target: Target) -> int | dict[str, Any]:
    if isinstance(target, HostedQueue):
        return target.id
    return {"worker": target.worker, "id": target.id, "settings": target.settings.as_dict()}
