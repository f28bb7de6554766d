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
