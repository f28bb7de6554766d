"""Derivatives of inverses, determinants, powers and norms of matrices.

As in torch, those of `cholesky` and `eigvalsh` are for changes that keep the matrix Hermitian.
"""

import math
from collections.abc import Sequence

from execsvc.autodiff.call import Array, Ops, Rule, Type
from execsvc.autodiff.derivative import Derivative, Joint, Unimplemented, not_differentiable
from execsvc.autodiff.rules.elementwise import nonzero_or_one

_MATRIX_AXES = (-2, -1)


def _both(reverse: Rule, forward: Rule) -> Derivative:
    return Derivative([reverse], [forward])


def _per_matrix(numbers: Array) -> Array:
    return numbers[..., None, None]


def _between(outer: Array, inner: Array) -> Array:
    return outer @ inner @ outer


def _solve_reverse(
    xp: Ops, g: Array, x1: Array, out: Array, x2_type: Type, wanted: Sequence[bool]
) -> list[Array]:
    is_vector = x2_type.ndim == 1
    if is_vector:
        g, out = g[..., None], out[..., None]
    right = xp.solve(xp.adjoint(x1), g)
    left = -right @ xp.adjoint(out) if wanted[0] else None
    return [left, (right[..., 0] if is_vector else right) if wanted[1] else None]


def _solve_forward(xp: Ops, g: list[Array], x1: Array, out: Array, x2_type: Type) -> Array:
    left, right = g
    if left is None:
        return xp.solve(x1, right)
    is_vector = x2_type.ndim == 1
    change = -left @ (out[..., None] if is_vector else out)
    if right is not None:
        change = change + (right[..., None] if is_vector else right)
    result = xp.solve(x1, change)
    return result[..., 0] if is_vector else result


def _log_det_reverse(xp: Ops, g: Array, x: Array) -> Array:
    return _per_matrix(g) * xp.adjoint(xp.inv(x))


def _log_det_forward(xp: Ops, g: Array, x: Array) -> Array:
    return xp.trace(xp.solve(x, g))


def _slogdet_reverse(xp: Ops, g: Sequence[Array], x: Array, out: Array, x_type: Type) -> Array:
    of_sign, total = g
    if of_sign is not None and x_type.may_be_complex:
        turn = 1j * xp.imag(xp.conj(out[0]) * of_sign)
        total = turn if total is None else total + turn
    return None if total is None else _log_det_reverse(xp, total, x)


def _slogdet_forward(xp: Ops, g: Array, x: Array, out: Array, x_type: Type) -> tuple[Array, Array]:
    change = _log_det_forward(xp, g, x)
    if not x_type.may_be_complex:
        return None, change
    return 1j * xp.imag(change) * out[0], xp.real(change)


def _power(xp: Ops, g: Array, x: Array, n: int) -> Array:
    """Square and multiply, and carry the change along."""
    if n == 0:
        return xp.zeros_like(g)
    if n < 0:
        x = xp.inv(x)
        g = -_between(x, g)
    power, change = x, g
    for bit in f"{abs(n):b}"[1:]:
        power, change = power @ power, change @ power + power @ change
        if bit == "1":
            power, change = power @ x, change @ x + power @ g
    return change


def _pinv(xp: Ops, g: Array, x: Array, out: Array) -> Array:
    """This holds while the rank stays the same."""
    g_adjoint, out_adjoint = xp.adjoint(g), xp.adjoint(out)
    left, right = out @ out_adjoint @ g_adjoint, g_adjoint @ out_adjoint @ out
    return left - left @ x @ out + right - out @ (x @ right) - _between(out, g)


def _hermitian_part(xp: Ops, x: Array) -> Array:
    return (x + xp.adjoint(x)) / 2


def _lower_half(xp: Ops, x: Array) -> Array:
    """The lower triangle, with its diagonal halved."""
    return (xp.tril(x) + xp.tril(x, k=-1)) / 2


def _solve_both_sides(xp: Ops, factor: Array, x: Array) -> Array:
    return xp.solve(factor, xp.adjoint(xp.solve(factor, _hermitian_part(xp, x))))


def _cholesky_reverse(xp: Ops, g: Array, out: Array, upper: bool) -> Array:
    g, factor = (xp.adjoint(g), out) if upper else (g, xp.adjoint(out))
    return _solve_both_sides(xp, factor, _lower_half(xp, factor @ g))


def _cholesky_forward(xp: Ops, g: Array, out: Array, upper: bool) -> Array:
    lower = xp.adjoint(out) if upper else out
    change = lower @ _lower_half(xp, _solve_both_sides(xp, lower, g))
    return xp.adjoint(change) if upper else change


def _eigvalsh_reverse(xp: Ops, g: Array, x: Array) -> Array:
    vectors = xp.eigh(x)[1]
    return (vectors * g[..., None, :]) @ xp.adjoint(vectors)


def _eigvalsh_forward(xp: Ops, g: Array, x: Array) -> Array:
    vectors = xp.eigh(x)[1]
    return xp.vecdot(vectors, g @ vectors, axis=-2)


def _svdvals_reverse(xp: Ops, g: Array, x: Array) -> Array:
    u, _, vh = xp.svd(x, full_matrices=False)
    return (u * g[..., None, :]) @ vh


def _svdvals_forward(xp: Ops, g: Array, x: Array) -> Array:
    u, _, vh = xp.svd(x, full_matrices=False)
    return xp.vecdot(u, g @ xp.adjoint(vh), axis=-2)


def _shares(xp: Ops, candidates: Array, ord: float) -> Array:
    """Divide 1 among the largest or the smallest candidates of each matrix."""
    best = (xp.max if ord > 0 else xp.min)(candidates, axis=-1, keepdims=True)
    is_best = xp.astype(candidates == best, candidates.dtype)
    return is_best / xp.sum(is_best, axis=-1, keepdims=True)


def _norm_slope(xp: Ops, x: Array, out: Array, ord: float | str, keepdims: bool) -> Array:
    if ord == "fro" or x.size == 0:
        return x / nonzero_or_one(xp, out if keepdims else _per_matrix(out))
    if isinstance(ord, str) or abs(ord) == 2:
        u, values, vh = xp.svd(x, full_matrices=False)
        return u @ vh if isinstance(ord, str) else (u * _shares(xp, values, ord)[..., None, :]) @ vh
    axis = -1 if math.isinf(ord) else -2
    return xp.sign(x) * xp.expand_dims(_shares(xp, xp.sum(abs(x), axis=axis), ord), axis=axis)


def _norm_reverse(xp: Ops, g: Array, x: Array, out: Array, ord: float, keepdims: bool) -> Array:
    return (g if keepdims else _per_matrix(g)) * _norm_slope(xp, x, out, ord, keepdims)


def _norm_forward(xp: Ops, g: Array, x: Array, out: Array, ord: float, keepdims: bool) -> Array:
    slope = _norm_slope(xp, x, out, ord, keepdims)
    return xp.sum(xp.conj(slope) * g, axis=_MATRIX_AXES, keepdims=keepdims)


RULES: dict[str, Derivative] = {
    "inv": _both(
        lambda xp, g, out: -_between(xp.adjoint(out), g), lambda xp, g, out: -_between(out, g)
    ),
    "solve": Joint(_solve_reverse, _solve_forward),
    "det": _both(
        lambda xp, g, x, out: _log_det_reverse(xp, g * xp.conj(out), x),
        lambda xp, g, x, out: out * _log_det_forward(xp, g, x),
    ),
    "slogdet": _both(_slogdet_reverse, _slogdet_forward),
    "matrix_power": _both(lambda xp, g, x, n: _power(xp, g, xp.adjoint(x), n), _power),
    "pinv": _both(lambda xp, g, x, out: xp.adjoint(_pinv(xp, xp.adjoint(g), x, out)), _pinv),
    "cholesky": _both(_cholesky_reverse, _cholesky_forward),
    "eigvalsh": _both(_eigvalsh_reverse, _eigvalsh_forward),
    "svdvals": _both(_svdvals_reverse, _svdvals_forward),
    "matrix_norm": _both(_norm_reverse, _norm_forward),
    **{name: Unimplemented(name) for name in ("eig", "eigh", "eigvals", "qr", "svd")},
    **not_differentiable("matrix_rank"),
}
