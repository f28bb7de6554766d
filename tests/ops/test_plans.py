import importlib
import runpy
import tracemalloc
import types
from pathlib import Path

import numpy as np
import pytest

from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.ops.plan import plan
from execsvc.ops.table import FAMILY_TITLES, all_ops, family, find_op
from execsvc_server.kernels.run import run_kernel
from ops.harness import STRING, plan_call, sample, typed

HUGE = typed((10**6, 10**6))
WIDE = typed((2,), "U100000000")


@pytest.mark.parametrize("module", FAMILY_TITLES)
def test_every_op_has_a_kernel_in_the_module_of_its_family(module):
    kernels = importlib.import_module(f"execsvc_server.kernels.{module}").KERNELS
    assert kernels.keys() == {op.name for op in family(module)}


def test_no_two_ops_share_a_name():
    assert len(all_ops()) == sum(len(family(module)) for module in FAMILY_TITLES)


def test_reference_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/generate_op_reference.py"))
    current = script["PAGE"].read_text(encoding="utf-8") == script["render"]()
    assert current, "run scripts/generate_op_reference.py"


@pytest.mark.parametrize(
    ("name", "nearest"), [("matmull", "matmul"), ("Add", "add"), ("transpose", "permute_dims")]
)
def test_unknown_op_names_the_nearest(name, nearest):
    with pytest.raises(InvalidArgumentError, match=f"no op '{name}'; the nearest is '{nearest}'"):
        find_op(name)


def test_refusal_names_the_op_the_inputs_and_the_reason():
    with pytest.raises(InvalidArgumentError) as refusal:
        plan("matmul", (typed((2, 3)), typed((4, 5), "i8")), b"")
    assert str(refusal.value) == (
        "matmul(float32[2, 3], int64[4, 5]): the inner dimensions differ: 3 and 4"
    )


@pytest.mark.parametrize(
    ("name", "args", "nbytes"),
    [
        ("zeros", [(10**6, 10**6)], 8 * 10**12),
        ("full", [10**12, True], 10**12),
        ("arange", [10**15], 8 * 10**15),
        ("linspace", [0, 1, 10**12], 8 * 10**12),
        ("eye", [10**6], 8 * 10**12),
        ("add", [typed((10**6, 1)), typed((10**6,))], 4 * 10**12),
        ("matmul", [typed((10**6, 0)), typed((0, 10**6))], 4 * 10**12),
        ("broadcast_to", [1.0, (10**6, 10**6)], 8 * 10**12),
        ("getitem", [HUGE, slice(None, None, 2)], 2 * 10**12),
        ("nonzero", [HUGE], 16 * 10**12),
        ("mean", [HUGE], 4),
        ("ones_like", [WIDE], 8 * 10**8),
        ("full_like", [WIDE, 1], 8 * 10**8),
        ("astype", [typed((2,)), WIDE.dtype], 8 * 10**8),
        ("astype", [WIDE, "S"], 2 * 10**8),
        ("concat", [[WIDE, typed((1,), "S1")]], 12 * 10**8),
        ("where", [True, WIDE, typed((2,), "f4")], 8 * 10**8),
    ],
)
def test_huge_result_is_sized_without_taking_memory(name, args, nbytes):
    tracemalloc.start()
    try:
        planned = plan_call(name, *args)[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert planned.nbytes == nbytes
    assert peak < 10**6


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("zeros", [(2**62,) * 64], "larger than any array"),
        ("zeros", [(0, 2**62, 2**62)], "larger than any array"),
        ("arange", [1e300], "larger than any array"),
        ("expand_dims", [typed((1,) * 64)], "65 dimensions"),
        ("unstack", [HUGE], "1000000 outputs, and the limit is 4096"),
    ],
)
def test_impossible_result_is_refused(name, args, message):
    with pytest.raises(InvalidArgumentError, match=message):
        plan_call(name, *args)


@pytest.mark.parametrize(
    ("name", "args", "cheap"),
    [
        ("add", [typed((4096,)), 1], True),
        ("add", [typed((4096,), "f2"), 1], False),
        ("add", [typed((999, 1)), typed((999,))], False),
        ("tanh", [typed((256,))], True),
        ("tanh", [typed((4096,))], False),
        ("sort", [typed((4096,))], False),
        ("matmul", [typed((32, 32))] * 2, True),
        ("matmul", [typed((32, 32), "i8")] * 2, False),
        ("matmul", [typed((100, 100))] * 2, False),
        ("matmul", [typed((2**40, 0, 0))] * 2, False),
        ("equal", [typed((2,), "U100000")] * 2, False),
        ("equal", [typed((2,), STRING)] * 2, False),
        ("astype", [typed((100,)), "U8"], False),
        ("matrix_transpose", [HUGE], True),
        ("getitem", [HUGE, (0, slice(9))], True),
        ("reshape", [HUGE, -1], False),
        ("unstack", [typed((1000,))], False),
    ],
)
def test_only_quick_work_is_cheap(name, args, cheap):
    assert plan_call(name, *args)[0].cheap is cheap


def test_kernel_uses_the_given_namespace_and_reports_a_lack_of_memory():
    def add(x1, x2):
        raise MemoryError

    planned, inputs, _ = plan_call("add", sample((4,)), 1)
    with pytest.raises(ResourceExhaustedError, match=r"add ran out of memory.*16 bytes"):
        run_kernel(types.SimpleNamespace(add=add), planned, inputs)


def test_outputs_are_counted_without_shapes_where_possible():
    expected = {"broadcast_arrays": 3, "nonzero": None, "unique_all": 4, "unstack": None}
    assert {name: find_op(name).count_outputs(3) for name in expected} == expected
    assert find_op("add").count_outputs(2) == 1


def test_equal_calls_share_a_plan_whatever_the_order_of_keywords():
    x = np.ones((2, 3))
    first = plan_call("sum", x, axis=0, keepdims=True)[0]
    assert plan_call("sum", x, keepdims=True, axis=0)[0] is first
