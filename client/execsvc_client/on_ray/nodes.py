"""The Ray node that this process is on, and the socket of that node's daemon. Imports no Ray."""

import os
import sys

from execsvc.address import Address, TcpAddress, UnixAddress


def this_node() -> str | None:
    """Return the node's id, or None if this process is not part of a Ray job."""
    ray = sys.modules.get("ray")
    # Another thread may be half way through the import.
    if ray is None or not hasattr(ray, "get_runtime_context") or not ray.is_initialized():
        return None
    try:
        return str(ray.get_runtime_context().get_node_id())
    except (AssertionError, AttributeError, RuntimeError):  # Ray is shutting down.
        return None


def socket_on(node: str, address: TcpAddress) -> UnixAddress:
    """Where the daemon at `address` listens too, if it is on that node.

    Any process can work this out, so a reference holds only the address that is good everywhere.
    """
    import hashlib  # It loads OpenSSL, which most clients never need. Ray has done so already.

    digest = hashlib.sha256(f"{node} {address.host} {address.port}".encode()).hexdigest()
    # Not XDG_RUNTIME_DIR, which a task's runtime environment may change.
    return UnixAddress(f"/tmp/execsvc-{os.geteuid()}/ray-{digest[:20]}.sock")


def shortcut_to(address: Address) -> UnixAddress | None:
    """Return the daemon's socket, if it is on this process's node."""
    if not isinstance(address, TcpAddress) or (node := this_node()) is None:
        return None
    shortcut = socket_on(node, address)
    return shortcut if os.path.exists(shortcut.path) else None
