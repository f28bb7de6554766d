"""What a daemon holds when it is idle, which must be no more after a round than before it."""

import time

import execsvc
from scripts.faults.history import Violation
from scripts.processes.daemon import Daemon
from scripts.processes.usage import bytes_on_disk, descriptors, private_bytes

Usage = dict[str, int]

_PATIENCE = 15
_MIB = 2**20
# SQLite keeps its log and some free pages, and the allocator keeps some of its heap.
_ALLOWANCES = {"bytes on disk": 24 * _MIB, "bytes of private memory": 96 * _MIB, "descriptors": 0}
_QUEUE_COUNTS = ("size", "bytes", "leased", "delayed", "waiting_enqueues", "waiting_dequeues")


def measure(svc: execsvc.Client, daemon: Daemon) -> Usage:
    stats = svc.stats()
    usage = {
        "clients": stats["clients"],
        **{count: stats[count] for count in ("tokens", "streams", "handles")},
        "barriers": stats["cluster"].get("barriers", 0),
        "waiting receives": stats["cluster"]["rendezvous"]["waiting"],
        "bytes that nobody received": stats["cluster"]["rendezvous"]["bytes"],
        # A drained queue rightly remembers its ids.
        "bytes charged to max_memory": stats["memory"]["used"] - stats["memory"]["ids"],
        "bytes of shared memory in use": stats["shared_memory"]["used"],
        "bytes of shared memory resident": stats["shared_memory"]["resident"],
        "bytes of private memory": private_bytes(daemon.pid),
        "descriptors": descriptors(daemon.pid),
        "bytes on disk": bytes_on_disk(daemon.data),
    }
    for name, queue in stats["queues"].items():
        usage |= {f"{count} of {name}": queue[count] for count in _QUEUE_COUNTS}
    return usage


def find_leaks(svc: execsvc.Client, daemon: Daemon, before: Usage) -> list[Violation]:
    """Waits, since memory and disk space go back only after a few idle seconds."""
    deadline = time.monotonic() + _PATIENCE
    while (leaks := excess(before, measure(svc, daemon))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return leaks


def excess(before: Usage, after: Usage) -> list[Violation]:
    return [
        Violation("leak", f"{what}: {before.get(what, 0):,} before, and {amount:,} once drained")
        for what, amount in after.items()
        if amount > before.get(what, 0) + _ALLOWANCES.get(what, 0)
    ]
