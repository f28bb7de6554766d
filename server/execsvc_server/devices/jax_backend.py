"""The devices of jax's PJRT clients. Each op is compiled once for each set of types."""

import contextlib
import functools
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.extend.backend
import numpy as np
from numpy.typing import NDArray

from execsvc.errors import ResourceExhaustedError, UnimplementedError
from execsvc.ops.plan import Plan
from execsvc_server.functions.xla.admission import DTYPES
from execsvc_server.functions.xla.prelude import NUMPY_FIRST
from execsvc_server.functions.xla.program import is_copied, is_out_of_memory, release_arguments
from execsvc_server.functions.xla.single_op import OpCall, compile_op, is_fed, with_numbers_fed
from execsvc_server.functions.xla.startup import open_accelerators, restart_jax, start_jax
from execsvc_server.kernels.run import run_kernel

MAX_EXECUTABLES = 1024


class Kernels:
    """The executables of all devices, and the count of calls that NumPy ran instead."""

    def __init__(self) -> None:
        self.executable_for = functools.lru_cache(MAX_EXECUTABLES)(compile_op)
        self._on_numpy: Counter[str] = Counter()
        self._lock = threading.Lock()

    def run(self, plan: Plan, inputs: Sequence[Any], device: Any) -> Sequence[jax.Array] | str:
        """Return the outputs, or the reason why NumPy must make them."""
        if reason := _reason_not_to_compile(plan, inputs):
            return reason
        try:
            inputs = with_numbers_fed(plan, inputs)
        except (OverflowError, TypeError, ValueError):
            return "in_doubt"
        if (executable := self.executable_for(OpCall.of(plan, inputs, device))) is None:
            return "not_compiled"
        outputs, in_doubt = executable(*filter(is_fed, inputs))
        if in_doubt is not None and np.asarray(in_doubt):
            return "in_doubt"
        return [each.block_until_ready() for each in outputs]

    def count(self, reason: str) -> None:
        with self._lock:
            self._on_numpy[reason] += 1

    def stats(self) -> dict[str, Any]:
        cache = self.executable_for.cache_info()
        with self._lock:
            on_numpy = dict(self._on_numpy)
        sizes = {"size": cache.currsize, "limit": cache.maxsize}
        return {
            "executables": sizes | {"hits": cache.hits, "misses": cache.misses},
            "run_on_numpy": on_numpy,
        }


def _reason_not_to_compile(plan: Plan, inputs: Sequence[Any]) -> str | None:
    if plan.op.name in NUMPY_FIRST:
        return "exact_values"
    if not plan.exact:
        return "shape_from_data"
    # On some ops, XLA's compiler divides by such a length, which would kill the daemon.
    if any(0 in each.shape for each in (*plan.outputs, *filter(is_fed, inputs))):
        return "empty"
    return None


class JaxDevice:
    def __init__(
        self, platform: str, index: int, device: Any, kernels: Kernels, host_bytes: int
    ) -> None:
        self.name = f"jax:{platform}:{index}"
        self.kind = platform
        self.in_host_memory = platform == "cpu"
        self.memory_bytes: int = (
            host_bytes
            if self.in_host_memory
            else (device.memory_stats() or {}).get("bytes_limit", 0)
        )
        self._device = device
        self._kernels = kernels

    def shares(self, array: NDArray[Any]) -> bool:
        return self.in_host_memory and not is_copied(array)

    def copy_in(self, array: NDArray[Any]) -> jax.Array:
        self._check(array.dtype)
        with self._working("a copy"):
            buffer: jax.Array = jax.device_put(array, self._device).block_until_ready()
        if not self.shares(array):
            release_arguments(array.nbytes)
        return buffer

    def copy_out(self, buffer: jax.Array) -> NDArray[Any]:
        return np.asarray(buffer)

    def execute(self, plan: Plan, inputs: Sequence[Any]) -> Sequence[jax.Array]:
        for output in plan.outputs:
            self._check(output.dtype)
        with self._working(plan.op.name):
            outcome = self._kernels.run(plan, inputs, self._device)
        if not isinstance(outcome, str):
            return outcome
        self._kernels.count(outcome)
        arrays = run_kernel(np, plan, [self.copy_out(x) if is_fed(x) else x for x in inputs])
        # A view would keep its input's memory alive after the charge for that had ended.
        return [self.copy_in(np.require(each, requirements="O")) for each in arrays]

    def _check(self, dtype: np.dtype[Any]) -> None:
        if dtype not in DTYPES:
            raise UnimplementedError(f"{self.name} lacks the dtype {dtype!s:.80}; cpu:0 has it")

    @contextlib.contextmanager
    def _working(self, what: str) -> Iterator[None]:
        try:
            with jax.enable_x64(True):
                yield
        except (MemoryError, jax.errors.JaxRuntimeError) as error:
            if isinstance(error, MemoryError) or is_out_of_memory(error):
                raise ResourceExhaustedError(f"{self.name} has no memory for {what}") from None
            raise


class JaxBackend:
    def __init__(self, cpu_devices: int, host_bytes: int) -> None:
        start_jax(cpu_devices)
        open_accelerators()
        self._clients = dict(jax.extend.backend.backends())
        self._kernels = Kernels()
        self.devices = [
            JaxDevice(platform, index, device, self._kernels, host_bytes)
            for platform, client in self._clients.items()
            for index, device in enumerate(client.local_devices())
        ]

    def inspect(self) -> dict[str, Any]:
        platforms = {
            platform: {
                "platform_version": client.platform_version,
                "process_index": client.process_index(),
                "device_count": client.device_count(),
                "local_device_count": client.local_device_count(),
            }
            for platform, client in self._clients.items()
        }
        return {"version": jax.__version__, "platforms": platforms, **self._kernels.stats()}

    def cached(self) -> int:
        return self._kernels.executable_for.cache_info().currsize

    def clear_caches(self) -> None:
        self._kernels.executable_for.cache_clear()

    def close(self) -> None:
        self.clear_caches()
        restart_jax()


start = JaxBackend
