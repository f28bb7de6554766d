"""Ops that factorise matrices, and those that rest on a factorisation."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.attributes import FLAG, INTEGER, Attribute, one_of
from execsvc.ops.cost import SIMPLE, extent
from execsvc.ops.linalg import product_dtype, product_work, split_matrices
from execsvc.ops.op import Op, OptionalInputsOp, Prediction
from execsvc.ops.precision import complex_dtype, real_dtype, working_dtype
from execsvc.ops.promotion import INDEX_DTYPE, DType
from execsvc.ops.shapes import Shape, broadcast

# Nanoseconds for each unit of `factoring_work`.
_DIRECT = 4
_ITERATIVE = 24
_UNSYMMETRIC = 60
# NumPy's checks and casts, which are in Python.
_SETUP_WORK = 3_000

SPECTRAL_ORDERS = (2, -2, "nuc")
"""The matrix norms that need the singular values."""


def factoring_work(rows: int, columns: int) -> int:
    """The cubic term runs in BLAS, and so the quadratic one rules until the matrix is large."""
    return rows * columns * (8 + min(rows, columns) // 16) + 100


def _predict(batch: Shape, rows: int, columns: int, *outputs: ArrayType) -> Prediction:
    return Prediction(outputs, work=extent(batch) * factoring_work(rows, columns) + _SETUP_WORK)


def _split_square(x: ArrayType) -> tuple[Shape, int]:
    batch, rows, columns = split_matrices(x)
    if rows != columns:
        raise ValueError(f"it needs square matrices, not {rows} by {columns}")
    return batch, rows


def _square_rule(*outputs: tuple[Callable[[DType], DType], int]) -> Callable[..., Prediction]:
    """Each output is given by its dtype and by its dimensions beyond those of the stack."""

    def rule(x: ArrayType, **attributes: object) -> Prediction:
        batch, side = _split_square(x)
        types = (ArrayType(dtype(x.dtype), batch + (side,) * ndim) for dtype, ndim in outputs)
        return _predict(batch, side, side, *types)

    return rule


def _solve(x1: ArrayType, x2: ArrayType) -> Prediction:
    batch, side = _split_square(x1)
    if not x2.shape:
        raise ValueError("the right-hand side needs at least one dimension")
    rows, *columns = x2.shape[-2:]
    if rows != side:
        raise ValueError(f"the matrix has {side} rows, and the right-hand side has {rows}")
    batch = broadcast([batch, x2.shape[:-2]])
    dtype = np.result_type(working_dtype(x1.dtype), working_dtype(x2.dtype))
    return _predict(batch, side, side + extent(columns), ArrayType(dtype, (*batch, side, *columns)))


def _qr(x: ArrayType, *, mode: str) -> Prediction:
    batch, rows, columns = split_matrices(x)
    inner = rows if mode == "complete" else min(rows, columns)
    dtype = working_dtype(x.dtype)
    q, r = ArrayType(dtype, (*batch, rows, inner)), ArrayType(dtype, (*batch, inner, columns))
    return _predict(batch, rows, max(inner, columns), q, r)


def _svd(x: ArrayType, *, full_matrices: bool) -> Prediction:
    batch, rows, columns = split_matrices(x)
    rank = min(rows, columns)
    left, right = (rows, columns) if full_matrices else (rank, rank)
    dtype = working_dtype(x.dtype)
    return _predict(
        batch,
        max(rows, right),
        max(columns, left),
        ArrayType(dtype, (*batch, rows, left)),
        ArrayType(real_dtype(dtype), (*batch, rank)),
        ArrayType(dtype, (*batch, right, columns)),
    )


def _svdvals(x: ArrayType) -> Prediction:
    batch, rows, columns = split_matrices(x)
    values = ArrayType(real_dtype(x.dtype), (*batch, min(rows, columns)))
    return _predict(batch, rows, columns, values)


def _check_tolerance(batch: Shape, rtol: ArrayType | None) -> None:
    if rtol is None:
        return
    if rtol.dtype.kind not in "iuf":
        raise TypeError(f"rtol must be real, not {rtol.dtype}")
    if broadcast([batch, rtol.shape]) != batch:
        raise ValueError(f"rtol has the shape {rtol.shape}, and the stack of matrices has {batch}")


def _pinv(x: ArrayType, rtol: ArrayType | None = None, *, has_rtol: bool) -> Prediction:
    batch, rows, columns = split_matrices(x)
    _check_tolerance(batch, rtol)
    inverse = ArrayType(working_dtype(x.dtype), (*batch, columns, rows))
    return _predict(batch, rows, columns, inverse)


def _matrix_rank(x: ArrayType, rtol: ArrayType | None = None, *, has_rtol: bool) -> Prediction:
    batch, rows, columns = split_matrices(x)
    _check_tolerance(batch, rtol)
    working_dtype(x.dtype)
    return _predict(batch, rows, columns, ArrayType(INDEX_DTYPE, batch))


def _matrix_norm(x: ArrayType, *, keepdims: bool, ord: float | str) -> Prediction:
    batch, rows, columns = split_matrices(x)
    candidates = {-1: columns, -2: min(rows, columns), -math.inf: rows}
    if not isinstance(ord, str) and candidates.get(ord) == 0:
        raise ValueError(f"ord={ord} takes a minimum, which an empty matrix does not have")
    norm = ArrayType(real_dtype(x.dtype), (*batch, 1, 1) if keepdims else batch)
    if ord in SPECTRAL_ORDERS:
        return _predict(batch, rows, columns, norm)
    return Prediction((norm,), work=extent(x.shape) + _SETUP_WORK // 8)


def power_dtype(dtype: DType, n: int) -> DType:
    return working_dtype(dtype) if n < 0 else product_dtype(dtype, dtype)


def _matrix_power(x: ArrayType, *, n: int) -> Prediction:
    batch, side = _split_square(x)
    dtype = power_dtype(x.dtype, n)
    products = 2 * n.bit_length() or 1
    work = products * product_work(side, side, side, dtype)
    if n < 0:
        work += 2 * factoring_work(side, side)
    work = extent(batch) * work + products * _SETUP_WORK // 4
    return Prediction((ArrayType(dtype, x.shape),), work=work)


_NUMBER, _MATRIX = (working_dtype, 0), (working_dtype, 2)
_REAL_VALUES, _COMPLEX_VALUES = (real_dtype, 1), (complex_dtype, 1)
_EIGEN = ("eigenvalues", "eigenvectors")
_ORDERS = one_of("fro", "nuc", 1, 2, math.inf, -1, -2, -math.inf)

_direct = partial(Op, cost=_DIRECT)
_iterative = partial(Op, cost=_ITERATIVE)
_unsymmetric = partial(Op, cost=_UNSYMMETRIC)

OPS = [
    _direct("inv", ["x"], _square_rule(_MATRIX), doc="The inverse of each matrix."),
    _direct("solve", ["x1", "x2"], _solve, doc="The solution y of x1 @ y == x2."),
    _direct("det", ["x"], _square_rule(_NUMBER), doc="The determinant of each matrix."),
    _direct(
        "slogdet",
        ["x"],
        _square_rule(_NUMBER, (real_dtype, 0)),
        fields=("sign", "logabsdet"),
        doc="The sign of the determinant, and the logarithm of its size.",
    ),
    _direct(
        "cholesky",
        ["x"],
        _square_rule(_MATRIX),
        Attribute("upper", FLAG, False),
        doc="The Cholesky factor of each positive definite matrix.",
    ),
    _iterative(
        "qr",
        ["x"],
        _qr,
        Attribute("mode", one_of("reduced", "complete"), "reduced"),
        fields=("Q", "R"),
        doc="An orthonormal and an upper triangular factor.",
    ),
    _iterative(
        "eigh",
        ["x"],
        _square_rule(_REAL_VALUES, _MATRIX),
        fields=_EIGEN,
        doc="The eigenvalues, ascending, and eigenvectors of a Hermitian matrix.",
    ),
    _iterative(
        "eigvalsh",
        ["x"],
        _square_rule(_REAL_VALUES),
        doc="The eigenvalues, ascending, of a Hermitian matrix.",
    ),
    _unsymmetric(
        "eig",
        ["x"],
        _square_rule(_COMPLEX_VALUES, (complex_dtype, 2)),
        fields=_EIGEN,
        doc="The eigenvalues and eigenvectors, always complex.",
    ),
    _unsymmetric(
        "eigvals", ["x"], _square_rule(_COMPLEX_VALUES), doc="The eigenvalues, always complex."
    ),
    _iterative(
        "svd",
        ["x"],
        _svd,
        Attribute("full_matrices", FLAG, True),
        fields=("U", "S", "Vh"),
        doc="The singular value decomposition.",
    ),
    _iterative("svdvals", ["x"], _svdvals, doc="The singular values, descending."),
    OptionalInputsOp(
        "pinv",
        ["x"],
        _pinv,
        optional=["rtol"],
        cost=_ITERATIVE,
        doc="The pseudo-inverse, without singular values up to rtol times the largest.",
    ),
    OptionalInputsOp(
        "matrix_rank",
        ["x"],
        _matrix_rank,
        optional=["rtol"],
        cost=_ITERATIVE,
        doc="The number of singular values above rtol times the largest.",
    ),
    _iterative(
        "matrix_norm",
        ["x"],
        _matrix_norm,
        Attribute("keepdims", FLAG, False),
        Attribute("ord", _ORDERS, "fro"),
        doc="A norm of each matrix.",
    ),
    Op(
        "matrix_power",
        ["x"],
        _matrix_power,
        Attribute("n", INTEGER, positional=True),
        cost=SIMPLE,
        doc="An integer power of each matrix.",
    ),
]
