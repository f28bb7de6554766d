"""The settings that bound the daemon and each client, and the defaults that follow from memory."""

from dataclasses import dataclass, field
from typing import Annotated

from execsvc.wire.limits import MAX_FRAME_BYTES
from execsvc_server.settings import values
from execsvc_server.settings.machine import usable_cpus, usable_memory
from execsvc_server.settings.option import Option, Topic

KIB = 1024
# The items' own MAX_DEPTH, which cannot be imported without NumPy. A test holds them equal.
MAX_NESTING = 32

_DERIVED = -1
# For each: how many bytes of max_memory allow one, and the fewest that are allowed.
_FROM_MEMORY = {
    "max_streams": (64 * KIB, 1024),
    "max_handles": (2 * KIB, 65536),
    "max_queues": (64 * KIB, 1024),
    "max_tokens": (16 * KIB, 4096),
    "max_client_calls": (16 * KIB, 16384),
}
_SHARED_OUT = ("memory", "shared_memory", "connections", "streams", "handles", "queues", "tokens")


def _size(text: str) -> Option:
    return Option(Topic.LIMITS, values.parse_positive_size, "SIZE", text)


def _count(name: str, text: str, topic: Topic = Topic.LIMITS) -> Option:
    each, fewest = _FROM_MEMORY[name]
    default = f"one for each {each // KIB}KiB of max_memory, and at least {fewest}"
    return Option(topic, values.parse_count, "COUNT", f"{text} (default: {default})")


def _share(name: str, text: str) -> Option:
    parse = {"memory": values.parse_positive_size, "shared_memory": values.parse_size}.get(name)
    return Option(
        Topic.CLIENT_LIMITS,
        parse or values.parse_count,
        "SIZE" if parse else "COUNT",
        f"{text} (default: three quarters of max_{name})",
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    max_memory: Annotated[
        int,
        _size(
            "the most that items and tensors may take on the daemon's heap, such as 4GiB "
            "(default: half of the machine's or container's memory)"
        ),
    ] = field(default_factory=lambda: usable_memory() // 2)

    max_shared_memory: Annotated[
        int,
        Option(
            Topic.LIMITS,
            values.parse_size,
            "SIZE",
            "the most shared memory to use; 0 turns it off "
            "(default: a quarter of the machine's or container's memory)",
        ),
    ] = field(default_factory=lambda: usable_memory() // 4)

    max_connections: Annotated[
        int,
        Option(
            Topic.LIMITS,
            values.parse_count,
            "COUNT",
            "open connections; lowered to fit the limit on descriptors (default: 8192)",
        ),
    ] = 8192

    max_streams: Annotated[int, _count("max_streams", "open streams")] = _DERIVED
    max_handles: Annotated[int, _count("max_handles", "handles of values and nodes")] = _DERIVED
    max_queues: Annotated[int, _count("max_queues", "queues")] = _DERIVED
    max_tokens: Annotated[int, _count("max_tokens", "cancellation tokens")] = _DERIVED

    max_rendezvous_bytes: Annotated[
        int,
        _size("tensors that were sent here and not received (default: a quarter of max_memory)"),
    ] = _DERIVED

    max_request_bytes: Annotated[
        int, _size("the largest HTTP or gRPC request, after decompression (default: 256MiB)")
    ] = 2**28

    max_frame_bytes: Annotated[
        int,
        Option(
            Topic.LIMITS,
            values.size_between(64 * KIB, MAX_FRAME_BYTES),
            "SIZE",
            "the largest frame of the native protocol, from 64KiB to 4MiB (default: 4MiB)",
        ),
    ] = MAX_FRAME_BYTES

    max_nesting: Annotated[
        int,
        Option(
            Topic.LIMITS,
            values.count_up_to(MAX_NESTING),
            "DEPTH",
            f"how deeply an item may nest, from 1 to {MAX_NESTING} (default: {MAX_NESTING})",
        ),
    ] = MAX_NESTING

    max_client_memory: Annotated[int, _share("memory", "heap memory")] = _DERIVED
    max_client_shared_memory: Annotated[int, _share("shared_memory", "shared memory")] = _DERIVED
    max_client_connections: Annotated[
        int, _share("connections", "connections of one process, or of one host over TCP")
    ] = _DERIVED
    max_client_streams: Annotated[int, _share("streams", "open streams")] = _DERIVED
    max_client_handles: Annotated[int, _share("handles", "handles")] = _DERIVED
    max_client_queues: Annotated[int, _share("queues", "queues that it made")] = _DERIVED
    max_client_tokens: Annotated[int, _share("tokens", "cancellation tokens")] = _DERIVED
    max_client_calls: Annotated[
        int, _count("max_client_calls", "waiting calls, leases and sessions", Topic.CLIENT_LIMITS)
    ] = _DERIVED

    max_client_files: Annotated[
        int,
        Option(
            Topic.CLIENT_LIMITS,
            values.parse_count,
            "COUNT",
            "open files and transactions, and files that wait in those (default: 256)",
        ),
    ] = 256

    max_client_threads: Annotated[
        int,
        Option(
            Topic.CLIENT_LIMITS,
            values.parse_count,
            "COUNT",
            "kernels that run at once (default: twice the CPUs, and at least 8)",
        ),
    ] = field(default_factory=lambda: max(8, 2 * usable_cpus()))

    def __post_init__(self) -> None:
        for name, (each, fewest) in _FROM_MEMORY.items():
            self._default_to(name, max(fewest, self.max_memory // each))
        self._default_to("max_rendezvous_bytes", self.max_memory // 4)
        for name in _SHARED_OUT:
            whole = getattr(self, f"max_{name}")
            self._default_to(f"max_client_{name}", whole - whole // 4)

    def _default_to(self, name: str, value: int) -> None:
        if getattr(self, name) == _DERIVED:
            object.__setattr__(self, name, value)
