"""Derivatives of convolution and its adjoints."""

from execsvc.autodiff.adjoints import Attributes, shared_settings
from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Multilinear


def _convolve(xp: Ops, x: Array, weight: Array, attributes: Attributes) -> Array:
    return (xp.conv1d if weight.ndim == 3 else xp.conv2d)(x, weight, **shared_settings(attributes))


def _to_input(xp: Ops, y: Array, weight: Array, x_type: Type, attributes: Attributes) -> Array:
    return xp.conv_input_adjoint(y, weight, shape=x_type.shape, **shared_settings(attributes))


def _to_weight(xp: Ops, y: Array, x: Array, weight_type: Type, attributes: Attributes) -> Array:
    return xp.conv_weight_adjoint(y, x, shape=weight_type.shape, **shared_settings(attributes))


def _convolution(ndim: int) -> Derivative:
    return Derivative(
        [_to_input, _to_weight, lambda xp, g: xp.sum(g, axis=tuple(range(-ndim, 0)))],
        [
            _convolve,
            lambda xp, g, x, attributes: _convolve(xp, x, g, attributes),
            lambda xp, g: g[:, *[None] * ndim],
        ],
    )


RULES: dict[str, Derivative] = {
    **{f"conv{ndim}d": _convolution(ndim) for ndim in (1, 2)},
    "conv_input_adjoint": Multilinear(
        _convolve,
        lambda xp, g, y, weight_type, attributes: _to_weight(xp, y, g, weight_type, attributes),
    ),
    "conv_weight_adjoint": Multilinear(
        lambda xp, g, x, attributes: _convolve(xp, x, g, attributes),
        lambda xp, g, y, x_type, attributes: _to_input(xp, y, g, x_type, attributes),
    ),
}
