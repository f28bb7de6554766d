"""Derivatives of running sums and products, and of differences."""

from collections.abc import Sequence

from execsvc.autodiff.axes import cut
from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Linear


def products_before(xp: Ops, x: Array, axis: int) -> Array:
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
    return downstream * products_before(xp, x, axis)


def _push_products(xp: Ops, t: Array, x: Array, axis: int | None, include_initial: bool) -> Array:
    x, axis = x if x.ndim else x[None], axis or 0
    tangent = _recurrence(xp, x, t * products_before(xp, x, axis), axis)
    if not include_initial:
        return tangent
    initial = xp.zeros_like(xp.sum(tangent, axis=axis, keepdims=True))
    return xp.concat([initial, tangent], axis=axis)


def _diff(
    xp: Ops,
    g: Array,
    types: Sequence[Type],
    out_type: Type,
    index: int,
    axis: int,
    n: int,
    has_prepend: bool,
    has_append: bool,
) -> Array:
    if n == 0:
        return None if index else g
    if out_type.exact and out_type.size == 0:
        return None
    zero = xp.zeros((), dtype=out_type.dtype)
    for _ in range(n):
        g = -xp.diff(g, axis=axis, prepend=zero, append=zero)
    before = _length(types[1], axis) if has_prepend else 0
    after = _length(types[-1], axis) if has_append else 0
    if index == 0:
        return cut(g, axis, before, -after or None)
    if index == 1 and has_prepend:
        return cut(g, axis, None, before)
    return cut(g, axis, -after, None) if after else None


def _length(end: Type, axis: int) -> int:
    return end.shape[axis] if end.ndim else 1


RULES: dict[str, Derivative] = {
    "cumulative_sum": Linear(_cumulative_sum),
    "cumulative_prod": Derivative([_pull_products], [_push_products]),
    "diff": Linear(_diff, _diff, _diff),
}
