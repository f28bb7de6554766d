"""Derivatives of Fourier transforms. The adjoint of each is its inverse, scaled the other way."""

from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Linear, not_differentiable
from execsvc.ops.fft import signal_lengths
from execsvc.ops.shapes import Axes, Shape

_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _count_mirrored(xp: Ops, spectrum: Array, axis: int, length: int) -> Array:
    """Double the frequencies that stand for their negatives too."""
    pairs = (length - 1) // 2
    twos = xp.full(pairs, 2, dtype=spectrum.dtype)
    counts = xp.pad(twos, (1, length // 2 - pairs), value=1)
    return spectrum * xp.reshape(counts, (-1,) + (1,) * (spectrum.ndim - 1 - axis))


def _adjoint(
    name: str, xp: Ops, g: Array, x_type: Type, s: Shape | None, axes: Axes, norm: str
) -> Array:
    if name == "hfft":
        return xp.conj(_adjoint("irfft", xp, g, x_type, s, axes, _OPPOSITE[norm]))
    if name == "ihfft":
        return _adjoint("rfft", xp, xp.conj(g), x_type, s, axes, _OPPOSITE[norm])
    lengths = signal_lengths(name, x_type.shape, s, axes)
    settings = {"s": tuple(lengths.values()), "axes": tuple(lengths), "norm": _OPPOSITE[norm]}
    if name.startswith("irfft"):
        result = _count_mirrored(xp, xp.rfftn(g, **settings), *list(lengths.items())[-1])
    else:
        result = (xp.fftn if name.startswith("ifft") else xp.ifftn)(g, **settings)
    # Undo the cropping or the padding that came before the transform.
    missing = [wanted - found for wanted, found in zip(x_type.shape, result.shape, strict=True)]
    pad = tuple(side for each in reversed(missing) for side in (0, each))
    return xp.pad(result, pad) if any(pad) else result


def _along_one_axis(name: str) -> Derivative:
    return Linear(
        lambda xp, g, x_type, n, axis, norm: _adjoint(
            name, xp, g, x_type, None if n is None else (n,), axis, norm
        )
    )


def _along_several_axes(name: str) -> Derivative:
    return Linear(lambda xp, g, x_type, s, axes, norm: _adjoint(name, xp, g, x_type, s, axes, norm))


RULES: dict[str, Derivative] = {
    **{name: _along_one_axis(name) for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")},
    **{name: _along_several_axes(name) for name in ("fftn", "ifftn", "rfftn", "irfftn")},
    "fftshift": Linear(lambda xp, g, axes: xp.ifftshift(g, axes=axes)),
    "ifftshift": Linear(lambda xp, g, axes: xp.fftshift(g, axes=axes)),
    **not_differentiable("fftfreq rfftfreq"),
}
