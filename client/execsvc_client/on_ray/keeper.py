"""The Ray actor that keeps one daemon running. The daemon ends when this process does."""

import logging
import os
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import IO, Any

import ray

from execsvc.address import TcpAddress, check_private_folder
from execsvc.errors import Error, UnavailableError
from execsvc_client.net.dial import Route
from execsvc_client.net.private_daemon import PrivateDaemon
from execsvc_client.on_ray.nodes import socket_on

logger = logging.getLogger("execsvc")

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Plan:
    """Ray keeps this for the actor's restart, so the port and the secret outlive the actor."""

    name: str
    port: int
    route: Route
    """How clients connect, but for the address."""
    settings: Mapping[str, Any] = field(repr=False)


def _remove_after_our_death(path: str) -> IO[bytes]:
    """Ray kills an actor and its children outright, so an orphan waits for this pipe's end."""
    shell = subprocess.Popen(
        ["/bin/sh", "-c", 'exec 3<&0; (read _ <&3; rm -f -- "$0") &', path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    shell.wait()
    assert shell.stdin is not None
    return shell.stdin


class Keeper:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._address = TcpAddress(ray.util.get_node_ip_address(), plan.port)
        self._socket = socket_on(ray.get_runtime_context().get_node_id(), self._address)
        self._janitor = _remove_after_our_death(self._socket.path)
        self._changed = threading.Condition()
        self._daemon: PrivateDaemon | None = None
        self._state: Route | Error | None = None
        """The way to the daemon, or why it did not start, or None while it starts."""
        self._stopping = False
        self._thread = threading.Thread(target=self._keep, name="execsvc-keeper", daemon=True)
        self._thread.start()

    def route(self) -> Route | Error:
        """Wait until the daemon listens or has failed to. Ray would wrap an error if raised."""
        with self._changed:
            while self._state is None:
                self._changed.wait()
            return self._state

    def stop(self) -> None:
        with self._changed:
            self._stopping, self._state = True, UnavailableError("the cluster is stopping")
            self._changed.notify_all()
            daemon = self._daemon
        if daemon is not None:
            daemon.stop()
        self._thread.join()
        self._janitor.close()

    def _keep(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not self._stopping:
            began = time.monotonic()
            try:
                outcome = f"ended with status {self._run_daemon()}"
            except (Error, OSError) as error:
                outcome = f"could not start: {error}"
                self._publish(error if isinstance(error, Error) else UnavailableError(str(error)))
            if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            with self._changed:
                if not self._changed.wait_for(lambda: self._stopping, pause):
                    logger.warning(
                        "the daemon of %s %s; starting it again", self._plan.name, outcome
                    )
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _run_daemon(self) -> int | None:
        folder = os.path.dirname(self._socket.path)
        os.makedirs(folder, 0o700, exist_ok=True)
        check_private_folder(folder)
        # The socket first: a client that finds the port open must find the socket too.
        listen = [str(self._socket), str(self._address)]
        with self._changed:
            if self._stopping:
                return None
            daemon = self._daemon = PrivateDaemon({**self._plan.settings, "listen": listen})
        try:
            daemon.wait_until_ready()
            address = replace(self._address, tls="tls_cert" in self._plan.settings)
            self._publish(replace(self._plan.route, addresses=(address,)))
            status = daemon.wait()
            self._publish(None)
            return status
        finally:
            daemon.stop()

    def _publish(self, state: Route | Error | None) -> None:
        with self._changed:
            if not self._stopping:
                self._state = state
                self._changed.notify_all()
