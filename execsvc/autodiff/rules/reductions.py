"""Derivatives of the ops that reduce or accumulate along axes."""

import math
from typing import Any

from execsvc.autodiff.axes import cut, unreduced
from execsvc.autodiff.call import Array, Call, Ops, Rule, Type
from execsvc.autodiff.derivative import Derivative, Linear, not_differentiable
from execsvc.autodiff.rules.elementwise import nonzero_or_one
from execsvc.ops.shapes import Axes, resolve_axes


class Reduction(Derivative):
    """The rule multiplies `g` by the slope in each element of the input, and serves both modes."""

    def __init__(self, rule: Rule) -> None:
        super().__init__([rule], [rule])

    def _pull(self, xp: Ops, call: Call, g: Any, index: int) -> Array:
        product = super()._pull(xp, call, xp.conj(call.ask(unreduced, xp, g)), index)
        return None if product is None else xp.conj(product)

    def _push(self, xp: Ops, call: Call, tangent: Array, index: int) -> Any:
        product = super()._push(xp, call, tangent, index)
        return None if product is None else call.ask(_summed, xp, product)


def _summed(xp: Ops, g: Array, axis: Axes, keepdims: bool) -> Array:
    return xp.sum(g, axis=axis, keepdims=keepdims)


def _share(xp: Ops, like: Type, axis: Axes, correction: float = 0) -> Array:
    """One over the number of elements in each result. That number may overflow a float16."""
    if not like.exact:
        ones = xp.ones_like(xp.zeros_as(like), dtype="float64")
        return 1 / xp.maximum(xp.sum(ones, axis=axis, keepdims=True) - correction, 0)
    count = math.prod(like.shape[each] for each in resolve_axes(axis, like.ndim))
    return 1 / (count - correction) if count > correction else math.inf


def _mean(xp: Ops, g: Array, x_type: Type, axis: Axes, keepdims: bool) -> Array:
    return unreduced(xp, g, axis, keepdims) * _share(xp, x_type, axis)


def _among_ties(xp: Ops, g: Array, chosen: Array, like: Type, axis: Axes) -> Array:
    weights = xp.fit(chosen, like)
    return g / xp.sum(weights, axis=axis, keepdims=True) * weights


def _extreme(
    xp: Ops, g: Array, x: Array, out: Array, x_type: Type, axis: Axes, keepdims: bool
) -> Array:
    return _among_ties(xp, g, x == unreduced(xp, out, axis, keepdims), x_type, axis)


def _prod(xp: Ops, g: Array, x: Array, x_type: Type, axis: Axes) -> Array:
    """It never divides, so zeros are no special case at any order."""
    if axis is None:
        return g * xp.reshape_as(_product_of_others(xp, xp.reshape(x, -1), 0), x_type)
    previous = None
    for each in (axis,) if isinstance(axis, int) else axis:
        if previous is not None:
            x = xp.prod(x, axis=previous, keepdims=True)
        g, previous = g * _product_of_others(xp, x, each), each
    return g


def _product_of_others(xp: Ops, x: Array, axis: int) -> Array:
    after = xp.flip(_products_before(xp, xp.flip(x, axis=axis), axis), axis=axis)
    return _products_before(xp, x, axis) * after


def _var(xp: Ops, g: Array, x: Array, x_type: Type, axis: Axes, correction: float) -> Array:
    centred = x - xp.mean(x, axis=axis, keepdims=True)
    return g * (2 * _share(xp, x_type, axis, correction)) * xp.conj(centred)


def _std(
    xp: Ops,
    g: Array,
    x: Array,
    out: Array,
    x_type: Type,
    axis: Axes,
    correction: float,
    keepdims: bool,
) -> Array:
    spread = nonzero_or_one(xp, unreduced(xp, out, axis, keepdims))
    return _var(xp, g / (2 * spread), x, x_type, axis, correction)


def _vector_norm(
    xp: Ops, g: Array, x: Array, out: Array, x_type: Type, axis: Axes, keepdims: bool, ord: float
) -> Array:
    if ord == 0:
        return None
    norm = unreduced(xp, out, axis, keepdims)
    if ord == 2:
        return g * (xp.conj(x) / nonzero_or_one(xp, norm))
    g = g * xp.conj(xp.sign(x))
    if ord == 1:
        return g
    if math.isinf(ord):
        return _among_ties(xp, g, abs(x) == norm, x_type, axis)
    slope = (nonzero_or_one(xp, abs(x)) / nonzero_or_one(xp, norm)) ** (ord - 1)
    return g * xp.where(norm == 0, 0, slope)


def _products_before(xp: Ops, x: Array, axis: int) -> Array:
    return cut(xp.cumulative_prod(x, axis=axis, include_initial=True), axis, None, -1)


def _cumulative_sum(xp: Ops, g: Array, axis: int | None, include_initial: bool) -> Array:
    axis = axis or 0
    g = cut(g, axis, 1, None) if include_initial else g
    return xp.flip(xp.cumulative_sum(xp.flip(g, axis=axis), axis=axis), axis=axis)


def _recurrence(xp: Ops, factors: Array, terms: Array, axis: int) -> Array:
    """Return h, where h[i] = terms[i] + factors[i] * h[i - 1].

    It doubles its reach at each step. The shorter way divides by the factors, which may be zero.
    """
    reach, length = 1, factors.shape[axis]
    while reach < length:
        later = cut(factors, axis, reach, None)
        joined = cut(terms, axis, reach, None) + later * cut(terms, axis, None, -reach)
        terms = xp.concat([cut(terms, axis, None, reach), joined], axis=axis)
        if 2 * reach < length:
            joined = later * cut(factors, axis, None, -reach)
            factors = xp.concat([cut(factors, axis, None, reach), joined], axis=axis)
        reach *= 2
    return terms


def _pull_products(xp: Ops, g: Array, x: Array, axis: int | None, include_initial: bool) -> Array:
    x, axis = xp.conj(x if x.ndim else x[None]), axis or 0
    g = cut(g, axis, 1, None) if include_initial else g
    factors = xp.roll(xp.flip(x, axis=axis), 1, axis=axis)
    downstream = xp.flip(_recurrence(xp, factors, xp.flip(g, axis=axis), axis), axis=axis)
    return downstream * _products_before(xp, x, axis)


def _push_products(xp: Ops, t: Array, x: Array, axis: int | None, include_initial: bool) -> Array:
    x, axis = x if x.ndim else x[None], axis or 0
    tangent = _recurrence(xp, x, t * _products_before(xp, x, axis), axis)
    if not include_initial:
        return tangent
    initial = xp.zeros_like(xp.sum(tangent, axis=axis, keepdims=True))
    return xp.concat([initial, tangent], axis=axis)


RULES: dict[str, Derivative] = {
    "sum": Linear(unreduced),
    "mean": Linear(_mean),
    "prod": Reduction(_prod),
    "max": Reduction(_extreme),
    "min": Reduction(_extreme),
    "var": Reduction(_var),
    "std": Reduction(_std),
    "vector_norm": Reduction(_vector_norm),
    "cumulative_sum": Linear(_cumulative_sum),
    "cumulative_prod": Derivative([_pull_products], [_push_products]),
    **not_differentiable("any all count_nonzero argmax argmin"),
}
