"""What a process costs, by the kernel's account and not its own."""

import contextlib
import ctypes
import os
import time
from pathlib import Path

BYTES_PER_STAT_BLOCK = 512

_LIBC = ctypes.CDLL(None)


def megabytes_held(pid: int) -> float:
    """Resident memory, with every allocated page of the process's memfds counted once.

    Plain RSS would miss the shared pages that only a client has touched.
    """
    resident, shared = _status_bytes(pid, "VmRSS", "RssShmem")
    # The larger of the two, because a memfd can stay mapped after its descriptor is closed.
    return (resident - shared + max(_memfd_bytes(pid), shared)) / 1e6


def peak_megabytes(pid: int) -> float:
    """The most that was ever resident."""
    return _status_bytes(pid, "VmHWM")[0] / 1e6


def cpu_seconds(pid: int) -> float:
    """User and system time of all threads, in the kernel's ticks of 10 ms."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = after_name[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def exact_cpu_seconds(pid: int) -> float:
    """The same, from the scheduler's own clock."""
    clock = ctypes.c_int()
    if code := _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(code, os.strerror(code))
    return time.clock_gettime(clock.value)


def available_bytes() -> int:
    """How much more memory the machine can give without swapping."""
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) * 1024


def _status_bytes(pid: int, *keys: str) -> list[int]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    return [int(status[key].split()[0]) * 1024 for key in keys]


def _memfd_bytes(pid: int) -> int:
    blocks_by_inode = {}
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since the listing
            if os.readlink(descriptor).startswith("/memfd:"):
                stat = descriptor.stat()
                blocks_by_inode[stat.st_ino] = stat.st_blocks
    return sum(blocks_by_inode.values()) * BYTES_PER_STAT_BLOCK
