"""The clients of every front, each with its share of what the daemon has."""

import itertools
import socket
import time
from collections import Counter

from execsvc_server.limits.allowances import Allowances
from execsvc_server.memory.budget import Budget, Charge, OverBudget, Resource
from execsvc_server.net.liveness import local_peer

_KEPT = Resource("shared_memory", "drop arrays", in_bytes=True)
_LEAST_WORTH_PRUNING = 64


class Client:
    """One connection. What it has put in queues counts against it even once it has gone."""

    def __init__(self, table: "ClientTable", front: str, host: str | None, pid: int | None) -> None:
        self.number = next(table.numbers)
        self.front = front
        self.host = host
        self.pid = pid
        self.program: str | None = None
        self.since = time.monotonic()
        limits = table.allowances
        self.memory = limits.memory.for_client()
        self.shared = limits.shared_memory.for_client()
        """Slots that it has written, or may write."""
        self.kept = Budget(self.shared.limit, _KEPT)
        """Shared memory that the arrays it was given still pin."""
        self.streams = limits.streams.for_client()
        self.handles = limits.handles.for_client()
        self.queues = limits.queues.for_client()
        self.tokens = limits.tokens.for_client()
        self.files = 0
        """Open files and transactions."""
        # Not the pid of a remote client, which is only its word.
        self.origin = host or pid
        self._table = table
        if front != "native":
            self.join_inference_pools()

    @property
    def label(self) -> str:
        pid = None if self.pid is None else f"pid {self.pid}"
        process = ", ".join(filter(None, (self.program, pid)))
        place = " on ".join(filter(None, (process, self.host)))
        return f"{self.front} client {self.number}" + (f" ({place})" if place else "")

    def join_inference_pools(self) -> None:
        """Before it has used anything. However many of them connect, queues keep some room."""
        self.memory.whole = self._table.allowances.inference_memory
        self.tokens.whole = self._table.allowances.inference_tokens

    def lift_limits(self) -> None:
        """For a worker, whose memory is the results of every client's requests."""
        for share in (self.memory, self.shared):
            assert share.whole is not None
            share.limit = share.whole.limit
        self.kept.limit = self.shared.limit

    def leave(self) -> None:
        self._table.remove(self)


class ClientTable:
    def __init__(self, allowances: Allowances) -> None:
        self.allowances = allowances
        self.refusals = allowances.refusals
        self.numbers = itertools.count(1)
        self.all: dict[Client, Charge] = {}
        self.gone: list[Client] = []
        """Some of these may hold no memory any more."""
        self._by_origin: Counter[str | int | None] = Counter()
        self._prune_at = _LEAST_WORTH_PRUNING

    def identify(self, peer: socket.socket | str, front: str) -> Client:
        """Return a client that does not count yet, from its socket or the name of its host."""
        if isinstance(peer, str):
            return Client(self, front, peer or None, None)
        try:
            if peer.family != socket.AF_UNIX:
                return Client(self, front, peer.getpeername()[0], None)
            process = local_peer(peer)
        except OSError:
            process = None
        # Zero stands for a process of another pid namespace.
        return Client(self, front, None, (process and process.pid) or None)

    def admit(self, peer: socket.socket | str, front: str) -> Client:
        client = self.identify(peer, front)
        self.add(client)
        return client

    def add(self, client: Client) -> None:
        connections = self.allowances.connections
        charge = Charge(connections.whole, 1, "the connection")
        count = self._by_origin[client.origin]
        if client.origin is not None and count >= connections.each:
            del charge
            self.refusals["max_client_connections"] += 1
            raise OverBudget(
                f"the connection is refused: this {'host' if client.host else 'process'} has "
                f"{count} already, and max_client_connections is {connections.each}; share a "
                "client between threads, or raise max_client_connections"
            )
        self.all[client] = charge
        self._by_origin[client.origin] += 1

    def remove(self, client: Client) -> None:
        if self.all.pop(client, None) is None:
            return
        self._by_origin[client.origin] -= 1
        if not self._by_origin[client.origin]:
            del self._by_origin[client.origin]
        self.gone.append(client)
        if len(self.gone) >= self._prune_at:
            self.gone = [each for each in self.gone if each.memory.used or each.shared.used]
            self._prune_at = 2 * len(self.gone) + _LEAST_WORTH_PRUNING
