"""The rule of an op that is the transpose of a linear one, and so gives its gradient."""

from execsvc.items.arraytype import ArrayType
from execsvc.ops.cost import extent
from execsvc.ops.op import Prediction
from execsvc.ops.shapes import Shape


def adjoint_of(forward: Prediction, y: ArrayType, shape: Shape) -> Prediction:
    """Predict the op that takes `y`, shaped as a linear op's result, back to `shape`."""
    dtype, expected = forward.outputs[0]
    if y.shape != expected:
        raise ValueError(f"y needs the shape {expected}, not {y.shape}")
    return Prediction((ArrayType(dtype, shape),), work=max(forward.work or 0, extent(shape)))
