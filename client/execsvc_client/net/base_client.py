"""What both faces' clients share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from execsvc.checks import check_name
from execsvc.devices import DeviceInfo
from execsvc.queues.settings import OnFull, Order
from execsvc_client.cluster.calls import ClusterCalls
from execsvc_client.core.calls import request
from execsvc_client.core.cells import CellCore
from execsvc_client.core.limits import Limits
from execsvc_client.core.models import BaseModel, ModelCore, load_model, unload_model
from execsvc_client.core.party import Steps
from execsvc_client.core.queues.pipes import PipeCore
from execsvc_client.core.queues.queue import BaseQueue, QueueCore
from execsvc_client.core.source import ask, open_link
from execsvc_client.core.streams.syncing import sync_clients
from execsvc_client.core.tokens import BaseToken

if TYPE_CHECKING:
    from execsvc_client.functions.function import BaseFunction

FunctionT = TypeVar("FunctionT", bound="BaseFunction")


class BaseClient(ClusterCalls, ABC, Generic[FunctionT]):
    @property
    def target(self) -> str:
        """What another process passes to `connect` to reach this daemon."""
        return ",".join(map(str, self._endpoint.route.addresses))

    @property
    def incarnation(self) -> int:
        """A number that is new each time a daemon starts."""
        return int(self._endpoint.fact("incarnation"))

    @property
    def pid(self) -> int:
        """The daemon's process id."""
        return int(self._endpoint.fact("pid"))

    @property
    def name(self) -> str:
        """The daemon's name as a worker."""
        from execsvc.cluster.view import UNNAMED

        return str(self._endpoint.fact("worker") or UNNAMED)

    def __repr__(self) -> str:
        return f"<execsvc client of {self.target}>"

    @overload
    def function(
        self,
        python_fn: Callable[..., Any],
        name: str | None = None,
        *,
        jit: bool | None = None,
        optimizers: Mapping[str, str | bool] | None = None,
    ) -> FunctionT: ...

    @overload
    def function(
        self,
        *,
        name: str | None = None,
        jit: bool | None = None,
        optimizers: Mapping[str, str | bool] | None = None,
    ) -> Callable[[Callable[..., Any]], FunctionT]: ...

    def function(
        self,
        python_fn: Callable[..., Any] | None = None,
        name: str | None = None,
        *,
        jit: bool | None = None,
        optimizers: Mapping[str, str | bool] | None = None,
    ) -> Any:
        """Return a function that is traced for each signature, and runs as one node.

        With a `name`, it is kept in the daemon's library. `jit=None` follows the daemon's setting.
        Without `python_fn`, return a decorator.
        """
        if python_fn is None:
            return lambda python: self._function_of(python, name, jit, optimizers)
        return self._function_of(python_fn, name, jit, optimizers)

    @abstractmethod
    def _function_of(self, *fields: Any) -> FunctionT: ...

    def _queue(
        self,
        name: str,
        *,
        capacity: int | None = None,
        max_bytes: int | str | None = None,
        spec: Any = None,
        durable: bool | None = None,
        order: Order | None = None,
        on_full: OnFull | None = None,
        max_age: float | None = None,
        max_attempts: int | None = None,
        dead_letter: str | None = None,
        dedupe_window: int | None = None,
        exclusive: bool | None = None,
        writers: int | None = None,
        create: bool = True,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[QueueCore]:
        """Create a queue, or open it if the settings given match.

        Unless told otherwise, a new one is first in, first out, and holds 1,024 items and 1 GiB in
        memory. With `create=False`, `timeout` is how long to wait for someone else to create it.
        """
        return QueueCore.open(
            self._endpoint,
            name,
            create,
            Limits(timeout, cancel),
            capacity=capacity,
            max_bytes=max_bytes,
            spec=spec,
            durable=durable,
            order=order,
            on_full=on_full,
            max_age=max_age,
            max_attempts=max_attempts,
            dead_letter=dead_letter,
            dedupe_window=dedupe_window,
            exclusive=exclusive,
            writers=writers,
        )

    def _queues(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[str]]:
        """Return the names of the daemon's queues."""
        return list((yield from self._ask("queue.list", Limits(timeout, cancel))))

    def _latest(self, name: str) -> Steps[CellCore]:
        """Return the cell of that name, which holds only the latest item set."""
        return CellCore.open(self._endpoint, name)

    def _devices(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[DeviceInfo]]:
        """Return every device, with its name, kind, memory and incarnation."""
        from execsvc_client.devices import installed

        listed = yield from self._ask("device.list", Limits(timeout, cancel))
        devices = [DeviceInfo._make(map(each.get, DeviceInfo._fields)) for each in listed]
        return devices + installed.listed(self.incarnation)

    def _inspect_backend(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[dict[str, Any]]:
        """Start "numpy", "torch" or "jax" if need be, and return facts about its client."""
        limits = Limits(timeout, cancel)
        facts = yield from self._ask("backend.open", limits, check_name("back end", name))
        return dict(_with_lists(facts))

    def _reset_backend(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[int]:
        """Give it a new client, and return the new incarnation. Its old handles then fail."""
        limits = Limits(timeout, cancel)
        return int((yield from self._ask("backend.reset", limits, check_name("back end", name))))

    def _sync(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Sync all of this client's streams. The error's `errors` holds that of each."""
        limits = Limits(timeout, cancel)
        endpoints = self._endpoint.with_workers()
        # The other workers' streams can be synced while this client's own daemon is down.
        if len(endpoints) == 1 and not self._endpoint.has_loss():
            yield from open_link(self._endpoint, limits)
        yield from sync_clients(endpoints, limits)

    def _model(
        self,
        name: str,
        version: int | None = None,
        *,
        spread: bool = False,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[ModelCore]:
        """Wait until the model is ready. If it failed to load, this raises the cause.

        With `spread`, each request goes to the least busy of the live workers that serve it.
        """
        limits = Limits(timeout, cancel)
        if not spread:
            return ModelCore.open(self._endpoint, name, version, limits)
        from execsvc_client.cluster.spreading import open_spread

        return open_spread(self._endpoint, name, version, limits)

    def _models(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[str]]:
        """Return the names of the daemon's models."""
        return list((yield from self._ask("model.list", Limits(timeout, cancel))))

    def _load_model(
        self,
        name: str,
        config: dict[str, Any] | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """Load or reload a model that the operator named. What was serving goes on meanwhile.

        The keys of `config` take the place of those in the model's own configuration.
        """
        return load_model(self._endpoint, name, config, Limits(timeout, cancel))

    def _unload_model(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        """Take a model out of service. Requests that it already has are still answered."""
        return unload_model(self._endpoint, name, Limits(timeout, cancel))

    def _pipe(
        self,
        name: str,
        *,
        source: BaseQueue | None = None,
        through: "BaseModel | BaseFunction | None" = None,
        sink: BaseQueue | None = None,
        keep: Iterable[str] = (),
        errors: BaseQueue | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[PipeCore]:
        """Run each item of `source` through a model or function, if any, into `sink`.

        The pipe runs in the source's daemon. The rest may be on other workers.

        With only a name, this returns the pipe that has it.
        """
        pipe = PipeCore(self._endpoint, name)
        return pipe.open(source, through, sink, keep, errors, Limits(timeout, cancel))

    def _pipes(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[str]]:
        """Return the names of the daemon's pipes."""
        return list((yield from self._ask("pipe.list", Limits(timeout, cancel))))

    def _functions(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[str]]:
        """Return the names in the daemon's library."""
        return list((yield from self._ask("function.list", Limits(timeout, cancel))))

    def _variables(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[list[str]]:
        """Return the names of the daemon's variables."""
        return list((yield from self._ask("variable.list", Limits(timeout, cancel))))

    def _cache_stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[dict[str, Any]]:
        """Return the sizes of the daemon's caches, and its `context_id`."""
        return dict(_with_lists((yield from self._ask("cache.stats", Limits(timeout, cancel)))))

    def _clear_caches(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[int]:
        """Drop kernel plans and compiled programs. Returns the new `context_id`."""
        return int((yield from self._ask("cache.clear", Limits(timeout, cancel))))

    def _ping(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[float]:
        """Return the seconds that one round trip took."""
        limits = Limits(timeout, cancel)
        link = yield from open_link(self._endpoint, limits)
        started = time.perf_counter()
        yield from request(link, "ping", limits)
        return time.perf_counter() - started

    def _stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[dict[str, Any]]:
        return dict((yield from self._ask("stats", Limits(timeout, cancel))))

    def _inspect(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[dict[str, Any]]:
        """Return what `execsvc top` shows: who waits for what, and who holds what."""
        return dict((yield from self._ask("inspect", Limits(timeout, cancel))))

    def _ask(self, message: str, limits: Limits, *fields: Any) -> Steps[Any]:
        return ask(self._endpoint, message, limits, *fields)


def _with_lists(value: Any) -> Any:
    """The wire reads every array as a tuple."""
    if isinstance(value, dict):
        return {key: _with_lists(part) for key, part in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, tuple) else value
