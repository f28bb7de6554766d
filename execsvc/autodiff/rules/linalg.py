"""Derivatives of products of vectors, matrices and tensors, and of diagonals."""

from collections.abc import Sequence

from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Linear, Multilinear
from execsvc.ops.linalg import Contraction, contracted_axes


def _matmul_left(xp: Ops, g: Array, x2: Array, x1_type: Type) -> Array:
    if x2.ndim == 1:
        return g[..., None] * xp.conj(x2)
    return (g[..., None, :] if x1_type.ndim == 1 else g) @ xp.adjoint(x2)


def _matmul_right(xp: Ops, g: Array, x1: Array, x2_type: Type) -> Array:
    if x2_type.ndim == 1:
        return g * xp.conj(x1) if x1.ndim == 1 else g[..., None, :] @ xp.conj(x1)
    if x1.ndim == 1:
        return xp.conj(x1)[:, None] * g[..., None, :]
    if x2_type.ndim == 2 < x1.ndim:
        # One product, in place of a matrix for each of the stack that would then be summed.
        leading = tuple(range(x1.ndim - 1))
        return xp.tensordot(xp.conj(x1), g, axes=(leading, leading))
    return xp.adjoint(x1) @ g


def _tensordot(
    xp: Ops, g: Array, other: Array, types: Sequence[Type], axes: Contraction, index: int
) -> Array:
    summed = contracted_axes(axes, types[0].ndim, types[1].ndim)
    free = [[at for at in range(types[side].ndim) if at not in summed[side]] for side in (0, 1)]
    start = 0 if index else len(free[0])
    of_other = free[1 - index]
    product = xp.tensordot(
        g, xp.conj(other), axes=(list(range(start, start + len(of_other))), of_other)
    )
    # The summed axes come out in the order that the other input has them.
    order = free[index] + [
        own for _, own in sorted(zip(summed[1 - index], summed[index], strict=True))
    ]
    return xp.permute_dims(product, sorted(range(len(order)), key=order.__getitem__))


def _on_diagonal(xp: Ops, values: Array, x_type: Type, offset: int) -> Array:
    rows, columns = x_type.shape[-2:]
    offset = max(-rows, min(offset, columns))
    return xp.where(xp.eye(rows, columns, k=offset, dtype=bool), values, 0)


def _diagonal(xp: Ops, g: Array, x_type: Type, out_type: Type, offset: int) -> Array:
    spare = x_type.shape[-1] - out_type.shape[-1]
    before = min(max(offset, 0), spare)
    return _on_diagonal(xp, xp.pad(g, (before, spare - before))[..., None, :], x_type, offset)


RULES: dict[str, Derivative] = {
    "matmul": Multilinear(_matmul_left, _matmul_right),
    "tensordot": Multilinear(
        lambda xp, g, x2, types, axes: _tensordot(xp, g, x2, types, axes, 0),
        lambda xp, g, x1, types, axes: _tensordot(xp, g, x1, types, axes, 1),
    ),
    "vecdot": Multilinear(
        lambda xp, g, x2, axis: xp.expand_dims(xp.conj(g), axis) * x2,
        lambda xp, g, x1, axis: xp.expand_dims(g, axis) * x1,
    ),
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
