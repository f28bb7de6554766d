"""Connecting."""

from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from execsvc.devices import Placement
from execsvc.errors import InvalidArgumentError
from execsvc_client.aio.binding import Entering, awaited, awaited_into
from execsvc_client.aio.cells import AsyncCell
from execsvc_client.aio.driver import run
from execsvc_client.aio.models import AsyncModel
from execsvc_client.aio.pipes import AsyncPipe
from execsvc_client.aio.queues import AsyncQueue
from execsvc_client.aio.serving import serve
from execsvc_client.aio.streams import AsyncStream
from execsvc_client.aio.tokens import AsyncToken
from execsvc_client.blocking.client import Client
from execsvc_client.cluster.calls import ClusterCalls, KeyValueCalls
from execsvc_client.core.limits import Limits
from execsvc_client.core.tokens import BaseToken, TokenCore
from execsvc_client.net.base_client import BaseClient
from execsvc_client.net.credentials import Credentials, FileName
from execsvc_client.net.endpoint import Endpoint

if TYPE_CHECKING:
    from execsvc_client.aio.functions import AsyncFunction, AsyncVariable
    from execsvc_client.aio.parallel import AsyncParallelDevice
    from execsvc_client.files.aio import AsyncFiles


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
) -> Entering["AsyncClient"]:
    """Like `connect`, under Trio or asyncio. Use the result with `async with`, or await it."""

    async def connected() -> AsyncClient:
        limits = Limits(timeout, cancel)
        given = Credentials.given(
            auth, auth_file=auth_file, tls_ca=tls_ca, tls_cert=tls_cert, tls_key=tls_key
        )
        endpoint = Endpoint.to(target, given, keep_alive, wait, shared_memory, settings)
        await run(endpoint.open(limits))
        return AsyncClient(endpoint)

    return Entering(connected)


class AsyncKeyValueStore(KeyValueCalls):
    """Small configuration on the cluster's leader."""

    set = awaited(KeyValueCalls._set)
    get = awaited(KeyValueCalls._get)
    delete = awaited(KeyValueCalls._delete)
    list = awaited(KeyValueCalls._list)


class AsyncClient(BaseClient["AsyncFunction"]):
    """A connection to a daemon. Tasks may share it. It unpickles as a blocking `Client`."""

    queue = awaited_into(AsyncQueue, BaseClient._queue)
    queues = awaited(BaseClient._queues)
    latest = awaited_into(AsyncCell, BaseClient._latest)
    sync = awaited(BaseClient._sync)
    devices = awaited(BaseClient._devices)
    inspect_backend = awaited(BaseClient._inspect_backend)
    reset_backend = awaited(BaseClient._reset_backend)
    model = awaited_into(AsyncModel, BaseClient._model)
    models = awaited(BaseClient._models)
    load_model = awaited(BaseClient._load_model)
    unload_model = awaited(BaseClient._unload_model)
    pipe = awaited_into(AsyncPipe, BaseClient._pipe)
    pipes = awaited(BaseClient._pipes)
    functions = awaited(BaseClient._functions)
    variables = awaited(BaseClient._variables)
    cache_stats = awaited(BaseClient._cache_stats)
    clear_caches = awaited(BaseClient._clear_caches)
    ping = awaited(BaseClient._ping)
    stats = awaited(BaseClient._stats)
    inspect = awaited(BaseClient._inspect)

    barrier = awaited(ClusterCalls._barrier)
    workers = awaited(ClusterCalls._workers)
    cluster_view = awaited(ClusterCalls._cluster_view)
    update_cluster = awaited(ClusterCalls._update_cluster)
    check_alive = awaited(ClusterCalls._check_alive)
    worker = awaited(ClusterCalls._worker)
    abort_step = awaited(ClusterCalls._abort_step)
    reset_rendezvous = awaited(ClusterCalls._reset_rendezvous)

    @property
    def kv(self) -> AsyncKeyValueStore:
        return AsyncKeyValueStore(self._endpoint)

    @property
    def files(self) -> "AsyncFiles":
        """The files in the roots that the daemon's operator named."""
        from execsvc_client.files.aio import AsyncFiles

        return AsyncFiles(self._endpoint)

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

    def cancel_token(self, timeout: float | None = None) -> AsyncToken:
        """Return a token, which cancels itself after `timeout` seconds."""
        return AsyncToken(TokenCore.create(self._endpoint, timeout, None))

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

    async def get_function(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> "AsyncFunction":
        """Return a function of the library, with the signatures that it has now."""
        from execsvc_client.aio.functions import AsyncFunction

        return await run(
            AsyncFunction.named(self._endpoint, self.stream, name, Limits(timeout, cancel))
        )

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

    def _function_of(self, *fields: Any) -> "AsyncFunction":
        from execsvc_client.aio.functions import AsyncFunction

        return AsyncFunction.of(self._endpoint, self.stream, *fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return Client(self._endpoint).__reduce__()
