import math

import numpy as np
import pytest

import execsvc
from support.gradients import check_gradients


def noise(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return real + 1j * imaginary if dtype is complex else real


SQUARE = [(2, 3, 3)]
SECOND_ORDER = [
    ("outer", [(2,), (3,)], {}),
    ("cross", [(2, 3, 1), (3, 4)], {"axis": -2}),
    *(("diagonal", [(2, 3, 4)], {"offset": offset}) for offset in (-1, 2, 9)),
    ("trace", [(2, 4, 3)], {"offset": -1}),
    ("inv", SQUARE, {}),
    ("det", SQUARE, {}),
    ("slogdet", SQUARE, {}),
    ("solve", [(2, 3, 3), (3,)], {}),
    ("solve", [(3, 3), (3, 3, 2)], {}),
    *(("matrix_power", SQUARE, {"n": n}) for n in (-2, 0, 1, 5)),
    *(("pinv", [shape], {}) for shape in [(2, 4), (2, 4, 2)]),
    *(("matrix_norm", [(2, 3, 4)], {"ord": order}) for order in ("fro", 1, -math.inf)),
    ("matrix_norm", [(3, 4)], {"keepdims": True}),
    *((name, [(3, 4)], {"axes": -2}) for name in ("fftshift", "ifftshift")),
]
FIRST_ORDER = [
    ("svdvals", [(2, 3, 4)], {}),
    *(("matrix_norm", [(2, 3, 4)], {"ord": order}) for order in ("nuc", 2, -2)),
]


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("op", "shapes", "attributes"), SECOND_ORDER + FIRST_ORDER, ids=str)
def test_rule_matches_finite_differences(s, op, shapes, attributes, dtype):
    arrays = [noise(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    order = 1 if (op, shapes, attributes) in FIRST_ORDER else 2
    check_gradients(s, lambda *inputs: s.run(op, *inputs, **attributes), *arrays, order=order)


def test_solve_differentiates_in_each_input_alone(s):
    matrix, vector = noise((3, 3), float), noise((3,), float)
    check_gradients(s, lambda x: s.run("solve", x, vector), matrix, order=1)
    check_gradients(s, lambda x: s.run("solve", matrix, x), vector, order=1)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    ("op", "attributes", "order"),
    [("cholesky", {}, 2), ("cholesky", {"upper": True}, 1), ("eigvalsh", {}, 1)],
)
def test_rule_for_hermitian_matrices_matches_finite_differences(s, op, attributes, order, dtype):
    def of_gram_matrix(x):
        return s.run(op, x @ s.run("conj", x.mT) + np.eye(3), **attributes)

    check_gradients(s, of_gram_matrix, noise((2, 3, 3), dtype), order=order)


@pytest.mark.parametrize(
    "op", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fftn", "ifftn", "rfftn", "irfftn"]
)
def test_fourier_rule_matches_finite_differences(s, op):
    x = noise((4, 5), float if op in ("rfft", "rfftn", "ihfft") else complex)
    if op.endswith("n"):
        cases = [{"s": (3, 7), "axes": (1, 0), "norm": "ortho"}, {"s": (6, 2), "norm": "forward"}]
    else:
        cases = [{"n": 3, "axis": 0, "norm": "ortho"}, {"n": 12, "norm": "forward"}, {"n": 1}]
    check_gradients(s, lambda x: s.run(op, x), x)
    for case in cases:
        check_gradients(s, lambda x, case=case: s.run(op, x, **case), x, order=1)


@pytest.mark.parametrize("op", ["eig", "eigh", "eigvals", "qr", "svd"])
def test_decomposition_says_that_it_has_no_rule(s, op):
    with pytest.raises(execsvc.UnimplementedError, match=f"{op} has no derivative rule"):
        s.jvp(lambda x: s.run(op, x), [s.tensor(np.eye(2))], [np.eye(2)])
