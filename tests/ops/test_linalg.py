import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from ops.harness import NUMBERS, check, plan_call, run, sample, shapes, typed

FLOATING = ["f4", "f8", "c8", "c16", ">f4", "i4"]
STACKS = [(3, 3), (2, 3, 3), (0, 3, 3), (2, 0, 0), (1, 1), (3,), ()]
OBLONG = [(2, 4), (2, 4, 3), (0, 2, 3)]


def noise(shape, dtype="f8"):
    parts = np.random.default_rng(0).normal(size=(2, *shape)) * 9
    array = np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0])
    array = array.astype(dtype)
    array.flags.writeable = False
    return array


def check_linalg(name, *args, **kwargs):
    check(name, *args, reference=getattr(np.linalg, name), **kwargs)


def check_close(name, *args, rtol=None, **kwargs):
    kwargs |= {"rtol": rtol} if name in ("pinv", "matrix_rank") else {}
    expected = getattr(np.linalg, name)(*args, **kwargs)
    expected = expected if isinstance(expected, tuple) else [expected]
    for actual, wanted in zip(run(name, *args, **kwargs), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "name", ["inv", "det", "slogdet", "eigh", "eigvalsh", "svd", "svdvals", "qr"]
)
def test_factorisation_matches_numpy(name):
    for shape, dtype in itertools.product(STACKS + OBLONG, FLOATING):
        check_linalg(name, noise(shape, dtype))


def test_modes_of_factorisations_match_numpy():
    for shape in OBLONG:
        x = noise(shape, "c8")
        check_linalg("svd", x, full_matrices=False)
        check_linalg("qr", x, mode="complete")
        check_linalg("cholesky", x @ x.conj().mT + np.eye(shape[-2]), upper=True)
        check_linalg("cholesky", x @ x.conj().mT + np.eye(shape[-2]))


def test_eigenvalues_are_complex_even_when_they_are_real():
    x = np.diag(np.float32([1, 2]))
    values, vectors = run("eig", x)
    assert values.dtype == vectors.dtype == np.complex64
    np.testing.assert_array_equal(x @ vectors, vectors * values)
    np.testing.assert_array_equal(run("eigvals", x)[0], values)


def test_solve_broadcasts_and_promotes_as_numpy_does():
    for shape in [(3,), (3, 2), (4, 1, 3, 2), (2, 3), (3, 0), (2,), (5, 3, 1), ()]:
        check_linalg("solve", noise((2, 3, 3)), noise(shape))
    for first, second in itertools.product(FLOATING, repeat=2):
        check_linalg("solve", noise((3, 3), first), noise((3,), second))


@pytest.mark.parametrize("name", ["pinv", "matrix_rank"])
@pytest.mark.parametrize("rtol", [None, 0.6, np.array([0.01, 0.9])])
def test_tolerance_is_a_number_or_an_array(name, rtol):
    for dtype in ["f4", "f8", "c8", "c16"]:
        check_close(name, noise((2, 4, 3), dtype), rtol=rtol)
    check_close(name, np.ones((2, 3, 3)), rtol=rtol)


def test_empty_matrix_has_rank_zero():
    assert run("matrix_rank", np.ones((2, 0, 3)))[0].tolist() == [0, 0]
    assert run("matrix_norm", np.ones((10**12, 0)), ord=math.inf)[0] == 0
    assert run("qr", np.ones((10**4, 3, 0)))[0].shape == (10**4, 3, 0)
    assert run("pinv", np.ones((2, 0, 3)))[0].shape == (2, 3, 0)


@pytest.mark.parametrize("order", ["fro", "nuc", 1, 2, math.inf, -1, -2, -math.inf])
def test_matrix_norm_matches_numpy(order):
    for shape, dtype, keepdims in itertools.product(OBLONG, FLOATING, [False, True]):
        check_close("matrix_norm", noise(shape, dtype), ord=order, keepdims=keepdims)


@pytest.mark.parametrize("n", [-3, -1, 0, 1, 2, 5])
def test_matrix_power_matches_numpy(n):
    for shape, dtype in itertools.product([*STACKS, (2, 3)], ["f4", "c16", "i8"]):
        check_linalg("matrix_power", noise(shape, dtype), n)


@given(shapes, st.integers(-4, 4), st.sampled_from(NUMBERS))
def test_diagonals_match_numpy(shape, offset, dtype):
    check_linalg("diagonal", sample(shape, dtype), offset=offset)
    check_linalg("trace", sample(shape, dtype), offset=offset)


@pytest.mark.parametrize("axes", [0, 1, 2, 4, ((0, -1), (2, 0)), ([], []), ((1,), (0, 1))])
def test_tensordot_matches_numpy(axes):
    for first, second in [((2, 3, 4), (4, 3, 2)), ((2, 3, 4), (3, 4)), ((2, 1, 0), (0, 1, 2))]:
        check_linalg("tensordot", sample(first), sample(second, "i2"), axes=axes)


@pytest.mark.parametrize("name", ["vecdot", "cross"])
def test_vectors_broadcast_as_in_numpy(name):
    for second, axis in [((3,), -1), ((4, 1, 3, 1), -2), ((1, 3, 3), 1), ((1,), -1), ((3,), -2)]:
        check_linalg(name, noise((2, 3, 3), "c8"), noise(second), axis=axis)


@pytest.mark.parametrize("name", ["vecdot", "cross", "outer", "tensordot"])
def test_products_have_the_predicted_dtype(name):
    for first, second in itertools.product(NUMBERS[1:], repeat=2):
        kwargs = {"axes": 1} if name == "tensordot" else {}
        (result,) = run(name, np.ones(3, first), np.ones(3, second), **kwargs)
        assert (result == {"cross": 0, "outer": 1}.get(name, 3)).all()


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "message"),
    [
        ("inv", [np.ones((2, 2))], {}, "inv: the matrix is singular"),
        ("solve", [np.ones((2, 2)), np.ones(2)], {}, "solve: the matrix is singular"),
        ("matrix_power", [np.ones((2, 2)), -2], {}, "singular"),
        ("cholesky", [-np.eye(2)], {}, "not positive definite"),
        ("svd", [np.full((3, 3), np.inf)], {}, "an infinity or a NaN"),
        ("det", [np.ones((2, 3))], {}, "square matrices, not 2 by 3"),
        ("det", [np.ones((2, 2), "f2")], {}, "not float16; use `astype`"),
        ("qr", [np.ones((2, 2))], {"mode": "r"}, "'reduced' or 'complete', not 'r'"),
        ("pinv", [np.ones((2, 2))], {"rtol": np.ones(3)}, "rtol has the shape"),
        ("matrix_norm", [np.ones((0, 2))], {"ord": -2}, "takes a minimum"),
        ("cross", [np.ones(2), np.ones(2)], {}, "length 3, not 2"),
        ("vecdot", [np.ones((2, 2)), np.ones(2)], {"axis": 0}, "axis must be negative"),
    ],
)
def test_refusal_gives_the_reason(name, args, kwargs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run(name, *args, **kwargs)


@pytest.mark.parametrize("name", ["inv", "det", "svd", "eig", "qr", "pinv"])
def test_large_factorisation_is_not_cheap(name):
    assert not plan_call(name, typed((64, 64)))[0].cheap
    assert not plan_call(name, typed((1000, 2, 2)))[0].cheap


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("slogdet", (501, 501), "f8"),
        ("slogdet", (501, 501), "c8"),
        ("det", (3, 2, 100, 100), "c16"),
        ("svdvals", (2000, 40), "f4"),
        ("eigvalsh", (2, 150, 150), "f8"),
    ],
)
def test_calls_that_share_the_gil_give_what_numpy_gives(name, shape, dtype):
    check_close(name, noise(shape, dtype))


@pytest.mark.parametrize(
    ("shape", "mode"),
    [((2, 40_001, 7), "reduced"), ((7, 40_000), "reduced"), ((600, 100), "complete")],
)
def test_long_qr_is_a_factorisation(shape, mode):
    x = noise(shape, "c16")
    q, r = run("qr", x, mode=mode)
    np.testing.assert_allclose(q @ r, x, atol=1e-9)
    np.testing.assert_allclose(q.conj().mT @ q - np.eye(q.shape[-1]), 0, atol=1e-9)
    np.testing.assert_array_equal(r, np.triu(r))


@pytest.mark.slow
def test_few_long_vectors_are_multiplied_in_slices():
    check_close("vecdot", noise((30_000, 100)), noise((30_000, 1)), axis=0)
