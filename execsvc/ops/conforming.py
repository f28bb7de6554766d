"""Ops that give an array the shape of another, for gradients whose shapes depend on the data."""

from execsvc.items.arraytype import ArrayType
from execsvc.ops.cost import MODERATE
from execsvc.ops.op import Op, Prediction
from execsvc.ops.promotion import require_number
from execsvc.ops.shapes import Shape, broadcast


def summed_axes(shape: Shape, like: Shape) -> tuple[int, ...]:
    """Return the axes of `shape` along which an array of shape `like` would be repeated."""
    extra = len(shape) - len(like)
    return tuple(
        axis
        for axis, length in enumerate(shape)
        if axis < extra or (like[axis - extra] == 1 and length != 1)
    )


def _conform_like(x: ArrayType, like: ArrayType) -> Prediction:
    require_number(x.dtype)
    require_number(like.dtype)
    broadcast([x.shape, like.shape])
    return Prediction((like,))


def _reshape_like(x: ArrayType, like: ArrayType) -> Prediction:
    if x.size != like.size:
        raise ValueError(f"{x.size} elements do not make shape {like.shape}")
    return Prediction((ArrayType(x.dtype, like.shape),), rearranges=True)


OPS = [
    Op(
        "conform_like",
        ["x", "like"],
        _conform_like,
        cost=MODERATE,
        doc="Sum or broadcast x to the shape of like, and cast it to that dtype.",
    ),
    Op("reshape_like", ["x", "like"], _reshape_like, doc="Reshape x to the shape of like."),
]
