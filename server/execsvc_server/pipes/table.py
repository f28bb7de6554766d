"""The daemon's pipes. One between durable queues is kept in its source's state."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from execsvc.checks import check_name
from execsvc.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError
from execsvc_server.pipes.pipe import Pipe, Route
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.directory import Directory
from execsvc_server.runtime.jobs import Steps

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

_ENDED_PIPES_KEPT = 1024


class PipeTable(Directory[Pipe]):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__("pipe", "create it with svc.pipe(name, source=, through=, sink=)")
        self._daemon = daemon
        self._ended: dict[str, None] = {}

    def open(self, name: str, route: Route, remember: bool = True) -> Pipe:
        """Start it, unless the same is running. One that has ended makes way."""
        old = self.by_name.get(name)
        if old is not None and not old.ended.happened:
            if old.route != route or old.state != "running":
                raise AlreadyExistsError(
                    f"pipe {name!r} is running with other queues, another model or other fields to "
                    "keep; cancel it first"
                )
            return old
        self._check(route)
        if old is not None:
            self._forget(old)
            self._ended.pop(name, None)
        if remember and route.source.ledger is not None and route.sink.ledger is not None:
            route.source.core.note("pipes", name, _stored(route))
        pipe = Pipe(self._daemon, name, route)
        self.add(name, pipe)
        pipe.ended.listen(functools.partial(self._on_ended, pipe))
        pipe.start()
        return pipe

    def cancel(self, pipe: Pipe) -> Steps[None]:
        self._forget(pipe)
        pipe.cancel()
        yield pipe.ended
        yield from pipe.route.source.committed()

    def resume(self, except_for: Sequence[str]) -> None:
        queues = self._daemon.queues
        for source in list(queues.directory.by_name.values()):
            for name, stored in list(source.core.state.notes.get("pipes", {}).items()):
                try:
                    if name in except_for:
                        raise NotFoundError("the configuration file has taken its name")
                    self.open(name, self._restored(source, stored))
                except NotFoundError:
                    source.core.note("pipes", name, None)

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
        if route.source in (route.sink, route.errors) or route.sink is route.errors:
            raise InvalidArgumentError("a pipe's source, sink and errors must be different queues")
        for field in route.keep:
            check_name("field to keep", field)
        durable = route.source.ledger is not None and route.sink.ledger is not None
        if durable and route.errors is not None and route.errors.ledger is None:
            raise InvalidArgumentError(
                f"queue {route.errors.settings.name!r} cannot take the errors of a pipe between "
                "durable queues: it is not durable, so a restart would lose them"
            )

    def _restored(self, source: HostedQueue, stored: Mapping[str, Any]) -> Route:
        find = self._daemon.queues.find
        errors = None if stored["errors"] is None else find(stored["errors"])
        keep = tuple(stored["keep"])
        return Route(source, stored["model"], stored["version"], find(stored["sink"]), keep, errors)

    def _on_ended(self, pipe: Pipe) -> None:
        sink = pipe.route.sink
        if pipe.state == "finished":
            others = (each for each in self.by_name.values() if each.state in ("running", "failed"))
            if pipe.error is not None or not any(each.route.sink is sink for each in others):
                sink.perform(
                    sink.core.close(False, None if pipe.error is None else str(pipe.error))
                )
            self._forget(pipe)
        self._ended[pipe.name] = None
        if len(self._ended) > _ENDED_PIPES_KEPT:
            oldest = next(iter(self._ended))
            del self._ended[oldest], self.by_name[oldest]

    def _forget(self, pipe: Pipe) -> None:
        pipe.route.source.core.note("pipes", pipe.name, None)


def _stored(route: Route) -> dict[str, Any]:
    return {
        "model": route.model,
        "version": route.version,
        "sink": route.sink.id,
        "keep": route.keep,
        "errors": route.errors and route.errors.id,
    }
