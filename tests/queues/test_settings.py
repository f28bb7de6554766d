"""Creating, opening, describing and deleting queues."""

import pickle

import numpy as np
import pytest

import execsvc
from execsvc import Spec
from support.item_strategies import assert_same
from support.waiting import blocked, in_background, wait_for_stats

SPEC = {"image": Spec("uint8", (2, 3)), "ids": Spec("int64", (None,))}
GOOD = {"image": np.ones((2, 3), np.uint8), "ids": np.arange(4)}
BAD = {
    "dtype": {**GOOD, "ids": np.arange(4, dtype=np.int32)},
    "shape": {**GOOD, "image": np.ones((3, 2), np.uint8)},
    "rank": {**GOOD, "ids": np.ones((4, 1), np.int64)},
    "missing key": {"image": GOOD["image"]},
    "extra key": {**GOOD, "more": np.ones(1)},
    "structure": tuple(GOOD.values()),
}


def test_new_queue_is_open_and_empty_with_the_default_bounds(svc, q):
    assert (q.stats()["capacity"], q.stats()["max_bytes"]) == (1024, 2**30)
    assert (q.size(), q.is_closed()) == (0, False)
    assert q.name in svc.queues()


def test_matching_or_omitted_settings_open_the_same_queue(svc, target, name):
    settings = {"capacity": 5, "max_bytes": 9999, "spec": SPEC}
    q = svc.queue(name, **settings)
    with execsvc.connect(target) as other:
        for given in [settings, {}, {"capacity": 5}, {"spec": SPEC}, {"create": False}]:
            opened = other.queue(name, **given)
            assert (opened.capacity, opened.max_bytes, opened.spec) == (5, 9999, SPEC)
            opened.enqueue(GOOD)
    assert q.size() == 5


def test_specs_match_whatever_the_order_of_their_keys(svc, name):
    q = svc.queue(name, spec=SPEC)
    assert svc.queue(name, spec=dict(reversed(SPEC.items()))) == q


@pytest.mark.parametrize("create", [True, False])
def test_other_settings_are_refused_by_name(svc, name, create):
    svc.queue(name, capacity=5, max_bytes=9999, spec=SPEC)
    for setting, value in [("capacity", 1024), ("max_bytes", 2**30), ("spec", Spec("uint8", ()))]:
        with pytest.raises(execsvc.AlreadyExistsError, match=setting):
            svc.queue(name, create=create, **{setting: value})


def test_spec_cannot_be_added_to_a_queue_that_has_none(svc, q):
    with pytest.raises(execsvc.AlreadyExistsError, match="spec"):
        svc.queue(q.name, spec=SPEC)


def test_max_bytes_may_be_written_with_a_unit(svc, name):
    for text in ("1 gallon", "0MiB", ""):
        with pytest.raises(execsvc.InvalidArgumentError, match="max_bytes"):
            svc.queue(name, max_bytes=text)
    assert svc.queue(name, max_bytes="1.5 MiB").max_bytes == 3 * 2**19
    assert svc.queue(name, max_bytes=3 * 2**19).max_bytes == 3 * 2**19


def test_a_method_of_the_standard_queues_names_its_counterpart(q):
    with pytest.raises(AttributeError, match=r"no attribute 'put'; use enqueue\(item\)"):
        q.put(1)
    with pytest.raises(AttributeError, match=r"no attribute 'push'$"):
        q.push(1)


def test_bad_settings_create_nothing(svc, name):
    for setting, value in [("capacity", 0), ("capacity", 1.5), ("max_bytes", -1), ("spec", 3)]:
        with pytest.raises(execsvc.InvalidArgumentError, match=f"(?i){setting}"):
            svc.queue(name, **{setting: value})
    assert name not in svc.queues()


@pytest.mark.parametrize("timeout", [None, 0, 0.02])
def test_opening_a_missing_queue_is_not_found(svc, name, timeout):
    with pytest.raises(execsvc.NotFoundError, match=name):
        svc.queue(name, create=False, timeout=timeout)
    assert name not in svc.queues()


def test_opening_with_a_timeout_waits_for_the_owner(svc, name):
    opening = in_background(svc.queue, name, create=False, timeout=60)
    with pytest.raises(execsvc.NotFoundError):
        svc.queue(name, create=False, timeout=0.05)
    assert not opening.done()
    svc.queue(name, capacity=3).enqueue("hello")
    assert opening.result().dequeue() == "hello"


def test_free_dimension_of_a_spec_takes_any_length(svc, name):
    q = svc.queue(name, spec=SPEC)
    for length in (0, 1, 9000):
        item = {**GOOD, "ids": np.arange(length)}
        q.enqueue(item)
        assert_same(q.dequeue(), item)


@pytest.mark.parametrize("state", ["open", "full", "closed"])
def test_spec_is_checked_first_and_never_casts(svc, name, state):
    q = svc.queue(name, capacity=1, spec=SPEC)
    with q.writer() as writer:
        if state == "full":
            q.enqueue(GOOD)
        if state == "closed":
            q.close()
        for item in BAD.values():
            for put in (q.enqueue, writer.put):
                with pytest.raises(execsvc.InvalidArgumentError):
                    put(item, timeout=5)
        with pytest.raises(execsvc.InvalidArgumentError):
            q.enqueue_batch({"image": np.ones((1, 2, 3)), "ids": np.ones((1, 1), int)}, timeout=5)
    assert q.size() == (state == "full")


def test_stats_count_items_bytes_and_waiters(svc, name):
    q = svc.queue(name, capacity=2)
    for _ in range(2):
        q.enqueue(np.zeros(1024, np.uint8))
    third = blocked(q, q.enqueue, np.zeros(1024, np.uint8))
    wait_for_stats(q, size=2, bytes=2048, enqueued=2, dequeued=0, waiting_enqueues=1)
    q.dequeue_batch(3)
    third.result()
    blocked(q, q.dequeue)
    wait_for_stats(q, size=0, bytes=0, enqueued=3, dequeued=3, leased=0, waiting_dequeues=1)
    assert svc.stats()["queues"][name] == q.stats()


def test_pickled_queue_is_a_reference(q):
    pickle.loads(pickle.dumps(q)).enqueue("through the copy")
    assert q.dequeue(timeout=0) == "through the copy"


def test_every_call_on_a_deleted_queue_is_not_found_even_if_its_name_is_reused(svc, q):
    q.enqueue("dropped")
    q.delete()
    assert q.name not in svc.queues()
    successor = svc.queue(q.name, capacity=3)
    for call in [
        *(q.dequeue, q.size, q.is_closed, q.stats, q.close, q.delete, q.writer),
        lambda: q.enqueue(1),
        lambda: q.enqueue_batch(np.arange(2)),
        lambda: q.dequeue_batch(2),
        lambda: q.reader().get(),
        lambda: list(q),
    ]:
        with pytest.raises(execsvc.NotFoundError):
            call()
    assert (successor.size(), successor.is_closed()) == (0, False)


def test_delete_wakes_blocked_readers(q):
    q.enqueue(1)
    calls = [blocked(q, q.dequeue_batch, 2), blocked(q, q.dequeue), blocked(q, q.reader().get)]
    q.delete()
    assert [type(call.exception()) for call in calls] == [execsvc.NotFoundError] * 3


def test_delete_wakes_blocked_writers_with_their_counts(svc, name):
    q = svc.queue(name, capacity=2)
    calls = [blocked(q, q.enqueue_batch, np.arange(5)), blocked(q, q.enqueue, 5)]
    q.delete()
    assert [type(call.exception()) for call in calls] == [execsvc.NotFoundError] * 2
    assert [call.exception().enqueued for call in calls] == [2, 0]
