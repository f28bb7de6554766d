"""Products of vectors, matrices and tensors, and the diagonals of matrices."""

from typing import Any, TypeAlias

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.attributes import COUNT, INTEGER, INTEGERS, OPTIONAL_DTYPE, Attribute, Kind
from execsvc.ops.cost import MODERATE, extent
from execsvc.ops.op import Op, Prediction
from execsvc.ops.promotion import DType, require_cast, require_number
from execsvc.ops.shapes import Shape, broadcast, resolve_axes, resolve_axis, without_axes

Contraction: TypeAlias = int | tuple[Shape, Shape]

# In units of one simple operation on one element.
_BLAS_PRODUCTS_PER_UNIT = 16
_WORK_PER_MATRIX = 20
# About ten milliseconds each. BLAS gets more, so that the slices cost it nothing to speak of.
_WORK_PER_SLICE = 2**20
_BLAS_WORK_PER_SLICE = 2**22
# NumPy writes these ops in Python, and so they take some microseconds at any size.
_SETUP_WORK = 4_000


def product_dtype(first: DType, second: DType) -> DType:
    require_number(first)
    require_number(second)
    dtype: DType = np.matmul.resolve_dtypes((first, second, None))[-1]
    return dtype


def product_work(rows: int, inner: int, columns: int, dtype: DType) -> int:
    """Count the work of one product of matrices, in units of a simple operation."""
    products = rows * inner * columns
    if dtype.char in "fdFD":
        products //= _BLAS_PRODUCTS_PER_UNIT
    return max(products, rows * inner, inner * columns, rows * columns) + _WORK_PER_MATRIX


def split_matrices(x: ArrayType) -> tuple[Shape, int, int]:
    """Return the shape of the stack, and the rows and columns of each matrix."""
    if len(x.shape) < 2:
        raise ValueError(f"it needs a matrix or a stack of them, not the shape {x.shape}")
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def _matmul(x1: ArrayType, x2: ArrayType) -> Prediction:
    if not x1.shape or not x2.shape:
        raise ValueError("each input needs at least one dimension; to scale, use `multiply`")
    inner = x1.shape[-1]
    other_inner = x2.shape[-2] if len(x2.shape) > 1 else x2.shape[0]
    if inner != other_inner:
        raise ValueError(f"the inner dimensions differ: {inner} and {other_inner}")
    batch = broadcast([x1.shape[:-2], x2.shape[:-2]])
    rows = x1.shape[-2:-1]
    columns = x2.shape[-1:] if len(x2.shape) > 1 else ()

    dtype = product_dtype(x1.dtype, x2.dtype)
    work = extent(batch) * product_work(extent(rows), inner or 1, extent(columns), dtype)
    result = ArrayType(dtype, batch + rows + columns)
    slice_size = 0
    if 0 < result.size <= stalls.GIL_THRESHOLD:
        budget = _BLAS_WORK_PER_SLICE if dtype.char in "fdFD" else _WORK_PER_SLICE
        slice_size = stalls.if_larger(inner, inner * budget // work)
    return Prediction((result,), work=work, slice_size=slice_size)


def contracted_axes(axes: Contraction, ndim1: int, ndim2: int) -> tuple[Shape, Shape]:
    """Return the non-negative axes of each input of `tensordot` that are summed over."""
    if isinstance(axes, int):
        if axes > min(ndim1, ndim2):
            raise ValueError(f"axes is {axes}, but an input has {min(ndim1, ndim2)} dimensions")
        return tuple(range(ndim1 - axes, ndim1)), tuple(range(axes))
    return resolve_axes(axes[0], ndim1), resolve_axes(axes[1], ndim2)


def _tensordot(x1: ArrayType, x2: ArrayType, *, axes: Contraction) -> Prediction:
    axes1, axes2 = contracted_axes(axes, len(x1.shape), len(x2.shape))
    inner, other = tuple(x1.shape[each] for each in axes1), tuple(x2.shape[each] for each in axes2)
    if inner != other:
        raise ValueError(f"the contracted axes differ in length: {inner} and {other}")
    rows, columns = without_axes(x1.shape, axes1), without_axes(x2.shape, axes2)
    dtype = product_dtype(x1.dtype, x2.dtype)
    work = product_work(extent(rows), extent(inner), extent(columns), dtype) + _SETUP_WORK
    return Prediction((ArrayType(dtype, rows + columns),), work=work)


def vector_axis(axis: int, ndim1: int, ndim2: int) -> int:
    """Count the axis from the end, where it means the same for both inputs and the result."""
    ndim = min(ndim1, ndim2)
    if axis >= 0 and ndim1 != ndim2:
        raise ValueError("axis must be negative when the inputs differ in number of dimensions")
    return resolve_axis(axis, ndim) - ndim


def _pair_vectors(x1: ArrayType, x2: ArrayType, axis: int) -> tuple[Shape, int]:
    axis = vector_axis(axis, len(x1.shape), len(x2.shape))
    if x1.shape[axis] != x2.shape[axis]:
        raise ValueError(f"the vectors differ in length: {x1.shape[axis]} and {x2.shape[axis]}")
    shape = broadcast([x1.shape, x2.shape])
    return shape, len(shape) + axis


def _vecdot(x1: ArrayType, x2: ArrayType, *, axis: int) -> Prediction:
    shape, axis = _pair_vectors(x1, x2, axis)
    result = ArrayType(product_dtype(x1.dtype, x2.dtype), without_axes(shape, [axis]))
    work = extent(result.shape) * (shape[axis] + _WORK_PER_MATRIX) + _SETUP_WORK
    return Prediction((result,), work=work)


def elementwise_product_dtype(first: DType, second: DType) -> DType:
    require_number(first)
    require_number(second)
    dtype: DType = np.multiply.resolve_dtypes((first, second, None))[-1]
    return dtype


def _cross(x1: ArrayType, x2: ArrayType, *, axis: int) -> Prediction:
    shape, axis = _pair_vectors(x1, x2, axis)
    if shape[axis] != 3:
        raise ValueError(f"it needs vectors of length 3, not {shape[axis]}")
    dtype = elementwise_product_dtype(x1.dtype, x2.dtype)
    if dtype.kind == "b":
        raise TypeError("it is not defined for bool")
    return Prediction((ArrayType(dtype, shape),), work=3 * extent(shape) + 3 * _SETUP_WORK)


def _outer(x1: ArrayType, x2: ArrayType) -> Prediction:
    if len(x1.shape) != 1 or len(x2.shape) != 1:
        raise ValueError("each input must have one dimension")
    dtype = elementwise_product_dtype(x1.dtype, x2.dtype)
    return Prediction((ArrayType(dtype, x1.shape + x2.shape),))


def _diagonal(x: ArrayType, *, offset: int) -> Prediction:
    batch, rows, columns = split_matrices(x)
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    result = ArrayType(x.dtype, (*batch, length))
    return Prediction((result,), work=extent(result.shape), rearranges=True)


def _trace(x: ArrayType, *, offset: int, dtype: DType | None) -> Prediction:
    diagonal = _diagonal(x, offset=offset)
    require_number(x.dtype)
    if dtype is not None:
        require_number(dtype)
        require_cast(x.dtype, dtype)
    total = np.sum(np.ones((1, 1), x.dtype), axis=0, dtype=dtype).dtype
    return Prediction((ArrayType(total, x.shape[:-2]),), work=diagonal.work)


def _check_contraction(value: Any) -> Contraction:
    if not isinstance(value, tuple | list):
        count: int = COUNT.to_wire(value)
        return count
    if len(value) != 2:
        raise ValueError
    return INTEGERS.to_wire(value[0]), INTEGERS.to_wire(value[1])


_CONTRACTION = Kind(
    "a non-negative int or two sequences of axes", _check_contraction, _check_contraction
)
_AXIS = Attribute("axis", INTEGER, -1)
_OFFSET = Attribute("offset", INTEGER, 0)

OPS = [
    Op("matmul", ["x1", "x2"], _matmul, doc="The matrix product, over stacks too."),
    Op(
        "tensordot",
        ["x1", "x2"],
        _tensordot,
        Attribute("axes", _CONTRACTION, 2),
        doc="The sum of products over pairs of axes.",
    ),
    Op("vecdot", ["x1", "x2"], _vecdot, _AXIS, doc="The dot product of conj(x1) and x2."),
    Op("cross", ["x1", "x2"], _cross, _AXIS, doc="The cross product of 3-vectors."),
    Op("outer", ["x1", "x2"], _outer, doc="The outer product of two vectors."),
    Op("diagonal", ["x"], _diagonal, _OFFSET, cost=MODERATE, doc="A diagonal of each matrix."),
    Op(
        "trace",
        ["x"],
        _trace,
        _OFFSET,
        OPTIONAL_DTYPE,
        cost=MODERATE,
        doc="The sum of a diagonal of each matrix.",
    ),
]
