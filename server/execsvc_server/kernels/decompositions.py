"""Kernels that factorise matrices. They need NumPy, since they refuse some values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from execsvc.ops.decompositions import SPECTRAL_ORDERS, power_dtype
from execsvc.ops.precision import complex_dtype, working_dtype
from execsvc_server.kernels import lapack
from execsvc_server.kernels.kernel import Array, Kernel, Namespace


def _floating(x: Array) -> Array:
    return x.astype(working_dtype(x.dtype), copy=False)


def _finite(x: Array) -> Array:
    # LAPACK's iterations may never end on these, and it prints its complaints to the daemon's log.
    if not np.isfinite(x).all():
        raise ValueError("the matrix holds an infinity or a NaN")
    return _floating(x)


def _explaining(reason: str, function: Callable[..., Array], *args: Any, **kwargs: Any) -> Array:
    try:
        return function(*args, **kwargs)
    except np.linalg.LinAlgError:
        raise ValueError(reason) from None


def _inv(xp: Namespace, x: Array) -> Array:
    return _explaining("the matrix is singular; `pinv` takes any", np.linalg.inv, _floating(x))


def _solve(xp: Namespace, x1: Array, x2: Array) -> Array:
    return _explaining("the matrix is singular", np.linalg.solve, _floating(x1), _floating(x2))


def _cholesky(xp: Namespace, x: Array, *, upper: bool) -> Array:
    reason = "the matrix is not positive definite"
    return _explaining(reason, np.linalg.cholesky, _floating(x), upper=upper)


def _eig(xp: Namespace, x: Array) -> list[Array]:
    # NumPy's results are real if the values happen to be, but a dtype must not depend on the data.
    return [each.astype(complex_dtype(x.dtype), copy=False) for each in np.linalg.eig(_finite(x))]


def _eigvals(xp: Namespace, x: Array) -> Array:
    return lapack.eigvals(_finite(x)).astype(complex_dtype(x.dtype), copy=False)


def _svd(xp: Namespace, x: Array, *, full_matrices: bool) -> tuple[Array, ...]:
    return np.linalg.svd(_finite(x), full_matrices=full_matrices)


def _are_significant(values: Array, x: Array, rtol: Array | None) -> Array:
    if rtol is None:
        rtol = max(x.shape[-2:]) * np.finfo(values.dtype).eps
    return values > np.asarray(rtol)[..., None] * values[..., :1]


def _pinv(xp: Namespace, x: Array, rtol: Array | None = None, *, has_rtol: bool) -> Array:
    u, values, vh = np.linalg.svd(_finite(x), full_matrices=False)
    kept = _are_significant(values, x, rtol)
    inverses = np.divide(1, values, out=np.zeros_like(values), where=kept)
    return vh.conj().mT @ (inverses[..., None] * u.conj().mT)


def _matrix_rank(xp: Namespace, x: Array, rtol: Array | None = None, *, has_rtol: bool) -> Array:
    return np.sum(_are_significant(lapack.svdvals(_finite(x)), x, rtol), axis=-1, dtype=np.intp)


def _matrix_norm(xp: Namespace, x: Array, *, keepdims: bool, ord: float | str) -> Array:
    x = _floating(x)
    if ord == "fro" or not x.size:  # Every norm of nothing is 0.
        return np.linalg.matrix_norm(x, keepdims=keepdims)
    if ord in SPECTRAL_ORDERS:
        candidates = lapack.svdvals(_finite(x))
    else:
        candidates = np.sum(np.abs(x), axis=-1 if ord in (math.inf, -math.inf) else -2)
    if isinstance(ord, str):
        norm = np.sum(candidates, axis=-1)
    else:
        norm = np.max(candidates, axis=-1, initial=0) if ord > 0 else np.min(candidates, axis=-1)
    return norm[..., None, None] if keepdims else norm


def _matrix_power(xp: Namespace, x: Array, *, n: int) -> Array:
    x = x.astype(power_dtype(x.dtype, n), copy=False)
    return np.linalg.matrix_power(_inv(xp, x) if n < 0 else x, abs(n))


KERNELS: dict[str, Kernel] = {
    "inv": _inv,
    "solve": _solve,
    "det": lambda xp, x: lapack.det(_floating(x)),
    "slogdet": lambda xp, x: lapack.slogdet(_floating(x)),
    "cholesky": _cholesky,
    "qr": lambda xp, x, mode: lapack.qr(_floating(x), mode),
    "eigh": lambda xp, x: np.linalg.eigh(_finite(x)),
    "eigvalsh": lambda xp, x: lapack.eigvalsh(_finite(x)),
    "eig": _eig,
    "eigvals": _eigvals,
    "svd": _svd,
    "svdvals": lambda xp, x: lapack.svdvals(_finite(x)),
    "pinv": _pinv,
    "matrix_rank": _matrix_rank,
    "matrix_norm": _matrix_norm,
    "matrix_power": _matrix_power,
}
