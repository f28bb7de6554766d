"""The dtypes in which LAPACK and the Fourier transforms work."""

import numpy as np

from execsvc.ops.promotion import DType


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
