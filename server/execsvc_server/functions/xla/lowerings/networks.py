"""Activations, normalisation and the ops on classes."""

import jax.numpy as jnp

from execsvc_server.functions.xla.lowerings.site import (
    Lowering,
    Site,
    as_given,
    each,
    in_wide_result_dtype,
    widened,
)
from execsvc_server.kernels.kernel import Array


def _top_k(site: Site, x: Array) -> tuple[Array, Array]:
    axis, largest = site.attributes["axis"], site.attributes["largest"]
    order = jnp.argsort(widened(x), axis=axis, descending=largest, stable=True)
    indices = jnp.take(order, jnp.arange(site.attributes["k"]), axis=axis)
    return jnp.take_along_axis(x, indices, axis), indices


def _one_hot(site: Site, x: Array) -> Array:
    classes, count = jnp.astype(x, jnp.int64), site.attributes["num_classes"]
    site.doubt((classes < 0) | (classes >= count))
    return classes[..., None] == jnp.arange(count)


LOWERINGS: dict[str, Lowering] = {
    "relu": as_given,
    "top_k": _top_k,
    "one_hot": _one_hot,
}
LOWERINGS |= each("sigmoid softmax log_softmax layer_norm", in_wide_result_dtype)
