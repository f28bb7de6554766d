"""What a kernel is."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from execsvc.items.dtypes import is_ml_dtype

Namespace: TypeAlias = Any
"""An Array API namespace, such as `numpy`."""

Array: TypeAlias = Any
"""An array of that namespace."""

Kernel: TypeAlias = Callable[..., Any]
"""Called as `kernel(xp, *inputs, **attributes)`, only with what the op's rule has accepted."""


def from_namespace(names: str) -> dict[str, Kernel]:
    """Return kernels that call the namespace's functions of the same names."""
    return {name: _forward(name) for name in names.split()}


def _forward(name: str) -> Kernel:
    def kernel(xp: Namespace, *inputs: Array, **attributes: Any) -> Any:
        return getattr(xp, name)(*inputs, **attributes)

    return kernel


def ordering(kernel: Kernel, arrays: int = 1, gives_values: bool = True) -> Kernel:
    """Wrap a kernel that orders its first `arrays` inputs. The sorts of ml_dtypes misplace NaN."""

    def through_float32(xp: Namespace, *inputs: Array, **attributes: Any) -> Any:
        if xp is not np or not any(map(_is_ml_float, inputs[:arrays])):
            return kernel(xp, *inputs, **attributes)
        wide = [x.astype(np.float32) if _is_ml_float(x) else x for x in inputs]
        result = kernel(xp, *wide, **attributes)
        if not gives_values:
            return result
        if isinstance(result, tuple):
            return (result[0].astype(inputs[0].dtype), *result[1:])
        return result.astype(inputs[0].dtype)

    return through_float32


def _is_ml_float(x: Array) -> bool:
    return is_ml_dtype(x.dtype) and "float" in x.dtype.name


def release_base(view: Array, source: Array) -> Array:
    """Copy a view that is much smaller than the memory it would keep alive."""
    # The owner counts too, or a chain of slices that each trim a little would pin it.
    pinned = max(source.nbytes, getattr(source.base, "nbytes", 0))
    return view if 4 * view.nbytes >= 3 * pinned else view.copy()
