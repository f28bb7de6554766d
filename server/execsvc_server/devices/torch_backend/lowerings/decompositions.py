"""Matrix factorisations, in double precision as NumPy's are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from execsvc.ops.decompositions import SPECTRAL_ORDERS
from execsvc.ops.precision import working_dtype
from execsvc_server.devices.torch_backend.site import Lowering, Site, dtype_of, each


def _doubles(x: Tensor) -> Tensor:
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


def _finite(x: Tensor) -> Tensor:
    x = _doubles(x)
    if not x.isfinite().all():  # LAPACK's iterations may never end on these.
        raise ValueError("the matrix holds an infinity or a NaN")
    return x


def _factorise(prepare: Callable[[Tensor], Tensor], site: Site, x: Tensor) -> Any:
    return getattr(torch.linalg, site.name)(prepare(x), **site.attributes)


def _unless_failed(reason: str, result: Tensor, failures: Tensor) -> Tensor:
    if failures.any():
        raise ValueError(reason)
    return result


def inverse(site: Site, x: Tensor) -> Tensor:
    reason = "the matrix is singular; `pinv` takes any"
    return _unless_failed(reason, *torch.linalg.inv_ex(_doubles(x)))


def _solve(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    x1, x2 = (_doubles(site.cast(x)) for x in (x1, x2))
    # With fewer dimensions than x1, torch might take a matrix for a stack of vectors.
    x2 = x2[:, None] if x2.ndim == 1 else x2
    x2 = x2[(None,) * (x1.ndim - x2.ndim)]
    return _unless_failed("the matrix is singular", *torch.linalg.solve_ex(x1, x2))


def _cholesky(site: Site, x: Tensor) -> Tensor:
    outcome = torch.linalg.cholesky_ex(_doubles(x), **site.attributes)
    return _unless_failed("the matrix is not positive definite", *outcome)


def _are_significant(values: Tensor, x: Tensor, rtol: tuple[Tensor, ...]) -> Tensor:
    precision = float(np.finfo(working_dtype(dtype_of(x))).eps)
    share = _doubles(rtol[0])[..., None] if rtol else max(x.shape[-2:]) * precision
    return torch.gt(values, values[..., :1] * share)


def _pinv(site: Site, x: Tensor, *rtol: Tensor) -> Any:
    u, values, vh = torch.linalg.svd(_finite(x), full_matrices=False)
    inverses = torch.where(_are_significant(values, x, rtol), 1 / values, 0)
    return vh.mH @ (inverses[..., None] * u.mH)


def _matrix_rank(site: Site, x: Tensor, *rtol: Tensor) -> Tensor:
    return _are_significant(torch.linalg.svdvals(_finite(x)), x, rtol).sum(-1)


def _matrix_norm(site: Site, x: Tensor) -> Any:
    if not x.numel():
        return site.full(site.shape, 0)
    order = site.attributes["ord"]
    return torch.linalg.matrix_norm(_finite(x) if order in SPECTRAL_ORDERS else _doubles(x), order)


LOWERINGS: dict[str, Lowering] = {
    **each("det slogdet qr", partial(_factorise, _doubles)),
    **each("eigh eigvalsh eig eigvals svd svdvals", partial(_factorise, _finite)),
    "inv": inverse,
    "solve": _solve,
    "cholesky": _cholesky,
    "pinv": _pinv,
    "matrix_rank": _matrix_rank,
    "matrix_norm": _matrix_norm,
}
