"""Kernels for Fourier transforms."""

from functools import partial
from typing import Any

from execsvc.ops.fft import signal_lengths
from execsvc.ops.precision import working_dtype
from execsvc.ops.shapes import Axes, Shape, resolve_axes
from execsvc_server.kernels.kernel import Array, Kernel, Namespace


def _transform_axis(name: str, xp: Namespace, x: Array, **attributes: Any) -> Array:
    return getattr(xp.fft, name)(xp.astype(x, working_dtype(x.dtype), copy=False), **attributes)


def _transform(
    name: str, xp: Namespace, x: Array, *, s: Shape | None, axes: Axes, norm: str
) -> Array:
    lengths = signal_lengths(name, x.shape, s, axes)
    # NumPy pads one axis before it crops the next, which could take far more than the result.
    x = x[tuple(slice(lengths.get(axis)) for axis in range(x.ndim))]
    return _transform_axis(name, xp, x, s=tuple(lengths.values()), axes=tuple(lengths), norm=norm)


def _frequencies(name: str, xp: Namespace, *, n: int, d: float, dtype: Any, device: None) -> Array:
    frequencies = getattr(xp.fft, name)(n, d=d)
    return frequencies if dtype is None else xp.astype(frequencies, dtype, copy=False)


def _shift(direction: int, xp: Namespace, x: Array, *, axes: Axes) -> Array:
    # All axes at once would take NumPy a number of copies that doubles with each.
    for axis in resolve_axes(axes, x.ndim):
        x = xp.roll(x, direction * (x.shape[axis] // 2), axis=axis)
    return x


KERNELS: dict[str, Kernel] = {
    **{
        name: partial(_transform_axis, name)
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    },
    **{name: partial(_transform, name) for name in ("fftn", "ifftn", "rfftn", "irfftn")},
    **{name: partial(_frequencies, name) for name in ("fftfreq", "rfftfreq")},
    "fftshift": partial(_shift, 1),
    "ifftshift": partial(_shift, -1),
}
