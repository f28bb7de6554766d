"""Reductions, products and Fourier transforms."""

import math

import jax.numpy as jnp
import numpy as np

from execsvc.ops.precision import working_dtype
from execsvc_server.functions.xla.lowerings.site import (
    Lowering,
    Site,
    each,
    in_wide_result_dtype,
    widened,
)
from execsvc_server.kernels.kernel import Array


def _accumulate(site: Site, x: Array) -> Array:
    x = widened(site.cast(x, site.dtype))
    if site.op.name.startswith("cumulative"):
        x = jnp.atleast_1d(x)
    if x.dtype.kind == "c" and site.op.name.endswith("prod"):
        site.doubt_unless_finite(x)
    return site.kernel(x, dtype=x.dtype)


def _truth(site: Site, x: Array) -> Array:
    return site.kernel(site.cast(x, np.dtype(bool)))


def _choose(site: Site, x: Array) -> Array:
    if x.dtype.kind in "cV":
        site.doubt(jnp.isnan(x))
    if x.dtype.kind == "c" and site.op.name.startswith("arg"):
        best = jnp.max if site.op.name == "argmax" else jnp.min
        return jnp.argmax(x == best(x, site.attributes["axis"], keepdims=True), **site.attributes)
    result = site.kernel(widened(x))
    if x.dtype.kind == "f" and not site.op.name.startswith("arg"):
        # The library to which XLA hands a large reduction passes over NaN.
        return jnp.where(jnp.any(jnp.isnan(x), **site.attributes), jnp.nan, result)
    return result


def _statistic(site: Site, x: Array) -> Array:
    if x.dtype.kind == "c":
        site.doubt_unless_finite(x)
    else:
        x = widened(site.cast(x, site.dtype))
    if 0 < x.size <= site.attributes.get("correction", 0) * math.prod(site.shape):
        return site.kernel(x, correction=0) / 0  # With too few elements, jax gives only NaN.
    return site.kernel(x)


def _transform(site: Site, x: Array) -> Array:
    site.doubt_unless_finite(x)
    return site.kernel(jnp.astype(x, working_dtype(x.dtype)))


LOWERINGS: dict[str, Lowering] = {
    **each("sum prod cumulative_sum cumulative_prod trace", _accumulate),
    **each("any all count_nonzero", _truth),
    **each("max min argmax argmin", _choose),
    **each("mean var std vector_norm", _statistic),
    **each("matmul tensordot vecdot cross outer", in_wide_result_dtype),
    **each("fft ifft rfft irfft hfft ihfft fftn ifftn rfftn irfftn", _transform),
}
