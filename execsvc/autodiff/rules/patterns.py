"""Derivatives of grids, triangles, repeats and differences. All of them are linear."""

from collections.abc import Sequence

from execsvc.autodiff.axes import cut, ungather
from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Linear


def _meshgrid(xp: Ops, g: Sequence[Array], index: int, indexing: str) -> Array:
    if g[index] is None:
        return None
    own = 1 - index if indexing == "xy" and index < 2 <= len(g) else index
    return xp.sum(g[index], axis=tuple(axis for axis in range(len(g)) if axis != own))


def _tile(xp: Ops, g: Array, x_type: Type, repetitions: tuple[int, ...]) -> Array:
    return ungather(xp, g, x_type, lambda x: xp.tile(x, repetitions))


def _repeat(
    xp: Ops,
    g: Array,
    x_type: Type,
    rest: Sequence[Array],
    axis: int | None,
    count: int | None,
    total: int | None,
) -> Array:
    repeats = rest[0] if rest else count
    return ungather(xp, g, x_type, lambda x: xp.repeat(x, repeats, axis=axis, total=total))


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
    "roll": Linear(lambda xp, g, shift, axis: xp.roll(g, [-each for each in shift], axis=axis)),
    "tril": Linear(lambda xp, g, k: xp.tril(g, k=k)),
    "triu": Linear(lambda xp, g, k: xp.triu(g, k=k)),
    "meshgrid": Linear(_meshgrid),
    "tile": Linear(_tile),
    "repeat": Linear(_repeat),
    "diff": Linear(_diff, _diff, _diff),
}
