"""Jobs that wait for other jobs."""

import contextlib

import pytest

from execsvc.errors import AbortedError, DeadlineExceededError, NotFoundError, UnavailableError
from execsvc_server.runtime.jobs import Event, Job, Promise, gather, succeeds_within, within
from support.stepped_scheduler import SteppedScheduler


def start(steps):
    """Return the job, and a list that gets its result or its error."""
    outcomes = []
    job = Job(steps, lambda result, error: outcomes.append(error or result))
    job.advance()
    return job, outcomes


def retrying():
    while True:
        with contextlib.suppress(UnavailableError):
            yield Event()


def test_a_time_limit_ends_steps_that_retry_after_its_kind_of_error():
    scheduler, steps = SteppedScheduler(), retrying()
    _, outcomes = start(within(scheduler, 2, UnavailableError("it is silent"), steps))
    scheduler.pass_time(1)
    assert outcomes == []
    scheduler.pass_time(1)
    assert list(map(repr, outcomes)) == ["UnavailableError('it is silent')"]
    assert steps.gi_frame is None


def test_an_attempt_tells_success_from_failure_and_lateness_and_can_be_cancelled():
    scheduler, promises = SteppedScheduler(), [Promise() for _ in range(4)]
    attempts = [start(succeeds_within(scheduler, 1, each.wait())) for each in promises]
    promises[0].keep(None)
    promises[1].fail(UnavailableError("lost"))
    attempts[2][0].cancel(UnavailableError("stopping"))
    scheduler.pass_time(1)
    assert [str(outcome) for _, (outcome,) in attempts] == ["True", "False", "stopping", "False"]
    assert not any(each.is_awaited for each in promises)


def test_gathering_waits_for_all_and_raises_the_error_of_the_first():
    promises = [Promise() for _ in range(3)]
    _, outcomes = start(gather(each.wait() for each in promises))
    promises[1].fail(AbortedError("second"))
    promises[0].fail(NotFoundError("first"))
    assert outcomes == []
    promises[2].keep(None)
    assert list(map(type, outcomes)) == [NotFoundError]


@pytest.mark.parametrize("count", [1, 3])
def test_cancelling_a_gathering_ends_it_at_once_with_all_its_jobs(count):
    all_steps = [retrying() for _ in range(count)]
    job, outcomes = start(gather(all_steps))
    job.cancel(DeadlineExceededError("late"))
    assert list(map(type, outcomes)) == [DeadlineExceededError]
    assert [steps.gi_frame for steps in all_steps] == [None] * count


def test_waking_an_event_resumes_each_waiter_once_and_leaves_it_to_happen():
    changed, turns = Event(), []

    def steps():
        while True:
            yield changed
            turns.append(len(turns))

    Job(steps(), lambda *outcome: None).advance()
    changed.wake()
    changed.wake()
    assert turns == [0, 1]
    assert not changed.happened
