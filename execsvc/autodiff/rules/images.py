"""Derivatives of convolution, pooling, padding and resizing.

A linear op and its adjoint op are each other's reverse rule, so they differentiate to any order.
"""

from typing import Any

from execsvc.autodiff.call import Array, Ops, Rule, Type
from execsvc.autodiff.derivative import Derivative, Linear, Multilinear, not_differentiable

Attributes = dict[str, Any]


def _settings(attributes: Attributes) -> Attributes:
    """Keep those that an op shares with its adjoint."""
    own = ("shape", "ndim", "has_bias", "value")
    return {name: value for name, value in attributes.items() if name not in own}


def _convolve(xp: Ops, x: Array, weight: Array, attributes: Attributes) -> Array:
    return (xp.conv1d if weight.ndim == 3 else xp.conv2d)(x, weight, **_settings(attributes))


def _to_input(xp: Ops, y: Array, weight: Array, x_type: Type, attributes: Attributes) -> Array:
    return xp.conv_input_adjoint(y, weight, shape=x_type.shape, **_settings(attributes))


def _to_weight(xp: Ops, y: Array, x: Array, weight_type: Type, attributes: Attributes) -> Array:
    return xp.conv_weight_adjoint(y, x, shape=weight_type.shape, **_settings(attributes))


def _convolution(ndim: int) -> Derivative:
    return Derivative(
        [_to_input, _to_weight, lambda xp, g: xp.sum(g, axis=tuple(range(-ndim, 0)))],
        [
            _convolve,
            lambda xp, g, x, attributes: _convolve(xp, x, g, attributes),
            lambda xp, g: g[:, *[None] * ndim],
        ],
    )


def _max_pool(ndim: int) -> Derivative:
    def chosen(xp: Ops, x: Array, attributes: Attributes) -> Array:
        return xp.max_pool_indices(x, ndim=ndim, **attributes)

    def reverse(xp: Ops, g: Array, x: Array, attributes: Attributes) -> Array:
        indices = xp.reshape(chosen(xp, x, attributes), -1)
        flat = xp.add_at(xp.zeros(x.size, dtype=g.dtype), indices, xp.reshape(g, -1))
        return xp.reshape(flat, x.shape)

    def forward(xp: Ops, g: Array, x: Array, attributes: Attributes) -> Array:
        return xp.reshape(g, -1)[chosen(xp, x, attributes)]

    return Derivative([reverse], [forward])


def _adjoint_rule(name: str, **more: Any) -> Rule:
    return lambda xp, g, x_type, attributes: getattr(xp, name)(
        g, shape=x_type.shape, **_settings(attributes), **more
    )


def _original_rule(name: str) -> Rule:
    return lambda xp, g, attributes: getattr(xp, name.format(**attributes))(
        g, **_settings(attributes)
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
    **{f"max_pool{ndim}d": _max_pool(ndim) for ndim in (1, 2)},
    **{f"avg_pool{ndim}d": Linear(_adjoint_rule("avg_pool_adjoint", ndim=ndim)) for ndim in (1, 2)},
    "avg_pool_adjoint": Linear(_original_rule("avg_pool{ndim}d")),
    # Not `Linear`, which would fill the tangent's border with the value too.
    "pad": Derivative([_adjoint_rule("pad_adjoint")], [_original_rule("pad")]),
    "pad_adjoint": Linear(_original_rule("pad")),
    "resize": Linear(_adjoint_rule("resize_adjoint")),
    "resize_adjoint": Linear(_original_rule("resize")),
    **not_differentiable("max_pool_indices"),
}
