"""Handles: operators, fetching, immutability and freeing."""

import operator
import pickle

import numpy as np
import pytest

import execsvc
from support.gates import Gate, new_queue
from support.waiting import eventually

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
A = np.array([[1, 2], [3, 4]], "i4")
B = np.array([[4, 2], [1, 3]], "i4")


@pytest.fixture
def s(daemon):
    with execsvc.connect(daemon.unix) as svc, svc.stream() as stream:
        yield stream


def assert_holds(handle, expected):
    assert isinstance(handle, execsvc.Handle)
    assert (handle.shape, handle.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(handle.result(), expected, strict=True)


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
def test_binary_operators_make_nodes_with_a_handle_on_either_side(s, name):
    apply = getattr(operator, name)
    a, b = s.tensor(A), s.tensor(B)
    for left, right in [(a, b), (a, B), (A, b)]:
        assert_holds(apply(left, right), apply(A, B))
    if name != "matmul":
        for scalar in (2, np.int64(2)):
            assert_holds(apply(a, scalar), apply(A, scalar))
            assert_holds(apply(scalar, a), apply(scalar, A))


def test_unary_operators_and_indexing_match_numpy(s):
    for apply in (operator.neg, operator.pos, abs, operator.invert, lambda x: x.T[::-1, 0]):
        assert_holds(apply(s.tensor(A - 2)), apply(A - 2))


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE)
def test_an_in_place_operator_rebinds_the_handle_and_spares_its_views(s, name):
    apply = getattr(operator, "i" + name.rstrip("_"))
    start = A if name in BITWISE else A.astype("f4")
    x = s.tensor(start)
    view = s.run("reshape", x, (4,))
    assert apply(x, B) is x
    assert_holds(x, apply(start.copy(), B))
    assert_holds(view, start.reshape(4))


def test_an_in_place_operator_cannot_change_the_shape_or_kind(s):
    x = s.tensor(A)
    for other in (0.5, np.ones((3, 2, 2), "i4")):
        with pytest.raises(execsvc.InvalidArgumentError):
            x += other
    assert_holds(x, A)


def test_an_array_times_a_pending_handle_does_not_fetch(svc):
    with svc.stream() as s:
        gate = Gate(svc, s)
        product = A * gate.node
        gate.open(B)
        assert_holds(product, A * B)


@pytest.mark.parametrize("size", [4, 500_000])
def test_neither_the_source_nor_a_fetched_copy_can_change_a_tensor(svc, size):
    array = np.ones(size)
    with svc.stream() as s:
        x = s.tensor(array)
        array[:] = 2
        x.result()[:] = 3
        assert_holds(x, np.ones(size))


def test_a_tensor_is_not_changed_through_a_queue_that_it_was_put_in(svc):
    q = new_queue(svc)
    with svc.stream() as s:
        x = s.tensor(np.ones(500_000))
        s.enqueue(q, x)
        q.dequeue()[:] = 2
        assert_holds(x, np.ones(500_000))


def test_numpy_and_python_conversions_fetch(s):
    x = s.tensor(A)
    np.testing.assert_array_equal(np.asarray(x), A, strict=True)
    total = s.run("sum", x)
    assert (int(total), float(total), bool(total > 10), total.item()) == (10, 10.0, False, 10)


def test_several_outputs_come_as_a_tuple(s):
    outputs = s.run("unique_counts", np.array([7, 5, 7]))
    assert isinstance(outputs, tuple)
    values, counts = outputs
    assert_holds(values, np.array([5, 7]))
    assert_holds(counts, np.array([1, 2]))
    _, second = s.run("unstack", s.tensor(A))
    assert_holds(second, A[1])


def test_a_handle_names_its_device_and_daemon_and_does_not_pickle(svc):
    x = svc.stream().tensor(1)
    assert (x.device, x.incarnation) == ("cpu:0", svc.incarnation)
    with pytest.raises(TypeError, match="handle"):
        pickle.dumps(x)


def test_an_input_dropped_while_its_node_waits_is_still_used(svc):
    with svc.stream() as first, svc.stream() as second:
        x = first.tensor(np.full(200_000, 3))
        gate = Gate(svc, second)
        total = second.run("sum", x)
        del x
        first.tensor(np.zeros(200_000, int)).result()
        gate.open()
        assert total.result() == 600_000


@pytest.mark.slow
def test_tensors_are_freed_with_their_last_handle_or_their_client(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as observer:

        def held():
            stats = observer.stats()
            return stats["streams"], stats["handles"], stats["memory"]["used"] // 2**20

        with execsvc.connect(daemon.tcp) as svc:
            s = svc.stream()
            handles = [s.run("ones", (2**20,), dtype="uint8") for _ in range(5)]
            s.sync()
            assert held() == (1, 5, 5)
            del handles[2:]
            eventually(lambda: held() == (1, 2, 2))
        eventually(lambda: held() == (0, 0, 0))


@pytest.mark.slow
def test_a_stream_is_freed_with_its_last_handle(start_daemon):
    with execsvc.connect(start_daemon().unix) as svc:
        x = svc.stream().tensor(1) + 1
        assert x.result() == 2
        assert svc.stats()["streams"] == 1
        del x
        eventually(lambda: (svc.stats()["streams"], svc.stats()["handles"]) == (0, 0))
