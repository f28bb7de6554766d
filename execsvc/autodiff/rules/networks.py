"""Derivatives of activations, normalisation and `top_k`."""

import functools
import operator
from collections.abc import Sequence

from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Elementwise, Joint, not_differentiable
from execsvc.ops.precision import accumulator_dtype
from execsvc.ops.shapes import Axes


def _softmax(xp: Ops, g: Array, out: Array, axis: int) -> Array:
    """This map is its own adjoint."""
    return out * (g - xp.sum(g * out, axis=axis, keepdims=True))


class _Normalised:
    """What `layer_norm` has before its weight and bias."""

    def __init__(self, xp: Ops, x: Array, axis: Axes, eps: float, out_type: Type) -> None:
        self._mean = functools.partial(xp.mean, axis=axis, keepdims=True)
        if (wide := accumulator_dtype(out_type.dtype)) != x.dtype:
            x = xp.astype(x, wide)
        centred = x - self._mean(x)
        self._deviation = xp.sqrt(self._mean(xp.square(centred)) + eps)
        self.value = centred / self._deviation

    def change(self, g: Array) -> Array:
        """This map is its own adjoint."""
        return (g - self._mean(g) - self.value * self._mean(g * self.value)) / self._deviation


def _layer_norm_reverse(
    xp: Ops,
    g: Array,
    inputs: Sequence[Array],
    out_type: Type,
    axis: Axes,
    eps: float,
    has_weight: bool,
    wanted: Sequence[bool],
) -> list[Array]:
    normalised = _Normalised(xp, inputs[0], axis, eps, out_type)
    gradients = [g if wants else None for wants in wanted]
    if wanted[0]:
        gradients[0] = normalised.change(g * inputs[1] if has_weight else g)
    if has_weight and wanted[1]:
        gradients[1] = g * normalised.value
    return gradients


def _layer_norm_forward(
    xp: Ops,
    g: Sequence[Array],
    inputs: Sequence[Array],
    out_type: Type,
    axis: Axes,
    eps: float,
    has_weight: bool,
) -> Array:
    normalised = _Normalised(xp, inputs[0], axis, eps, out_type)
    terms = list(g)
    if g[0] is not None:
        change = normalised.change(g[0])
        terms[0] = change * inputs[1] if has_weight else change
    if has_weight and g[1] is not None:
        terms[1] = g[1] * normalised.value
    return functools.reduce(operator.add, (term for term in terms if term is not None))


def _top_k_reverse(xp: Ops, g: Sequence[Array], out: Array, x_type: Type, axis: int) -> Array:
    if g[0] is None:
        return None
    ndim = x_type.ndim
    key = tuple(
        out[1] if each == axis % ndim else xp.arange(length)[:, *[None] * (ndim - 1 - each)]
        for each, length in enumerate(x_type.shape)
    )
    return xp.setitem(xp.zeros_as(x_type), key, g[0])


RULES: dict[str, Derivative] = {
    "relu": Elementwise(lambda xp, g, out: xp.where(out > 0, g, 0)),
    "sigmoid": Elementwise(lambda xp, g, out: g * out * (1 - out)),
    "softmax": Derivative([_softmax], [_softmax]),
    "log_softmax": Derivative(
        [lambda xp, g, out, axis: g - xp.exp(out) * xp.sum(g, axis=axis, keepdims=True)],
        [lambda xp, g, out, axis: g - xp.sum(xp.exp(out) * g, axis=axis, keepdims=True)],
    ),
    "layer_norm": Joint(_layer_norm_reverse, _layer_norm_forward),
    "top_k": Derivative(
        [_top_k_reverse],
        [lambda xp, g, out, axis: (xp.take_along_axis(g, out[1], axis=axis), None)],
    ),
    **not_differentiable("one_hot"),
}
