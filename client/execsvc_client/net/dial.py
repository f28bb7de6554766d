"""Reaches a daemon and shakes hands. This blocks, and so runs on the housekeeping thread."""

import contextlib
import encodings.idna  # noqa: F401  # Else the resolver imports it, and a fork could land in that.
import os
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from execsvc.address import Address, UnixAddress, check_private_folder
from execsvc.errors import Error, UnavailableError
from execsvc.wire.frames import ProtocolError
from execsvc_client.core.shared_memory import SharedMemory
from execsvc_client.net.credentials import Credentials
from execsvc_client.net.greeting import Line, greet, refusal_in
from execsvc_client.on_ray.nodes import shortcut_to

if TYPE_CHECKING:
    from execsvc_client.net.tls import ClientTls

_RETRY_SECONDS = 0.05
_FIRST_ROUND_SECONDS = 1.0
_SEND_BUFFER_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Route:
    """All that another process needs to reach the same daemon in the same way."""

    addresses: tuple[Address, ...]
    credentials: Credentials | None
    keep_alive: float | None
    shared_memory: bool
    is_default: bool = False
    on_ray: bool = False
    """Ray runs the daemons, and one that is on this process's node is reached by its socket."""


class Dialed(NamedTuple):
    address: Address
    socket: socket.socket
    facts: dict[str, Any]
    shared: SharedMemory | None
    tls: "ClientTls | None" = None


def dial(route: Route, key: int, wait: float | None, given_up: Callable[[], bool]) -> Dialed:
    """Return the first address that answers, trying for `wait` seconds, or for ever if None."""
    retry_until = None if wait is None else time.monotonic() + wait
    while True:
        try:
            return _dial_each(route, key)
        except UnavailableError:
            if given_up() or (retry_until is not None and time.monotonic() >= retry_until):
                raise
        time.sleep(_RETRY_SECONDS)


def dial_inheritable(address: UnixAddress, patience: float) -> socket.socket:
    """Return a bare connection, which does not end with this process if another has a copy."""
    with contextlib.ExitStack() as on_failure:
        sock = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        sock.settimeout(patience)
        sock.connect(address.path)
        greet(Line(sock), Route((address,), None, None, False), address, None, True)
        on_failure.pop_all()
        return sock


def greet_parent(sock: socket.socket, key: int) -> Dialed:
    """Shake hands on a socket that the daemon handed to this process, its worker."""
    address = UnixAddress("/inherited")
    route = Route((address,), None, None, True)
    facts, shared = _greet_and_map(Line(sock), route, address, key, inheritable=True)
    if facts["shared_memory"] and shared is None:
        raise OSError("cannot map the daemon's shared memory; lower max_shared_memory")
    sock.setblocking(False)
    return Dialed(address, sock, facts, shared)


def call_once(sock: socket.socket, name: str, *fields: Any) -> Any:
    """Make a call with a short answer on a bare connection."""
    message = Line(sock).exchange((name, 1, None, None, *fields))
    if message[0] != "ok":
        raise refusal_in(message)
    return message[2]


def _dial_each(route: Route, key: int) -> Dialed:
    failures: dict[Address, Exception] = {}
    # A quick round first, so that one silent address does not hold up a live one behind it.
    quick = min(_FIRST_ROUND_SECONDS, route.keep_alive or _FIRST_ROUND_SECONDS)
    for patience in (quick, route.keep_alive) if len(route.addresses) > 1 else (route.keep_alive,):
        for address in route.addresses:
            if isinstance(failures.get(address), TimeoutError | None):
                try:
                    return _dial_nearest(route, address, key, patience)
                except (OSError, Error) as error:
                    failures[address] = error
    for failure in failures.values():
        if isinstance(failure, Error) and not isinstance(failure, UnavailableError | ProtocolError):
            raise failure
    reasons = "; ".join(f"{address} ({_reason(error)})" for address, error in failures.items())
    if all(isinstance(error, TimeoutError) for error in failures.values()):
        raise UnavailableError(f"no daemon answers at {reasons}; it may be frozen or cut off")
    if any(isinstance(error, Error) for error in failures.values()):
        raise UnavailableError(f"cannot connect to {reasons}")  # Something is listening there.
    advice = "start one with `execsvc serve"
    advice += "`" if route.is_default else f" --listen {route.addresses[0]}`"
    raise UnavailableError(
        f'no daemon answers at {reasons}; {advice}, or use connect("local") for a private one'
    )


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


def _dial_nearest(route: Route, address: Address, key: int, patience: float | None) -> Dialed:
    if route.on_ray and (shortcut := shortcut_to(address)) is not None:
        # The address stays the one that is good on every node, since references carry it.
        return _dial_one(route, shortcut, key, patience)._replace(address=address)
    return _dial_one(route, address, key, patience)


def _dial_one(route: Route, address: Address, key: int, patience: float | None) -> Dialed:
    with contextlib.ExitStack() as on_failure:
        if isinstance(address, UnixAddress):
            if route.is_default:
                check_private_folder(os.path.dirname(address.path))
            sock = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            sock.settimeout(patience)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            sock.connect(address.path)
        else:
            place = (address.host, address.port)
            sock = on_failure.enter_context(socket.create_connection(place, patience))
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line = _open_line(sock, route, address)
        facts, shared = _greet_and_map(line, route, address, key)
        if facts["shared_memory"] and shared is None and route.shared_memory:
            # The daemon believes that we can see the arena, so ask again without it.
            sock.shutdown(socket.SHUT_WR)
            sock.recv(1)  # Its end of the connection frees the key.
            return _dial_one(replace(route, shared_memory=False), address, key, patience)
        sock.setblocking(False)
        on_failure.pop_all()
        return Dialed(address, sock, facts, shared, line.tls)


def _open_line(sock: socket.socket, route: Route, address: Address) -> Line:
    if isinstance(address, UnixAddress) or not address.tls:
        return Line(sock)
    from execsvc_client.net import forking

    with forking.LOCK:  # So that no fork lands in the import.
        from execsvc_client.net.tls import TlsLine
    return TlsLine(sock, address, route.credentials or Credentials())


def _greet_and_map(
    line: Line, route: Route, address: Address, key: int, inheritable: bool = False
) -> tuple[dict[str, Any], SharedMemory | None]:
    try:
        facts = greet(line, route, address, key, inheritable)
        return facts, _map(facts["shared_memory"], line.descriptors)
    finally:
        for descriptor in line.descriptors:
            os.close(descriptor)


def _map(size: int, descriptors: list[int]) -> SharedMemory | None:
    if not size or len(descriptors) != 2:
        return None
    try:
        return SharedMemory(descriptors[0], size, descriptors.pop())
    except (OSError, OverflowError):
        return None
