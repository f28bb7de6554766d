"""grpc.aio's server, on a thread and an asyncio loop of its own."""

import asyncio
import logging
import os
import threading
from concurrent.futures import Future

import grpc

from execsvc.address import Address, TcpAddress, UnixAddress
from execsvc.errors import FailedPreconditionError
from execsvc_server.daemon import Daemon
from execsvc_server.grpc.bridge import Bridge
from execsvc_server.grpc.options import credentials_for, options_for
from execsvc_server.grpc.service import Service
from execsvc_server.net.listeners import listening
from execsvc_server.settings import Settings

_SECONDS_FOR_LAST_REPLIES = 0.25
_SECONDS_FOR_LAST_TASKS = 1.0


class ServerThread:
    def __init__(self, daemon: Daemon) -> None:
        """Returns once it is serving."""
        logging.getLogger("grpc._cython.cygrpc").addFilter(_is_worth_logging)
        self._daemon = daemon
        self._stopping = asyncio.Event()
        self._started: Future[tuple[asyncio.AbstractEventLoop, list[Address]]] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve()), name="execsvc grpc", daemon=True
        )
        self._thread.start()
        if self._started.exception() is not None:
            self._thread.join()
        self._loop, self.addresses = self._started.result()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    async def _serve(self) -> None:
        settings, loop = self._daemon.settings, asyncio.get_running_loop()
        bridge = Bridge(self._daemon.reactor, loop)
        service = Service(self._daemon, bridge)
        self._daemon.in_flight.append(service.in_flight)
        options = options_for(settings, self._daemon.allowances.connections.whole.limit)
        try:
            server = grpc.aio.server(handlers=[service.handler()], options=options)
            addresses = [_bind(server, each, settings) for each in settings.grpc]
            await server.start()
        except Exception as failure:
            self._started.set_exception(failure)
            return
        self._started.set_result((loop, addresses))
        await self._stopping.wait()
        bridge.close()
        service.end_streams()
        await server.stop(_SECONDS_FOR_LAST_REPLIES)
        # gRPC's task for a call can outlast `stop`, and prints a traceback if it is cancelled.
        if unfinished := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(unfinished, timeout=_SECONDS_FOR_LAST_TASKS)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback if it fails to answer a client before it has seen that client leave."""
    failure = record.exc_info[1] if record.exc_info else None
    return type(failure).__name__ != "ExecuteBatchError"  # The class is not public.


def _bind(server: grpc.aio.Server, address: Address, settings: Settings) -> Address:
    # gRPC cannot adopt a socket, nor say why it failed to bind one. So bind it first as every
    # front does, which also applies the rules about loopback and stale sockets.
    with listening(address, settings.auth is not None) as (trial, _):
        place = trial.getsockname()
    try:
        if isinstance(address, UnixAddress):
            server.add_insecure_port(str(address))
            os.chmod(address.path, 0o600)
            return address
        target = str(TcpAddress(place[0], address.port))
        if (credentials := credentials_for(settings)) is None:
            port = server.add_insecure_port(target)
        else:
            port = server.add_secure_port(target, credentials)
    except (RuntimeError, OSError) as error:
        raise FailedPreconditionError(f"cannot listen on {address}: {error}") from None
    return TcpAddress(address.host, port)
