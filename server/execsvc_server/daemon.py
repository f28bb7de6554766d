"""Everything that one daemon holds, whichever front a request comes through."""

import functools
import os
import secrets
import time
from collections.abc import Callable
from typing import Any

from execsvc.version import VERSION
from execsvc_server import handlers  # noqa: F401
from execsvc_server.cells import CellTable
from execsvc_server.cluster.cluster import Cluster
from execsvc_server.cluster.mirrors import Mirrors
from execsvc_server.devices.table import DeviceTable
from execsvc_server.files.table import FileTable
from execsvc_server.functions.running import Functions
from execsvc_server.limits.allowances import Allowances
from execsvc_server.limits.clients import ClientTable
from execsvc_server.limits.handles import HandleRoom
from execsvc_server.limits.threads import ThreadShare
from execsvc_server.logs.ration import Ration
from execsvc_server.memory.arena import Arena
from execsvc_server.models.launching import launcher
from execsvc_server.models.table import ModelTable
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import ROUTER
from execsvc_server.net.strangers import Strangers
from execsvc_server.pipes.table import PipeTable
from execsvc_server.queues.table import QueueTable
from execsvc_server.runtime.reactor import Reactor
from execsvc_server.runtime.timers import Callback
from execsvc_server.settings import Settings
from execsvc_server.storage.journal import Journal
from execsvc_server.tokens import TokenTable

_NO_SHARED_MEMORY = {"used": 0, "resident": 0, "limit": 0}
# Each competes with the loop for the GIL, so more would keep health checks waiting for no gain.
_BODY_THREADS = 2


class Daemon:
    def __init__(
        self, settings: Settings, reactor: Reactor, journal: Journal | None, one_owner: bool = False
    ) -> None:
        self.settings = settings
        self.reactor = reactor
        self.router = ROUTER
        self.incarnation = secrets.randbits(63)
        self.allowances = Allowances(settings, one_owner)
        self.clients = ClientTable(self.allowances)
        self.handle_rooms: set[HandleRoom] = set()
        self.budget = self.allowances.memory.whole
        self.arena = Arena.open(settings.max_shared_memory)
        self.queues = QueueTable(
            reactor, journal, self.arena, self.budget, self.allowances.queues.whole
        )
        self.cluster = Cluster(settings, reactor, self.budget, self.incarnation)
        self.cells = CellTable()
        self.devices = DeviceTable(settings)
        self.files = FileTable(settings, reactor)
        self.functions = Functions(settings, lambda: not reactor.busy_threads)
        self.tokens = TokenTable(reactor, self.queues.withdrawing_together, Mirrors(self.cluster))
        self.models = ModelTable(functools.partial(launcher, self), reactor)
        self.pipes = PipeTable(self)
        self.connections: set[Connection] = set()
        self.connections_by_key: dict[int, Connection] = {}
        self.strangers = Strangers(self.allowances.connections.whole.limit)
        """Native peers that have yet to finish their handshake."""
        self.refusal_warnings, self.drop_warnings = Ration(), Ration()
        self.on_no_clients: Callback = lambda: None
        self.fronts: dict[str, list[str]] = {"http": [], "grpc": []}
        """The addresses that they really got."""
        self.body_threads = ThreadShare(reactor, _BODY_THREADS)
        """On which the fronts decode and encode large bodies."""
        self.messages = 0
        self.started = self.stopping = False
        self.in_flight: list[Callable[[], int]] = []
        """Each front's count of the requests that a drain should wait for."""
        self._started = time.monotonic()

    @property
    def uptime(self) -> float:
        return time.monotonic() - self._started

    @property
    def ready(self) -> bool:
        """Whether every model that the operator named, and did not unload, takes requests."""
        return (
            self.started
            and not self.stopping
            and self.cluster.has_joined
            and all(
                not model.expected or model.state in ("ready", "unloaded")
                for model in self.models.by_name.values()
            )
        )

    def health(self) -> dict[str, Any]:
        """The part of `stats` that the secret for inference may see."""
        return {
            "version": VERSION,
            "ready": self.ready,
            "stopping": self.stopping,
            "models": self.models.stats(),
        }

    def stats(self) -> dict[str, Any]:
        """All but the queues and the cells, of which there may be too many for one turn."""
        return {
            **self.health(),
            "pid": os.getpid(),
            "incarnation": self.incarnation,
            "uptime": self.uptime,
            "clients": len(self.connections),
            "streams": self.allowances.streams.whole.used,
            "handles": sum(len(each.handles) for each in self.connections),
            # A token may have a name and no charge, or outlive its name and keep its charge.
            "tokens": max(len(self.tokens), self.allowances.tokens.whole.used),
            "messages": self.messages,
            "memory": {
                "used": self.budget.used,
                "limit": self.budget.limit,
                "ids": self.queues.bytes_of_ids(),
            },
            "shared_memory": _NO_SHARED_MEMORY if self.arena is None else self.arena.stats(),
            "pipes": self.pipes.stats(),
            "files": self.files.stats(),
            "cluster": self.cluster.stats(),
            **self.fronts,
            "data_dir": self.settings.data_dir,
            "limits": self.allowances.stats(),
        }
