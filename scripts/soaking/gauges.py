"""What the daemon and its workers hold, by the kernel's account."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from scripts.processes.usage import bytes_on_disk, descriptors, private_bytes, threads
from scripts.soaking.daemon import Daemon

Sample = dict[str, float]

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


def take_sample(daemon: Daemon, clients: Iterable[int]) -> Sample:
    pid = daemon.process.pid
    workers = _children(pid)
    sample = {"time": time.monotonic()}
    for who, pids in (("Daemon", [pid]), ("Workers'", workers)):
        sample[f"{who} memory, MB"] = sum(map(private_bytes, pids)) / 1e6
        sample[f"{who} descriptors"] = sum(map(descriptors, pids))
        sample[f"{who} threads"] = sum(map(threads, pids))
    stats = daemon.svc.stats(timeout=30)
    # Clients that have ended are counted among this process's children.
    own_seconds = sum(os.times()[:4]) + sum(map(_cpu_seconds, [pid, *workers, *clients]))
    return sample | {
        "Shared memory, MB": stats["shared_memory"]["resident"] / 1e6,
        "Data folder, MB": bytes_on_disk(daemon.process.data) / 1e6,
        "messages": stats["messages"],
        "own CPU seconds": own_seconds,
        "other CPU seconds": _machine_cpu_seconds() - own_seconds,
    }


def _children(pid: int) -> list[int]:
    found: list[int] = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, (thread / "children").read_text().split())
    return found


def _cpu_seconds(pid: int) -> float:
    try:
        after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return sum(map(int, after_name[11:13])) / _TICKS_PER_SECOND


def _machine_cpu_seconds() -> float:
    """With the time that the host gave to other virtual machines."""
    ticks = map(int, Path("/proc/stat").read_text().split()[1:9])
    user, nice, system, _idle, _waiting, hard, soft, stolen = ticks
    return (user + nice + system + hard + soft + stolen) / _TICKS_PER_SECOND
