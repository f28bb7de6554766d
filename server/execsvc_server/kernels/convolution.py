"""Convolution as products of matrices.

Each window of the input is copied into a column, so that BLAS does the arithmetic. The columns are
many times the size of the input, and so only a piece of them exists at a time.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from execsvc.ops.convolution import convolution_windows
from execsvc.ops.precision import accumulator_dtype, float_dtype
from execsvc.ops.shapes import Shape
from execsvc.ops.windows import counts
from execsvc_server.kernels.kernel import Array, Kernel, Namespace
from execsvc_server.kernels.pacing import blocks, paced

_ELEMENTS_PER_PIECE = 2**20

Key = tuple[Any, ...]
Piece = tuple[slice, ...]
"""A range of images, and one of output positions on each axis."""


class _Columns:
    """The layout of one convolution. Its methods take arrays with the channels first."""

    def __init__(
        self, x: Shape, weight: Shape, dtype: Any, *, groups: int, **geometry: Any
    ) -> None:
        self._windows = convolution_windows(x, weight, **geometry)
        self._weight = weight
        self._groups = groups
        self.dtype = accumulator_dtype(dtype)
        batch = x[: 1 - len(weight)]
        self._positions = (math.prod(batch), *counts(self._windows))
        self.output_shape = (*batch, weight[0], *counts(self._windows))

    def channels_first(self, array: Array) -> Array:
        return array.reshape(self._positions[0], *array.shape[1 - len(self._weight) :]).swapaxes(
            0, 1
        )

    def pieces(self) -> Iterator[Piece]:
        if not self._positions[0]:
            return
        per_position = max(self._groups * math.prod(self._weight[1:]), self._weight[0])
        for key in paced(blocks(self._positions, _ELEMENTS_PER_PIECE // per_position or 1)):
            parts = zip(key + (slice(None),) * 2, self._positions, strict=False)
            yield tuple(slice(*part.indices(length)) for part, length in parts)

    def grouped(self, array: Array) -> Array:
        """View the weight, or a piece of the output, as one matrix for each group."""
        matrices = array.astype(self.dtype, order="C", copy=False)
        return matrices.reshape(self._groups, len(array) // self._groups, -1)

    def gather(self, x: Array, piece: Piece) -> Array:
        columns = np.zeros(self._shape(piece), self.dtype)
        for in_columns, in_x in self._taps(piece):
            columns[in_columns] = x[in_x]
        return columns.reshape(self._groups, math.prod(self._weight[1:]), -1)

    def scatter(self, columns: Array, x: Array, piece: Piece) -> None:
        columns = columns.reshape(self._shape(piece))
        for in_columns, in_x in self._taps(piece):
            x[in_x] += columns[in_columns]

    def _shape(self, piece: Piece) -> Shape:
        lengths = (part.stop - part.start for part in piece)
        return (self._groups * self._weight[1], *self._weight[2:], *lengths)

    def _taps(self, piece: Piece) -> Iterator[tuple[Key, Key]]:
        images, *ranges = piece
        axes = zip(self._windows, ranges, strict=True)
        every = slice(None)
        for taps in paced(itertools.product(*(w.taps(part.start, part.stop) for w, part in axes))):
            numbers, outputs, inputs = zip(*taps, strict=True)
            yield (every, *numbers, every, *outputs), (every, images, *inputs)


def _conv(
    xp: Namespace, x: Array, weight: Array, *bias: Array, has_bias: bool, **attributes: Any
) -> Array:
    dtype = float_dtype(*(each.dtype for each in (x, weight, *bias)))
    layout = _Columns(x.shape, weight.shape, dtype, **attributes)
    result = np.empty(layout.output_shape, dtype)
    x, y, weight = layout.channels_first(x), layout.channels_first(result), layout.grouped(weight)
    for piece in layout.pieces():
        product = weight @ layout.gather(x, piece)
        if has_bias:
            product += layout.grouped(bias[0])
        target = y[:, *piece]
        target[...] = product.reshape(target.shape)
    return result


def _input_adjoint(xp: Namespace, y: Array, weight: Array, *, shape: Shape, **rest: Any) -> Array:
    dtype = float_dtype(y.dtype, weight.dtype)
    layout = _Columns(shape, weight.shape, dtype, **rest)
    result = np.zeros(shape, layout.dtype)
    x, y, weight = layout.channels_first(result), layout.channels_first(y), layout.grouped(weight)
    for piece in layout.pieces():
        layout.scatter(weight.mT @ layout.grouped(y[:, *piece]), x, piece)
    return result.astype(dtype, copy=False)


def _weight_adjoint(xp: Namespace, y: Array, x: Array, *, shape: Shape, **rest: Any) -> Array:
    dtype = float_dtype(y.dtype, x.dtype)
    layout = _Columns(x.shape, shape, dtype, **rest)
    result = np.zeros(shape, layout.dtype)
    x, y, weight = layout.channels_first(x), layout.channels_first(y), layout.grouped(result)
    for piece in layout.pieces():
        weight += layout.grouped(y[:, *piece]) @ layout.gather(x, piece).mT
    return result.astype(dtype, copy=False)


KERNELS: dict[str, Kernel] = {
    "conv1d": _conv,
    "conv2d": _conv,
    "conv_input_adjoint": _input_adjoint,
    "conv_weight_adjoint": _weight_adjoint,
}
