"""Connecting."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, overload

from execsvc.devices import DeviceInfo, Placement
from execsvc.errors import InvalidArgumentError
from execsvc.queues.settings import OnFull, Order
from execsvc_client.aio.cells import AsyncCell
from execsvc_client.aio.driver import run
from execsvc_client.aio.models import AsyncModel
from execsvc_client.aio.pipes import AsyncPipe
from execsvc_client.aio.queues import AsyncQueue
from execsvc_client.aio.serving import serve
from execsvc_client.aio.streams import AsyncStream
from execsvc_client.aio.tokens import AsyncToken
from execsvc_client.blocking.client import Client
from execsvc_client.cluster.aio import AsyncClusterCalls
from execsvc_client.core.cells import CellCore
from execsvc_client.core.limits import Limits
from execsvc_client.core.models import BaseModel, load_model, unload_model
from execsvc_client.core.party import Steps
from execsvc_client.core.pipes import PipeCore
from execsvc_client.core.queues import BaseQueue, QueueCore
from execsvc_client.core.tokens import BaseToken, TokenCore
from execsvc_client.net.credentials import Credentials, FileName
from execsvc_client.net.endpoint import Endpoint

if TYPE_CHECKING:
    from execsvc_client.aio.functions import AsyncFunction, AsyncVariable
    from execsvc_client.aio.parallel import AsyncParallelDevice
    from execsvc_client.files.aio import AsyncFiles
    from execsvc_client.functions.function import BaseFunction


def aconnect(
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
) -> "Connecting":
    """Like `connect`, under Trio or asyncio. Use the result with `async with`, or await it."""

    def steps() -> Steps[AsyncClient]:
        limits = Limits(timeout, cancel)
        given = Credentials.given(
            auth, auth_file=auth_file, tls_ca=tls_ca, tls_cert=tls_cert, tls_key=tls_key
        )
        endpoint = Endpoint.to(target, given, keep_alive, wait, shared_memory, settings)
        yield from endpoint.open(limits)
        return AsyncClient(endpoint)

    return Connecting(steps)


class Connecting:
    def __init__(self, steps: Callable[[], Steps["AsyncClient"]]) -> None:
        self._steps = steps

    def __await__(self) -> Generator[Any, None, "AsyncClient"]:
        return run(self._steps()).__await__()

    async def __aenter__(self) -> "AsyncClient":
        self._client = await self
        return self._client

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._client.__aexit__(kind, error, traceback)


class AsyncClient(AsyncClusterCalls):
    """A connection to a daemon. Tasks may share it. It unpickles as a blocking `Client`."""

    async def queue(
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
    ) -> AsyncQueue:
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
        return AsyncQueue(await run(steps))

    async def queues(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[str]:
        """Return the names of the daemon's queues."""
        return list(await run(self._ask("queue.list", Limits(timeout, cancel))))

    @property
    def files(self) -> "AsyncFiles":
        """The files in the roots that the daemon's operator named."""
        from execsvc_client.files.aio import AsyncFiles

        return AsyncFiles(self._endpoint)

    async def latest(self, name: str) -> AsyncCell:
        """Return the cell of that name, which holds only the latest item set."""
        return AsyncCell(await run(CellCore.open(self._endpoint, name)))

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
    ) -> AsyncStream:
        """Start a stream. Nodes past `in_flight` wait in the client: see `AsyncStream.drain`."""
        if not (asynchronous and streaming_enqueue):
            raise InvalidArgumentError(
                "submitting a node never waits on the async client, so asynchronous=False and "
                "streaming_enqueue=False do not apply; await handle.result() or stream.drain()"
            )
        return AsyncStream(self._endpoint, in_flight, in_flight_bytes, cancel, device, placement)

    def parallel_device(
        self, devices: Sequence[str], *, in_flight: int = 256, cancel: BaseToken | None = None
    ) -> "AsyncParallelDevice":
        """Return a device that runs each op on all of `devices`, each on a stream of its own."""
        from execsvc_client.aio.parallel import AsyncParallelDevice
        from execsvc_client.cluster.components import found_earlier

        def new_stream(worker: str | None, device: str | None) -> AsyncStream:
            client = self if worker is None else type(self)(found_earlier(self._endpoint, worker))
            return client.stream(device=device, in_flight=in_flight, cancel=cancel)

        return AsyncParallelDevice(new_stream, devices, self.name)

    async def devices(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[DeviceInfo]:
        """Return every device, with its name, kind, memory and incarnation."""
        return await run(self._devices(Limits(timeout, cancel)))

    async def inspect_backend(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        """Start "numpy", "torch" or "jax" if need be, and return facts about its client."""
        return await run(self._inspect_backend(name, Limits(timeout, cancel)))

    async def reset_backend(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> int:
        """Give it a new client, and return the new incarnation. Its old handles then fail."""
        return await run(self._reset_backend(name, Limits(timeout, cancel)))

    async def sync(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Sync all of this client's streams. The error's `errors` holds that of each."""
        await run(self._sync(Limits(timeout, cancel)))

    def cancel_token(self, timeout: float | None = None) -> AsyncToken:
        """Return a token, which cancels itself after `timeout` seconds."""
        return AsyncToken(TokenCore.create(self._endpoint, timeout, None))

    async def model(
        self,
        name: str,
        version: int | None = None,
        *,
        spread: bool = False,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> AsyncModel:
        """Wait until the model is ready. If it failed to load, this raises the cause.

        With `spread`, each request goes to the least busy of the live workers that serve it.
        """
        return AsyncModel(
            await run(self._open_model(name, version, spread, Limits(timeout, cancel)))
        )

    async def models(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[str]:
        """Return the names of the daemon's models."""
        return list(await run(self._ask("model.list", Limits(timeout, cancel))))

    async def load_model(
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
        await run(load_model(self._endpoint, name, config, Limits(timeout, cancel)))

    async def unload_model(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> None:
        """Take a model out of service. Requests that it already has are still answered."""
        await run(unload_model(self._endpoint, name, Limits(timeout, cancel)))

    async def serve(
        self,
        name: str,
        model: object,
        config: dict[str, Any] | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> None:
        """Offer `model` under this name, and run its calls in this task. They may be async.

        It ends only by raising: when it is cancelled, times out, or the client is closed.
        """
        await serve(self._endpoint, name, model, config, Limits(timeout, cancel))

    async def pipe(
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
    ) -> AsyncPipe:
        """Run each item of `source` through a model or function, if any, into `sink`.

        The pipe runs in the source's daemon. The rest may be on other workers.

        With only a name, this returns the pipe that has it.
        """
        pipe = PipeCore(self._endpoint, name)
        steps = pipe.open(source, through, sink, keep, errors, Limits(timeout, cancel))
        return AsyncPipe(await run(steps))

    async def pipes(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[str]:
        """Return the names of the daemon's pipes."""
        return list(await run(self._ask("pipe.list", Limits(timeout, cancel))))

    @overload
    def function(
        self,
        python_fn: Callable[..., Any],
        name: str | None = None,
        *,
        jit: bool | None = None,
        optimizers: Mapping[str, str | bool] | None = None,
    ) -> "AsyncFunction": ...

    @overload
    def function(
        self,
        *,
        name: str | None = None,
        jit: bool | None = None,
        optimizers: Mapping[str, str | bool] | None = None,
    ) -> Callable[[Callable[..., Any]], "AsyncFunction"]: ...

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
        from execsvc_client.aio.functions import AsyncFunction

        if python_fn is None:
            return lambda python: AsyncFunction.of(
                self._endpoint, self.stream, python, name, jit, optimizers
            )
        return AsyncFunction.of(self._endpoint, self.stream, python_fn, name, jit, optimizers)

    async def get_function(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> "AsyncFunction":
        """Return a function of the library, with the signatures that it has now."""
        from execsvc_client.aio.functions import AsyncFunction

        return await run(
            AsyncFunction.named(self._endpoint, self.stream, name, Limits(timeout, cancel))
        )

    async def functions(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[str]:
        """Return the names in the daemon's library."""
        return list(await run(self._ask("function.list", Limits(timeout, cancel))))

    async def variable(
        self,
        name: str,
        initial: Any = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> "AsyncVariable":
        """Create a variable, or open it with the value that it has if its dtype and shape match."""
        from execsvc_client.aio.functions import AsyncVariable

        return await run(AsyncVariable.open(self._endpoint, name, initial, Limits(timeout, cancel)))

    async def variables(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> list[str]:
        """Return the names of the daemon's variables."""
        return list(await run(self._ask("variable.list", Limits(timeout, cancel))))

    async def cache_stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        """Return the sizes of the daemon's caches, and its `context_id`."""
        return await run(self._cache_stats(Limits(timeout, cancel)))

    async def clear_caches(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> int:
        """Drop kernel plans and compiled programs. Returns the new `context_id`."""
        return int(await run(self._ask("cache.clear", Limits(timeout, cancel))))

    async def ping(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> float:
        """Return the seconds that one round trip took."""
        return await run(self._ping(Limits(timeout, cancel)))

    async def stats(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        return dict(await run(self._ask("stats", Limits(timeout, cancel))))

    async def inspect(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> dict[str, Any]:
        """Return what `execsvc top` shows: who waits for what, and who holds what."""
        return dict(await run(self._ask("inspect", Limits(timeout, cancel))))

    async def close(self) -> None:
        """End this client's calls, sessions, streams and tokens, and its private daemon."""
        try:
            await run(self._endpoint.finish_writes())
        finally:
            self._endpoint.start_closing()  # So that it happens in a cancelled task too.
        await run(self._endpoint.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if error is None or isinstance(error, Exception):
            await self.close()
        else:
            self._endpoint.start_closing()  # A cancellation or Ctrl-C does not wait.

    def __reduce__(self) -> tuple[Any, ...]:
        return Client(self._endpoint).__reduce__()
