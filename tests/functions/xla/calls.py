"""Calls of every op in the table, as inputs that are still to be given a dtype and values."""

from typing import NamedTuple

import numpy as np

from execsvc.ops.table import family


class Data(NamedTuple):
    """An input that takes each dtype in turn, and both ordinary and awkward values."""

    shape: tuple[int, ...]
    dtype: str | None = None
    form: str = "any"


def call(*args, **kwargs):
    return args, kwargs


X, ROW, COLUMN, ONE = Data((3, 4)), Data((4,)), Data((3, 1)), Data(())
WIDE, TALL, CUBE = Data((1, 12)), Data((12, 1)), Data((2, 3, 4))
SQUARE, SORTED = Data((2, 4, 4), form="definite"), Data((6,), form="sorted")
INDICES, MASK = Data((2,), "i1", "indices"), Data((3, 4), "?")
FILTERS = Data((2, 1, 2, 2))

_BORDERS = ("reflect", "replicate", "circular")
_AXES = [call(X), call(CUBE, axis=1, keepdims=True), call(ONE)]
_UPDATES = [
    call(X, (slice(1, None), 2), ONE),
    call(X, (..., INDICES), COLUMN),
    call(X, MASK, 1),
    call(ONE, (..., None, None), Data((1, 1))),
    call(X, (None, ...), ROW),
    call(X, 0, Data((1, 4), "u1")),
]
_BY_NAMES = {
    "zeros ones empty": [call((2, 3)), call((), dtype=np.int8)],
    "full": [call((2,), 2**62 + 1), call((2,), 0.1, dtype=np.float16)],
    "zeros_like ones_like empty_like": [call(X), call(X, dtype=np.uint8)],
    "full_like": [call(X, 3)],
    "arange": [call(5), call(0.1, 2, 0.3, dtype=np.float32)],
    "linspace": [call(0, 1, 7), call(0, 9, 5, dtype=np.int16, endpoint=False)],
    "eye": [call(3), call(2, 4, k=1, dtype=np.bool_)],
    "astype": [call(WIDE, np.dtype(each)) for each in "?bQefD"],
    "expm1 stop_gradient round real imag": [call(WIDE)],
    "where": [call(MASK, X, ROW), call(X, ROW, 1), call(MASK, 0.5, X), call(MASK, X, MASK)],
    "clip": [call(X, ROW, COLUMN), call(X, 1), call(X, max=0.5), call(X, Data((4,), "i2"))],
    "sum prod": [*_AXES, call(X, axis=0, dtype=np.int8), call(X, dtype=np.bool_)],
    "mean any all count_nonzero max min argmax argmin": _AXES,
    "var std": [*_AXES, call(X, axis=0, correction=1), call(X, axis=0, correction=3)],
    "vector_norm": [*_AXES, *(call(X, axis=0, ord=each) for each in (0, 1, 3, np.inf))],
    "cumulative_sum cumulative_prod": [call(ROW), call(X, axis=1, include_initial=True), call(ONE)],
    "reshape": [call(X, (2, -1))],
    "permute_dims": [call(CUBE, (2, 0, 1))],
    "matrix_transpose": [call(CUBE)],
    "moveaxis": [call(CUBE, 0, -1)],
    "expand_dims flip": [call(X), call(X, axis=-1)],
    "squeeze": [call(COLUMN, 1)],
    "broadcast_to": [call(ROW, (2, 4))],
    "broadcast_arrays": [call(ROW, COLUMN, MASK)],
    "concat stack": [call([X, X], axis=1), call([X, Data((3, 4), "i4")])],
    "unstack": [call(X, axis=1)],
    "getitem": [
        call(X, (slice(None, None, -2), None, -1)),
        call(CUBE, (INDICES, ..., INDICES)),
        call(CUBE, (None, 1, slice(None), INDICES)),
    ],
    "take": [call(X, INDICES, axis=1), call(X, INDICES)],
    "take_along_axis": [call(X, Data((3, 1), "i8", "indices"))],
    "setitem add_at": _UPDATES,
    "matmul": [call(X, ROW), call(CUBE, Data((4, 2))), call(X, Data((4, 2), "i4"))],
    "tensordot": [call(CUBE, X), call(X, X, axes=((0,), (0,)))],
    "vecdot": [call(X, ROW)],
    "cross": [call(Data((2, 3)), Data((3,)))],
    "outer": [call(ROW, ROW)],
    "diagonal trace": [call(CUBE), call(X, offset=1)],
    "tril triu": [call(CUBE), call(X, k=-1)],
    "meshgrid": [call(ROW, SORTED), call(ROW, SORTED, indexing="ij")],
    "tile": [call(X, (2, 1, 2))],
    "roll": [call(X, 5), call(X, (1, -1), axis=(0, 1))],
    "repeat": [call(X, 2, axis=0), call(Data((2,)), Data((2,), "i8", "indices"), total=1)],
    "diff": [call(X), call(X, n=2, prepend=COLUMN)],
    "sort argsort": [call(WIDE), call(X, axis=0, descending=True)],
    "searchsorted": [call(SORTED, X), call(SORTED, X, side="right")],
    "isin": [call(X, ROW), call(X, ROW, invert=True)],
    "inv det slogdet cholesky qr eigh eigvalsh svd svdvals pinv matrix_rank": [call(SQUARE)],
    "solve": [call(SQUARE, ROW), call(SQUARE, Data((4, 2)))],
    "matrix_norm": [call(X, ord=each) for each in ("fro", "nuc", 1, -2, np.inf)],
    "matrix_power": [call(SQUARE, each) for each in (0, 3, -2)],
    "fft ifft rfft irfft hfft ihfft": [call(X), call(X, n=5, axis=0, norm="ortho")],
    "fftn ifftn rfftn irfftn": [call(CUBE), call(CUBE, s=(2, 6), axes=(1, 2), norm="forward")],
    "fftfreq rfftfreq": [call(5, d=0.1)],
    "fftshift ifftshift": [call(X)],
    "relu sigmoid": [call(WIDE)],
    "softmax log_softmax": [call(X), call(X, axis=0)],
    "layer_norm": [call(X), call(X, weight=ROW, bias=ROW)],
    "top_k": [call(WIDE, 5), call(X, 2, axis=0, largest=False)],
    "one_hot": [call(X, 8)],
    "conv1d": [call(X, Data((2, 3, 2)), bias=Data((2,)), padding=1, dilation=2)],
    "conv2d": [call(CUBE, FILTERS, stride=2, padding=1, groups=2)],
    "conv_input_adjoint": [call(Data((2, 2, 3)), FILTERS, shape=(2, 3, 4), groups=2)],
    "conv_weight_adjoint": [call(Data((2, 2, 3)), CUBE, shape=FILTERS.shape, groups=2)],
    "max_pool1d max_pool2d": [call(CUBE, 2, padding=1, dilation=2), call(X, 2, ceil_mode=True)],
    "max_pool_indices": [call(CUBE, 2, padding=1, ndim=2)],
    "avg_pool1d avg_pool2d": [
        call(CUBE, 3, padding=1, count_include_pad=False),
        call(X, 2, ceil_mode=True),
    ],
    "avg_pool_adjoint": [call(X, 2, ndim=2, shape=(6, 9))],
    "pad": [call(X, (1, -1), value=1), *(call(X, (2, 1), mode=mode) for mode in _BORDERS)],
    "pad_adjoint": [
        call(X, (1, -1), shape=(3, 4)),
        *(call(Data((3, 7), "f4"), (2, 1), mode=mode, shape=(3, 4)) for mode in _BORDERS),
    ],
    "resize": [call(X, (6, 2)), call(X, (2, 5), mode="nearest")],
    "resize_adjoint": [call(X, (3, 4), shape=(7, 2), antialias=True)],
    "random_uniform random_normal": [call(ONE, (3,))],
    "random_integers": [call(ROW, (3,), high=100)],
    "random_permutation": [call(ONE, 9)],
}
_UNARY = [call(WIDE)]
_BINARY = [call(WIDE, TALL), call(WIDE, 2), call(0.5, WIDE), call(WIDE, Data((12, 1), "i8"))]

CALLS = {
    **{
        op.name: _UNARY if op.ufunc.nin == 1 else _BINARY
        for op in family("elementwise")
        if op.ufunc
    },
    **{name: calls for names, calls in _BY_NAMES.items() for name in names.split()},
}
NEVER_COMPILED = {
    *("nonzero", "unique_values", "unique_counts", "unique_inverse", "unique_all"),
    *("eig", "eigvals", "conform_like", "reshape_like"),
}
