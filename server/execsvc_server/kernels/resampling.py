"""The weights that resize one axis. Pixels are placed as torch's `interpolate` places them."""

import math
from typing import Any, NamedTuple

import numpy as np

from execsvc_server.kernels.kernel import Array
from execsvc_server.kernels.pacing import paced


class Filter(NamedTuple):
    """Output `o` is the sum over taps `t` of `weights[t, o] * input[sources[t, o]]`."""

    sources: Array
    weights: Array | None
    """None if there is one tap, which is copied."""

    @property
    def length(self) -> int:
        return len(self.sources[0])

    def apply(self, images: Array, axis: int) -> Array:
        """Resample one of the last two axes."""
        images = np.ascontiguousarray(images)  # Or `take` would copy them for each tap.
        if self.weights is None:
            return np.take(images, self.sources[0], axis)
        weights = self.weights[..., None] if axis == -2 else self.weights
        total = np.take(images, self.sources[0], axis) * weights[0]
        for tap in paced(range(1, len(weights))):
            total += np.take(images, self.sources[tap], axis) * weights[tap]
        return total

    def transposed(self, source_length: int, dtype: Any) -> "Filter":
        weights = np.ones(self.sources.shape, dtype) if self.weights is None else self.weights
        taps, outputs = np.nonzero(weights)
        order = np.argsort(self.sources[taps, outputs], stable=True)
        taps, outputs = taps[order], outputs[order]
        inputs = self.sources[taps, outputs]
        uses = np.arange(len(inputs)) - np.searchsorted(inputs, inputs)
        shape = (uses.max() + 1, source_length)
        new_sources, new_weights = np.zeros(shape, np.intp), np.zeros(shape, dtype)
        new_sources[uses, inputs] = outputs
        new_weights[uses, inputs] = weights[taps, outputs]
        return Filter(new_sources, new_weights)


def make_filter(
    old: int, new: int, dtype: Any, *, mode: str, antialias: bool, align_corners: bool
) -> Filter:
    if mode != "bilinear" or old == new:
        return _nearest(old, new, 0.5 if mode == "nearest-exact" else 0.0)
    if align_corners:
        centres = np.arange(new) * ((old - 1) / max(new - 1, 1))
    else:
        centres = (np.arange(new) + 0.5) * (old / new) - 0.5
    radius = max(old / new, 1.0) if antialias else 1.0
    sources = np.floor(centres - radius) + 1 + np.arange(math.ceil(2 * radius))[:, None]
    weights = np.maximum(1 - np.abs(sources - centres) / radius, 0)
    weights[(sources < 0) | (sources >= old)] = 0
    weights /= weights.sum(axis=0)
    return Filter(np.clip(sources, 0, old - 1).astype(np.intp), weights.astype(dtype))


def _nearest(old: int, new: int, offset: float) -> Filter:
    # In single precision, so that a pixel on a boundary falls to the same side as in torch.
    places = (np.arange(new, dtype=np.float32) + offset) * (np.float32(old) / np.float32(new))
    return Filter(np.minimum(places.astype(np.intp), old - 1)[None], None)
