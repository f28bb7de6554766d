"""Derivatives of the ops that work element by element."""

import cmath
import math
from collections.abc import Sequence

from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Elementwise, Linear, not_differentiable


def _same(xp: Ops, g: Array) -> Array:
    return g


def _negated(xp: Ops, g: Array) -> Array:
    return -g


def nonzero_or_one(xp: Ops, x: Array) -> Array:
    """Guard a divisor. Masking only the quotient would leave NaN in the next derivative."""
    return xp.where(x == 0, 1, x)


def _pow_base(xp: Ops, g: Array, x1: Array, x2: Array, out_type: Type) -> Array:
    if isinstance(x2, int | float | complex):
        return g * 0 if x2 == 0 else g * x2 * (x1 if x2 == 2 else x1 ** (x2 - 1))
    exponent = xp.fit(x2, out_type)  # An unsigned 0 would wrap round below.
    return g * exponent * xp.where((x1 == 0) & (exponent == 0), 1, x1) ** (exponent - 1)


def _pow_exponent(xp: Ops, g: Array, x1: Array, out: Array, out_type: Type) -> Array:
    is_complex = out_type.dtype.kind == "c"
    if isinstance(x1, int | float | complex):
        if is_complex and x1 != 0:
            return g * out * cmath.log(x1)
        return g * out * math.log(x1.real) if x1.real > 0 else xp.zeros_like(g)
    base = xp.fit(x1, out_type)
    smooth = base != 0 if is_complex else base > 0
    return g * xp.where(smooth, out, 0) * xp.log(xp.where(smooth, base, 1))


def _sign(xp: Ops, g: Array, x: Array, out: Array) -> Array:
    """A complex sign turns with its argument. This map is its own adjoint."""
    return 1j * out * xp.imag(xp.conj(out) * g) / nonzero_or_one(xp, abs(x))


class _Sign(Derivative):
    def is_constant(self, types: Sequence[Type]) -> bool:
        return not types[0].may_be_complex


def _over_squares(xp: Ops, top: Array, x1: Array, x2: Array) -> Array:
    length = nonzero_or_one(xp, xp.hypot(x1, x2))
    return top / length / length


def _copysign(xp: Ops, g: Array, x1: Array, out: Array) -> Array:
    return g * xp.sign(x1) * xp.sign(out)


def _clip(
    xp: Ops, g: Array, inputs: list[Array], index: int, has_min: bool, has_max: bool
) -> Array:
    """As `minimum(maximum(x, min), max)`, so a tie goes to `x`."""
    x, low, high = inputs[0], inputs[min(1, len(inputs) - 1)], inputs[-1]
    if has_max:
        capped = xp.greater(xp.maximum(x, low) if has_min else x, high)
        if index == len(inputs) - 1:
            return xp.where(capped, g, 0)
        g = xp.where(capped, 0, g)
    if not has_min:
        return g
    return xp.where(xp.less(x, low), g, 0) if index else xp.where(xp.less(x, low), 0, g)


def _choice(comparison: str) -> Derivative:
    return Elementwise(
        lambda xp, g, x1, x2: xp.where(getattr(xp, comparison)(x1, x2), g, 0),
        lambda xp, g, x1, x2: xp.where(getattr(xp, comparison)(x1, x2), 0, g),
    )


RULES: dict[str, Derivative] = {
    "add": Elementwise(_same, _same),
    "subtract": Elementwise(_same, _negated),
    "multiply": Elementwise(lambda xp, g, x2: g * x2, lambda xp, g, x1: g * x1),
    "divide": Elementwise(lambda xp, g, x2: g / x2, lambda xp, g, x2, out: -g * out / x2),
    "remainder": Elementwise(_same, lambda xp, g, x1, x2: -g * xp.floor_divide(x1, x2)),
    "pow": Elementwise(_pow_base, _pow_exponent),
    "negative": Elementwise(_negated),
    "positive": Elementwise(_same),
    "square": Elementwise(lambda xp, g, x: g * x * 2),
    "sqrt": Elementwise(lambda xp, g, out: g / (out * 2)),
    "reciprocal": Elementwise(lambda xp, g, out: -g * out * out),
    "exp": Elementwise(lambda xp, g, out: g * out),
    "expm1": Elementwise(lambda xp, g, x: g * xp.exp(x)),
    "log": Elementwise(lambda xp, g, x: g / x),
    "log1p": Elementwise(lambda xp, g, x: g / (x + 1)),
    "log2": Elementwise(lambda xp, g, x: g / (x * math.log(2))),
    "log10": Elementwise(lambda xp, g, x: g / (x * math.log(10))),
    "logaddexp": Elementwise(
        lambda xp, g, x1, x2: g * xp.exp(-xp.logaddexp(0, x2 - x1)),
        lambda xp, g, x1, x2: g * xp.exp(-xp.logaddexp(0, x1 - x2)),
    ),
    "hypot": Elementwise(
        lambda xp, g, x1, out: g * (x1 / nonzero_or_one(xp, out)),
        lambda xp, g, x2, out: g * (x2 / nonzero_or_one(xp, out)),
    ),
    "sin": Elementwise(lambda xp, g, x: g * xp.cos(x)),
    "cos": Elementwise(lambda xp, g, x: -g * xp.sin(x)),
    "tan": Elementwise(lambda xp, g, out: g * (1 + out * out)),
    "asin": Elementwise(lambda xp, g, x: g / xp.sqrt((1 - x) * (1 + x))),
    "acos": Elementwise(lambda xp, g, x: -g / xp.sqrt((1 - x) * (1 + x))),
    "atan": Elementwise(lambda xp, g, x: g / (1 + x * x)),
    "atan2": Elementwise(
        lambda xp, g, x1, x2: g * _over_squares(xp, x2, x1, x2),
        lambda xp, g, x1, x2: -g * _over_squares(xp, x1, x1, x2),
    ),
    "sinh": Elementwise(lambda xp, g, x: g * xp.cosh(x)),
    "cosh": Elementwise(lambda xp, g, x: g * xp.sinh(x)),
    "tanh": Elementwise(lambda xp, g, out: g * (1 - out * out)),
    "asinh": Elementwise(lambda xp, g, out: g / xp.cosh(out)),
    # Two roots, since one root of the product has the wrong sign in the left half-plane.
    "acosh": Elementwise(lambda xp, g, x: g / (xp.sqrt(x - 1) * xp.sqrt(x + 1))),
    "atanh": Elementwise(lambda xp, g, x: g / ((1 - x) * (1 + x))),
    "maximum": _choice("greater_equal"),
    "minimum": _choice("less_equal"),
    "clip": Elementwise(_clip, _clip, _clip),
    "copysign": Elementwise(_copysign, None),
    "nextafter": Elementwise(_same, None),
    "where": Linear(
        None,
        lambda xp, g, condition: xp.where(condition, g, 0),
        lambda xp, g, condition: xp.where(condition, 0, g),
    ),
    "abs": Derivative(
        [lambda xp, g, x: g * xp.sign(x)], [lambda xp, t, x: t * xp.conj(xp.sign(x))]
    ),
    "sign": _Sign([_sign], [_sign]),
    "conj": Linear(lambda xp, g: xp.conj(g)),
    "real": Linear(_same),
    "imag": Linear(lambda xp, g: g * 1j),
    **not_differentiable("""
        stop_gradient ceil floor trunc round floor_divide isfinite isinf isnan signbit
        equal not_equal less less_equal greater greater_equal
        logical_and logical_or logical_xor logical_not
        bitwise_and bitwise_or bitwise_xor bitwise_invert bitwise_left_shift bitwise_right_shift
    """),
}
