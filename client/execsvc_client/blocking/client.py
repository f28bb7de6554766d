"""Connecting."""

from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from execsvc.devices import Placement
from execsvc_client.blocking.binding import blocking, blocking_into
from execsvc_client.blocking.cells import Cell
from execsvc_client.blocking.driver import run
from execsvc_client.blocking.models import Model
from execsvc_client.blocking.pipes import Pipe
from execsvc_client.blocking.queues import Queue
from execsvc_client.blocking.serving import serve
from execsvc_client.blocking.streams import Stream
from execsvc_client.blocking.tokens import Token
from execsvc_client.cluster.calls import ClusterCalls, KeyValueCalls
from execsvc_client.core.limits import Limits
from execsvc_client.core.tokens import BaseToken, TokenCore
from execsvc_client.net.base_client import BaseClient
from execsvc_client.net.credentials import Credentials, FileName
from execsvc_client.net.dial import Route
from execsvc_client.net.endpoint import Endpoint

if TYPE_CHECKING:
    from execsvc_client.blocking.functions import Function, Variable
    from execsvc_client.blocking.parallel import ParallelDevice
    from execsvc_client.files.blocking import Files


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


class KeyValueStore(KeyValueCalls):
    """Small configuration on the cluster's leader."""

    set = blocking(KeyValueCalls._set)
    get = blocking(KeyValueCalls._get)
    delete = blocking(KeyValueCalls._delete)
    list = blocking(KeyValueCalls._list)


class Client(BaseClient["Function"]):
    """A connection to a daemon. Threads may share it, it survives a fork, and it pickles."""

    queue = blocking_into(Queue, BaseClient._queue)
    queues = blocking(BaseClient._queues)
    latest = blocking_into(Cell, BaseClient._latest)
    sync = blocking(BaseClient._sync)
    devices = blocking(BaseClient._devices)
    inspect_backend = blocking(BaseClient._inspect_backend)
    reset_backend = blocking(BaseClient._reset_backend)
    model = blocking_into(Model, BaseClient._model)
    models = blocking(BaseClient._models)
    load_model = blocking(BaseClient._load_model)
    unload_model = blocking(BaseClient._unload_model)
    pipe = blocking_into(Pipe, BaseClient._pipe)
    pipes = blocking(BaseClient._pipes)
    functions = blocking(BaseClient._functions)
    variables = blocking(BaseClient._variables)
    cache_stats = blocking(BaseClient._cache_stats)
    clear_caches = blocking(BaseClient._clear_caches)
    ping = blocking(BaseClient._ping)
    stats = blocking(BaseClient._stats)
    inspect = blocking(BaseClient._inspect)

    barrier = blocking(ClusterCalls._barrier)
    workers = blocking(ClusterCalls._workers)
    cluster_view = blocking(ClusterCalls._cluster_view)
    update_cluster = blocking(ClusterCalls._update_cluster)
    check_alive = blocking(ClusterCalls._check_alive)
    worker = blocking(ClusterCalls._worker)
    abort_step = blocking(ClusterCalls._abort_step)
    reset_rendezvous = blocking(ClusterCalls._reset_rendezvous)

    @property
    def kv(self) -> KeyValueStore:
        return KeyValueStore(self._endpoint)

    @property
    def files(self) -> "Files":
        """The files in the roots that the daemon's operator named."""
        from execsvc_client.files.blocking import Files

        return Files(self._endpoint)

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

    def cancel_token(self, timeout: float | None = None) -> Token:
        """Return a token, which cancels itself after `timeout` seconds."""
        return Token(run(TokenCore.create_connected(self._endpoint, timeout, None)))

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

    def get_function(
        self, name: str, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> "Function":
        """Return a function of the library, with the signatures that it has now."""
        from execsvc_client.blocking.functions import Function

        return run(Function.named(self._endpoint, self.stream, name, Limits(timeout, cancel)))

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

    def _function_of(self, *fields: Any) -> "Function":
        from execsvc_client.blocking.functions import Function

        return Function.of(self._endpoint, self.stream, *fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return (_unpickle, (self._endpoint.route, self._endpoint.latest_facts()))


def _unpickle(route: Route, facts: dict[str, Any]) -> Client:
    """With an endpoint of its own, so that closing it affects nothing else."""
    endpoint = Endpoint(route)
    endpoint.facts = facts
    return Client(endpoint)
