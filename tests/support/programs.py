"""Random array programs, which run on any Array API namespace."""

import functools
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

DTYPES = ("bool", "uint8", "int32", "int64", "float32", "float64")
SHAPES = ((), (3,), (2, 3), (2, 1), (1, 3), (2, 2, 3), (3, 3), (0, 3))

_NUMBERS = (0, 1, -1, 2, 0.0, 1.0, 0.5, True)
_KEYS = (0, -1, slice(None, None, -1), slice(1, None), (..., 0), (..., None), (None, ...))

# With these, quarters stay exact, so a comparison or a cast cannot magnify a rounding.
_EXACT_UNARY = ("negative", "positive", "abs", "sign", "floor", "logical_not", "bitwise_invert")
_EXACT_BINARY = ("add", "subtract", "multiply", "maximum", "minimum", "less", "equal", "matmul")
_EXACT_BINARY += ("logical_and", "bitwise_xor")
_EXACT_REDUCTIONS = ("sum", "max", "min", "any", "all", "argmax")
_ROUNDING = ("tanh", "sin", "atan", "mean", "std")

_LARGEST = 2**12
_FINEST = 2**-8


class Step(NamedTuple):
    op: str
    inputs: tuple[Any, ...]
    """Each is the place of an earlier value, or a constant in a list."""
    attrs: dict[str, Any]


class Program(NamedTuple):
    arguments: list[np.ndarray]
    steps: list[Step]
    results: list[int]

    def run(self, xp, *arguments):
        values = list(arguments)
        for step in self.steps:
            values.append(_apply(xp, step, values))
        return [values[place] for place in self.results]


def _apply(xp, step, values):
    inputs = [values[each] if type(each) is int else each[0] for each in step.inputs]
    if step.op == "index":
        return inputs[0][step.attrs["key"]]
    if step.op == "mask":
        return xp.sum(inputs[0][inputs[0] > 0])
    if step.op == "astype":
        return xp.astype(inputs[0], np.dtype(step.attrs["dtype"]))
    if step.op == "flatten":
        return xp.reshape(inputs[0], (-1,))
    if step.op in ("concat", "stack"):
        return getattr(xp, step.op)(inputs)
    return getattr(xp, step.op)(*inputs, **step.attrs)


@st.composite
def _arrays(draw):
    dtype, shape = np.dtype(draw(st.sampled_from(DTYPES))), draw(st.sampled_from(SHAPES))
    numbers = np.random.default_rng(draw(st.integers(0, 99))).integers(-8, 9, shape)
    return np.asarray({"b": numbers > 0, "f": numbers / 4}.get(dtype.kind, numbers)).astype(dtype)


@functools.cache
def _steps(count):
    def step(ops, *inputs, **attrs):
        return st.builds(
            Step, st.sampled_from(ops), st.tuples(*inputs), st.fixed_dictionaries(attrs)
        )

    value = st.just(count - 1) | st.integers(0, count - 1)
    constant = (st.sampled_from(_NUMBERS) | _arrays()).map(lambda each: [each])
    axis = st.sampled_from([None, 0, -1])
    return st.one_of(
        step(_EXACT_BINARY, value, value),
        step(_EXACT_BINARY[:7], value, constant),
        step(_EXACT_BINARY[:3], constant, value),
        step([*_EXACT_UNARY, "flatten", "mask", "matrix_transpose"], value),
        step(_EXACT_REDUCTIONS, value, axis=axis, keepdims=st.booleans()),
        step(["index"], value, key=st.sampled_from(_KEYS)),
        step(["astype"], value, dtype=st.sampled_from(DTYPES)),
        step(["concat", "stack"], value, value),
        step(["where"], value, value, value),
    )


def _attempt(step, values):
    """Return what NumPy makes of it, if that is well defined."""
    first = values[step.inputs[0]] if type(step.inputs[0]) is int else None
    if step.op == "where" and first.dtype != bool:
        return None
    if step.attrs.get("axis") is not None and not first.ndim:  # Only NumPy allows it.
        return None
    if step.attrs.get("dtype") == "uint8" and first.dtype.kind == "f" and (first < 0).any():
        return None
    try:
        return np.asarray(_apply(np, step, values))
    except (TypeError, ValueError, IndexError, OverflowError):
        return None


def _is_exact(array):
    scaled = array.astype("f8") / _FINEST
    small = (abs(scaled) <= _LARGEST / _FINEST).all() and array.dtype != "f2"
    return array.size < 200 and small and (scaled == scaled.round()).all()


@st.composite
def programs(draw, for_xla=False):
    """Steps that round come last, so that a tolerance covers them.

    XLA takes no empty array, and no shape that depends on the data.
    """
    arrays = _arrays().filter(lambda array: array.size or not for_xla)
    arguments = draw(st.lists(arrays, min_size=1, max_size=3))
    values, steps = list(arguments), []
    for _ in range(draw(st.integers(4, 24))):
        step = draw(_steps(len(values)))
        with np.errstate(all="ignore"):
            made = _attempt(step, values)
        if made is None or (for_xla and (step.op == "mask" or not made.size)):
            continue
        if _is_exact(made):
            steps.append(step)
            values.append(made)
    places = st.integers(0, len(values) - 1)
    results = [len(values) - 1, *draw(st.lists(places, max_size=3))]
    for place in draw(st.lists(places, max_size=2)):
        if values[place].dtype.kind == "f" and values[place].size:
            steps.append(Step(draw(st.sampled_from(_ROUNDING)), (place,), {}))
            results.append(len(arguments) + len(steps) - 1)
    return Program(arguments, steps, results)
