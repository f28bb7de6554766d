"""Calls that are easy to get wrong are refused or answered, never quietly misread."""

import numpy as np
import pytest

import execsvc

SPECS = {"image": execsvc.Spec("uint8", (100_000,))}


def test_batch_can_take_what_is_there_without_waiting(svc, name):
    q = svc.queue(name)
    q.enqueue_batch(np.arange(3))
    assert q.dequeue_batch(8, within=0, timeout=0).tolist() == [0, 1, 2]
    with pytest.raises(execsvc.DeadlineExceededError):
        q.dequeue_batch(8, within=0, timeout=0)


@pytest.mark.parametrize("key", ["image", "camera", "new"])
def test_assigning_to_a_reserved_dict_is_an_error_and_puts_nothing(svc, name, key):
    q = svc.queue(name)
    with q.writer() as writer:
        with (
            pytest.raises(execsvc.InvalidArgumentError, match="in place") as refused,
            writer.reserve(SPECS, extra={"camera": 3}) as item,
        ):
            item[key] = np.ones(100_000, "uint8")
        with writer.reserve(SPECS) as item:
            item["image"][:] = 1
            item["image"] += 1
    assert refused.value.enqueued == 0
    assert set(q.dequeue()["image"]) == {2}
    assert q.size() == 0


def test_reason_in_the_place_of_the_flag_does_not_close_cleanly(svc, name):
    q = svc.queue(name)
    with pytest.raises(execsvc.InvalidArgumentError, match="error="):
        q.close("the camera broke")
    assert not q.is_closed()


def test_masked_array_inside_a_list_is_refused(svc):
    with svc.stream() as s, pytest.raises(execsvc.InvalidArgumentError, match="mask"):
        s.tensor([np.ma.array([1, 2], mask=[0, 1])])


def test_handle_of_a_dict_unpacks_like_one(svc, name):
    q = svc.queue(name)
    q.enqueue({"a": np.arange(2)})
    with svc.stream() as s:
        s.enqueue(q, {**s.dequeue(q), "b": 1})
    item = q.dequeue()
    assert (item["a"].tolist(), item["b"]) == ([0, 1], 1)
