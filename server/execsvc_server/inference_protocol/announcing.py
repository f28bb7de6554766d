"""Makes a front's address known, in the log and in the statistics."""

import logging

from execsvc.address import Address, TcpAddress
from execsvc_server.daemon import Daemon

logger = logging.getLogger("execsvc")

_PLAIN = {"http": "HTTP", "grpc": "gRPC"}
_SECURED = {"http": "HTTPS", "grpc": "gRPC over TLS"}


def announce(daemon: Daemon, front: str, address: Address) -> None:
    """The address stays bare, as HTTP and gRPC clients take it, so `tls` lists it once more."""
    is_secured = daemon.settings.tls_cert is not None and isinstance(address, TcpAddress)
    if is_secured:
        daemon.fronts.setdefault("tls", []).append(str(address))
    daemon.fronts[front].append(str(address))
    logger.info("serving %s on %s", (_SECURED if is_secured else _PLAIN)[front], address)
