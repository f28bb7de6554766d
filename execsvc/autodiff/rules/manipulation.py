"""Derivatives of the ops that reshape, join and split. All of them are linear."""

import itertools
from collections.abc import Sequence
from typing import Any

from execsvc.autodiff.axes import cut, key_along
from execsvc.autodiff.call import Array, Call, Ops, Type
from execsvc.autodiff.derivative import Derivative, Linear


def _reshaped(xp: Ops, g: Array, x_type: Type) -> Array:
    return xp.reshape_as(g, x_type)


def _permute_dims(xp: Ops, g: Array, axes: tuple[int, ...]) -> Array:
    return xp.permute_dims(g, sorted(range(len(axes)), key=lambda at: axes[at] % len(axes)))


class _Concat(Linear):
    """All inputs at once, since each one's offset depends on those before it."""

    def reverse(self, xp: Ops, call: Call, g: Any, wanted: Sequence[bool]) -> Sequence[Array]:
        parts: Sequence[Array] = call.ask(_split, xp, g, wanted=wanted)
        return parts


def _split(
    xp: Ops, g: Array, types: Sequence[Type], wanted: Sequence[bool], axis: int | None
) -> list[Array]:
    if all(like.exact for like in types):
        lengths = (like.size if axis is None else like.shape[axis] for like in types)
        spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        parts = [cut(g, axis or 0, *span) if wanted[at] else None for at, span in enumerate(spans)]
    else:
        labels = [
            xp.full_like(xp.zeros_as(like), at, dtype="int16") for at, like in enumerate(types)
        ]
        owners = xp.concat(labels, axis=axis)
        parts = [g[owners == at] if wants else None for at, wants in enumerate(wanted)]
    pairs = zip(parts, types, strict=True)
    return [None if part is None else xp.reshape_as(part, like) for part, like in pairs]


def _unstack(xp: Ops, g: Sequence[Array], out_type: Sequence[Type], axis: int) -> Array:
    zeros = xp.zeros_as(out_type[0]) if any(each is None for each in g) else None
    return xp.stack([zeros if each is None else each for each in g], axis=axis)


RULES: dict[str, Derivative] = {
    **dict.fromkeys(["reshape", "expand_dims", "squeeze"], Linear(_reshaped)),
    "broadcast_to": Linear(lambda xp, g: g),
    "broadcast_arrays": Linear(lambda xp, g, index: g[index]),
    "permute_dims": Linear(_permute_dims),
    "matrix_transpose": Linear(lambda xp, g: xp.matrix_transpose(g)),
    "moveaxis": Linear(lambda xp, g, source, destination: xp.moveaxis(g, destination, source)),
    "flip": Linear(lambda xp, g, axis: xp.flip(g, axis=axis)),
    "concat": _Concat(_split),
    "stack": Linear(lambda xp, g, index, axis: g[key_along(axis, index)]),
    "unstack": Linear(_unstack),
}
