import copy
import operator
import os
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import execsvc
from support.gates import Gate, new_queue


def test_assignment_moves_the_handle_and_spares_what_came_from_it(xp):
    x = xp.zeros((2, 3), dtype=xp.float32)
    alias, row, duplicate = x, x[0], copy.deepcopy(x)
    x[0, 1:] = xp.asarray([1, 2])
    x[x == 0] = -1
    x[1] += 5
    assert alias.result().tolist() == [[-1, 1, 2], [4, 4, 4]]
    assert x.dtype == xp.float32
    assert not row.result().any()
    assert not duplicate.result().any()


def test_an_update_that_does_not_fit_is_refused_at_its_line(xp):
    x = xp.zeros(3, dtype=xp.int32)
    with pytest.raises(execsvc.InvalidArgumentError, match="do not broadcast"):
        x[:2] = xp.ones(3)
    with pytest.raises(execsvc.InvalidArgumentError, match="in place"):
        x += 0.5
    assert x.result().tolist() == [0, 0, 0]


def test_a_traced_function_updates_its_own_values_and_no_captured_handle(svc, xp):
    def zero_first(x):
        x = xp.asarray(x, copy=True)
        x[0] = x.__array_namespace__().zeros((), device=x.device)
        return x.to_device("cpu:0")

    def change_captured(x):
        captured[0] = x[0]

    captured = xp.ones(2)
    assert svc.function(zero_first)(captured).result().tolist() == [0, 1]
    with pytest.raises(execsvc.InvalidArgumentError, match="captured"):
        svc.function(change_captured)(xp.zeros(2))
    assert captured.result().tolist() == [1, 1]


@pytest.mark.parametrize("key", [3, (0, 0), (..., ...), np.ones(2, bool)])
def test_a_key_that_does_not_fit_is_an_index_error_too(xp, key):
    with pytest.raises(IndexError) as raised:
        xp.ones(3)[key]
    assert isinstance(raised.value, execsvc.InvalidArgumentError)


def test_an_axis_out_of_range_is_an_index_error_too(xp):
    with pytest.raises(IndexError, match="axis 2 is out of range"):
        xp.expand_dims(xp.ones(3), axis=2)


def test_only_a_whole_number_is_an_index(xp):
    assert "abc"[xp.asarray(1)] == "b"
    for other in (xp.asarray(1.0), xp.asarray([1])):
        with pytest.raises(TypeError, match="0-d handle of integers"):
            operator.index(other)


def test_a_handle_may_bound_a_slice_or_give_a_length(xp):
    count = xp.sum(xp.asarray([1, 1]))
    assert xp.arange(5)[:count].result().tolist() == [0, 1]
    assert xp.zeros((count, 3)).shape == (2, 3)


def test_dlpack_copies_both_ways_and_a_queue_still_refuses_a_handle(svc, xp):
    x = xp.from_dlpack(np.arange(3))
    assert np.from_dlpack(x).tolist() == [0, 1, 2]
    with pytest.raises(BufferError, match="without a copy"):
        x.__dlpack__(copy=False)
    with pytest.raises(execsvc.InvalidArgumentError, match="cannot send a handle"):
        new_queue(svc).enqueue(x)


async def test_the_async_face_has_the_namespace_and_never_fetches_unasked(target):
    async with execsvc.aconnect(target) as svc, svc.stream() as s:
        x = s.xp.zeros(2, dtype=s.xp.int64)
        x[1] = 7
        assert (await x.result()).tolist() == [0, 7]
        assert repr(x) == "<execsvc handle: int64 (2,) on cpu:0, ready>"
        for fetch in (operator.index, np.from_dlpack):
            with pytest.raises(TypeError, match="await"):
                fetch(x[0])


def test_what_does_not_depend_on_a_mask_is_known_downstream_of_it(svc, stream, xp):
    gate = Gate(svc, stream)
    x = xp.ones((5, 3), dtype=xp.float32)
    rows = x[x[:, 0] > 0]
    rows *= np.float64(2)
    assert (rows.dtype, rows.ndim) == (xp.float32, 2)
    assert xp.max(rows @ xp.ones((3, 4)), axis=0).shape == (4,)
    assert xp.unique_inverse(x).inverse_indices.shape == (5, 3)
    assert len(xp.nonzero(rows)) == 2
    gate.open()
    assert rows.shape == (5, 3)


bounds = st.none() | st.integers(-7, 7)
slices = st.builds(slice, bounds, bounds, st.sampled_from([1, -1, 2, -3]))


@pytest.mark.slow
@given(st.integers(0, 6), slices, slices)
def test_a_shape_downstream_of_a_mask_is_never_guessed(xp, count, first, second):
    values, mask = np.ones((6, 2)), np.arange(6) < count
    assert xp.asarray(values)[mask][first][second].shape == values[mask][first][second].shape


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 3), (2000,), (5, 700), (40, 7, 40)])
def test_repr_shows_what_numpy_shows(stream, shape):
    value = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    x = stream.tensor(value)
    stream.sync()
    assert repr(x).endswith(np.array2string(value, separator=", ") + ">")


def test_repr_fetches_only_the_edges_and_passes_a_busy_stream(svc, stream, xp):
    huge = xp.broadcast_to(xp.ones(()), (10**4, 10**4))
    stream.sync()
    gate = Gate(svc, stream)
    assert repr(huge).count("1.") == 36
    assert repr(huge[0]).endswith("pending>")
    gate.open()


def test_repr_of_a_failed_node_says_so_and_fails_nothing_else(svc, stream, xp):
    bad = xp.take(xp.ones(2), xp.full(5000, 9))
    with pytest.raises(execsvc.InvalidArgumentError):
        stream.sync()
    assert repr(bad).endswith("failed with InvalidArgumentError>")
    svc.sync()


@pytest.mark.slow
def test_repr_gives_up_on_a_frozen_daemon_and_leaves_the_client_usable():
    with execsvc.connect("local") as svc, svc.stream() as s:
        x, pid = s.xp.arange(3), svc.pid
        s.sync()
        os.kill(pid, signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, pid, os.WSTOPPED)
            assert repr(x).endswith("ready>")
        finally:
            os.kill(pid, signal.SIGCONT)
        assert x.result().tolist() == [0, 1, 2]
