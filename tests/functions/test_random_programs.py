"""A random program gives what NumPy gives, however it is run."""

import functools
import uuid

import numpy as np
import pytest
from hypothesis import given, settings

from execsvc.graph.passes.names import BUILT_IN
from support.programs import programs


def assert_like_numpy(program, handles, tolerance=0.0):
    with np.errstate(all="ignore"):
        expected = program.run(np, *program.arguments)
    for handle, wanted in zip(handles, map(np.asarray, expected), strict=True):
        assert (handle.dtype, handle.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(
            handle.result(), wanted, rtol=tolerance, atol=tolerance, strict=True
        )


@settings(max_examples=settings().max_examples // 2)
@given(programs())
def test_eager_traced_and_optimized_programs_match_numpy(svc, program):
    with svc.stream() as s:
        python = functools.partial(program.run, s.xp)
        arguments = list(map(s.tensor, program.arguments))
        assert_like_numpy(program, python(*arguments))
        for choice in ("off", "on"):
            f = svc.function(python, optimizers=dict.fromkeys(BUILT_IN, choice))
            for _ in range(2):  # The second call would see a constant that the first wrote to.
                assert_like_numpy(program, f(*arguments))
        for handle, array in zip(arguments, program.arguments, strict=True):
            np.testing.assert_array_equal(handle.result(), array)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 6)
@given(programs(for_xla=True))
def test_compiled_programs_match_numpy(svc, program):
    pytest.importorskip("jaxlib")
    label = uuid.uuid4().hex
    with svc.stream() as s:
        f = svc.function(functools.partial(program.run, s.xp), name=label, jit=True)
        assert_like_numpy(program, s.run(f, *program.arguments), tolerance=1e-5)
    (entry,) = svc.cache_stats()["functions"][label]
    assert entry["jit"], entry["jit_refusal"]
    f.delete()
