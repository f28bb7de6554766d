"""Arrays as tensors, and back, on the same memory."""

from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from execsvc.ops.promotion import DType

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_NAMES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64
    float16 bfloat16 float32 float64 complex64 complex128
"""
TORCH_DTYPES: dict[DType, torch.dtype] = {
    np.dtype(name): getattr(torch, name) for name in _NAMES.split()
}
NUMPY_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}


def torch_dtype(dtype: DType) -> torch.dtype:
    if dtype not in TORCH_DTYPES:
        raise NotImplementedError(f"it has no {dtype}")
    return TORCH_DTYPES[dtype]


def can_view(array: NDArray[Any]) -> bool:
    """torch counts strides in elements, never backwards, and takes elements to be aligned."""
    size = array.itemsize or 1
    return all(each >= 0 and each % size == 0 for each in (array.ctypes.data, *array.strides))


def from_numpy(array: NDArray[Any]) -> Tensor:
    dtype = torch_dtype(array.dtype)
    if not can_view(array):
        array = array.copy()
    # By name, since torch refuses `ulonglong`, which is equal to uint64.
    array = array.view("int16" if dtype is torch.bfloat16 else array.dtype.str)
    return torch.from_numpy(array if array.flags.writeable else _as_writable(array)).view(dtype)


def _as_writable(array: NDArray[Any]) -> NDArray[Any]:
    """torch has no read-only tensors, and would warn. No lowering writes to an input."""
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, keeps_alive=array))


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    array: NDArray[Any]
    if tensor.dtype is torch.bfloat16:
        array = tensor.view(torch.int16).numpy(force=True).view(_BFLOAT16)
    else:
        array = tensor.numpy(force=True)
    array.flags.writeable = False
    return array


def release_base(tensor: Tensor) -> Tensor:
    """Copy a view that is much smaller than the memory it would keep alive."""
    if 4 * tensor.nbytes >= 3 * tensor.untyped_storage().nbytes():
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)
