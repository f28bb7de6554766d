import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from execsvc.ops import reductions
from ops.harness import NUMBERS, TIMES, check, names_in, plan_call, sample, shapes

NAMES = names_in(reductions)
CUMULATIVE = [name for name in NAMES if name.startswith("cumulative")]
REFERENCES = {"vector_norm": np.linalg.vector_norm}


@pytest.mark.parametrize("name", NAMES)
def test_reduction_matches_numpy_for_every_dtype(name):
    dtypes = NUMBERS if name == "vector_norm" else NUMBERS + TIMES
    for dtype, axis in itertools.product(dtypes, [None, 1]):
        check(name, sample((2, 3), dtype), axis=axis, reference=REFERENCES.get(name))
    check(name, 3, reference=REFERENCES.get(name))


@pytest.mark.parametrize("name", NAMES)
def test_reduction_matches_numpy_for_every_axis(name):
    flag = "include_initial" if name in CUMULATIVE else "keepdims"
    axes = [None, 0, -1, 2, 3, -4]
    if name not in [*CUMULATIVE, "argmax", "argmin"]:
        axes += [(), (0, 2), (-1, 0), (0, -3)]
    shapes = [(4,), (0,), (2, 3, 4), (2, 0, 1)]
    for shape, axis, value in itertools.product(shapes, axes, [False, True]):
        check(name, sample(shape), axis=axis, **{flag: value}, reference=REFERENCES.get(name))
    check(name, sample(()), **{flag: True}, reference=REFERENCES.get(name))


@pytest.mark.parametrize("name", ["sum", "prod", *CUMULATIVE])
def test_dtype_sets_the_accumulator(name):
    for source, target in itertools.product(NUMBERS, ["i1", "f8", "c8", ">f4", NUMBERS[-1]]):
        check(name, sample((4,), source), dtype=np.dtype(target))


@pytest.mark.parametrize("name", ["var", "std"])
@pytest.mark.parametrize("correction", [1, 0.5, 9])
def test_correction_matches_numpy(name, correction):
    check(name, sample((2, 3)), axis=1, correction=correction)


@pytest.mark.parametrize("order", [0, 1, 3, -1, 0.5, math.inf, -math.inf])
def test_norm_of_any_order_matches_numpy(order):
    # An older NumPy refuses the largest of nothing, for which we give 0 as a newer one does.
    has_reference = order != math.inf or np.lib.NumpyVersion(np.__version__) >= "2.3.0"
    shapes = [(2, 3), (2, 0)] if has_reference else [(2, 3)]
    for shape, dtype in itertools.product(shapes, NUMBERS):
        check(
            "vector_norm", sample(shape, dtype), axis=1, ord=order, reference=np.linalg.vector_norm
        )


def test_strings_are_not_reduced():
    with pytest.raises(InvalidArgumentError, match="needs numbers or times"):
        plan_call("sum", sample((2,), "U3"))


@given(shapes, shapes, st.booleans())
def test_matmul_shapes_match_numpy(first, second, make_fit):
    if make_fit and first and second:
        second = (*second[:-2], first[-1], *second[1:][-1:])
    check("matmul", sample(first), sample(second))


def test_matmul_dtypes_match_numpy():
    for first, second in itertools.product(NUMBERS + TIMES, repeat=2):
        check("matmul", sample((2, 3), first), sample((3,), second))
