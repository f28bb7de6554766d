"""Tells systemd how a `Type=notify` service is doing, as sd_notify(3) describes."""

import logging
import os
import socket

logger = logging.getLogger("execsvc")

_VARIABLE = "NOTIFY_SOCKET"
_PATIENCE = 1.0


def notify(state: str) -> None:
    """Send a state such as READY=1. Does nothing outside systemd."""
    if not (path := os.environ.get(_VARIABLE)):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.settimeout(_PATIENCE)
            sock.sendto(state.encode(), "\0" + path[1:] if path.startswith("@") else path)
    except OSError as error:
        logger.warning("cannot send %s to %s=%s: %s", state, _VARIABLE, path, error)
