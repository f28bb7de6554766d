"""A newcomer's mistakes with streams get an error that names the way out."""

import numpy as np
import pytest

import execsvc


@pytest.mark.parametrize(
    ("mistake", "way_out"),
    [
        (lambda svc, s, name: s.xp.sum(svc.variable(name, np.ones(2))), r"stream\.read"),
        (lambda svc, s, name: svc.queue(name).enqueue({"x": s.tensor([1])}), r"result\(\)"),
        (lambda svc, s, name: s.run(lambda x: x, 1), r"svc\.function"),
    ],
    ids=["a variable as an operand", "a handle as an item", "a function as an op"],
)
def test_the_error_names_the_way_out(svc, name, mistake, way_out):
    with pytest.raises(execsvc.InvalidArgumentError, match=way_out):
        mistake(svc, svc.stream(), name)


def test_a_name_from_numpy_leads_to_the_standard_one(svc):
    with pytest.raises(AttributeError, match=r"use concat$"):
        _ = svc.stream().xp.concatenate


def test_a_client_that_was_never_awaited_says_so(target):
    with pytest.raises(AttributeError, match="async with"):
        execsvc.aconnect(target).queue("q")


def test_numpys_methods_point_to_the_namespace(svc):
    s = svc.stream()
    x = s.tensor(np.arange(3))
    for method in ("sum", "mean", "max", "min", "argmax", "reshape", "astype"):
        assert hasattr(s.xp, method)
        with pytest.raises(AttributeError, match=f"use stream.xp.{method}"):
            getattr(x, method)


def test_arithmetic_on_a_variable_points_to_the_stream(svc, name):
    w = svc.variable(name, np.ones(2))
    for misuse in (lambda: w * 2, lambda: 1 - w, lambda: w @ w):
        with pytest.raises(execsvc.InvalidArgumentError, match=r"stream\.read"):
            misuse()
    with pytest.raises(execsvc.InvalidArgumentError, match=r"stream\.assign_add"):
        w -= 1
