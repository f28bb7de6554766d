"""Kernels for the large calls on which NumPy would keep the GIL; see `execsvc.ops.stalls`.

They either reach a loop of NumPy's that releases it, or make many short calls and pause between.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from execsvc.items.arraytype import ArrayType
from execsvc.ops import elementwise
from execsvc.ops.plan import Plan
from execsvc_server.kernels.kernel import Array, Kernel, Namespace
from execsvc_server.kernels.pacing import blocks, paced

SlicedKernel: TypeAlias = Callable[..., Any]
"""Called as `sliced(xp, plan, kernel, *inputs)`, where `kernel` is the op's plain kernel."""


def _map_blocks(
    xp: Namespace, function: Callable[..., Array], output: ArrayType, size: int, *inputs: Array
) -> Array:
    # Not `empty`, which would leave a record's padding uninitialised.
    result = xp.zeros(output.shape, dtype=output.dtype)
    # Scalars stay as they are, so that Python's remain weak.
    spread = [xp.broadcast_to(x, output.shape) if getattr(x, "ndim", 0) else x for x in inputs]
    for key in paced(blocks(output.shape, size)):
        result[key] = function(*(x[key] if getattr(x, "ndim", 0) else x for x in spread))
    return result


def _elementwise(xp: Namespace, plan: Plan, kernel: Kernel, *inputs: Array) -> Array:
    def compute(*parts: Array) -> Array:
        return kernel(xp, *parts, **plan.kwargs)

    return _map_blocks(xp, compute, plan.outputs[0], plan.slice_size, *inputs)


def _copies(target: Array, source: Array, size: int) -> Iterator[tuple[Array, Array]]:
    for key in blocks(source.shape, size) if source.size > size else [...]:
        yield target[key], source[key]


def _join(xp: Namespace, plan: Plan, kernel: Kernel, *arrays: Array) -> Array:
    dtype, shape = plan.outputs[0]
    axis = plan.kwargs["axis"]
    result = xp.zeros(shape, dtype=dtype)
    copies: list[tuple[Array, Array]] = []
    start = 0
    for x in arrays:
        source = xp.expand_dims(x, axis=axis) if plan.op.name == "stack" else x
        stop = start + (source.size if axis is None else source.shape[axis])
        place = result[(*[slice(None)] * ((axis or 0) % len(shape)), slice(start, stop))]
        copies += _copies(xp.reshape(place, source.shape), source, plan.slice_size)
        start = stop
    for target, source in paced(copies):
        target[...] = source
    return result


def _fill(xp: Namespace, plan: Plan, kernel: Kernel, *inputs: Array) -> Array:
    """Print the value once, where NumPy would print it anew for each element."""
    output = plan.outputs[0]
    value = xp.full((), plan.kwargs.get("fill_value", 1), dtype=output.dtype)
    return _map_blocks(xp, lambda: value, output, plan.slice_size)


def _nonzero(xp: Namespace, plan: Plan, kernel: Kernel, x: Array) -> Array:
    # Records have no cast to bool.
    mask = xp.zeros(x.shape, dtype=xp.bool)
    for key in paced(blocks(x.shape, plan.slice_size)):
        mask[key][kernel(xp, x[key])] = True
    return kernel(xp, mask)


def _count_nonzero(xp: Namespace, plan: Plan, kernel: Kernel, x: Array) -> Array:
    return sum(kernel(xp, x[key]) for key in paced(blocks(x.shape, plan.slice_size)))


def _accumulate(xp: Namespace, plan: Plan, kernel: Kernel, x: Array) -> Array:
    """Go lane by lane: NumPy releases the GIL for an aligned vector that needs no cast."""
    dtype, shape = plan.outputs[0]
    result = xp.empty(shape, dtype=dtype)
    axis = plan.kwargs["axis"] or 0
    sources, targets = xp.moveaxis(x, axis, -1), xp.moveaxis(result, axis, -1)
    for index in itertools.product(*map(range, sources.shape[:-1])):
        lane = xp.astype(sources[index], dtype, copy=not x.flags.aligned)
        kernel(xp, lane, **plan.kwargs | {"axis": 0, "out": targets[index]})
    return result


def _matmul(xp: Namespace, plan: Plan, kernel: Kernel, x1: Array, x2: Array) -> Array:
    """Add up the products of slices of the inner dimension."""
    dtype, shape = plan.outputs[0]
    # NumPy sums float16 in float32 and rounds once. Rounding each slice would drift, or overflow.
    wide = xp.float32 if dtype == xp.float16 else dtype
    total = xp.zeros(shape, dtype=wide)
    for start in paced(range(0, x1.shape[-1], plan.slice_size)):
        inner = slice(start, start + plan.slice_size)
        parts = x1[..., inner], (x2[..., inner, :] if x2.ndim > 1 else x2[inner])
        total += kernel(xp, *(xp.astype(part, wide, copy=False) for part in parts))
    return xp.astype(total, dtype, copy=False)


KERNELS: dict[str, SlicedKernel] = {
    **{op.name: _elementwise for op in elementwise.OPS},
    **dict.fromkeys(["concat", "stack"], _join),
    **dict.fromkeys(["full", "full_like", "ones", "ones_like"], _fill),
    **dict.fromkeys(["cumulative_sum", "cumulative_prod"], _accumulate),
    "astype": _elementwise,
    "count_nonzero": _count_nonzero,
    "matmul": _matmul,
    "nonzero": _nonzero,
}
