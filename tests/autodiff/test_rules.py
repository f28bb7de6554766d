"""Finite differences for the rules of the main namespace, in both modes and to second order."""

import numpy as np
import pytest

from execsvc.autodiff.derivative import NOT_DIFFERENTIABLE, Unimplemented
from execsvc.autodiff.table import rules_of
from execsvc.ops.table import FAMILY_TITLES, all_ops, family
from support.gradients import check_gradients

RANDOM = np.random.default_rng(0)


def real(*shape, low=0.2, high=0.9):
    return RANDOM.uniform(low, high, shape)


def signed(*shape):
    return real(*shape) * RANDOM.choice([-1, 1], shape)


def complex_(*shape):
    return signed(*shape) + 1j * signed(*shape)


def call(name, *arrays, args=(), **attributes):
    """A case: the op's name, what runs it on handles, and their values."""
    return name, lambda s, *handles: s.run(name, *handles, *args, **attributes), arrays


def written(name, fn, *arrays):
    return name, fn, arrays


ANY_NUMBER = """
    negative positive square reciprocal exp expm1 log1p sin cos tan asin acos atan
    sinh cosh tanh asinh atanh abs sign conj real imag
"""
MASK = np.array([[True, False, True], [False, True, True]])
ZEROS = np.array([[0.0, 2, 3, 0.5, 4], [1.5, 0, 2, 0, 3], [0, 0, 0, 2, 1], [1, 2, 3, 0.5, 0.25]])
ROWS = np.array([2, 0, 2, -1])

ELEMENTWISE = [
    *(call(name, make(2, 3)) for name in ANY_NUMBER.split() for make in (signed, complex_)),
    *(call(name, x) for name in ["sqrt", "log", "log2", "log10"] for x in (real(3), complex_(4))),
    call("acosh", real(3) + 1),
    call("acosh", complex_(6)),
    *(
        call(name, *pair)
        for name in ["add", "subtract", "multiply", "divide", "pow"]
        for pair in [(real(2, 1, 3), signed(4, 1)), (complex_(3), real()), (real(2), complex_(2))]
    ),
    *(
        call(name, signed(2, 3), signed(3))
        for name in "remainder logaddexp hypot atan2 maximum minimum copysign nextafter".split()  # noqa: SIM905
    ),
    written("pow", lambda s, x: (x**2, x**3, x**0, x**1, x**-1), signed(3)),
    written("pow", lambda s, x: (2**x, 1j**x, x**0.5), real(3)),
    written("pow", lambda s, x: x ** np.array([0, 1, 2, 3], "uint8"), np.zeros(4)),
    written("where", lambda s, x, y: s.run("where", MASK, x, y), signed(3), complex_(2, 1)),
    written("where", lambda s, x: s.run("where", x > 0, x, 2.0), signed(5)),
    call("clip", signed(4, 5), signed(5) - 0.3, signed(4, 1) + 0.3),
    call("clip", signed(6), min=-0.5),
    call("clip", signed(6)),
    written("clip", lambda s, x, high: s.run("clip", x, max=high), signed(6), signed(6)),
    call("astype", signed(3), args=["complex128"]),
]

REDUCTIONS = [
    *(
        call(name, x, **attributes)
        for name in ["sum", "mean", "prod", "max", "min", "var", "std", "vector_norm"]
        for x, attributes in [
            (signed(2, 3), {}),
            (signed(2, 3, 2), {"axis": (0, -1)}),
            (signed(2, 3), {"axis": 0}),
            (complex_(2, 3), {"axis": 1, "keepdims": True}),
        ]
    ),
    call("sum", signed(0, 3), axis=0),
    call("prod", signed()),
    *(call("prod", ZEROS, axis=axis) for axis in (None, 0, 1)),
    *(call(name, signed(3, 4), axis=1, correction=1) for name in ["var", "std"]),
    *(
        call("vector_norm", make(2, 3), axis=-1, ord=order)
        for order in (0, 1, 3, 0.5, -2, np.inf, -np.inf)
        for make in (signed, complex_)
    ),
    *(
        call(name, x, **attributes)
        for name in ["cumulative_sum", "cumulative_prod"]
        for x, attributes in [
            (signed(), {}),
            (complex_(3), {}),
            (ZEROS, {"axis": -1}),
            (ZEROS, {"axis": 0, "include_initial": True}),
        ]
    ),
    call("diff", signed(2, 5), n=2),
    call("diff", signed(2), n=3),
    call("diff", signed(2), n=0),
    written(
        "diff",
        lambda s, x, a, b: s.run("diff", x, axis=0, n=2, prepend=a, append=b),
        *(signed(3, 2), signed(), signed(2, 2)),
    ),
    written("diff", lambda s, x, b: s.run("diff", x, append=b), signed(3), signed(1)),
]

ARRANGEMENTS = [
    call("reshape", signed(2, 3), shape=(3, -1)),
    call("reshape_like", signed(2, 3), signed(6)),
    call("conform_like", complex_(4, 2, 1), signed(1, 3)),
    call("expand_dims", signed(2, 3), axis=(0, -1)),
    call("squeeze", signed(2, 1), axis=1),
    call("permute_dims", signed(2, 3, 4), axes=(-1, 0, 1)),
    call("matrix_transpose", complex_(2, 3, 4)),
    call("moveaxis", signed(2, 3, 4), source=(0, 1), destination=(-1, 0)),
    call("flip", signed(2, 3), axis=1),
    call("roll", signed(2, 3), shift=2),
    call("roll", signed(3, 4), shift=(1, -1), axis=(0, 1)),
    call("broadcast_to", signed(3, 1), shape=(2, 3, 4)),
    call("broadcast_arrays", signed(3, 1), complex_(2)),
    call("concat", signed(2, 1), complex_(2, 3), signed(2, 0), axis=-1),
    call("concat", signed(2, 2), signed(), axis=None),
    written("concat", lambda s, x: s.run("concat", [np.arange(2), x, x]), signed(3)),
    call("stack", signed(2, 3), signed(2, 3), axis=-2),
    call("unstack", signed(2, 3), axis=1),
    written("unstack", lambda s, x: s.run("unstack", x)[1], signed(3, 2)),
    call("tril", signed(2, 3, 3), k=-1),
    call("triu", signed(3, 4), k=1),
    *(call("meshgrid", signed(2), signed(3), signed(4), indexing=way) for way in ["xy", "ij"]),
    call("meshgrid", signed(2)),
    call("tile", signed(2, 3), args=[(2, 1, 2)]),
    call("repeat", signed(2, 3), args=[2]),
    call("repeat", signed(2, 3), args=[np.array([2, 0, 1])], axis=1),
]

KEYS = [
    1,
    (None, ..., slice(None, None, -2)),
    MASK,
    ([1, 1, 0], slice(1, None)),
    ([0, 1, 0], [2, 2, 2]),
]
SELECTIONS = [
    *(call("getitem", signed(2, 3), args=[key]) for key in KEYS),
    *(
        written(name, lambda s, x, v, name=name, key=key: s.run(name, x, key, v), x, value)
        for name in ["setitem", "add_at"]
        for key in KEYS
        for x in [signed(2, 3)]
        for value in [signed(), signed(*x[key].shape)]
    ),
    written("setitem", lambda s, x: s.run("setitem", x, 0, 5.0), signed(3)),
    written("setitem", lambda s, v: s.run("setitem", np.ones((2, 3)), 0, v), signed(1, 1, 3)),
    *(call("take", signed(3, 4), args=[ROWS], axis=axis) for axis in (None, 0, 1, -1, -2)),
    call("take", signed(3, 2), args=[ROWS.reshape(2, 2)], axis=0),
    call("take", signed(3), args=[1]),
    call("take_along_axis", signed(2, 3), args=[ROWS.reshape(2, 2)], axis=1),
    call("take_along_axis", signed(3, 1), args=[ROWS.reshape(2, 2)], axis=0),
    call("sort", signed(3, 4)),
    call("sort", signed(4, 2), axis=0, descending=True),
    *(call(f"unique_{kind}", signed(2, 3)) for kind in ["values", "counts", "inverse", "all"]),
    written("unique_values", lambda s, x: s.run("sort", s.run("unique_values", x)), complex_(9)),
]

PRODUCTS = [
    *(
        call("matmul", complex_(*left), complex_(*right))
        for left in [(3,), (2, 3), (2, 4, 3), (2, 1, 2, 3)]
        for right in [(3,), (3, 2), (2, 3, 4)]
    ),
    call("tensordot", signed(2, 3, 4), complex_(3, 4, 2)),
    call("tensordot", complex_(2, 3, 4, 2), signed(4, 5, 2), axes=((-2, 0), (0, 2))),
    call("tensordot", signed(2), signed(3), axes=0),
    call("vecdot", complex_(2, 3), complex_(3)),
    call("vecdot", signed(3, 1), signed(3, 2), axis=0),
]

CASES = [*ELEMENTWISE, *REDUCTIONS, *ARRANGEMENTS, *SELECTIONS, *PRODUCTS]
MAIN_FAMILIES = """
    elementwise creation reductions manipulation indexing updates patterns sorting conforming
"""


@pytest.mark.parametrize(
    ("name", "fn", "arrays"),
    [
        pytest.param(*case, id=case[0], marks=[pytest.mark.slow] if index % 4 else [])
        for index, case in enumerate(CASES)
    ],
)
def test_a_rule_agrees_with_finite_differences(s, name, fn, arrays):
    check_gradients(s, lambda *handles: fn(s, *handles), *arrays)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "fn", "arrays"), CASES, ids=[case[0] for case in CASES])
def test_a_rule_gives_the_same_when_it_is_traced(svc, s, name, fn, arrays):
    def both_modes(*handles):
        with s.tape() as tape:
            tape.watch(handles)
            outputs, tangents = s.jvp(lambda *primals: fn(s, *primals), handles, handles)
        found = [
            *tape.gradient(outputs, handles),
            *(tangents if type(tangents) is tuple else [tangents]),
        ]
        return [
            each.dense() if hasattr(each, "dense") else each for each in found if each is not None
        ]

    handles = [s.tensor(each) for each in arrays]
    for traced, eager in zip(svc.function(both_modes)(*handles), both_modes(*handles), strict=True):
        np.testing.assert_allclose(traced.result(), eager.result(), 1e-12, 1e-12, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["prod", "cumulative_prod"])
def test_products_of_zeros_are_right_at_third_order(s, name):
    check_gradients(s, lambda x: s.run(name, x), np.array([0.0, 2, 0, 0]), order=3)


@pytest.mark.parametrize("module", FAMILY_TITLES)
def test_every_op_has_a_derivative_or_is_declared_to_have_none(module):
    assert {op.name: op.derivative for op in family(module)} == rules_of(module)


def test_only_transforms_and_decompositions_may_lack_a_rule():
    lacking = {name for name, op in all_ops().items() if isinstance(op.derivative, Unimplemented)}
    assert lacking <= {op.name for op in family("fft") + family("decompositions")}


def test_every_rule_of_the_main_namespace_has_a_case():
    ops = [op for module in MAIN_FAMILIES.split() for op in family(module)]
    differentiable = {op.name for op in ops if op.derivative is not NOT_DIFFERENTIABLE}
    assert differentiable <= {name for name, _, _ in CASES}
