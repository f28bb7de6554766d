"""Two executors against a list of nodes each, with threads and timers stepped at random."""

from dataclasses import dataclass

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from execsvc.cancellation import Scope
from execsvc.errors import CancelledError, InvalidArgumentError
from execsvc_server.runtime.jobs import Event, Job
from execsvc_server.streams.executor import Executor
from execsvc_server.streams.nodes import ComputeNode, JobNode
from execsvc_server.streams.values import Value
from execsvc_server.tokens import TokenTable
from support.stepped_scheduler import SteppedScheduler

streams = st.integers(0, 1)
picks = st.integers(0, 30)


@dataclass(eq=False)
class Work:
    """A node that adds 1 to the sum of its inputs, and what the model knows of it."""

    stream: "ModelStream"
    ahead: "Work | None"
    """The node before it, unless the stream has been resumed since."""
    inputs: list
    broken: bool
    output: Value
    deadline: int | None
    scope: Scope | None
    gate: Event | None = None
    started: bool = False
    stopped: bool = False
    """Whether a cancellation or a deadline found it unfinished."""

    @property
    def doomed(self):
        needs = [self.ahead, *self.inputs] if self.ahead else self.inputs
        return self.stopped or self.broken or any(work.output.error for work in needs)

    @property
    def expected(self):
        return 1 + sum(work.expected for work in self.inputs)

    def start(self):
        assert not self.started and not self.stopped
        assert not any(work.started for work in self.stream.works_behind(self))
        assert self.ahead is None or self.ahead.output.data is not None
        self.started = True

    def result(self):
        if self.broken:
            raise InvalidArgumentError("broken")
        return 1 + sum(work.output.data for work in self.inputs)

    def program(self, _workers):
        self.start()
        yield self.gate
        return self.result(), None


class Kernel(ComputeNode):
    def __init__(self, work, cheap):
        super().__init__([each.output for each in work.inputs], [work.output])
        self.work, self.cheap = work, cheap

    def compute(self, only_if_cheap):
        if only_if_cheap and not self.cheap:
            return False
        self.work.start()
        self.work.output.fill(self.work.result(), None)
        return True


class ModelStream:
    def __init__(self, scheduler):
        self.executor = Executor(scheduler, lambda: None)
        self.works = []
        self.resumed_at = 0
        self.syncs = []

    def works_behind(self, work):
        return self.works[self.works.index(work) + 1 :]

    def first_error(self, upto):
        errors = (work.output.error for work in self.works[self.resumed_at : upto])
        return next(filter(None, errors), None)


class ExecutorMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scheduler = SteppedScheduler()
        self.streams = [ModelStream(self.scheduler) for _ in range(2)]
        self.works = []

    def stop(self, works):
        for work in works:
            work.stopped |= not work.output.happened

    @rule(
        stream=streams,
        kind=st.sampled_from(["cheap", "heavy", "job"]),
        inputs=st.lists(picks, max_size=2),
        trouble=st.sampled_from([*[None] * 9, "broken", "deadline", "token"]),
    )
    def submit(self, stream, kind, inputs, trouble):
        stream = self.streams[stream]
        timeout = 2 if trouble == "deadline" else None
        work = Work(
            stream,
            ahead=stream.works[-1] if len(stream.works) > stream.resumed_at else None,
            inputs=[self.works[-1 - pick % len(self.works)] for pick in inputs if self.works],
            broken=trouble == "broken",
            output=Value(stream.executor),
            deadline=timeout and self.scheduler.now + timeout,
            scope=Scope() if trouble == "token" else None,
        )
        if kind == "job":
            work.gate = Event()
            node = JobNode([each.output for each in work.inputs], [work.output], work.program)
        else:
            node = Kernel(work, kind == "cheap")
        node.nbytes = 1
        self.works.append(work)
        stream.works.append(work)
        stream.executor.submit(node, timeout, work.scope)

    @precondition(lambda self: self.scheduler.callbacks)
    @rule()
    def run_a_callback(self):
        self.scheduler.callbacks.popleft()()

    @precondition(lambda self: self.scheduler.threads)
    @rule()
    def run_a_thread(self):
        self.scheduler.run_thread()

    @rule(pick=picks)
    def open_a_gate(self, pick):
        if gates := [work.gate for work in self.works if work.gate and not work.gate.happened]:
            gates[pick % len(gates)].set()

    @rule()
    def pass_time(self):
        self.stop(work for work in self.works if work.deadline == self.scheduler.now + 1)
        self.scheduler.pass_time(1)

    @rule(pick=picks)
    def cancel_a_token(self, pick):
        if works := [work for work in self.works if work.scope]:
            self.stop([work := works[pick % len(works)]])
            TokenTable(self.scheduler).cancel(work.scope, CancelledError("by a token"))

    @precondition(lambda self: len(self.works) > 3)
    @rule(stream=streams)
    def cancel_a_stream(self, stream):
        stream = self.streams[stream]
        self.stop(stream.works)
        stream.executor.cancel(len(stream.works))

    @rule(stream=streams)
    def sync(self, stream):
        stream = self.streams[stream]
        upto, answers = len(stream.works), []

        def answer(failure, error):
            answers.append((failure, error, stream.first_error(upto)))

        stream.syncs.append((upto, answers))
        Job(stream.executor.sync(upto), answer).advance()

    @rule(stream=streams)
    def resume_after_a_sync(self, stream):
        stream = self.streams[stream]
        for upto, answers in stream.syncs:
            if answers and answers[0][0] and upto > stream.resumed_at:
                stream.resumed_at = len(stream.works)
                stream.executor.resume(upto, stream.resumed_at)

    @invariant()
    def node_fails_only_for_a_cause_and_at_once_behind_a_failure(self):
        for work in self.works:
            if work.stopped or (work.ahead and work.ahead.output.error):
                assert work.output.error is not None
            if work.output.error is not None:
                assert work.doomed and work.output.error.code != "INTERNAL", work.output.error
            elif work.output.happened:
                assert not work.doomed and work.output.data == work.expected
                assert work.ahead is None or work.ahead.output.happened

    @invariant()
    def progress_counts_what_is_over(self):
        for stream in self.streams:
            over = [work.output.happened for work in stream.works]
            assert stream.executor.finished == [*over, False].index(False)
            assert stream.executor.finished_bytes == sum(over)

    @invariant()
    def sync_answers_the_first_error_once_its_nodes_are_over(self):
        for stream in self.streams:
            for upto, answers in stream.syncs:
                if all(work.output.happened for work in stream.works[:upto]):
                    assert answers or self.scheduler.callbacks
                else:
                    assert not answers
                for failure, error, expected in answers:
                    assert (failure, error) == (expected, None)

    @invariant()
    def stream_has_at_most_one_thread(self):
        owners = [work.func.__self__ for work, _ in self.scheduler.threads]
        assert len(owners) == len(set(owners))

    def teardown(self):
        for work in self.works:
            if work.gate:
                work.gate.set()
        self.scheduler.run_everything()
        assert all(work.output.happened for work in self.works)
        assert all(work.output.data is None for work in self.works if work.output.error)
        assert self.scheduler.timers.live == 0
        self.node_fails_only_for_a_cause_and_at_once_behind_a_failure()
        self.sync_answers_the_first_error_once_its_nodes_are_over()


TestNodesRunInOrderAndFailuresPoison = ExecutorMachine.TestCase
TestNodesRunInOrderAndFailuresPoison.settings = settings(stateful_step_count=40)
