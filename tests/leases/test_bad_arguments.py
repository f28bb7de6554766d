"""A bad argument is refused by name, and changes nothing."""

import math
import pickle

import pytest

import execsvc
from support.leases import counts

BAD_SECONDS = [-1, math.nan, "3", True, [1]]


@pytest.fixture
def q(svc, name):
    queue = svc.queue(name)
    queue.enqueue("a")
    return queue


def assert_refused(call, setting, values, **others):
    for value in values:
        with pytest.raises(execsvc.InvalidArgumentError, match=rf"\b{setting}\b"):
            call(**{**others, setting: value})
            pytest.fail(f"{setting}={value!r} was accepted")


def test_bad_arguments_take_no_lease(q):
    assert_refused(q.lease, "ttl", [0, *BAD_SECONDS])
    assert_refused(q.lease, "timeout", BAD_SECONDS)
    assert_refused(q.lease, "cancel", ["token"])
    assert_refused(q.lease_batch, "n", [0, -1, 1.5, "2", None, True, 10**9], timeout=0)
    assert_refused(q.lease_batch, "within", BAD_SECONDS, n=1)
    assert_refused(q.lease_batch, "ttl", [0, *BAD_SECONDS], n=1)
    assert_refused(lambda ttl: next(iter(q.leases(ttl=ttl))), "ttl", BAD_SECONDS)
    assert_refused(q.join, "timeout", BAD_SECONDS)
    assert_refused(q.peek, "n", [-1, 1.5, "2", None, 10_001])
    assert [each.attempts for each in q.peek()] == [0]


def test_bad_arguments_leave_a_lease_held(q):
    with q.lease() as lease:
        assert_refused(lease.extend, "ttl", BAD_SECONDS)
        assert_refused(lease.nack, "delay", [*BAD_SECONDS, math.inf])
        assert_refused(lease.ack, "timeout", BAD_SECONDS)
        assert_refused(lease.ack, "forward", [q, (q,), (q, 1, 2), "ab", 3])
        with pytest.raises(execsvc.InvalidArgumentError, match="expected a queue"):
            lease.ack(forward=(q.name, 1))
        assert_refused(lease.ack, "id", ["needs a forward"])
        assert_refused(lease.ack, "priority", [1])
        assert counts(q, "size", "leased") == (0, 1)
    assert counts(q, "size", "dequeued") == (0, 1)


def test_bad_arguments_redrive_nothing(svc, q):
    sink = svc.queue(f"{q.name}-sink")
    assert_refused(q.redrive, "n", [-1, 1.5, "2", True], to=sink)
    with pytest.raises(execsvc.InvalidArgumentError, match="expected a queue"):
        q.redrive(to=sink.name)
    assert q.size() == 1


def test_nack_takes_an_exception_as_its_error(q):
    q.lease().nack(error=KeyError("k"))
    assert q.peek()[0].error == "KeyError: 'k'"


def test_endless_ttl_is_no_limit(q):
    with q.lease(ttl=math.inf) as lease:
        lease.extend(1e300)
    assert counts(q, "dequeued") == (1,)


def test_lease_cannot_be_pickled(q):
    with q.lease() as lease, pytest.raises((TypeError, execsvc.Error), match=r"(?i)lease"):
        pickle.dumps(lease)
