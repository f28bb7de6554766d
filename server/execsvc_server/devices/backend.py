"""All that a back end supplies. Placement, accounting and resets are the same for every one."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from execsvc.ops.plan import Plan

Buffer: TypeAlias = Any
"""The back end's own array. It has a `shape`, and is never written to."""


class Device(Protocol):
    """Any thread may call it. What it lacks is `UnimplementedError`, and running out of its
    memory is `ResourceExhaustedError`."""

    name: str
    kind: str
    memory_bytes: int
    in_host_memory: bool
    """If so, its buffers count against max_memory, and `copy_out` returns a view at once."""

    def shares(self, array: NDArray[Any]) -> bool:
        """Whether `copy_in` would use the array's memory as it lies."""

    def copy_in(self, array: NDArray[Any]) -> Buffer: ...

    def copy_out(self, buffer: Buffer) -> NDArray[Any]: ...

    def execute(self, plan: Plan, inputs: Sequence[Buffer | complex]) -> Sequence[Buffer]:
        """Return, finished, outputs of the plan's types. Python numbers come as they are."""


class Backend(Protocol):
    """A library's client. Its module has `start(cpu_devices, host_bytes) -> Backend`."""

    @property
    def devices(self) -> Sequence[Device]:
        """They include `NAME:cpu:0` and so on, which are announced before it starts."""

    def inspect(self) -> dict[str, Any]:
        """Plain data about the client, with at least its library's `version`."""

    def cached(self) -> int:
        """How many compiled kernels it keeps. This and `clear_caches` run on the loop."""

    def clear_caches(self) -> None: ...

    def close(self) -> None:
        """Let go of the client, so that the next `start` makes a new one."""
