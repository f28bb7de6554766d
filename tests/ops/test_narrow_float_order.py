"""The ops that order values put NaN last in the floats of ml_dtypes too."""

import ml_dtypes
import numpy as np
import pytest

VALUES = np.array([1, 6, np.nan, 3, -2, 1], np.float32)
CALLS = {
    "sort": lambda xp, x: [xp.sort(x), xp.sort(x, descending=True), xp.argsort(x)],
    "unique": lambda xp, x: [xp.unique_values(x), *xp.unique_all(x), *xp.unique_counts(x)],
    "search": lambda xp, x: [xp.searchsorted(xp.sort(x), x), xp.isin(x, x)],
}


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("call", CALLS)
def test_they_order_as_float32_does(svc, call, dtype):
    xp = svc.stream().xp
    narrow, wide = (CALLS[call](xp, xp.asarray(VALUES.astype(each))) for each in (dtype, "f4"))
    for got, expected in zip(narrow, wide, strict=True):
        assert got.result().dtype == got.dtype
        np.testing.assert_array_equal(got.result().astype(expected.dtype), expected.result())
