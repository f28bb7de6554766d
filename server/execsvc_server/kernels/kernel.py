"""What a kernel is."""

from collections.abc import Callable
from typing import Any, TypeAlias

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


def release_base(view: Array, source: Array) -> Array:
    """Copy a view that is much smaller than the memory it would keep alive."""
    # The owner counts too, or a chain of slices that each trim a little would pin it.
    pinned = max(source.nbytes, getattr(source.base, "nbytes", 0))
    return view if 4 * view.nbytes >= 3 * pinned else view.copy()
