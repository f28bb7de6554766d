"""What a lowering knows of its node, and the casts that lowerings share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from execsvc.ops.plan import Plan
from execsvc.ops.promotion import DType
from execsvc_server.kernels.kernel import Array
from execsvc_server.kernels.run import KERNELS

Lowering: TypeAlias = Callable[..., Any]
"""Called as `lowering(site, *inputs)`. Its results are then cast to the plan's dtypes."""


class Site:
    def __init__(self, plan: Plan, given: Sequence[Any], doubts: list[Array]) -> None:
        self.op = plan.op
        self.attributes = plan.kwargs
        self.dtype, self.shape = plan.outputs[0]
        self.given = given
        """The inputs, with the constants among them still NumPy's or Python's."""
        self._doubts = doubts

    def attributes_but(self, name: str) -> dict[str, Any]:
        return {key: value for key, value in self.attributes.items() if key != name}

    def kernel(self, *inputs: Array, **changed: Any) -> Any:
        return KERNELS[self.op.name](jnp, *inputs, **self.attributes | changed)

    def doubt(self, condition: Array) -> None:
        """Have NumPy run any call in which this holds anywhere, for its error or its values."""
        self._doubts.append(jnp.any(condition))

    def doubt_unless_finite(self, *arrays: Array) -> None:
        for array in arrays:
            self.doubt(~jnp.isfinite(array))

    def cast(self, x: Any, dtype: DType) -> Array:
        if not hasattr(x, "dtype"):
            # NumPy refuses a Python int that is out of range, where jax might wrap it.
            return jnp.asarray(np.asarray(x, dtype))
        if dtype.kind in "iu" and jnp.issubdtype(x.dtype, jnp.floating):
            # XLA saturates, and NumPy does whatever the processor does.
            whole, limits = jnp.trunc(widened(x)), np.iinfo(dtype)
            self.doubt(~((whole >= float(limits.min)) & (whole < float(limits.max + 1))))
        return x != 0 if dtype.kind == "b" else jnp.astype(x, dtype)


def wide(dtype: DType) -> DType:
    """NumPy computes with 16-bit floats in float32, and rounds the result."""
    is_half = dtype.itemsize == 2 and dtype.kind not in "iu"
    return np.dtype(np.float32) if is_half else dtype


def widened(x: Array) -> Array:
    return jnp.astype(x, wide(x.dtype))


def as_given(site: Site, *inputs: Array) -> Any:
    return site.kernel(*inputs)


def in_result_dtype(site: Site, *inputs: Array) -> Any:
    """jax promotes by rules of its own, so it is left nothing to promote."""
    return site.kernel(*(site.cast(x, site.dtype) for x in inputs))


def in_wide_result_dtype(site: Site, *inputs: Array) -> Any:
    return site.kernel(*(widened(site.cast(x, site.dtype)) for x in inputs))


def adjoint(site: Site, linear: Callable[[Array], Array], y: Array) -> Array:
    """Transpose a linear map whose input is like this node's result."""
    y = widened(site.cast(y, site.dtype))
    return jax.vjp(linear, jnp.zeros(site.shape, y.dtype))[1](y)[0]


def each(names: str, lowering: Lowering) -> dict[str, Lowering]:
    return dict.fromkeys(names.split(), lowering)
