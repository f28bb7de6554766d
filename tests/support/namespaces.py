"""Runs a command with no network but loopback. Ray looks up outside addresses as it starts.

This file is also the first process in the namespace, where it brings loopback up.
"""

import fcntl
import functools
import os
import socket
import struct
import subprocess
import sys

_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1
_REQUEST = struct.Struct("16sH22x")
_MARK = "ONLY_LOOPBACK_IN"
# With processes of its own too where that is allowed, since none can then outlive the test.
_OWN_PROCESSES = ("--pid", "--fork", "--kill-child", "--mount-proc")
_WAYS = [
    ("unshare", "--net", *as_root, *processes)
    for processes in (_OWN_PROCESSES, ())
    for as_root in ((), ("--map-root-user",))
]


@functools.cache
def isolation():
    """Return the words to put before a command, and None; or None, and why there are none."""
    reason = None
    for way in _WAYS:
        words = (*way, sys.executable, "-P", __file__)
        try:
            trial = subprocess.run([*words, "true"], capture_output=True, text=True, timeout=60)
        except OSError as error:
            return None, f"cannot run unshare: {error}"
        if trial.returncode == 0:
            return words, None
        reason = reason or trial.stderr.strip()
    return None, reason


def is_isolated():
    """Whether this process is in a namespace that this file made."""
    return os.environ.get(_MARK) == _namespace() and _interfaces_up() == ["lo"]


def _namespace():
    return os.readlink("/proc/self/ns/net")


def _interfaces_up():
    with socket.socket() as sock:
        asked = [(name, _REQUEST.pack(name.encode(), 0)) for _, name in socket.if_nameindex()]
        answers = [(name, fcntl.ioctl(sock, _GET_FLAGS, request)) for name, request in asked]
    return [name for name, answer in answers if _REQUEST.unpack(answer)[1] & _UP]


def _run_inside(command):
    with socket.socket() as sock:
        fcntl.ioctl(sock, _SET_FLAGS, _REQUEST.pack(b"lo", _UP))
    os.environ[_MARK] = _namespace()
    if not is_isolated():
        sys.exit(f"the namespace has more than loopback: {_interfaces_up()}")
    child = os.posix_spawnp(command[0], command, os.environ)
    # Orphans become this process's children, and must not stay as zombies.
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))


if __name__ == "__main__":
    _run_inside(sys.argv[1:])
