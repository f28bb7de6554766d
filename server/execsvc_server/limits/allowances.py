"""The limits in force: for each resource, the daemon's budget and one client's share of it."""

import logging
import resource
from collections import Counter
from typing import NamedTuple

from execsvc_server.memory.budget import MEMORY, Budget, Resource
from execsvc_server.settings import Settings

logger = logging.getLogger("execsvc")

_SHARED_MEMORY = Resource("shared_memory", "drain queues", in_bytes=True)
_STREAMS = Resource("streams", "drop streams and their handles")
_HANDLES = Resource("handles", "drop handles")
_QUEUES = Resource("queues", "delete queues and cells")
_TOKENS = Resource("tokens", "drop tokens")
_CONNECTIONS = Resource("connections", "close clients")
_FEW_CONNECTIONS = Resource("connections", "close clients, allow more open files (ulimit -n)")

# A local client's socket, the watch on its process, and the witness of its shared memory.
_DESCRIPTORS_PER_CONNECTION = 3
# For storage, workers, and peers that have yet to authenticate.
_RESERVED_DESCRIPTORS = 512
_FEW = 1000


class Allowance(NamedTuple):
    whole: Budget
    each: int

    def for_client(self) -> Budget:
        return self.whole.share(self.each)

    def new_pool(self) -> Budget:
        """Halfway from one client's share to the whole: room for more than one, and for others."""
        pool = self.whole.share((min(self.each, self.whole.limit) + self.whole.limit) // 2)
        pool.is_pool = True
        return pool


class Allowances:
    def __init__(self, settings: Settings, one_owner: bool) -> None:
        """With `one_owner`, there is nobody to keep a part for, unless the settings say so."""

        def allowance(kind: Resource, most: int | None = None) -> Allowance:
            stated, setting = getattr(settings, f"max_{kind.name}"), f"max_client_{kind.name}"
            limit, each = most or stated, getattr(settings, setting)
            if setting not in settings.origins:
                each = limit if one_owner else max(1, each * limit // max(1, stated))
            whole = Budget(limit, kind)
            whole.refusals = self.refusals
            self._all[kind.name] = Allowance(whole, each)
            return self._all[kind.name]

        self.refusals: Counter[str] = Counter()
        self._all: dict[str, Allowance] = {}
        self.memory = allowance(MEMORY)
        self.shared_memory = allowance(_SHARED_MEMORY)
        self.streams = allowance(_STREAMS)
        self.handles = allowance(_HANDLES)
        self.queues = allowance(_QUEUES)
        self.tokens = allowance(_TOKENS)
        self.inference_memory = self.memory.new_pool()
        self.inference_tokens = self.tokens.new_pool()
        possible = _connections_possible()
        if possible is not None and possible < settings.max_connections:
            level = (
                logging.WARNING
                if possible < _FEW or "max_connections" in settings.origins
                else logging.DEBUG
            )
            logger.log(
                level, "the limit on open files (ulimit -n) lowers max_connections to %d", possible
            )
            self.connections = allowance(_FEW_CONNECTIONS, possible)
        else:
            self.connections = allowance(_CONNECTIONS)

    def stats(self) -> dict[str, dict[str, int]]:
        return {
            name: {"limit": whole.limit, "client_limit": each}
            for name, (whole, each) in self._all.items()
        }


def _connections_possible() -> int | None:
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if descriptors == resource.RLIM_INFINITY:
        return None
    spare = descriptors - min(_RESERVED_DESCRIPTORS, descriptors // 2)
    return max(1, spare // _DESCRIPTORS_PER_CONNECTION)
