"""Matrix products."""

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.cost import extent
from execsvc.ops.op import Op, Prediction
from execsvc.ops.promotion import require_number
from execsvc.ops.shapes import broadcast

# In units of one simple operation on one element.
_BLAS_PRODUCTS_PER_UNIT = 16
_WORK_PER_MATRIX = 20
# About ten milliseconds each. BLAS gets more, so that the slices cost it nothing to speak of.
_WORK_PER_SLICE = 2**20
_BLAS_WORK_PER_SLICE = 2**22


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

    require_number(x1.dtype)
    require_number(x2.dtype)
    dtype = np.matmul.resolve_dtypes((x1.dtype, x2.dtype, None))[-1]

    products = extent((*rows, inner, *columns))
    uses_blas = dtype.char in "fdFD"
    if uses_blas:
        products //= _BLAS_PRODUCTS_PER_UNIT
    elements = max(extent(x1.shape[-2:]), extent(x2.shape[-2:]), extent(rows + columns))
    work = extent(batch) * (max(products, elements) + _WORK_PER_MATRIX)
    result = ArrayType(dtype, batch + rows + columns)
    slice_size = 0
    if 0 < result.size <= stalls.GIL_THRESHOLD:
        budget = _BLAS_WORK_PER_SLICE if uses_blas else _WORK_PER_SLICE
        slice_size = stalls.if_larger(inner, inner * budget // work)
    return Prediction((result,), work=work, slice_size=slice_size)


OPS = [Op("matmul", ["x1", "x2"], _matmul)]
