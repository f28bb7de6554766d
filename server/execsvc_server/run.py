"""The daemon's life under Trio, from binding its addresses to its last connection."""

import atexit
import contextlib
import functools
import logging
import resource
import socket
import warnings
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

import trio

from execsvc.address import Address, default_address
from execsvc.errors import Error
from execsvc_server.configured import start_configured
from execsvc_server.daemon import Daemon
from execsvc_server.memory.cycles import take_over_collecting
from execsvc_server.memory.sweeper import sweep_memory
from execsvc_server.net.connection import Connection
from execsvc_server.net.listeners import accept_all, listening
from execsvc_server.net.tls import server_context
from execsvc_server.runtime.reactor import Reactor
from execsvc_server.settings import Settings
from execsvc_server.stopping import Stop, drain, exit_now, shut_down, stop_signals
from execsvc_server.storage.journal import Journal
from execsvc_server.systemd import notify

if TYPE_CHECKING:
    from execsvc_server.storage.storage import Storage

logger = logging.getLogger("execsvc")

# macOS states no hard limit, but may refuse more than the second of these.
_WANTED_DESCRIPTORS = (65536, 10240)
_LOADING_POLL_SECONDS = 0.1


class Owner(NamedTuple):
    """The process that a private daemon belongs to."""

    on_ready: Callable[[list[Address]], None]
    wait_until_gone: Callable[[Daemon], Awaitable[None]]


def run_daemon(settings: Settings, owner: Owner | None = None) -> None:
    """Serve until SIGINT, SIGTERM or SIGHUP, or until the owner has gone."""
    _raise_descriptor_limit()
    # Such as the mean of nothing: the client gets NaN, and nobody would read the warning.
    warnings.simplefilter("ignore", RuntimeWarning)
    if settings.root or settings.read_root:
        # Only now, since the checks take a while to import.
        from execsvc_server.preflight.roots import check_roots

        check_roots(settings)
    tls = server_context(settings) is not None
    if settings.name is not None:
        from execsvc_server.preflight.cluster import check_cluster

        for warning in check_cluster(settings):
            logger.warning("%s", warning)
    with contextlib.ExitStack() as stack:
        storage = None if settings.data_dir is None else _open_storage(settings.data_dir, stack)
        listeners = [
            stack.enter_context(listening(address, settings.auth is not None, tls))
            for address in settings.listen or (default_address(),)
        ]
        failure = trio.run(_serve, settings, listeners, storage, owner)
    if failure is not None:
        raise failure


def _open_storage(folder: str, stack: contextlib.ExitStack) -> "Storage":
    # Only now, since most daemons have no use for SQLite.
    from execsvc_server.storage.storage import Storage

    return stack.enter_context(contextlib.closing(Storage.open(folder)))


async def _serve(
    settings: Settings,
    listeners: list[tuple[socket.socket, Address]],
    storage: "Storage | None",
    owner: Owner | None,
) -> Error | None:
    failures: list[Error] = []
    stop = Stop()

    def fail(error: Error) -> None:
        failures.append(error)
        stop.at_once()

    reactor = Reactor()
    journal = None if storage is None else Journal(storage, reactor, fail)
    daemon = Daemon(settings, reactor, journal, one_owner=owner is not None)

    def serve(sock: socket.socket) -> None:
        reactor.post(functools.partial(_connect, daemon, sock))

    def on_expelled(error: Error | None) -> None:
        stop.asked.set() if error is None else fail(error)

    def on_load_failed(error: Error) -> None:
        # A private daemon stays, since its owner learns the cause from `svc.model`.
        if owner is None:
            fail(error)

    async def stop_with(owner: Owner) -> None:
        await owner.wait_until_gone(daemon)
        stop.at_once()

    with trio.open_signal_receiver(*stop_signals()) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(reactor.run)
            nursery.start_soon(sweep_memory, reactor, daemon.budget, daemon.arena)
            nursery.start_soon(stop.on_signals, signals)
            for listener, address in listeners:
                nursery.start_soon(accept_all, listener, serve)
                logger.info("listening on %s", address)
            try:
                daemon.cluster.on_expelled = on_expelled
                daemon.cluster.start([address for _, address in listeners])
                daemon.files.sweep()
                start_configured(daemon, on_load_failed)
                await _start_fronts(daemon, nursery)
                daemon.started = True
            except Error as error:
                fail(error)
            if owner is not None and not failures:
                nursery.start_soon(stop_with, owner)
                owner.on_ready([address for _, address in listeners])
            elif not failures:
                nursery.start_soon(_announce_readiness, daemon)
            take_over_collecting()
            await stop.asked.wait()
            if owner is None:
                notify("STOPPING=1")
            with stop.patience:
                await drain(daemon)
            await shut_down(daemon, failures[0] if failures else None)
            nursery.cancel_scope.cancel()
    if reactor.busy_threads or daemon.functions.compiler.is_in_xla:
        # The interpreter's teardown would abort under a kernel, model or compiler that still runs.
        atexit.register(exit_now, 1 if failures else 0)
    return failures[0] if failures else None


async def _start_fronts(daemon: Daemon, nursery: trio.Nursery) -> None:
    """Each is imported only now, since most daemons have none."""
    if daemon.settings.http:
        from execsvc_server.http.front import serve_http

        await nursery.start(serve_http, daemon)
    if daemon.settings.grpc:
        from execsvc_server.grpc.front import serve_grpc

        await nursery.start(serve_grpc, daemon)


async def _announce_readiness(daemon: Daemon) -> None:
    models = daemon.models.by_name
    while not daemon.cluster.has_joined or any(each.state == "loading" for each in models.values()):
        await trio.sleep(_LOADING_POLL_SECONDS)
    if not daemon.stopping:
        notify("READY=1")


def _connect(daemon: Daemon, sock: socket.socket) -> None:
    daemon.connections.add(Connection(daemon, sock))


def _raise_descriptor_limit() -> None:
    """A local client takes three descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED_DESCRIPTORS:
        if hard != resource.RLIM_INFINITY:
            wanted = min(wanted, hard)
        with contextlib.suppress(OSError, ValueError):
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
