"""The dtypes in which LAPACK, the Fourier transforms and the layers of networks work."""

import numpy as np

from execsvc.ops.promotion import DType, is_number


def working_dtype(dtype: DType) -> DType:
    """Keep single and double precision, and take integers as float64, as NumPy does."""
    if dtype.kind in "biu":
        return np.dtype(np.float64)
    if dtype.kind not in "fc" or dtype.char not in "fdFD":
        raise TypeError(
            f"it needs float32, float64, complex64, complex128 or integers, not {dtype}; "
            "use `astype` first"
        )
    return np.dtype(dtype.char)


def real_dtype(dtype: DType) -> DType:
    return np.dtype(working_dtype(dtype).char.lower())


def complex_dtype(dtype: DType) -> DType:
    return np.dtype(working_dtype(dtype).char.upper())


def require_real(dtype: DType) -> None:
    if not is_number(dtype) or dtype.kind == "c":
        raise TypeError(f"it needs real numbers, not {dtype}")


def float_dtype(*dtypes: DType) -> DType:
    """Promote real dtypes to one, which is float64 if all are integers."""
    for dtype in dtypes:
        require_real(dtype)
    common: DType = np.result_type(*dtypes)
    return np.dtype(np.float64) if common.kind in "biu" else common


def accumulator_dtype(dtype: DType) -> DType:
    """Sums in a float narrower than 32 bits would drift or overflow."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)
