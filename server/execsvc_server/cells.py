"""Cells: the latest item under a name, which any number of readers share."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.memory.payload import Payload
from execsvc_server.runtime.jobs import Event, Steps


class Versioned(NamedTuple):
    version: int
    payload: Payload


class CellTable:
    def __init__(self) -> None:
        self.by_name: dict[str, Versioned] = {}
        self._charges: dict[str, Charge] = {}
        self._highest_version = 0
        self._waiting: defaultdict[str, dict[Event, int]] = defaultdict(dict)

    def set(self, name: str, payload: Payload, share: Budget) -> int:
        """A new cell counts against the `share` of queues."""
        if (old := self.by_name.get(name)) is not None:
            version = old.version + 1
        else:
            self._charges[name] = Charge(share, 1, f"cell {name!r}")
            # No cell is set a million times a second, so this is past any earlier daemon's.
            version = max(time.time_ns() // 1000, self._highest_version + 1)
        self._highest_version = max(self._highest_version, version)
        self.by_name[name] = Versioned(version, payload)
        for event, newer_than in list(self._waiting.get(name, {}).items()):
            if version > newer_than:
                event.set()
        return version

    def get(self, name: str, newer_than: int) -> Steps[Versioned]:
        if name not in self.by_name or self.by_name[name].version <= newer_than:
            event = Event()
            self._waiting[name][event] = newer_than
            try:
                yield event
            finally:
                del self._waiting[name][event]
                if not self._waiting[name]:
                    del self._waiting[name]
        return self.by_name[name]

    def delete(self, name: str) -> None:
        self.by_name.pop(name, None)
        self._charges.pop(name, None)

    def stats(self, names: Iterable[str]) -> dict[str, Any]:
        cells = {name: self.by_name[name] for name in names if name in self.by_name}
        return {
            name: {"version": version, "bytes": payload.nbytes}
            for name, (version, payload) in cells.items()
        }
