"""CPU devices that run NumPy's kernels. They all use the same memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from execsvc.ops.plan import Plan
from execsvc_server.kernels.run import run_kernel


class NumpyDevice:
    kind = "cpu"
    in_host_memory = True

    def __init__(self, index: int, memory_bytes: int) -> None:
        self.name = f"cpu:{index}"
        self.memory_bytes = memory_bytes

    def shares(self, array: NDArray[Any]) -> bool:
        return True

    def copy_in(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def copy_out(self, buffer: NDArray[Any]) -> NDArray[Any]:
        return buffer

    def execute(self, plan: Plan, inputs: Sequence[Any]) -> Sequence[NDArray[Any]]:
        return run_kernel(np, plan, inputs)


class NumpyBackend:
    def __init__(self, cpu_devices: int, host_bytes: int) -> None:
        self.devices = [NumpyDevice(index, host_bytes) for index in range(cpu_devices)]

    def inspect(self) -> dict[str, Any]:
        return {"version": np.__version__}

    def cached(self) -> int:
        return 0

    def clear_caches(self) -> None:
        """Its kernels are not compiled."""

    def close(self) -> None:
        """NumPy has no client."""


start = NumpyBackend
