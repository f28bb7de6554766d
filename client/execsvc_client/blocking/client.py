"""Connecting."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, overload

from execsvc.devices import DeviceInfo, Placement
from execsvc.queues.settings import OnFull, Order
from execsvc_client.blocking.cells import Cell
from execsvc_client.blocking.driver import run
from execsvc_client.blocking.models import Model
from execsvc_client.blocking.pipes import Pipe
from execsvc_client.blocking.queues import Queue
from execsvc_client.blocking.serving import serve
from execsvc_client.blocking.streams import Stream
from execsvc_client.blocking.tokens import Token
from execsvc_client.cluster.blocking import ClusterCalls
from execsvc_client.core.cells import CellCore
from execsvc_client.core.limits import Limits
from execsvc_client.core.models import BaseModel, load_model, unload_model
from execsvc_client.core.pipes import PipeCore
from execsvc_client.core.queues import BaseQueue, QueueCore
from execsvc_client.core.tokens import BaseToken, TokenCore
from execsvc_client.net.credentials import Credentials, FileName
from execsvc_client.net.dial import Route
from execsvc_client.net.endpoint import Endpoint

if TYPE_CHECKING:
    from execsvc_client.blocking.functions import Function, Variable
    from execsvc_client.blocking.parallel import ParallelDevice
    from execsvc_client.files.blocking import Files
    from execsvc_client.functions.function import BaseFunction


def connect(
    target: str | None = None,
    *,
    auth: str | None = None,
    auth_file: FileName | None = None,
    tls_ca: FileName | None = None,
    tls_cert: FileName | None = None,
    tls_key: FileName | None = None,
    keep_alive: float | None = 10,
    wait: float | None = 0,
    shared_memory: bool = True,
    timeout: float | None = None,
    cancel: BaseToken | None = None,
    **settings: Any,
) -> "Client":
    """Connect to a daemon.

    `target` is `"local"` for a private daemon, which takes `settings`; `"unix:PATH"`;
    `"HOST:PORT"`; `"tls://HOST:PORT"`; a comma-separated list, of which the first that answers is
    used; or None for `$EXECSVC_TARGET`, else the node's daemon in a Ray job that has a cluster,
    else this user's default socket. `wait` is how long to keep trying,
    and `keep_alive` how long a silent daemon is waited for.

    `auth` is the shared secret, or `auth_file` holds it. `tls_ca` names the authorities to trust in
    place of the system's, and `tls_cert` and `tls_key` this client's certificate. Each defaults to
    its `EXECSVC_*` variable.
    """
    limits = Limits(timeout, cancel)
    given = Credentials.given(
        auth, auth_file=auth_file, tls_ca=tls_ca, tls_cert=tls_cert, tls_key=tls_key
    )
    endpoint = Endpoint.to(target, given, keep_alive, wait, shared_memory, settings)
    run(endpoint.open(limits))
    return Client(endpoint)


class Client(ClusterCalls):
    """A connection to a daemon. Threads may share it, it survives a fork, and it pickles."""

    def queue(
        self,
        name: str,
        *,
        capacity: int | None = None,
        max_bytes: int | None = None,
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
    ) -> Queue:
        """Create a queue, or open it if the settings given match.

        Unless told otherwise, a new one is first in, first out, and holds 1,024 items and 1 GiB in
        memory. With `create=False`, `timeout` is how long to wait for someone else to create it.
        """
        steps = QueueCore.open(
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
        return Queue(run(steps))

    def queues(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> list[str]:
        """Return the names of the daemon's queues."""
        return list(run(self._ask("queue.list", Limits(timeout, cancel))))

    @property
    def files(self) -> "Files":
        """The files in the roots that the daemon's operator named."""
        from execsvc_client.files.blocking import Files

        return Files(self._endpoint)

    def latest(self, name: str) -> Cell:
        """Return the cell of that name, which holds only the latest item set."""
        return Cell(run(CellCore.open(self._endpoint, name)))

    def stream(
        self,
        *,
        device: str | None = None,
        placement: Placement | None = None,
        in_flight: int = 256,
        in_flight_bytes: int = 2**28,
        cancel: BaseToken | None = None,
        asynchronous: bool = True,
        streaming_enqueue: bool = True,
    ) -> Stream:
        """Start a stream, on which up to `in_flight` nodes may be unfinished.

        `asynchronous=False` makes each call wait for its result, and `streaming_enqueue=False`
        until the daemon has accepted its node.
        """
        return Stream(
            self._endpoint,
            in_flight,
            in_flight_bytes,
            cancel,
            asynchronous,
            streaming_enqueue,
            device,
            placement,
        )

    def parallel_device(
        self, devices: Sequence[str], *, in_flight: int = 256, cancel: BaseToken | None = None
    ) -> "ParallelDevice":
        """Return a device that runs each op on all of `devices`, each on a stream of its own."""
        from execsvc_client.blocking.parallel import ParallelDevice

        def new_stream(worker: str | None, device: str | None) -> Stream:
            client = self if worker is None else self.worker(worker)
            return client.stream(device=device, in_flight=in_flight, cancel=cancel)

        return ParallelDevice(new_stream, devices, self.name)

    def devices(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[DeviceInfo]:
        """Return every device, with its name, kind, memory and incarnation."""
        return run(self._devices(Limits(timeout, cancel)))

    def inspect_backend(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        """Start "numpy", "torch" or "jax" if need be, and return facts about its client."""
        return run(self._inspect_backend(name, Limits(timeout, cancel)))

    def reset_backend(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> int:
        """Give it a new client, and return the new incarnation. Its old handles then fail."""
        return run(self._reset_backend(name, Limits(timeout, cancel)))

    def sync(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Sync all of this client's streams. The error's `errors` holds that of each."""
        run(self._sync(Limits(timeout, cancel)))

    def cancel_token(self, timeout: float | None = None) -> Token:
        """Return a token, which cancels itself after `timeout` seconds."""
        return Token(TokenCore.create(self._endpoint, timeout, None))

    def model(
        self,
        name: str,
        version: int | None = None,
        *,
        spread: bool = False,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Model:
        """Wait until the model is ready. If it failed to load, this raises the cause.

        With `spread`, each request goes to the least busy of the live workers that serve it.
        """
        return Model(run(self._open_model(name, version, spread, Limits(timeout, cancel))))

    def models(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> list[str]:
        """Return the names of the daemon's models."""
        return list(run(self._ask("model.list", Limits(timeout, cancel))))

    def load_model(
        self,
        name: str,
        config: dict[str, Any] | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Load or reload a model that the operator named. What was serving goes on meanwhile.

        The keys of `config` take the place of those in the model's own configuration.
        """
        run(load_model(self._endpoint, name, config, Limits(timeout, cancel)))

    def unload_model(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> None:
        """Take a model out of service. Requests that it already has are still answered."""
        run(unload_model(self._endpoint, name, Limits(timeout, cancel)))

    def serve(
        self,
        name: str,
        model: object,
        config: dict[str, Any] | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Offer `model` under this name, and run its calls on this thread.

        It ends only by raising: when it is cancelled, times out, or the client is closed.
        """
        serve(self._endpoint, name, model, config, Limits(timeout, cancel))

    def pipe(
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
    ) -> Pipe:
        """Run each item of `source` through a model or function, if any, into `sink`.

        The pipe runs in the source's daemon. The rest may be on other workers.

        With only a name, this returns the pipe that has it.
        """
        pipe = PipeCore(self._endpoint, name)
        steps = pipe.open(source, through, sink, keep, errors, Limits(timeout, cancel))
        return Pipe(run(steps))

    def pipes(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> list[str]:
        """Return the names of the daemon's pipes."""
        return list(run(self._ask("pipe.list", Limits(timeout, cancel))))

    @overload
    def function(
        self,
        python_fn: Callable[..., Any],
        name: str | None = None,
        *,
        jit: bool | None = None,
        optimizers: Mapping[str, str | bool] | None = None,
    ) -> "Function": ...

    @overload
    def function(
        self,
        *,
        name: str | None = None,
        jit: bool | None = None,
        optimizers: Mapping[str, str | bool] | None = None,
    ) -> Callable[[Callable[..., Any]], "Function"]: ...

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
        from execsvc_client.blocking.functions import Function

        if python_fn is None:
            return lambda python: Function.of(
                self._endpoint, self.stream, python, name, jit, optimizers
            )
        return Function.of(self._endpoint, self.stream, python_fn, name, jit, optimizers)

    def get_function(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> "Function":
        """Return a function of the library, with the signatures that it has now."""
        from execsvc_client.blocking.functions import Function

        return run(Function.named(self._endpoint, self.stream, name, Limits(timeout, cancel)))

    def functions(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[str]:
        """Return the names in the daemon's library."""
        return list(run(self._ask("function.list", Limits(timeout, cancel))))

    def variable(
        self,
        name: str,
        initial: Any = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> "Variable":
        """Create a variable, or open it with the value that it has if its dtype and shape match."""
        from execsvc_client.blocking.functions import Variable

        return run(Variable.open(self._endpoint, name, initial, Limits(timeout, cancel)))

    def variables(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[str]:
        """Return the names of the daemon's variables."""
        return list(run(self._ask("variable.list", Limits(timeout, cancel))))

    def cache_stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        """Return the sizes of the daemon's caches, and its `context_id`."""
        return run(self._cache_stats(Limits(timeout, cancel)))

    def clear_caches(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> int:
        """Drop kernel plans and compiled programs. Returns the new `context_id`."""
        return int(run(self._ask("cache.clear", Limits(timeout, cancel))))

    def ping(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> float:
        """Return the seconds that one round trip took."""
        return run(self._ping(Limits(timeout, cancel)))

    def stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        return dict(run(self._ask("stats", Limits(timeout, cancel))))

    def inspect(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        """Return what `execsvc top` shows: who waits for what, and who holds what."""
        return dict(run(self._ask("inspect", Limits(timeout, cancel))))

    def close(self) -> None:
        """End this client's calls, sessions, streams and tokens, and its private daemon."""
        try:
            run(self._endpoint.finish_writes())
        finally:
            run(self._endpoint.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        facts = {name: self._endpoint.fact(name) for name in ("incarnation", "pid")}
        return (_unpickle, (self._endpoint.route, facts))


def _unpickle(route: Route, facts: dict[str, Any]) -> Client:
    """With an endpoint of its own, so that closing it affects nothing else."""
    endpoint = Endpoint(route)
    endpoint.facts = facts
    return Client(endpoint)
