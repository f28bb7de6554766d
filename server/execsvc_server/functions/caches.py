"""What the daemon keeps only to save time: its size, and clearing it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from execsvc.ops.plan import plan
from execsvc_server.functions.library import MAX_PROGRAMS, Entry
from execsvc_server.streams.stream import Stream

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon


def cache_stats(daemon: "Daemon") -> Iterator[dict[str, Any]]:
    """Yield the parts of the answer, as `wire.parts` joins them."""
    library, plans = daemon.functions.library, plan.cache_info()
    by_label: defaultdict[str, list[Entry]] = defaultdict(list)
    devices: Counter[str] = Counter()
    programs = 0
    for entry in library.entries():
        by_label[entry.label].append(entry)
        if (compiled := entry.compiled) is not None:
            programs += 1
            devices.update({compiled.facts["device"], *compiled.placed.copy()})
    parties = [party for each in daemon.connections for party in each.parties.values()]
    held_up = sum(isinstance(e, Stream) and e.executor.blocker is not None for e in parties)
    yield {
        "context_id": library.context_id,
        "kernels": {
            "size": plans.currsize,
            "limit": plans.maxsize,
            "hits": plans.hits,
            "misses": plans.misses,
        },
        "programs": {"size": programs, "limit": MAX_PROGRAMS},
        "executables": sum(each.cached() for each in daemon.devices.running()),
        "plugins": daemon.functions.compiler.plugin_stats(),
        "functions": {},
        "devices": dict(devices),
        "rendezvous": daemon.cluster.rendezvous.table.active_steps + held_up,
    }
    for label, entries in by_label.items():
        listed = sorted((each.stats() for each in entries), key=lambda each: each["signature"])
        yield {"functions": {label: listed}}


def clear_caches(daemon: "Daemon") -> int:
    plan.cache_clear()
    for backend in daemon.devices.running():
        backend.clear_caches()
    daemon.functions.library.clear_caches()
    return daemon.functions.library.context_id
