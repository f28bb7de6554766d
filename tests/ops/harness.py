"""Runs an op as the client and the daemon do, and compares it with plain NumPy."""

import math
import warnings

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import plan
from execsvc.ops.table import find_op
from execsvc_server.kernels.run import run_kernel

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
STRING = np.dtypes.StringDType()
RECORD = np.dtype([("id", "i4"), ("point", "f4", (2,))])
NUMBERS = [
    *map(np.dtype, ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", ">f4", ">i2"]),
    BFLOAT16,
]
TIMES = [np.dtype("M8[s]"), np.dtype("m8[ms]")]
FIXED_WIDTH = [*NUMBERS, *TIMES, np.dtype("U3"), np.dtype("S2"), RECORD]

shapes = npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
axis = st.integers(-4, 3)
axes = axis | st.lists(axis, max_size=3).map(tuple)


def sample(shape, dtype="f4"):
    """Return a read-only array of small values, unsorted, with zeros and repeats."""
    values = (np.arange(math.prod(shape)) * 3 + 2) % 5
    array = values.reshape(shape).astype(dtype)
    array.flags.writeable = False
    return array


def typed(shape, dtype="f4"):
    return ArrayType(np.dtype(dtype), shape)


def plan_call(name, *args, **kwargs):
    """Plan a call whose inputs are arrays, Python scalars or just an ArrayType each."""
    inputs, attrs = find_op(name).bind(args, kwargs)
    operands = tuple(
        ArrayType(each.dtype, each.shape) if hasattr(each, "shape") else type(each)
        for each in inputs
    )
    return plan(name, operands, attrs), inputs, attrs


def run(name, *args, **kwargs):
    """Return the op's outputs, having checked that they are what its rule predicted."""
    planned, inputs, _ = plan_call(name, *args, **kwargs)
    with warnings.catch_warnings(action="ignore"):
        outputs = run_kernel(np, planned, inputs)
    assert type(outputs) is tuple
    assert planned.op.count_outputs(len(inputs)) in (None, len(outputs))
    for output, predicted in zip(outputs, planned.outputs, strict=True):
        assert type(output) is np.ndarray
        assert output.dtype == predicted.dtype
        if planned.exact:
            assert output.shape == predicted.shape
        assert all(real <= most for real, most in zip(output.shape, predicted.shape, strict=True))
    assert sum(output.nbytes for output in outputs) <= planned.nbytes
    return outputs


def assert_same(actual, expected):
    if not isinstance(expected, np.ndarray):
        # A NumPy scalar has lost its byte order, and a string its width.
        natural = np.asarray(expected).dtype
        assert natural.kind in "SU" or natural == actual.dtype.newbyteorder("=")
        expected = np.asarray(expected, actual.dtype)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)


def warn_of_complex_to_bfloat16(arguments):
    """Older ml_dtypes drop the imaginary part without NumPy's warning."""
    values = [each for each in arguments if isinstance(each, np.ndarray | complex)]
    if any(map(np.iscomplexobj, values)) and any(
        isinstance(each, np.dtype) and each == BFLOAT16 for each in arguments
    ):
        warnings.warn("it drops the imaginary part", np.exceptions.ComplexWarning, stacklevel=2)


def check(name, *args, reference=None, bad_values=(), **kwargs):
    """Assert that the op does what NumPy does, and that its rule refuses what NumPy refuses.

    `bad_values` are the errors of NumPy's that only the data can show, and so only the kernel.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            warn_of_complex_to_bfloat16([*args, *kwargs.values()])
            expected = (reference or getattr(np, name))(*args, **kwargs)
    except Exception as error:
        with pytest.raises(InvalidArgumentError, match=name):
            (run if isinstance(error, bad_values) else plan_call)(name, *args, **kwargs)
        return
    expected = expected if find_op(name).several else [expected]
    for actual, wanted in zip(run(name, *args, **kwargs), expected, strict=True):
        assert_same(actual, wanted)


def names_in(family):
    return [op.name for op in family.OPS]
