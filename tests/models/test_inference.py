"""Calling a model, directly and as a node."""

import pickle

import numpy as np
import pytest

import execsvc
from support.gates import new_queue
from support.interrupts import run_under_fire
from support.item_strategies import assert_same
from support.waiting import in_background

X = np.arange(6, dtype="f4").reshape(2, 3)


def outputs_for(x):
    return {"scaled": x * np.array([1, 2, 3], "f4"), "negated": -x}


def test_a_model_describes_itself(svc):
    m = svc.model("scaler")
    rows = execsvc.Spec("float32", (None, 3))
    assert (m.inputs, m.outputs) == ({"x": rows}, {"scaled": rows, "negated": rows})
    assert sorted(svc.models()) == ["counter", "picker", "scaler"]


@pytest.mark.parametrize("rows", [0, 2, 100_000])
def test_infer_returns_every_output(svc, rows):
    x = np.arange(rows * 3, dtype="f4").reshape(rows, 3)[::-1]
    assert_same(svc.model("scaler").infer({"x": x}), outputs_for(x))


def test_concurrent_callers_get_their_own_outputs(svc):
    m = svc.model("scaler")
    calls = [in_background(m.infer, {"x": X + offset}) for offset in range(20)]
    for offset, call in enumerate(calls):
        assert_same(call.result(), outputs_for(X + offset))


def test_a_model_pickles_as_a_reference(svc):
    m = pickle.loads(pickle.dumps(svc.model("scaler")))
    assert_same(m.infer({"x": X}), outputs_for(X))


def test_an_infer_node_takes_handles_and_feeds_other_nodes(svc):
    m = svc.model("scaler")
    with svc.stream() as s:
        outputs = s.infer(m, {"x": (s.tensor(X.T.copy()) + 1).T})
        again = s.infer(m, {"x": outputs["negated"]})
        assert again["scaled"].shape == (2, 3)
        assert_same(again.result(), outputs_for(-(X + 1)))
        assert_same(s.infer(m, {"x": X}).result(), outputs_for(X))


def test_a_dequeued_batch_goes_through_a_model_into_a_queue(svc):
    source, sink = new_queue(svc), new_queue(svc)
    source.enqueue_batch({"x": X})
    with svc.stream() as s:
        s.enqueue(sink, s.infer(svc.model("scaler"), s.dequeue_batch(source, 2)))
    assert_same(sink.dequeue(timeout=0), outputs_for(X))


@pytest.mark.parametrize(
    "wrap",
    [list, np.array, lambda words: np.array(words, np.dtypes.StringDType())],
    ids=["list", "fixed_width", "string_dtype"],
)
def test_strings_go_in_and_come_out(svc, wrap):
    m = svc.model("picker")
    inputs = {"words": wrap(["é☃", "", "three"]), "at": np.array([2, 0, 1])}
    assert m.infer(inputs)["picked"].tolist() == ["three", "é☃", ""]
    with svc.stream() as s:
        assert s.infer(m, inputs)["picked"].result().tolist() == ["three", "é☃", ""]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "missing.*'x'"),
        ({"x": X, "y": X}, "'y'"),
        ({"x": X.astype("f8")}, "float64"),
        ({"x": X.astype(">f4")}, ">f4"),
        ({"x": X.T}, r"3, 2"),
        ({"x": None}, "None"),
        (X, "dict"),
    ],
)
def test_a_bad_input_is_named_and_fails_alone(svc, inputs, cause):
    m = svc.model("scaler")
    with pytest.raises(execsvc.InvalidArgumentError, match=cause):
        m.infer(inputs)
    with pytest.raises(execsvc.InvalidArgumentError, match=cause), svc.stream() as s:
        s.infer(m, inputs)
    assert_same(m.infer({"x": X}), outputs_for(X))


def test_a_failure_inside_the_model_reaches_the_caller_and_is_counted(svc):
    m = svc.model("picker")
    before = m.stats()
    with pytest.raises(execsvc.InvalidArgumentError, match="99"):
        m.infer({"words": ["a"], "at": np.array([99])})
    assert m.infer({"words": ["a"], "at": np.array([0])})["picked"].tolist() == ["a"]
    after = m.stats()
    assert [after[key] - before[key] for key in ("requests", "failures")] == [2, 1]


def test_an_unknown_name_or_version_is_not_found(svc):
    with pytest.raises(execsvc.NotFoundError, match="scalar"):
        svc.model("scalar")
    with pytest.raises(execsvc.NotFoundError, match="version"):
        svc.model("scaler", version=2)


async def test_the_async_face_infers_directly_and_as_a_node(target):
    async with execsvc.aconnect(target) as svc, svc.stream() as s:
        m = await svc.model("scaler")
        assert "scaler" in await svc.models()
        assert_same(await m.infer({"x": X}), outputs_for(X))
        assert_same(await s.infer(m, {"x": s.tensor(X)}).result(), outputs_for(X))
        assert (await m.stats())["state"] == "ready"


def test_submit_copies_its_inputs_and_each_result_can_be_asked_for_again(svc):
    m, x = svc.model("scaler"), X.copy()
    calls = []
    for _ in range(40):
        calls.append(m.submit({"x": x}))
        x += 1
    refused = [m.submit({"x": X.astype("f8")}) for _ in range(2)]
    for offset, call in reversed(list(enumerate(calls))):
        assert_same(call.result(), outputs_for(X + offset))
        assert call.result() is call.result()
    for call in refused * 2:
        with pytest.raises(execsvc.InvalidArgumentError, match="float64"):
            call.result()


def test_ctrl_c_in_submit_or_result_gives_no_request_the_outputs_of_another(svc):
    run_under_fire(svc, new_queue(svc), "submit", 3, 800)
