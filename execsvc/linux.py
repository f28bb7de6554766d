"""Linux's calls that a Python lacks if it was built against an old C library, as conda's are.

Each raises `OSError` where the system itself lacks the call.
"""

import ctypes
import errno
import fcntl
import functools
import os
import sys

_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS = 1033
_SEAL_SEAL, _SEAL_SHRINK, _SEAL_GROW = 1, 2, 4
_PIDFD_OPEN = 434  # The same on x86, Arm, POWER, RISC-V and s390.


def has_memory_files() -> bool:
    return sys.platform == "linux" and hasattr(_c_library(), "memfd_create")


def memory_file(name: str, size: int) -> int:
    """Return the descriptor of a sparse file in memory, whose size nobody can change."""
    descriptor = _call("memfd_create", name.encode(), _CLOSE_ON_EXEC | _ALLOW_SEALING)
    try:
        os.ftruncate(descriptor, size)
        fcntl.fcntl(descriptor, _ADD_SEALS, _SEAL_SEAL | _SEAL_SHRINK | _SEAL_GROW)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def pidfd_open(pid: int) -> int:
    """Return a descriptor that becomes readable when the process ends."""
    if hasattr(os, "pidfd_open"):
        return os.pidfd_open(pid)
    return _call("syscall", *map(ctypes.c_long, (_PIDFD_OPEN, pid, 0)))


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> int:
    function = getattr(_c_library(), name, None) if sys.platform == "linux" else None
    if function is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if (result := int(function(*arguments))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
