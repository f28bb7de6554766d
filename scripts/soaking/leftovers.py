"""What must be as it was at the start, once every client has gone."""

import time

from scripts.processes.usage import descriptors
from scripts.soaking.daemon import Daemon

_PATIENCE = 30


def holdings(daemon: Daemon) -> dict[str, int]:
    stats = daemon.svc.stats()
    return {
        **{name: stats[name] for name in ("clients", "streams", "handles", "tokens")},
        "queues": len(stats["queues"]),
        "bytes of memory": stats["memory"]["used"],
        "bytes of shared memory": stats["shared_memory"]["used"],
        "descriptors": descriptors(daemon.process.pid),
    }


def find_leftovers(daemon: Daemon, before: dict[str, int]) -> list[str]:
    svc = daemon.svc
    deadline = time.monotonic() + _PATIENCE
    while (stuck := _stuck_in_queues(daemon)) and time.monotonic() < deadline:
        time.sleep(0.1)
    for name, queue in svc.stats()["queues"].items():
        if not queue["exclusive"]:
            svc.queue(name, create=False).delete()
    deadline = time.monotonic() + _PATIENCE
    while (extra := excess(before, holdings(daemon))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return stuck + extra


def excess(before: dict[str, int], after: dict[str, int]) -> list[str]:
    return [
        f"{what}: {before[what]:,} at the start, and {amount:,} after all clients had gone"
        for what, amount in after.items()
        if amount > before[what]
    ]


def _stuck_in_queues(daemon: Daemon) -> list[str]:
    """A pipe never stops waiting on its source."""
    stats = daemon.svc.stats()
    sources = {pipe["source"] for pipe in stats["pipes"].values()}
    return [
        f"queue {name} has {count} = {queue[count]} after all clients had gone"
        for name, queue in stats["queues"].items()
        for count in ("leased", "waiting_enqueues", "waiting_dequeues")
        if queue[count] > (count == "waiting_dequeues" and name in sources)
    ]
