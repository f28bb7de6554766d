"""Padding and resizing."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from execsvc.ops.images import padded_sides
from execsvc.ops.shapes import Shape
from execsvc_server.functions.xla.lowerings.site import Lowering, Site, adjoint, widened
from execsvc_server.kernels.kernel import Array
from execsvc_server.kernels.resampling import make_filter

_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _pad(x: Array, *, pad: Shape, mode: str, value: complex = 0) -> Array:
    given = padded_sides(pad, x.ndim)
    sides = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
    if mode != "constant":
        return jnp.pad(x, sides, _MODES[mode])
    return lax.pad(x, np.full((), value, x.dtype), [(*each, 0) for each in sides])


def _pad_adjoint(site: Site, y: Array) -> Array:
    if site.attributes["mode"] == "constant":
        return _pad(y, pad=tuple(-side for side in site.attributes["pad"]), mode="constant")
    if not jnp.issubdtype(y.dtype, jnp.inexact):
        raise TypeError("it folds only the borders of floats")
    return adjoint(site, partial(_pad, **site.attributes_but("shape")), y)


def _resample(x: Array, *, size: Shape, axes: Shape, **method: Any) -> Array:
    blended = np.promote_types(x.dtype, np.float32)
    for axis, length in zip(axes, size, strict=True):
        sources, weights = make_filter(x.shape[axis], length, blended, **method)
        taps = jnp.moveaxis(x, axis, -1)[..., sources]
        if weights is None:
            x = jnp.moveaxis(taps[..., 0, :], -1, axis)
        else:
            x = jnp.moveaxis(jnp.sum(jnp.astype(taps, blended) * weights, axis=-2), -1, axis)
    return x


def _resize(site: Site, x: Array) -> Array:
    result = _resample(widened(x), **site.attributes)
    return jnp.rint(result) if x.dtype.kind in "iu" and result.dtype.kind == "f" else result


def _resize_adjoint(site: Site, y: Array) -> Array:
    site.doubt_unless_finite(y)  # NumPy skips other taps of weight zero, and so has other NaNs.
    return adjoint(site, partial(_resample, **site.attributes_but("shape")), y)


LOWERINGS: dict[str, Lowering] = {
    "pad": lambda site, x: _pad(x, **site.attributes),
    "pad_adjoint": _pad_adjoint,
    "resize": _resize,
    "resize_adjoint": _resize_adjoint,
}
