"""Timers and deadlines on the reactor, under a virtual clock."""

import threading

import pytest
import trio

from execsvc.cancellation import Scope
from execsvc.errors import CancelledError, DeadlineExceededError
from execsvc_server.runtime.jobs import DECIDED, Event, Guard, Job
from execsvc_server.runtime.reactor import Reactor
from execsvc_server.tokens import TokenTable


@pytest.fixture
async def reactor(nursery):
    reactor = Reactor()
    nursery.start_soon(reactor.run)
    return reactor


class Waiter:
    """A job that waits for an event under a guard, started on the reactor as handlers do."""

    def __init__(self, reactor, timeout=None, scope=None, decided=False):
        self.event = Event()
        self.outcomes = []

        def steps():
            if decided:
                yield DECIDED
            yield self.event
            return "result"

        def finish(result, error):
            self.outcomes.append((trio.current_time(), result or type(error)))

        def start():
            job = Job(steps(), finish)
            job.guard = Guard(reactor, "the wait", timeout, scope, job.cancel)
            job.advance()

        reactor.post(start)


def set_timer(reactor, seconds, callback):
    reactor.post(lambda: reactor.later(seconds, callback))


async def test_timers_fire_on_time_and_ties_keep_their_order(autojump_clock, reactor):
    fired = []
    for label, seconds in [("c", 60), ("a", 5), ("b", 5), ("now", 0)]:
        set_timer(reactor, seconds, lambda label=label: fired.append((trio.current_time(), label)))
    await trio.sleep(100)
    assert fired == [(0, "now"), (5, "a"), (5, "b"), (60, "c")]


async def test_timer_cancelled_by_one_due_at_the_same_time_never_fires(autojump_clock, reactor):
    fired = []

    def set_timers():
        reactor.later(5, lambda: doomed.cancel())
        doomed = reactor.later(5, lambda: fired.append("doomed"))
        reactor.later(5, lambda: fired.append("spared"))

    reactor.post(set_timers)
    await trio.sleep(100)
    assert fired == ["spared"]


async def test_timer_survives_among_many_cancelled_ones(autojump_clock, reactor):
    fired = []
    set_timer(reactor, 50, lambda: fired.append(trio.current_time()))
    for seconds in range(500):
        reactor.post(lambda seconds=seconds: reactor.later(seconds, fired.clear).cancel())
    await trio.sleep(1000)
    assert fired == [50]


async def test_failing_callback_is_logged_and_the_rest_run(autojump_clock, reactor, caplog):
    fired = []
    set_timer(reactor, 1, lambda: 1 / 0)
    set_timer(reactor, 1, lambda: fired.append("next"))
    await trio.sleep(2)
    assert fired == ["next"] and "ZeroDivisionError" in caplog.text


async def test_callback_that_always_comes_again_starves_no_timer(reactor):
    fired = trio.Event()

    def again():
        if not fired.is_set():
            reactor.soon(again)

    reactor.post(again)
    set_timer(reactor, 0.01, fired.set)
    await fired.wait()


async def test_work_runs_on_a_thread_and_its_sequel_on_the_loop(reactor):
    threads, done = [], trio.Event()

    def note():
        threads.append(threading.current_thread())

    reactor.in_thread(note, lambda: (note(), done.set()))
    await done.wait()
    assert [thread is threading.current_thread() for thread in threads] == [False, True]


@pytest.mark.parametrize(
    ("result_at", "deadline", "cancel_at", "outcome"),
    [
        (10, 20, 30, "result"),
        (20, 10, 30, DeadlineExceededError),
        (20, 30, 10, CancelledError),
    ],
)
async def test_first_of_result_deadline_and_token_decides(
    autojump_clock, reactor, result_at, deadline, cancel_at, outcome
):
    scope = Scope()
    waiter = Waiter(reactor, deadline, scope)
    set_timer(reactor, result_at, waiter.event.set)
    set_timer(reactor, cancel_at, lambda: TokenTable(reactor).cancel(scope, CancelledError()))
    await trio.sleep(100)
    assert waiter.outcomes == [(10, outcome)]


async def test_zero_timeout_answers_from_the_present_state(autojump_clock, reactor):
    ready, unready = Waiter(reactor, 0), Waiter(reactor, 0)
    ready.event.set()
    await trio.sleep(1)
    assert (ready.outcomes, unready.outcomes) == ([(0, "result")], [(0, DeadlineExceededError)])


async def test_decided_job_outlasts_its_deadline_and_token(autojump_clock, reactor):
    scope = Scope()
    waiter = Waiter(reactor, 10, scope, decided=True)
    set_timer(reactor, 20, lambda: TokenTable(reactor).cancel(scope, CancelledError()))
    set_timer(reactor, 30, waiter.event.set)
    await trio.sleep(100)
    assert waiter.outcomes == [(30, "result")]


async def test_finished_job_leaves_no_watcher_on_its_token(autojump_clock, reactor):
    scope = Scope()
    Waiter(reactor, 10, scope)
    await trio.sleep(100)
    assert scope.cancel(CancelledError()) == []
