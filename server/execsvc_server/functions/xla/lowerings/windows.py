"""Convolution and pooling."""

import math
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from execsvc.ops.convolution import convolution_windows
from execsvc.ops.pooling import pooling_windows
from execsvc.ops.windows import Window
from execsvc_server.functions.xla.lowerings.site import Lowering, Site, adjoint, widened
from execsvc_server.kernels.kernel import Array


def _sides(window: Window) -> tuple[int, int]:
    reach = (window.count - 1) * window.stride + (window.size - 1) * window.dilation + 1
    return window.before, max(reach - window.before - window.length, 0)


def _convolve(x: Array, weight: Array, *, groups: int, **geometry: Any) -> Array:
    windows = convolution_windows(x.shape, weight.shape, **geometry)
    batch, image = x.shape[: 1 - weight.ndim], x.shape[1 - weight.ndim :]
    result = lax.conv_general_dilated(
        x.reshape(math.prod(batch), *image),
        weight,
        [window.stride for window in windows],
        list(map(_sides, windows)),
        rhs_dilation=[window.dilation for window in windows],
        feature_group_count=groups,
    )
    return result.reshape(*batch, *result.shape[1:])


def _factors(site: Site, *inputs: Array) -> list[Array]:
    # Whether an infinity meets the zeros of the padding, and makes NaN, depends on the method.
    arrays = [widened(site.cast(x, site.dtype)) for x in inputs]
    site.doubt_unless_finite(*arrays)
    return arrays


def _conv(site: Site, *inputs: Array) -> Array:
    x, weight, *bias = _factors(site, *inputs)
    result = _convolve(x, weight, **site.attributes_but("has_bias"))
    return result + bias[0].reshape(-1, *[1] * (weight.ndim - 2)) if bias else result


def _conv_input_adjoint(site: Site, *inputs: Array) -> Array:
    y, weight = _factors(site, *inputs)
    return adjoint(site, partial(_convolve, weight=weight, **site.attributes_but("shape")), y)


def _conv_weight_adjoint(site: Site, *inputs: Array) -> Array:
    y, x = _factors(site, *inputs)
    return adjoint(site, partial(_convolve, x, **site.attributes_but("shape")), y)


def _layout(x: Array, windows: list[Window]) -> dict[str, Any]:
    whole = [Window(n, 1, 1, 1, 0, n) for n in x.shape[: -len(windows)]] + windows
    return {
        "window_dimensions": [window.size for window in whole],
        "window_strides": [window.stride for window in whole],
        "padding": list(map(_sides, whole)),
        "window_dilation": [window.dilation for window in whole],
    }


def _least(x: Array) -> Any:
    if x.dtype.kind in "iu":
        return x.dtype.type(np.iinfo(x.dtype).min)
    return x.dtype.type(0 if x.dtype.kind == "b" else -math.inf)


def _max_pool(ndim: int, site: Site, x: Array) -> Array:
    x, windows = widened(x), pooling_windows(x.shape, ndim=ndim, **site.attributes)
    maxima = lax.reduce_window(x, _least(x), lax.max, **_layout(x, windows))
    if x.dtype.kind != "f":
        return maxima
    # The library to which XLA hands a large reduction passes over NaN.
    has_nan = lax.reduce_window(jnp.isnan(x), np.False_, lax.max, **_layout(x, windows))
    return jnp.where(has_nan, jnp.nan, maxima)


def _first_largest(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    (a, place_of_a), (b, place_of_b) = one, other
    a_is_best, b_is_best = (a >= b) | jnp.isnan(a), (b >= a) | jnp.isnan(b)
    keep = a_is_best & (~b_is_best | (place_of_a < place_of_b))
    return lax.select(keep, a, b), lax.select(keep, place_of_a, place_of_b)


def _max_pool_indices(site: Site, x: Array) -> Array:
    x, layout = widened(x), _layout(x, pooling_windows(x.shape, **site.attributes))
    places, start = jnp.arange(x.size).reshape(x.shape), (_least(x), np.int64(x.size))
    return lax.reduce_window((x, places), start, _first_largest, **layout)[1]


def _average(x: Array, *, count_include_pad: bool, **geometry: Any) -> Array:
    windows = pooling_windows(x.shape, **geometry)
    divisors = jnp.ones((), x.dtype)
    for window in windows:
        margin = window.before * count_include_pad
        starts = jnp.arange(window.count) * window.stride - window.before
        stops = jnp.minimum(starts + window.size, window.length + margin)
        divisors = divisors[..., None] * jnp.astype(stops - jnp.maximum(starts, -margin), x.dtype)
    return lax.reduce_window(x, x.dtype.type(0), lax.add, **_layout(x, windows)) / divisors


def _avg_pool(ndim: int, site: Site, x: Array) -> Array:
    return _average(widened(site.cast(x, site.dtype)), ndim=ndim, **site.attributes)


def _avg_pool_adjoint(site: Site, y: Array) -> Array:
    return adjoint(site, partial(_average, **site.attributes_but("shape")), y)


LOWERINGS: dict[str, Lowering] = {
    **{f"conv{ndim}d": _conv for ndim in (1, 2)},
    **{f"max_pool{ndim}d": partial(_max_pool, ndim) for ndim in (1, 2)},
    **{f"avg_pool{ndim}d": partial(_avg_pool, ndim) for ndim in (1, 2)},
    "conv_input_adjoint": _conv_input_adjoint,
    "conv_weight_adjoint": _conv_weight_adjoint,
    "max_pool_indices": _max_pool_indices,
    "avg_pool_adjoint": _avg_pool_adjoint,
}
