"""The values and derivatives that TensorFlow gave, which tests/data/README.md describes."""

import json
from pathlib import Path

import numpy as np
import pytest

import execsvc

CASES = json.loads((Path(__file__).parents[1] / "data" / "grad_cases.json").read_text())


def cases_with(key):
    return pytest.mark.parametrize(
        "case", [case for case in CASES if key in case], ids=lambda case: case["name"]
    )


def array_of(tensor):
    return np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])


def inputs_of(case):
    return map(array_of, case["inputs"].values())


def evaluate(s, case, inputs):
    """Return the target and the sources."""
    values = dict(zip(case["inputs"], inputs, strict=True))
    for line in case["program"]:
        arguments = [values[name] for name in line["args"]]
        values[line["out"]] = s.run(line["op"], *arguments, **line["attrs"])
    return values[case["target"]], [values[name] for name in case["sources"]]


def dense(gradient):
    return gradient.dense() if isinstance(gradient, execsvc.IndexedSlices) else gradient


def assert_matches(handle, tensor):
    if tensor is None:
        assert handle is None
    else:
        np.testing.assert_allclose(
            dense(handle).result(), array_of(tensor), 1e-9, 1e-12, strict=True
        )


def assert_matches_or_both_zero(handle, tensor):
    if handle is None:
        assert tensor is None or not array_of(tensor).any()
    elif tensor is None:
        assert not dense(handle).result().any()
    else:
        assert_matches(handle, tensor)


@cases_with("grads")
def test_values_and_gradients(s, either, case):
    def differentiate(*inputs):
        with s.tape() as tape:
            tape.watch(inputs)
            target, sources = evaluate(s, case, inputs)
        return target, tape.gradient(target, sources)

    value, gradients = either(differentiate, *inputs_of(case))
    assert_matches(value, case["value"])
    for gradient, expected in zip(gradients, case["grads"], strict=True):
        assert_matches(gradient, expected)


@cases_with("second_order")
def test_second_order(s, either, case):
    def differentiate_twice(*inputs):
        with s.tape(persistent=True) as outer:
            outer.watch(inputs)
            with s.tape() as inner:
                inner.watch(inputs)
                target, sources = evaluate(s, case, inputs)
            firsts = list(map(dense, inner.gradient(target, sources)))
        pairs = zip(firsts, sources, strict=True)
        return [None if first is None else outer.gradient(first, source) for first, source in pairs]

    found = either(differentiate_twice, *inputs_of(case))
    for gradient, expected in zip(found, case["second_order"], strict=True):
        assert_matches_or_both_zero(gradient, expected)


@cases_with("jvp")
def test_forward_mode(s, either, case):
    def push(*inputs):
        by_source = dict(zip(case["sources"], map(array_of, case["tangents"]), strict=True))
        tangents = [by_source.get(name) for name in case["inputs"]]
        return s.jvp(lambda *primals: evaluate(s, case, primals)[0], inputs, tangents)

    value, tangent = either(push, *inputs_of(case))
    assert_matches(value, case["value"])
    assert_matches_or_both_zero(tangent, case["jvp"])
