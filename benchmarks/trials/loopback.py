"""Prepare a new network namespace, with no need for the `ip` command."""

import fcntl
import socket
import struct

# From <linux/sockios.h> and <net/if.h>.
SIOCGIFFLAGS = 0x8913
SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1
IFREQ = struct.Struct("16sH22x")


def require_loopback_only() -> None:
    """Raise if any other interface is up; then bring loopback up, since it starts down."""
    with socket.socket() as control:
        others = [
            name
            for _, name in socket.if_nameindex()
            if name != "lo" and _flags(control, name) & IFF_UP
        ]
        if others:
            raise RuntimeError(
                f"this peer runs only in a network namespace of its own, but {', '.join(others)} "
                "can be reached from here; start it with scripts/benchmark"
            )
        flags = _flags(control, "lo")
        if not flags & IFF_UP:
            fcntl.ioctl(control, SIOCSIFFLAGS, IFREQ.pack(b"lo", flags | IFF_UP))


def _flags(control: socket.socket, interface: str) -> int:
    reply = fcntl.ioctl(control, SIOCGIFFLAGS, IFREQ.pack(interface.encode(), 0))
    return IFREQ.unpack(reply)[1]


if __name__ == "__main__":
    require_loopback_only()
