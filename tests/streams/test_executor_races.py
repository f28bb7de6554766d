"""Orders of events that the model leaves out: nodes still on their way, and a kernel mid-run."""

import pytest

from execsvc.errors import CancelledError
from execsvc_server.streams.executor import Executor
from execsvc_server.streams.nodes import ComputeNode
from execsvc_server.streams.values import Value
from support.stepped_scheduler import SteppedScheduler


class Kernel(ComputeNode):
    def __init__(self, output, during, inputs):
        super().__init__(inputs, [output])
        self.output, self.during = output, during

    def compute(self, only_if_cheap):
        if self.during is not None:
            if only_if_cheap:
                return False
            self.during()
        self.output.fill(1, None)
        return True


@pytest.fixture
def scheduler():
    return SteppedScheduler()


@pytest.fixture
def executor(scheduler):
    return Executor(scheduler, lambda: None)


def submit(executor, during=None, inputs=()):
    """Submit a cheap node, or one that calls `during` on the thread."""
    output = Value(executor)
    executor.submit(Kernel(output, during, inputs))
    return output


def outcomes(values):
    return [value.data if value.error is None else type(value.error) for value in values]


def test_cancel_covers_nodes_that_have_yet_to_arrive(executor):
    executor.cancel(2)
    assert outcomes([submit(executor), submit(executor)]) == [CancelledError] * 2


def test_resume_spares_only_nodes_after_those_on_their_way(executor):
    executor.cancel(1)
    submit(executor)
    executor.resume(1, 2)
    assert outcomes([submit(executor), submit(executor)]) == [CancelledError, 1]


@pytest.mark.parametrize("arrived", [False, True])
def test_cancelling_only_nodes_that_a_resume_wrote_off_spares_the_next(executor, arrived):
    executor.cancel(1)
    submit(executor)
    executor.resume(1, 2)
    if arrived:
        submit(executor)
    executor.cancel(2)
    if not arrived:
        submit(executor)
    assert outcomes([submit(executor)]) == [1]


def test_cancelled_kernel_is_answered_at_once_but_keeps_its_stream(scheduler, executor):
    later = []

    def cancel_and_go_on():
        executor.cancel(2)
        assert outcomes([running, queued]) == [CancelledError] * 2
        executor.resume(2, 2)
        later.append(submit(executor))
        scheduler.run_callbacks()
        later.append(later[0].happened)

    running, queued = submit(executor, cancel_and_go_on), submit(executor)
    scheduler.run_everything()
    assert (outcomes(later[:1]), later[1:]) == ([1], [False])
    assert running.data is None and queued.data is None


def test_thread_stops_short_of_a_node_that_waits_for_another_stream(scheduler, executor):
    foreign = Value(Executor(scheduler, lambda: None))
    submit(executor, lambda: None)
    ahead, waiting = submit(executor, lambda: None), submit(executor, inputs=[foreign])
    scheduler.run_everything()
    assert outcomes([ahead, waiting]) == [1, None]
    foreign.set()
    scheduler.run_everything()
    assert outcomes([waiting]) == [1]


def test_long_backlog_runs_in_turns_so_that_others_get_theirs(scheduler, executor):
    submit(executor, lambda: None)
    backlog = [submit(executor) for _ in range(1000)]
    scheduler.run_thread()
    while not backlog[0].happened:
        scheduler.callbacks.popleft()()
    assert not backlog[-1].happened
    scheduler.run_everything()
    assert outcomes(backlog) == [1] * 1000
