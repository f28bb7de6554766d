"""Every back end gives the dtypes, values, gradients and errors that cpu:0 gives.

Without --slow, only a sample of the ops runs. Each call is tried in two dtypes. To try all, which
takes many times as long:
CONFORMANCE_ALL_DTYPES=1 scripts/test --slow tests/devices
"""

import functools
import importlib.util
import os
import re
from pathlib import Path

import numpy as np
import pytest

import execsvc
from autodiff.test_rules import CASES as RULE_CASES
from devices.conformance_cases import (
    ALL_DTYPES,
    CALLS,
    Case,
    cases_in,
    edge_cases,
    typed_cases,
    with_bad_values,
)
from devices.conformance_checks import Pair, both_modes, outcome
from devices.conformance_gaps import gaps_of, is_gap
from execsvc.autodiff.derivative import NOT_DIFFERENTIABLE, Unimplemented
from execsvc.devices import EXTRA_BACKENDS, backend_of
from execsvc.ops.table import all_ops
from support.daemons import DaemonProcess

CPUS = ["cpu:1", *(f"{backend}:cpu:1" for backend in EXTRA_BACKENDS)]
ACCELERATORS = ["torch:cuda:0"]
DEVICES = CPUS + ACCELERATORS
IS_WIDE = bool(os.environ.get("CONFORMANCE_ALL_DTYPES"))
SAMPLE = {"pow", "mean", "matmul", "take", "inv", "unique_all", "random_normal", "softmax"}
DIFFERENTIABLE = [
    name
    for name, op in all_ops().items()
    if op.derivative is not NOT_DIFFERENTIABLE and not isinstance(op.derivative, Unimplemented)
]
NOT_NUMBERS = [
    np.array(["a", "bc"]),
    np.array([b"a", b"bc"]),
    np.array([1, 2], "M8[s]"),
    np.array([1, 2], "m8[s]"),
    np.zeros(2, [("a", "i4"), ("b", "f4")]),
]


@pytest.fixture(scope="module")
def client():
    with DaemonProcess("--cpu-devices", 2) as daemon, execsvc.connect(daemon.unix) as svc:
        yield svc


@pytest.fixture
def pair(client, device):
    backend = backend_of(device)
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"{backend} is not installed")
    if device in ACCELERATORS and device not in [each.name for each in client.devices()]:
        pytest.skip(f"this machine has no {device}")
    with client.stream(device=device) as tested, client.stream(device="cpu:0") as reference:
        yield Pair(device, tested, reference)


def on_each_device(ops):
    """A GPU has all the ops in one test, so that a machine without one reports one skip."""

    def marks(op):
        return [] if op in SAMPLE else [pytest.mark.slow]

    each_alone = [
        pytest.param(device, [op], id=f"{device}-{op}", marks=marks(op))
        for device in CPUS
        for op in ops
    ]
    together = [pytest.param(device, list(ops), id=device) for device in ACCELERATORS]
    return pytest.mark.parametrize(("device", "ops"), each_alone + together)


def test_every_op_has_a_case_that_cpu_0_computes(client):
    assert CALLS.keys() == all_ops().keys()
    with client.stream() as s:
        for op in CALLS:
            outcomes = (outcome(s, "cpu:0", case.run, case.arrays) for case in typed_cases(op, 2))
            assert any(isinstance(each, list) for each in outcomes), op


@on_each_device(CALLS)
def test_an_op_agrees_on_ordinary_and_bad_values_and_edge_shapes(pair, ops):
    for op in ops:
        cases = list(typed_cases(op, len(ALL_DTYPES) if IS_WIDE else 2))
        bad = [each for case in cases for each in with_bad_values(case)]
        pair.check([*cases, *bad, *edge_cases(op, None if IS_WIDE else 1)])


@pytest.mark.slow
@pytest.mark.parametrize("device", ["jax:cpu:1"])
def test_jax_itself_computes_the_ordinary_calls(client, pair):
    """Or NumPy, which stands in for XLA, would be compared with itself."""

    def stand_ins():
        counts = client.inspect_backend("jax")["run_on_numpy"]
        return counts.get("not_compiled", 0) + counts.get("in_doubt", 0)

    left_to_numpy = set()
    for op in CALLS:
        before = stand_ins()
        for case in typed_cases(op, 1):
            if isinstance(outcome(pair.reference, "cpu:0", case.run, case.arrays), list):
                outcome(pair.tested, pair.device, case.run, case.arrays)
        if stand_ins() > before:
            left_to_numpy.add(op)
    assert left_to_numpy == {"eig", "eigvals", "conform_like", "reshape_like"}


@on_each_device(DIFFERENTIABLE)
def test_gradients_and_tangents_agree(pair, ops):
    for op in ops:
        cases = cases_in(op, ["f8", "c16"]) if IS_WIDE else cases_in(op, ["f8"])[:1]
        # The rounding of a single-precision input would fall on double-precision results.
        cases = [case.changed(doubled) for case in cases]
        assert cases
        pair.check(cases, both_modes)


def doubled(array):
    return array.astype("f8") if array.dtype == np.float32 else array


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_the_gradients_of_ties_zeros_and_broadcasts_agree(pair):
    def listed(fn, s, handles):
        made = fn(s, *handles)
        return list(made) if isinstance(made, tuple | list) else [made]

    found = [
        (op, pair.compare("sum", both_modes(functools.partial(listed, fn)), arrays))
        for op, fn, arrays in RULE_CASES[:: 1 if IS_WIDE else 8]
        if not is_gap(pair.device, op, [each.dtype for each in arrays])
    ]
    assert [each for each in found if each[1]] == []


@pytest.mark.parametrize("device", DEVICES)
def test_a_dtype_that_is_no_number_agrees_or_is_a_listed_gap(pair):
    pair.check([Case("flip", (array,), {}) for array in NOT_NUMBERS])


@pytest.mark.parametrize("device", DEVICES)
def test_every_listed_gap_has_a_case_and_is_refused(pair, device):
    for gap in gaps_of(backend_of(device)):
        for op in ["flip"] if gap.ops == ["*"] else gap.ops:
            cases = [*cases_in(op, ALL_DTYPES), *(Case(op, (x,), {}) for x in NOT_NUMBERS)]
            covered = [case for case in cases if case.is_valid() and gap.covers(op, case.dtypes)]
            assert covered, f"no case of {op} has one of {gap.dtypes}"
            pair.check(covered)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("device", DEVICES)
def test_a_function_and_its_gradients_agree(client, pair, jit):
    if jit:
        pytest.importorskip("jax")
    scale = np.linspace(1, 2, 3)

    @functools.partial(client.function, jit=jit)
    def layer(x, w):
        return (x @ w * scale + 1) ** 2, x[0]

    def call(s, handles):
        return list(s.run(layer, *handles))

    arrays = [np.linspace(-1, 1, 8).reshape(2, 4), np.linspace(0, 1, 12).reshape(4, 3)]
    for compute in (call, both_modes(call)):
        assert isinstance(outcome(pair.reference, "cpu:0", compute, arrays), list)
        assert pair.compare("matmul", compute, arrays) is None


@pytest.mark.parametrize("backend", ["numpy", *EXTRA_BACKENDS])
def test_the_manual_lists_exactly_the_gaps(backend):
    manual = (Path(__file__).parents[2] / "docs/reference/backends.md").read_text()
    (section,) = [each for each in manual.split("\n## ") if each.lower().startswith(backend)]
    rows = re.findall(r"^\| (?:all|`).*$", section, re.MULTILINE)
    assert rows == [gap.as_row() for gap in gaps_of(backend)]
