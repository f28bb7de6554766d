"""NumPy's factorisations, called so that none keeps the GIL for long.

NumPy keeps it whenever a call has few results, however large the matrices are; see
`execsvc.ops.stalls`. Such calls go matrix by matrix, or to a routine that has more results.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from execsvc.ops.decompositions import factoring_work
from execsvc.ops.stalls import GIL_THRESHOLD
from execsvc_server.kernels.kernel import Array
from execsvc_server.kernels.pacing import paced

# A few milliseconds of an iterative routine.
_QUICK_WORK = 2**19
_ELEMENTS_PER_BLOCK = 2**17


def _would_stall(x: Array, results_per_matrix: int) -> bool:
    count = math.prod(x.shape[:-2])
    is_slow = count * factoring_work(*x.shape[-2:]) > _QUICK_WORK
    return is_slow and 0 < count * results_per_matrix <= GIL_THRESHOLD


def _map_matrices(function: Callable[[Array], Any], x: Array) -> tuple[Array, ...]:
    batch = x.shape[:-2]
    results = [function(x[index]) for index in paced(np.ndindex(batch))]
    outputs = map(np.stack, zip(*results, strict=True))
    return tuple(output.reshape(batch + output.shape[1:]) for output in outputs)


def svdvals(x: Array) -> Array:
    if _would_stall(x, min(x.shape[-2:])):
        return np.linalg.svd(x, full_matrices=False).S
    return np.linalg.svdvals(x)


def eigvalsh(x: Array) -> Array:
    return np.linalg.eigh(x).eigenvalues if _would_stall(x, x.shape[-1]) else np.linalg.eigvalsh(x)


def eigvals(x: Array) -> Array:
    return np.linalg.eig(x).eigenvalues if _would_stall(x, x.shape[-1]) else np.linalg.eigvals(x)


def det(x: Array) -> Array:
    if not _would_stall(x, 1):
        return np.linalg.det(x)
    sign, logarithm = _map_matrices(_slogdet_of_matrix, x)
    return (sign * np.exp(logarithm)).astype(x.dtype)


def slogdet(x: Array) -> tuple[Array, ...]:
    if not _would_stall(x, 1):
        return tuple(np.linalg.slogdet(x))
    sign, logarithm = _map_matrices(_slogdet_of_matrix, x)
    return sign.astype(x.dtype), logarithm.astype(x.real.dtype)


def _slogdet_of_matrix(matrix: Array) -> tuple[Array, Array]:
    matrix = matrix.astype(np.promote_types(matrix.dtype, np.float64), copy=False)
    if len(matrix) <= GIL_THRESHOLD:
        return np.linalg.slogdet(matrix)
    factors, scales = np.linalg.qr(matrix, mode="raw")
    pivots, scales = np.diagonal(factors), scales[scales != 0]
    # Q is a product of reflections, and one of scale t has the determinant -t / conj(t).
    sign = np.prod(np.sign(pivots)) * np.prod(-scales / np.conj(scales))
    return sign, np.sum(np.log(np.abs(pivots)))


def qr(x: Array, mode: Any) -> tuple[Array, ...]:
    if not _would_stall(x, min(x.shape[-2:])):
        return tuple(np.linalg.qr(x, mode))
    return _map_matrices(lambda matrix: _qr_of_matrix(matrix, mode), x)


def _qr_of_matrix(matrix: Array, mode: Any) -> tuple[Array, Array]:
    rows, columns = matrix.shape
    if rows < columns:
        q, r = np.linalg.qr(matrix[:, :rows])
        return q, np.concat([r, q.conj().T @ matrix[:, rows:]], axis=1)
    block_rows = max(2 * columns, _ELEMENTS_PER_BLOCK // columns)
    if mode == "complete" and rows > GIL_THRESHOLD:
        # Columns of zeros leave Q as it is, and give the call enough results.
        q, r = np.linalg.qr(np.pad(matrix, ((0, 0), (0, GIL_THRESHOLD + 1 - columns))), "complete")
        return q, r[:, :columns].copy()
    if mode == "complete" or rows <= block_rows:
        return np.linalg.qr(matrix, mode)
    return _qr_of_tall_matrix(matrix, block_rows)


def _qr_of_tall_matrix(matrix: Array, block_rows: int) -> tuple[Array, Array]:
    """Factorise blocks of rows, and then the stack of their triangles."""
    starts = range(0, len(matrix), block_rows)
    blocks = [np.linalg.qr(matrix[start : start + block_rows]) for start in paced(starts)]
    mixing, r = _qr_of_matrix(np.concat([block.R for block in blocks]), "reduced")
    parts = np.split(mixing, np.cumsum([len(block.R) for block in blocks[:-1]]))
    return np.concat([block.Q @ part for block, part in zip(blocks, parts, strict=True)]), r
