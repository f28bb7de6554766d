"""The daemon's hold on one worker, from its start to its end."""

import logging
import os
import socket
from typing import TYPE_CHECKING

from execsvc.errors import (
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    UnavailableError,
)
from execsvc.serving.config import ModelConfig
from execsvc.serving.signature import Signature
from execsvc.wire.offers import pack_plain
from execsvc_server.logs.relay import workers_are_relayed
from execsvc_server.models.instance import Instance
from execsvc_server.net.access import STOPPING
from execsvc_server.net.connection import Connection
from execsvc_server.runtime.jobs import Promise, Steps
from execsvc_server.workers.process import WorkerProcess
from execsvc_server.workers.remote import RemoteInstance

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

logger = logging.getLogger("execsvc")

# How long a worker has to leave by itself, and run its atexit functions.
_GRACE_SECONDS = 2.0
_GRACE_AT_SHUTDOWN_SECONDS = 0.5


def launch_worker(
    daemon: "Daemon", name: str, version: int, path: str, config: ModelConfig, threads: int
) -> Steps[Instance]:
    if daemon.stopping:
        raise STOPPING.copy()
    path = os.path.abspath(path)
    own = {"name": name, "version": version, "folder": os.path.dirname(path), "threads": threads}
    brief = {
        "path": path,
        "config": config.as_plain() | own,
        "log": logger.getEffectiveLevel(),
        "relayed": workers_are_relayed(),
    }
    try:
        worker = Worker(daemon, name, path, config, threads, pack_plain(brief, "its configuration"))
    except OSError as error:
        raise UnavailableError(f"cannot start a worker for {path}: {error}") from None
    return (yield from worker.loaded())


class Worker:
    def __init__(
        self,
        daemon: "Daemon",
        name: str,
        path: str,
        config: ModelConfig,
        threads: int,
        brief: bytes,
    ) -> None:
        self.brief = brief
        self._daemon = daemon
        self._path = path
        self._config = config
        self._instance: RemoteInstance | None = None
        self._loading: Promise[Instance] = Promise()
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = WorkerProcess(
                    daemon.reactor, f"model {name!r}", theirs, threads, self._on_exit
                )
            except OSError:
                ours.close()
                raise
        ours.setblocking(False)
        self._connection = Connection(daemon, ours, self)
        self._connection.cleanups.append(self._on_disconnected)

    def loaded(self) -> Steps[Instance]:
        if (limit := self._config.load_timeout) is not None:
            self._loading.listen(self._daemon.reactor.later(limit, self._give_up).cancel)
        return self._loading.wait()

    def on_offer(self, id: int, signature: Signature) -> None:
        if self._loading.happened:
            raise FailedPreconditionError("a worker offers one model, once")
        instance = RemoteInstance(self._connection, id, signature, self._config)
        instance.on_gone = self._connection.close  # It is lost once we know how the process ended.
        instance.lost.listen(self._dismiss)
        self._instance = instance
        self._loading.keep(instance)

    def on_failure(self, error: Error) -> None:
        if not self._loading.happened:
            self._connection.close()
            self._loading.fail(error)

    def _give_up(self) -> None:
        self._process.kill()
        limit = f"load_timeout of {self._config.load_timeout:g} s"
        self.on_failure(DeadlineExceededError(f"{self._path} was not ready within its {limit}"))

    def _dismiss(self) -> None:
        if self._instance is not None and self._instance.busy:
            self._process.kill()
        self._connection.close()
        if self._daemon.stopping:
            self._process.end_within(_GRACE_AT_SHUTDOWN_SECONDS)

    def _on_disconnected(self) -> None:
        if self._process.ending is None:
            self._daemon.reactor.later(_GRACE_SECONDS, self._process.kill)
        else:
            self._announce_end()

    def _on_exit(self) -> None:
        if self._connection.closed:
            self._announce_end()
        else:
            self._connection.peer_died()  # Its last message may say why.

    def _announce_end(self) -> None:
        ending = f"the worker for {self._path} {self._process.ending}"
        if self._instance is not None:
            self._instance.lose(UnavailableError(ending))
        else:
            self.on_failure(InternalError(f"{ending} before it was ready"))
