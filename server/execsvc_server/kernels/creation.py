"""Kernels that make an array from attributes, and the cast."""

from typing import Any

from execsvc_server.kernels.kernel import Array, Kernel, Namespace, from_namespace


def _empty(xp: Namespace, **attributes: Any) -> Array:
    # Uninitialised memory could hold another client's data.
    return xp.zeros(**attributes)


def _empty_like(xp: Namespace, x: Array, **attributes: Any) -> Array:
    return _zeros_like(xp, x, **attributes)


def _zeros_like(xp: Namespace, x: Array, *, dtype: Any, device: None) -> Array:
    # np.zeros_like assigns field by field, and leaves a record's padding uninitialised.
    return xp.zeros(x.shape, dtype=x.dtype if dtype is None else dtype, device=device)


def _arange(
    xp: Namespace, *, start: float, stop: float | None, step: float, **attributes: Any
) -> Array:
    if stop is None:
        start, stop = 0, start
    return xp.arange(start, stop, step, **attributes)


def _eye(xp: Namespace, *, n_rows: int, n_cols: int | None, **attributes: Any) -> Array:
    return xp.eye(n_rows, n_cols, **attributes)


def _astype(xp: Namespace, x: Array, *, dtype: Any, copy: bool, device: None) -> Array:
    # Tensors are immutable, so nobody could tell a copy from the original.
    return xp.astype(x, dtype, copy=False)


KERNELS: dict[str, Kernel] = {
    **from_namespace("zeros ones full ones_like full_like linspace"),
    "empty": _empty,
    "empty_like": _empty_like,
    "zeros_like": _zeros_like,
    "arange": _arange,
    "eye": _eye,
    "astype": _astype,
}
