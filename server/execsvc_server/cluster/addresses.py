"""The address by which the other daemons, and their clients, reach this one."""

import ipaddress
import socket
from collections.abc import Sequence
from dataclasses import replace

from execsvc.address import Address, TcpAddress
from execsvc.errors import FailedPreconditionError
from execsvc_server.settings import Settings

_EVERY_INTERFACE = ("", "0.0.0.0", "::")


def own_address(
    settings: Settings, listening: Sequence[Address], to_leader: socket.socket | None = None
) -> str:
    """On every interface, it is the one that leads to the leader, or else the host's name."""
    tcp = [each for each in listening if isinstance(each, TcpAddress)]
    if (given := settings.advertise) is not None:
        if isinstance(given, TcpAddress) and tcp:
            given = replace(given, port=given.port or tcp[0].port, tls=given.tls or tcp[0].tls)
        return str(given)
    over_tcp = to_leader is not None and to_leader.family != socket.AF_UNIX
    host = to_leader.getsockname()[0] if to_leader and over_tcp else socket.gethostname()
    reachable = [each for each in tcp if not is_loopback(each.host)]
    if over_tcp and not is_loopback(host) and not reachable:
        raise FailedPreconditionError(
            "the leader is on another machine, which cannot reach this daemon; "
            f"add --listen {host}:PORT, or name a way in with --advertise"
        )
    best = (*reachable, *tcp, *listening)[0]
    return str(replace(best, host=host) if isinstance(best, TcpAddress) and is_open(best) else best)


def is_open(address: TcpAddress) -> bool:
    return address.host in _EVERY_INTERFACE


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
