"""Derivatives of outer and cross products, and of diagonals."""

from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Linear, Multilinear


def _on_diagonal(xp: Ops, values: Array, x_type: Type, offset: int) -> Array:
    rows, columns = x_type.shape[-2:]
    offset = max(-rows, min(offset, columns))
    return xp.where(xp.eye(rows, columns, k=offset, dtype=bool), values, 0)


def _diagonal(xp: Ops, g: Array, x_type: Type, out_type: Type, offset: int) -> Array:
    spare = x_type.shape[-1] - out_type.shape[-1]
    before = min(max(offset, 0), spare)
    return _on_diagonal(xp, xp.pad(g, (before, spare - before))[..., None, :], x_type, offset)


RULES: dict[str, Derivative] = {
    "outer": Multilinear(lambda xp, g, x2: g @ xp.conj(x2), lambda xp, g, x1: xp.conj(x1) @ g),
    "cross": Multilinear(
        lambda xp, g, x2, axis: xp.cross(xp.conj(x2), g, axis=axis),
        lambda xp, g, x1, axis: xp.cross(g, xp.conj(x1), axis=axis),
    ),
    "diagonal": Linear(_diagonal),
    "trace": Linear(
        lambda xp, g, x_type, offset: _on_diagonal(xp, g[..., None, None], x_type, offset)
    ),
}
