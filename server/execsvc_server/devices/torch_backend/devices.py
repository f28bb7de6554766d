"""torch's devices. A GPU's work all goes to its default CUDA stream."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from execsvc.errors import UnimplementedError
from execsvc.ops.plan import Plan
from execsvc_server.devices.torch_backend import tensors
from execsvc_server.devices.torch_backend.failures import translating
from execsvc_server.devices.torch_backend.running import run_plan


class TorchDevice:
    def __init__(self, kind: str, index: int, memory_bytes: int) -> None:
        self.name = f"torch:{kind}:{index}"
        self.kind = kind
        self.memory_bytes = memory_bytes
        self.in_host_memory = kind == "cpu"
        self._device = torch.device(kind) if self.in_host_memory else torch.device(kind, index)

    def shares(self, array: NDArray[Any]) -> bool:
        return self.in_host_memory and tensors.can_view(array)

    def copy_in(self, array: NDArray[Any]) -> Tensor:
        if array.dtype not in tensors.TORCH_DTYPES:
            raise UnimplementedError(
                f"{self.name} cannot hold {array.dtype}, so no op or to_device can bring it there; "
                "keep it on cpu:0"
            )
        with translating("to_device", self.name, array.nbytes):
            return tensors.from_numpy(array).to(self._device)

    def copy_out(self, buffer: Tensor) -> NDArray[Any]:
        with translating("a copy to the host", self.name, buffer.nbytes):
            return tensors.to_numpy(buffer)

    def execute(self, plan: Plan, inputs: Sequence[Tensor | complex]) -> Sequence[Tensor]:
        with translating(plan.op.name, self.name, plan.nbytes, inputs):
            outputs = run_plan(plan, inputs, self._device)
            if not self.in_host_memory:
                torch.cuda.current_stream(self._device).synchronize()
            return outputs


class TorchBackend:
    def __init__(self, cpu_devices: int, host_bytes: int) -> None:
        self._gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
        self.devices = [TorchDevice("cpu", index, host_bytes) for index in range(cpu_devices)]
        for index in self._gpus:
            memory_bytes = torch.cuda.get_device_properties(index).total_memory
            self.devices.append(TorchDevice("cuda", index, memory_bytes))
        if self._gpus:
            _keep_full_precision()

    def inspect(self) -> dict[str, Any]:
        return {
            "version": str(torch.__version__),
            "threads": torch.get_num_threads(),
            "cuda": torch.version.cuda,
            "gpus": list(map(_describe_gpu, self._gpus)),
        }

    def cached(self) -> int:
        return 0  # It compiles nothing.

    def clear_caches(self) -> None:
        if self._gpus:
            torch.cuda.empty_cache()

    def close(self) -> None:
        self.clear_caches()


def _keep_full_precision() -> None:
    """TF32, and sums in half precision, would differ from NumPy by far more than rounding."""
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


def _describe_gpu(index: int) -> dict[str, Any]:
    return {
        "model": torch.cuda.get_device_name(index),
        "allocated_bytes": torch.cuda.memory_allocated(index),
        "reserved_bytes": torch.cuda.memory_reserved(index),
    }
