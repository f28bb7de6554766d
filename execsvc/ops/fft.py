"""Discrete Fourier transforms, and the frequencies that go with them."""

from functools import partial

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.attributes import (
    AXES,
    COUNT,
    DEVICE,
    INTEGER,
    INTEGERS,
    OPTIONAL_DTYPE,
    REAL,
    Attribute,
    one_of,
    optional,
)
from execsvc.ops.cost import MODERATE, extent
from execsvc.ops.op import Op, Prediction
from execsvc.ops.precision import complex_dtype, real_dtype
from execsvc.ops.promotion import DType, require_number
from execsvc.ops.shapes import Axes, Shape, resolve_axes, resolve_axis

# A prime length takes several times as long as a power of two, and the cost allows for that.
_NANOSECONDS_PER_BUTTERFLY = 2
_SETUP_WORK_PER_AXIS = 500
_MAX_LENGTH_IF_EMPTY = 2**20

FROM_REAL = ("rfft", "rfftn", "ihfft")
TO_REAL = ("irfft", "irfftn", "hfft")


def signal_lengths(name: str, shape: Shape, s: Shape | None, axes: Axes) -> dict[int, int]:
    """Map each transformed axis to the length of its signal, in the order given."""
    if axes is None and s is not None:
        axes = tuple(range(-len(s), 0))
    axes = resolve_axes(axes, len(shape))
    if not axes:
        raise ValueError("it needs at least one axis to transform")
    if s is None:
        s = tuple(shape[axis] for axis in axes)
        if name in TO_REAL:
            s = (*s[:-1], 2 * (s[-1] - 1))
    elif len(s) != len(axes):
        raise ValueError(f"s has {len(s)} lengths, and axes has {len(axes)}")
    lengths = {axis: shape[axis] if n == -1 else n for axis, n in zip(axes, s, strict=True)}
    for axis, length in lengths.items():
        # NumPy would build the tables of a transform that has no result to be charged for.
        if 0 in shape and length > _MAX_LENGTH_IF_EMPTY:
            raise ValueError(
                f"signals in an empty array have at most {_MAX_LENGTH_IF_EMPTY} points"
            )
        if shape[axis] == 0:
            raise ValueError(f"axis {axis} is empty")
        if length < 1:
            raise ValueError(f"axis {axis} needs a signal of at least 1 point, not {length}")
    return lengths


def _transform(name: str, x: ArrayType, *, s: Shape | None, axes: Axes, norm: str) -> Prediction:
    dtype = real_dtype(x.dtype) if name in TO_REAL else complex_dtype(x.dtype)
    if name in FROM_REAL and x.dtype.kind == "c":
        raise TypeError(f"it needs real numbers, not {x.dtype}")
    lengths = signal_lengths(name, x.shape, s, axes)
    shape = [lengths.get(axis, length) for axis, length in enumerate(x.shape)]
    stages = sum(length.bit_length() for length in lengths.values())
    work = extent(shape) * stages + len(lengths) * _SETUP_WORK_PER_AXIS
    if name in FROM_REAL:
        last = list(lengths)[-1]
        shape[last] = shape[last] // 2 + 1
    return Prediction((ArrayType(dtype, tuple(shape)),), work=work)


def _transform_axis(name: str, x: ArrayType, *, n: int | None, axis: int, norm: str) -> Prediction:
    resolve_axis(axis, len(x.shape))
    return _transform(name, x, s=None if n is None else (n,), axes=axis, norm=norm)


def _frequencies(real: bool, *, n: int, d: float, dtype: DType | None, device: None) -> Prediction:
    if n == 0 or d == 0:
        raise ValueError("neither n nor d may be 0")
    dtype = np.dtype(dtype)
    if dtype.kind != "f":
        raise TypeError(f"dtype must be a real floating-point type, not {dtype}")
    return Prediction((ArrayType(dtype, (n // 2 + 1 if real else n,)),))


def _shift(x: ArrayType, *, axes: Axes) -> Prediction:
    require_number(x.dtype)
    rolled = resolve_axes(axes, len(x.shape))
    work = (extent(x.shape) + _SETUP_WORK_PER_AXIS) * max(len(rolled), 1)
    return Prediction((x,), work=work, rearranges=True)


_NORM = Attribute("norm", one_of("backward", "ortho", "forward"), "backward")
_ONE_AXIS = (Attribute("n", optional(COUNT), None), Attribute("axis", INTEGER, -1), _NORM)
_AXES = Attribute("axes", optional(AXES), None)
_MANY_AXES = (Attribute("s", optional(INTEGERS), None), _AXES, _NORM)
_SAMPLING = (
    Attribute("n", COUNT, positional=True),
    Attribute("d", REAL, 1.0),
    OPTIONAL_DTYPE,
    DEVICE,
)

_TRANSFORMS = {
    "fft": "The discrete Fourier transform",
    "ifft": "The inverse Fourier transform",
    "rfft": "The non-negative frequencies of a real signal",
    "irfft": "The real signal with these non-negative frequencies",
}
_HERMITIAN_TRANSFORMS = {
    "hfft": "The real spectrum of a Hermitian signal, given by its first half",
    "ihfft": "The first half of the Hermitian signal with this real spectrum",
}
_transform_op = partial(Op, cost=_NANOSECONDS_PER_BUTTERFLY)


def _frequencies_op(transform: str) -> Op:
    rule = partial(_frequencies, transform in FROM_REAL)
    doc = f"The frequencies that `{transform}` gives for n samples, d apart."
    return Op(f"{transform}freq", [], rule, *_SAMPLING, cost=MODERATE, doc=doc)


OPS = [
    *(
        _transform_op(name, ["x"], partial(_transform_axis, name), *_ONE_AXIS, doc=f"{doc}.")
        for name, doc in (_TRANSFORMS | _HERMITIAN_TRANSFORMS).items()
    ),
    *(
        _transform_op(
            f"{name}n",
            ["x"],
            partial(_transform, f"{name}n"),
            *_MANY_AXES,
            doc=f"{doc}, over several axes.",
        )
        for name, doc in _TRANSFORMS.items()
    ),
    _frequencies_op("fft"),
    _frequencies_op("rfft"),
    Op("fftshift", ["x"], _shift, _AXES, cost=MODERATE, doc="Frequency 0 moved to the middle."),
    Op("ifftshift", ["x"], _shift, _AXES, cost=MODERATE, doc="The inverse of `fftshift`."),
]
