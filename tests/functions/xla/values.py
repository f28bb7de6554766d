"""Values for the inputs of `calls.py`, and how near two libraries' results must be."""

import math

import ml_dtypes
import numpy as np

from execsvc.ops.table import find_op

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = [*map(np.dtype, ["?", "i1", "u1", "i8", "u8", "f2", "f4", "f8", "c8"]), BFLOAT16]
TOLERANCES = {"float16": 4e-3, "bfloat16": 4e-2, "float32": 2e-5, "complex64": 2e-5}


def ordinary(data, dtype, random):
    if data.form == "indices":
        return (np.arange(math.prod(data.shape)) % 2).reshape(data.shape).astype(dtype)
    if dtype.kind == "b":
        values = random.integers(data.dtype is None, 2, data.shape)  # Only a mask has zeros.
    elif dtype.kind in "iu":
        values = random.integers(1, 6, data.shape)
    else:
        values = random.uniform(0.1, 0.9, data.shape)
    if dtype.kind == "c":
        values = values + 1j * random.uniform(0.1, 0.9, data.shape)
    if data.form == "definite":
        identity = np.diag(np.arange(1, data.shape[-1] + 1))
        values = identity if dtype.kind == "b" else values + values.conj().mT + 20 * identity
    values = np.array(np.broadcast_to(values, data.shape)).astype(dtype)
    return np.sort(values) if data.form == "sorted" else values


def awkward_values(dtype, level):
    """At level 0, only those that seldom make a program hand the call to NumPy."""
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        extremes = [limits.min, limits.max, limits.max - 1, 64, -1, -7]
        return [each for each in [0, 1, 2, 7, 9, *extremes * level] if each >= limits.min]
    return [0.0, -0.0, 1.0, -1.0, 2.5, -3.5, 0.5, 7.0, *[np.nan, np.inf, -np.inf, 300.0] * level]


def awkward(like, level, random):
    values = np.array(awkward_values(like.dtype, level), like.dtype)
    return np.resize(random.permutation(values), like.shape)


def are_alike(op, actual, expected):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind not in "fc" and expected.dtype != BFLOAT16:
        return np.array_equal(actual, expected)
    tolerance = TOLERANCES.get(expected.dtype.name, 1e-11)
    actual, expected = actual.astype(complex), expected.astype(complex)
    if op in ("qr", "svd", "eigh") and expected.ndim > 2:
        actual, expected = abs(actual), abs(expected)  # Each LAPACK chooses its vectors' signs.
    # Where elements are mixed, the rounding of the largest falls on all.
    scale = 1 if find_op(op).ufunc else np.abs(expected[np.isfinite(expected)]).max(initial=1)
    return np.allclose(actual, expected, tolerance, tolerance * scale, equal_nan=True)
