"""Other libraries' arrays to and from NumPy, without copies."""

import sys
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError, missing_extra
from execsvc.items.dtypes import as_dtype, is_ml_dtype, refuse_objects

# Not NDArray: importing numpy.typing takes a client several milliseconds.
Array = np.ndarray[Any, np.dtype[Any]]
ByteArray = np.ndarray[Any, np.dtype[np.uint8]]

_DLPACK_HOST_DEVICES = (1, 3, 11)  # Plain memory, and memory pinned by CUDA or ROCm.
_TORCH_ML_DTYPES = ("bfloat16", "float8_")


def as_array(leaf: object) -> Array | None:
    """Return a plain ndarray that shares `leaf`'s memory, or None if it is not an array."""
    if isinstance(leaf, np.ndarray):
        refuse_objects(leaf.dtype)
        return leaf if type(leaf) is np.ndarray else _from_subclass(leaf)
    # A library that nobody has imported cannot have made the leaf.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(leaf, torch.Tensor):
        return _from_torch(torch, leaf)
    if hasattr(type(leaf), "__dlpack__") and not isinstance(leaf, np.generic):
        return None if hasattr(type(leaf), "_is_remote") else _from_dlpack(leaf)
    return None


def _from_subclass(array: Array) -> Array:
    masked = sys.modules.get("numpy.ma")
    if masked is not None and isinstance(array, masked.MaskedArray):
        raise InvalidArgumentError(
            "a masked array would lose its mask; send array.filled(value), "
            "or its data and mask as two arrays"
        )
    return np.asarray(array)


def _from_torch(torch: Any, tensor: Any) -> Array:
    if not tensor.is_cpu:
        raise InvalidArgumentError(
            f"the tensor is on the device {tensor.device}; move it with tensor.cpu()"
        )
    if tensor.is_nested:
        raise InvalidArgumentError("a nested tensor has no one shape; send tensor.unbind()")
    if tensor.layout != torch.strided:
        raise InvalidArgumentError(
            f"the tensor's layout is {tensor.layout}; send tensor.to_dense(), "
            "or its indices and values"
        )
    if tensor.is_quantized:
        raise InvalidArgumentError(
            "a quantized tensor would lose its scale; send tensor.dequantize()"
        )
    name = str(tensor.dtype).removeprefix("torch.")
    try:
        tensor = tensor.detach().resolve_conj().resolve_neg()
        if name.startswith(_TORCH_ML_DTYPES):
            bits = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.uint8)
            array: Array = bits.numpy().view(as_dtype(name))
        else:
            array = tensor.numpy()
    except (TypeError, RuntimeError) as error:
        raise InvalidArgumentError(
            f"NumPy cannot view this {type(tensor).__name__} of {name} ({error}); "
            "convert it to a plain tensor of a common dtype"
        ) from None
    return np.asarray(array)


def _from_dlpack(leaf: Any) -> Array:
    name = type(leaf).__name__
    try:
        if leaf.__dlpack_device__()[0] in _DLPACK_HOST_DEVICES:
            return _from_host_dlpack(leaf)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentError(
            f"NumPy cannot view this {name} through DLPack ({error}); convert it to an ndarray"
        ) from None
    raise InvalidArgumentError(f"the {name} is on a GPU or another device; copy it to the CPU")


def _from_host_dlpack(leaf: Any) -> Array:
    try:
        return np.from_dlpack(leaf)
    except (BufferError, RuntimeError):
        # NumPy's DLPack has no bfloat16, but JAX's and TensorFlow's own conversions do.
        if hasattr(leaf, "__array__") and is_ml_dtype((array := np.asarray(leaf)).dtype):
            return array
        raise


def wants_torch(arrays: str) -> bool:
    """Read the `arrays=` argument."""
    if arrays == "numpy":
        return False
    if arrays != "torch":
        raise InvalidArgumentError(f"arrays must be 'numpy' or 'torch', not {arrays!r}")
    _import_torch()
    return True


def _import_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise missing_extra("torch", "arrays='torch'") from None
    return torch


def to_torch(array: Array) -> Any:
    """Return a tensor on `array`'s memory, or on a copy if it is read-only or reversed."""
    torch = _import_torch()
    if not array.flags.writeable or any(stride < 0 for stride in array.strides):
        array = array.copy()
    dtype = array.dtype
    if is_ml_dtype(dtype):
        if dtype.name.startswith(_TORCH_ML_DTYPES) and hasattr(torch, dtype.name):
            return torch.from_numpy(array.view(f"i{dtype.itemsize}")).view(
                getattr(torch, dtype.name)
            )
    elif dtype.isnative and dtype.kind in "biufc" and dtype.char not in "gG":
        return torch.from_numpy(array)
    raise InvalidArgumentError(f"torch has no dtype for {dtype}; use arrays='numpy'")


def as_raw(array: Array) -> Array:
    """View the elements as plain bits: NumPy copies a struct by fields, and skips its holes."""
    size = array.itemsize
    return array.view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def flat_bytes(array: Array) -> memoryview:
    """Return the C-order bytes, copying only an array that is not contiguous."""
    return array.ravel().view(np.uint8).data
