"""Who is calling. gRPC tells of no connection's start or end, so calls stand in for them."""

import asyncio
from urllib.parse import unquote

from execsvc.errors import Error, ResourceExhaustedError
from execsvc_server.daemon import Daemon
from execsvc_server.grpc.bridge import Bridge
from execsvc_server.inference_protocol.hosts import name_of
from execsvc_server.limits.clients import Client
from execsvc_server.runtime.jobs import Steps, as_error

_SWEEP_SECONDS = 2.0


class Caller:
    """One connection. All those to a Unix socket look alike, and so are one caller."""

    def __init__(self, client: Client, max_calls: int) -> None:
        self.client = client
        self.calls = 0
        """Open calls, and the unanswered requests on its streams."""
        self.has_called = False
        self.was_active = True
        self._max_calls = max_calls

    def add_call(self) -> None:
        if self.calls >= self._max_calls:
            raise ResourceExhaustedError(
                f"this connection has {self.calls} calls and requests open, which is the daemon's "
                "max_client_calls; wait for some of them, or raise max_client_calls"
            )
        self.calls += 1
        self.has_called = self.was_active = True


class Callers:
    """Lives on gRPC's loop. A caller is a client until it has made no call for a few seconds."""

    def __init__(self, daemon: Daemon, bridge: Bridge) -> None:
        self.by_peer: dict[str, Caller] = {}
        self._daemon = daemon
        self._bridge = bridge
        self._admitting = asyncio.Lock()
        self._sweeping = False

    async def admit(self, peer: str) -> None:
        # Shielded, or a call that is cancelled meanwhile would leave its place taken for ever.
        if (refusal := await asyncio.shield(self._admit(peer))) is not None:
            raise refusal

    async def _admit(self, peer: str) -> Error | None:
        async with self._admitting:
            if peer in self.by_peer:
                return None
            try:
                client = await self._find_room(_host_of(peer))
            except Error as error:
                return as_error(error)
            self.by_peer[peer] = Caller(client, self._daemon.settings.max_client_calls)
        if not self._sweeping:
            self._sweep_later()
        return None

    async def _find_room(self, host: str) -> Client:
        try:
            return await self._bridge.run(self._enter(host))
        except ResourceExhaustedError:
            # Idle callers may have disconnected by now. A new one is about to make its call.
            idle = [peer for peer, it in self.by_peer.items() if it.has_called and not it.calls]
            if not self._dismiss(idle):
                raise
        return await self._bridge.run(self._enter(host))

    def _enter(self, host: str) -> Steps[Client]:
        yield from ()
        return self._daemon.clients.admit(host, "grpc")

    def _dismiss(self, peers: list[str]) -> bool:
        for peer in peers:
            self._bridge.post(self.by_peer.pop(peer).client.leave)
        return bool(peers)

    def _sweep_later(self) -> None:
        self._sweeping = bool(self.by_peer)
        if self._sweeping:
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        callers = self.by_peer
        self._dismiss([peer for peer, it in callers.items() if not (it.calls or it.was_active)])
        for caller in callers.values():
            caller.was_active = False
        self._sweep_later()


def _host_of(peer: str) -> str:
    """A peer is `ipv4:HOST:PORT`, `ipv6:%5BHOST%5D:PORT` or `unix:`."""
    kind, _, place = peer.partition(":")
    return name_of(unquote(place)) if kind in ("ipv4", "ipv6") else ""
