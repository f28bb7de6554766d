"""Random numbers as pure functions of a seed, which is an input so that a graph can be fed one."""

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.attributes import COUNT, INTEGER, OPTIONAL_DTYPE, REAL, SHAPE, Attribute
from execsvc.ops.cost import MODERATE, TRANSCENDENTAL, extent
from execsvc.ops.op import Op, Prediction
from execsvc.ops.promotion import INDEX_DTYPE, DType
from execsvc.ops.shapes import Shape

MAX_SEED_SIZE = 64
# Seeding a generator takes some tens of microseconds.
_SEEDING_WORK = 2_000


def _draw(seed: ArrayType, dtype: DType, shape: Shape) -> Prediction:
    if seed.dtype.kind not in "iu" or not 0 < seed.size <= MAX_SEED_SIZE:
        raise TypeError(f"the seed must be an int, or an array of 1 to {MAX_SEED_SIZE} integers")
    return Prediction((ArrayType(dtype, shape),), work=extent(shape) + _SEEDING_WORK)


def _float_dtype(dtype: DType | None, **parameters: float) -> DType:
    dtype = np.dtype(dtype)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"dtype must be float32 or float64, not {dtype}")
    for name, value in parameters.items():
        if not np.isfinite(dtype.type(value)):
            raise ValueError(f"{name} must be finite in {dtype}, and is {value}")
    return dtype


def _uniform(
    seed: ArrayType, *, shape: Shape, low: float, high: float, dtype: DType | None
) -> Prediction:
    dtype = _float_dtype(dtype, low=low, high=high, **{"high - low": high - low})
    if dtype.type(low) >= dtype.type(high):
        raise ValueError(f"low must be less than high, and they are {low} and {high}")
    return _draw(seed, dtype, shape)


def _normal(
    seed: ArrayType, *, shape: Shape, mean: float, std: float, dtype: DType | None
) -> Prediction:
    if std < 0:
        raise ValueError(f"std must not be negative, and is {std}")
    return _draw(seed, _float_dtype(dtype, mean=mean, std=std), shape)


def _integers(
    seed: ArrayType, *, shape: Shape, low: int, high: int, dtype: DType | None
) -> Prediction:
    dtype = np.dtype(np.int64) if dtype is None else dtype
    if dtype.kind not in "iu" or not dtype.isnative:
        raise TypeError(f"dtype must be an integer type, not {dtype}")
    if low >= high:
        raise ValueError(f"low must be less than high, and they are {low} and {high}")
    if low < np.iinfo(dtype).min or high - 1 > np.iinfo(dtype).max:
        raise ValueError(f"the range from {low} up to {high} does not fit in {dtype}")
    return _draw(seed, dtype, shape)


def _permutation(seed: ArrayType, *, n: int) -> Prediction:
    return _draw(seed, INDEX_DTYPE, (n,))


_SHAPE = Attribute("shape", SHAPE, positional=True)

OPS = [
    Op(
        "random_uniform",
        ["seed"],
        _uniform,
        _SHAPE,
        Attribute("low", REAL, 0.0),
        Attribute("high", REAL, 1.0),
        OPTIONAL_DTYPE,
        cost=MODERATE,
        doc="Floats drawn evenly from low up to, but not including, high.",
    ),
    Op(
        "random_normal",
        ["seed"],
        _normal,
        _SHAPE,
        Attribute("mean", REAL, 0.0),
        Attribute("std", REAL, 1.0),
        OPTIONAL_DTYPE,
        cost=TRANSCENDENTAL,
        doc="Floats drawn from a normal distribution.",
    ),
    Op(
        "random_integers",
        ["seed"],
        _integers,
        _SHAPE,
        Attribute("low", INTEGER, 0),
        Attribute("high", INTEGER),
        OPTIONAL_DTYPE,
        cost=MODERATE,
        doc="Integers drawn evenly from low up to, but not including, high.",
    ),
    Op(
        "random_permutation",
        ["seed"],
        _permutation,
        Attribute("n", COUNT, positional=True),
        cost=TRANSCENDENTAL,
        doc="The integers from 0 to n - 1 in a random order.",
    ),
]
