import array
import gc
import inspect
import subprocess
import sys
import weakref

import numpy as np
import pytest

import execsvc


def test_functions_have_the_standards_signatures(xp):
    shown = {
        xp.add: "(x1, x2, /)",
        xp.sum: "(x, /, *, axis=None, dtype=None, keepdims=False)",
        xp.clip: "(x, /, min=None, max=None)",
        xp.meshgrid: "(*arrays, indexing='xy')",
        xp.linalg.solve: "(x1, x2, /)",
    }
    assert {function: str(inspect.signature(function)) for function in shown} == shown
    assert xp.sum.__name__ == "sum"
    assert "keepdims: a bool" in xp.sum.__doc__


def test_every_listed_function_has_a_signature_and_a_docstring(xp):
    for namespace in (xp, xp.linalg, xp.fft):
        members = [getattr(namespace, name) for name in dir(namespace) if name[0] != "_"]
        functions = list(filter(inspect.ismethod, members))
        assert len(functions) > 10
        for function in functions:
            assert function.__doc__
            assert "self" not in inspect.signature(function).parameters


def test_extensions_keep_their_names_to_themselves(xp):
    assert not hasattr(xp, "solve")
    assert not hasattr(xp.fft, "add")
    assert xp.linalg.matmul(xp.eye(2), xp.matmul(xp.ones((2, 1)), xp.ones(1))).shape == (2,)
    assert xp.fft.fft(xp.ones(4)).result().tolist() == [4, 0, 0, 0]


def test_several_results_are_named(xp):
    found = xp.unique_counts(xp.asarray([3, 1, 3]))
    assert (found.values.result().tolist(), found.counts.result().tolist()) == ([1, 3], [1, 2])


def test_namespaces_of_one_client_are_equal_and_each_runs_on_its_own_stream(svc, target):
    first, second = svc.stream(), svc.stream()
    a, b = first.xp.ones(2), second.xp.ones(2)
    assert a.__array_namespace__() is first.xp
    assert len({a.__array_namespace__(), b.__array_namespace__()}) == 1
    assert second.xp.add(a, b).__array_namespace__() is second.xp
    with execsvc.connect(target) as other:
        assert other.stream().xp != first.xp
    with pytest.raises(ValueError, match="api_version"):
        a.__array_namespace__(api_version="1999.12")


def test_a_namespace_keeps_its_stream_only_while_it_is_held(svc):
    gc.disable()
    try:
        stream = svc.stream()
        xp, watched = stream.xp, weakref.ref(stream)
        del stream
        assert xp.linalg.det(xp.eye(2)).result() == 1
        del xp
        assert watched() is None
    finally:
        gc.enable()


def test_asarray_takes_numbers_buffers_and_lists_of_handles(xp):
    assert xp.asarray([2**64 - 1, 1], dtype=xp.uint64).result().tolist() == [2**64 - 1, 1]
    assert xp.asarray(array.array("f", [1, 2])).dtype == xp.float32
    one = xp.asarray(1.0)
    assert xp.asarray([[one, 2.0], [one, one]]).result().tolist() == [[1, 2], [1, 1]]


def test_only_a_copy_is_spared_by_an_update(xp):
    x = xp.zeros(2)
    assert xp.asarray(x) is x
    assert xp.astype(x, xp.float64, copy=False) is x
    copies = [xp.asarray(x, copy=True), xp.astype(x, xp.float64)]
    x[0] = 1
    assert [each.result().tolist() for each in (x, *copies)] == [[1, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda xp: xp.asarray(np.ones(2), copy=False), "copy=False"),
        (lambda xp: xp.asarray(300, dtype=xp.uint8), "out of bounds"),
        (lambda xp: xp.asarray(object()), "objects"),
        (lambda xp: xp.asarray(1, device="gpu"), "no device 'gpu'"),
        (lambda xp: xp.zeros(1, device="gpu"), "no device 'gpu'"),
        (lambda xp: xp.add(xp.ones(2), xp.ones(3)), "do not broadcast"),
        (lambda xp: xp.broadcast_shapes((2,), (3,)), "do not broadcast"),
        (lambda xp: xp.finfo(xp.int8), "not defined for int8"),
        (lambda xp: xp.isdtype(xp.int8, "whole"), "no kind 'whole'"),
    ],
)
def test_bad_input_is_refused_at_the_call(xp, call, cause):
    with pytest.raises(execsvc.InvalidArgumentError, match=cause):
        call(xp)


def test_dtype_questions_take_handles_and_bfloat16(xp):
    x = xp.ones(2, dtype=xp.float32, device=xp.__array_namespace_info__().default_device())
    assert xp.result_type(x, 1.0, xp.int8) == xp.float32
    assert xp.can_cast(x, xp.float64)
    assert xp.finfo(x).eps == 2**-23
    assert xp.finfo(xp.bfloat16).eps == 2**-7
    assert xp.isdtype(xp.bfloat16, ("bool", "real floating"))
    assert xp.iinfo(xp.int8).min == -128
    assert list(xp.__array_namespace_info__().dtypes(kind="bool")) == ["bool"]


def test_clip_keeps_the_dtype_of_its_input(xp):
    clipped = xp.clip(np.uint8([1, 200]), np.int64([-5, -5]), np.int64([300, 100]))
    assert (clipped.dtype, clipped.result().tolist()) == (xp.uint8, [1, 100])
    assert xp.clip(xp.ones(2, dtype=xp.float32), xp.zeros(2)).result().dtype == xp.float32


def test_importing_the_client_loads_no_namespace_and_one_family_of_ops():
    code = "import sys, execsvc; execsvc.connect; print(*sys.modules)"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    loaded = set(ran.stdout.split())
    assert "execsvc.ops.elementwise" in loaded
    assert not loaded & {"execsvc_client.arrays", "execsvc.ops.linalg", "execsvc.autodiff"}
    assert not loaded & {"hashlib", "hmac", "subprocess", "json"}
