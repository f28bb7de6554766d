"""What a function may take, do and return."""

import collections
import pickle

import numpy as np
import pytest

import execsvc
from execsvc import InvalidArgumentError, Spec
from support.functions import Counted, listed
from support.gates import new_queue

X = np.arange(3.0)
Pair = collections.namedtuple("Pair", "low high")


def test_each_signature_is_traced_once(svc, s):
    python = Counted(lambda x, scale=2: x * scale)
    f = svc.function(python)
    for _ in range(2):
        assert listed(f(X)) == listed(f(s.tensor(X))) == [0, 2, 4]
        assert f(X.astype("f4")).result().dtype == "f4"
        assert listed(f(X[:2])) == [0, 2]
        assert listed(f(X, 3)) == listed(f(X, scale=3)) == [0, 3, 6]
    assert python.traces == len(f.signatures) == 5


def test_python_numbers_are_part_of_the_signature_and_numpy_scalars_are_not(svc):
    f, ints = svc.function(lambda x, k: x * k), np.arange(2, dtype="i1")
    assert [f(ints, k).result().dtype for k in (1, 1.0, True)] == ["i1", "f8", "i1"]
    assert [listed(f(ints, np.int8(k))) for k in (2, 3)] == [[0, 2], [0, 3]]
    assert len(f.signatures) == 4


@pytest.mark.slow
def test_a_call_is_one_message(start_daemon):
    with execsvc.connect(start_daemon().tcp) as svc:
        s, f = svc.stream(), svc.function(lambda x: sum(x * k for k in range(50)))
        x = s.tensor(X)
        kept = [f(x)]
        s.sync()
        before = [svc.stats()["messages"] for _ in range(2)][-1]
        kept += [f(x) for _ in range(40)]
        assert svc.stats()["messages"] - before == 40 + 1


def test_arguments_and_results_nest(target):
    def python(batch, *, extra):
        total = batch["a"] + batch["b"][0] * batch["b"][1]
        return {"z": Pair(total, [extra.high, "text", None]), "a": (), "dtype": total.dtype}

    with execsvc.connect(target) as svc:
        f = svc.function(python)
        result = svc.stream().run(f, {"b": (X, 2), "a": X}, extra=Pair(1, X))
        assert list(result) == ["z", "a", "dtype"]
        assert (type(result["z"]), result["a"], result["dtype"]) == (Pair, (), np.dtype("f8"))
        total, (echo, *plain) = result["z"]
        assert (listed(total), listed(echo), plain) == ([0, 3, 6], [0, 1, 2], ["text", None])
        f({"a": X, "b": (X, 2)}, extra=Pair(1, X))
        assert len(f.signatures) == 1


@pytest.mark.parametrize("spec", [None, {"x": Spec("f8", (3,)), "n": Spec("i8", ())}])
def test_handle_of_a_nested_item_is_taken_apart(svc, s, spec):
    queue = new_queue(svc, spec=spec)
    f = svc.function(lambda item: item["x"] * item["n"])
    for n in (2, 3):
        queue.enqueue({"x": X, "n": n})
        assert listed(f(s.dequeue(queue))) == [0, n, 2 * n]
    assert len(f.signatures) == 1


def test_in_place_operator_on_a_copy_leaves_the_callers_value(svc, s):
    def bump(x):
        x = s.xp.asarray(x, copy=True)
        x += 1
        return x

    f, x = svc.function(bump), s.tensor(X)
    outer = svc.function(lambda x: f(x) - x)
    assert (listed(f(x)), listed(outer(x)), listed(x)) == ([1, 2, 3], [1, 1, 1], [0, 1, 2])


def test_functions_call_their_own_and_those_of_the_library(svc, other, name):
    other.function(lambda x: {"y": x + 1}, name=name).trace(X)
    theirs, ours = svc.get_function(name), svc.function(lambda x, k: x * k)
    f = svc.function(lambda x: ours(theirs(ours(x, 2))["y"], 10))
    assert listed(f(X)) == [10, 30, 50]
    with pytest.raises(InvalidArgumentError, match=r"not traced for \(float64\[2\]\)"):
        f(X[:2])


def test_recursion_is_an_error(svc):
    f = svc.function(lambda x: g(x + 1))
    g = svc.function(lambda x: f(x))
    with pytest.raises(InvalidArgumentError, match="calls itself"):
        f(X)


def test_captured_handles_and_arrays_keep_the_value_that_they_had(svc, s):
    array, handle, number = X.copy(), s.tensor(X) * 10, s.tensor({"n": 100})["n"]
    f = svc.function(lambda x: x + array + handle + number)
    assert listed(f(X)) == [100, 112, 124]
    array[:] = 0
    handle += 1
    assert listed(f(X)) == [100, 112, 124]


def test_shapes_may_depend_on_the_data(svc, s):
    f = svc.function(lambda x: (x[x > 0] * 2, s.run("sum", x[x > 0])))
    for given in ([1.0, -1, 2], [-1.0, -1, -1]):
        doubled, total = f(np.array(given))
        expected = [each for each in given if each > 0]
        assert doubled.shape == (len(expected),)
        assert (listed(doubled), listed(total)) == ([2 * e for e in expected], sum(expected))
    x = s.tensor(X)
    assert listed(f(x[x > 0])[1]) == 3


def test_result_that_is_its_argument_outlives_it(svc, s):
    f = svc.function(lambda x: (x, x[::2]))
    whole, view = s.run(f, np.full(2**17, 7.0))
    for _ in range(8):
        s.tensor(np.zeros(2**17)).result()
    assert set(listed(whole)) == set(listed(view)) == {7}


@pytest.mark.parametrize(
    ("python", "complaint"),
    [
        (lambda x: x if x[0] > 0 else -x, "cannot branch.*xp.where"),
        (lambda x: float(x[0]), "has no value"),
        (lambda x: np.asarray(x), "has no value"),
        (lambda x: x.result(), "has no value"),
        (lambda x: f"{x[0]:.2f}", "has no value"),
        (lambda x: range(len(x[x > 0])), "depends on the data"),
        (lambda x: x + np.ones(2), "add"),
        (lambda x: object(), "not object"),
        (lambda x: {1: x}, "must be str"),
        (lambda x: (x, np.dtype([("a", "i4")])), "only dtypes that have a name"),
        (lambda x: (x, np.floating), "floating"),
    ],
)
def test_what_cannot_be_traced_is_a_clear_error(svc, s, python, complaint):
    with pytest.raises(InvalidArgumentError, match=complaint):
        s.run(svc.function(python), X)
    assert listed(s.tensor(X) + 1) == [1, 2, 3]


def test_queues_and_bare_variables_have_no_place_in_a_function(svc, s, name):
    queue, v = new_queue(svc), svc.variable(name, X)
    with pytest.raises(InvalidArgumentError, match="enqueue cannot be part"):
        svc.function(lambda x: s.enqueue(queue, x))(X)
    with pytest.raises(InvalidArgumentError, match="cannot return a variable"):
        svc.function(lambda: v)()
    with pytest.raises(InvalidArgumentError, match=r"stream\.read"):
        svc.function(lambda x: x + v)(X)


def test_escaped_value_is_a_clear_error(svc, s):
    leaked = []
    svc.function(lambda x: leaked.append(x))(X)
    uses = [lambda: leaked[0] + 1, lambda: svc.function(lambda x: x)(leaked[0])]
    for use in [*uses, lambda: svc.function(lambda x: x + leaked[0])(X)]:
        with pytest.raises(InvalidArgumentError, match="outside the function that made it"):
            use()


def test_mistaken_arguments_are_refused(svc, other):
    async def waits(x): ...

    f = svc.function(lambda x: x)
    for complaint, mistake in {
        "needs a callable": lambda: svc.function(3),
        "cannot be async": lambda: svc.function(waits),
        "jit must be": lambda: svc.function(abs, jit="yes"),
        "not Spec": lambda: f(Spec("f4", (2,))),
        "whole shapes": lambda: f.trace(Spec("f4", (None,))),
        "another client": lambda: other.stream().run(f, X),
    }.items():
        with pytest.raises(InvalidArgumentError, match=complaint):
            mistake()
    with pytest.raises(TypeError, match="get_function"):
        pickle.dumps(f)


def test_signature_used_least_lately_makes_way(svc):
    python = Counted(lambda x, k: x + k)
    f = svc.function(python)
    for k in range(64):
        f(X, k), f(X, 0)
    with pytest.warns(UserWarning, match="more than 64 signatures"):
        f(X, 64)
    assert (listed(f(X, 0)), python.traces, len(f.signatures)) == ([0, 1, 2], 65, 64)
