"""Matrix factorisations. Where NumPy raises, as for a singular matrix, jax gives NaN."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from execsvc_server.functions.xla.lowerings.site import Lowering, Site
from execsvc_server.kernels.kernel import Array


def _finite_doubles(site: Site, x: Array) -> Array:
    """NumPy factorises in double precision. LAPACK may never end on an infinity."""
    site.doubt_unless_finite(x)
    doubles = jnp.astype(x, jnp.complex128 if x.dtype.kind == "c" else jnp.float64)
    return jnp.where(jnp.isfinite(doubles), doubles, 0)


def _factorise(function: Callable[..., Any], site: Site, *inputs: Array) -> Any:
    result = function(*(_finite_doubles(site, x) for x in inputs), **site.attributes)
    site.doubt_unless_finite(*(result if site.op.several else [result]))
    return result


def _significant(values: Array, x: Array, rtol: tuple[Array, ...]) -> Array:
    precision = np.finfo(x.dtype if x.dtype.kind in "fc" else np.float64).eps
    share = rtol[0] if rtol else max(x.shape[-2:]) * precision
    return values > jnp.asarray(share)[..., None] * values[..., :1]


def _pinv(site: Site, x: Array, *rtol: Array) -> Array:
    u, values, vh = jnp.linalg.svd(_finite_doubles(site, x), full_matrices=False)
    site.doubt_unless_finite(values)
    inverses = jnp.where(_significant(values, x, rtol), 1 / values, 0)
    return vh.conj().mT @ (inverses[..., None] * u.conj().mT)


def _matrix_rank(site: Site, x: Array, *rtol: Array) -> Array:
    values = jnp.linalg.svdvals(_finite_doubles(site, x))
    site.doubt_unless_finite(values)
    return jnp.sum(_significant(values, x, rtol), axis=-1)


def _matrix_power(site: Site, x: Array) -> Array:
    x, n = site.cast(x, site.dtype), site.attributes["n"]
    if n < 0:
        x = jnp.astype(jnp.linalg.inv(_finite_doubles(site, x)), site.dtype)
        site.doubt_unless_finite(x)
    return jnp.linalg.matrix_power(x, abs(n))


_PLAIN = ("inv", "solve", "det", "slogdet", "qr", "svd", "svdvals", "matrix_norm")
# NumPy reads one triangle, where jax would average the two.
_OF_A_TRIANGLE = ("cholesky", "eigh", "eigvalsh")

# Not `eig` or `eigvals`: the order of their results is LAPACK's whim, and jax has another LAPACK.
LOWERINGS: dict[str, Lowering] = {
    **{name: partial(_factorise, getattr(jnp.linalg, name)) for name in _PLAIN},
    **{
        name: partial(_factorise, partial(getattr(jnp.linalg, name), symmetrize_input=False))
        for name in _OF_A_TRIANGLE
    },
    "pinv": _pinv,
    "matrix_rank": _matrix_rank,
    "matrix_power": _matrix_power,
}
