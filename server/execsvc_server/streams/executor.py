"""Runs one stream's nodes in order. It touches no socket, and waits without a thread."""

import functools
import itertools
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from execsvc.cancellation import Scope
from execsvc.errors import CancelledError, Error, inherit
from execsvc_server.runtime.jobs import Event, Guard, Job, Steps, as_error
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.runtime.timers import Callback
from execsvc_server.streams.nodes import COMMITTING, ComputeNode, JobNode, Node
from execsvc_server.streams.purposes import describe_node
from execsvc_server.streams.values import Value

_NODES_PER_TURN = 32
_SECONDS_PER_TURN = 0.001
_NODES_PER_THREAD_RUN = 256
_LARGE_BYTES = 2**20


class Poison(NamedTuple):
    """The first failure, which fails every node behind it."""

    first_node: int
    error: Error
    inherited: Error
    spared: int = 0
    """Nodes with lower numbers still run, although they have yet to arrive."""


class Executor:
    def __init__(self, scheduler: Scheduler, on_progress: Callback, name: str = "stream") -> None:
        self.name = name
        self.since = time.monotonic()
        """When the first node began to wait, or to run, if it could not finish at once."""
        self.accepted = 0
        self.finished_bytes = 0
        self.poison: Poison | None = None
        self.on_failure: Callable[[int, Error], None] | None = None
        self._scheduler = scheduler
        self._on_progress = on_progress
        self.nodes: deque[Node] = deque()
        self._resume_at: int | None = None
        self._threads = 0
        self._job: Job | None = None
        self.blocker: Value | None = None
        """The input that the first node waits for."""
        self._advance_due = False
        self._syncs: dict[Event, int] = {}

    @property
    def finished(self) -> int:
        """How many nodes precede the first unfinished one."""
        return self.nodes[0].index if self.nodes else self.accepted

    @property
    def on_thread(self) -> bool:
        return self._threads > 0

    @property
    def is_held_up(self) -> bool:
        """Whether the first node has to wait, or takes long, so that `since` applies."""
        return bool(self.nodes and (self._threads or self._job or self.blocker))

    def is_idle(self) -> bool:
        """Whether a node could run now, and would only have to be counted afterwards."""
        return not (self.nodes or self._threads or self._syncs or self.poison)

    def submit(self, node: Node, timeout: float | None = None, scope: Scope | None = None) -> None:
        node.index = self.accepted
        self.accepted += 1
        if self._resume_at is not None and node.index >= self._resume_at:
            self.poison = self._resume_at = None
        if self.poison is not None and node.index >= self.poison.spared:
            first = node.index == self.poison.first_node
            self._fail_one(node, self.poison.error if first else self.poison.inherited)
        else:
            self.nodes.append(node)
            if timeout is not None or scope is not None:
                self._guard(node, timeout, scope)
            if len(self.nodes) == 1:
                self._advance()
        if not node.over:
            self._on_progress()
        if self._syncs:
            self._wake_syncs()

    def run_at_once(self, node: Node) -> bool:
        """Spare an idle stream's cheap node the bookkeeping. If this returns False, `submit` it."""
        if not self.is_idle() or self._scheduler.trace is not None:
            return False
        for value in node.inputs:
            if not value.happened or value.error is not None:
                return False
        try:
            if not (isinstance(node, ComputeNode) and node.compute(only_if_cheap=True)):
                return False
        except Exception:
            return False  # It fails again, and is reported, the ordinary way.
        self.accepted += 1
        for output in node.outputs:
            output.happened = True
        self._on_progress()
        return True

    def fail(self, node: Node, error: Error) -> None:
        """Fail an unfinished node and all behind it. Those ahead of it go on."""
        if not node.over and self._call_back(node.index, node.index + 1) is not None:
            self._fail(node, error)

    def cancel(self, upto: int, error: Error | None = None) -> None:
        """Cancel the first `upto` nodes, including those that have yet to arrive."""
        error = error or CancelledError("the stream was cancelled")
        if (node := self._call_back(0, upto)) is not None:
            self._fail(node, error)
        elif self.poison is None or self._resume_at is not None:
            first = max(self.accepted, self._resume_at or 0)
            if first < upto:
                self.poison = Poison(first, error, inherit(error))
                self._resume_at = None
        elif self.accepted < min(upto, self.poison.spared):
            self.poison = self.poison._replace(first_node=self.accepted, spared=0)

    def fail_from(self, index: int, error: Error) -> None:
        """Fail the unfinished nodes from that number on, even those that have yet to arrive."""
        if (node := self._call_back(index, self.accepted)) is not None:
            self._fail(node, error)
        elif self._resume_at is not None:
            self.poison = Poison(max(self.accepted, self._resume_at), error, inherit(error))
            self._resume_at = None
        elif self.poison is None or index < self.poison.first_node:
            first = max(index, self.accepted)
            first = first if self.poison is None else min(first, self.poison.first_node)
            self.poison = Poison(first, error, inherit(error), spared=first)

    def stop_reporting(self) -> None:
        """Its stream has ended, and would otherwise be kept in a cycle with it."""
        self._on_progress = lambda: None

    def sync(self, upto: int) -> Steps[Error | None]:
        """Wait for the first `upto` nodes, and return the first error that is not yet cleared."""
        if self.finished < upto:
            reached = Event()
            self._syncs[reached] = upto
            try:
                yield reached
            finally:
                del self._syncs[reached]
        if self.poison is None or self._resume_at is not None or self.poison.first_node >= upto:
            return None
        return self.poison.error

    def resume(self, reported: int, upto: int) -> None:
        """The client has seen the error, so nodes after the first `upto` may run."""
        if self.poison is None or self.poison.first_node >= reported:
            return
        if self.nodes:
            # Nodes ahead of the failure still run, so the client cannot have synced.
            return
        self._resume_at = upto
        if self.accepted >= upto:
            self.poison = self._resume_at = None
        self._on_progress()

    def in_thread(self, work: Callback, then: Callback) -> None:
        """Work that cannot stop keeps the stream until it returns, even once cancelled."""

        def returned() -> None:
            self._threads -= 1
            then()
            self._advance_soon()

        self._threads += 1
        self._scheduler.in_thread(work, returned)

    def _call_back(self, start: int, stop: int) -> Node | None:
        """Return the first node in this range that can still fail, and keep the thread from it on.

        One that has changed a variable cannot, and nor can those ahead of it, which have finished.
        """
        if not self.nodes:
            return None
        front = self.nodes[0].index
        if self._threads:
            run = list(itertools.islice(self.nodes, _NODES_PER_THREAD_RUN))
            with COMMITTING:
                start = max([start, *(node.index + 1 for node in run if node.committed)])
                for node in run:
                    node.over = node.index >= start and max(start, front) < stop
        start = max(start, front)
        return self.nodes[start - front] if start < min(stop, self.nodes[-1].index + 1) else None

    def _fail(self, node: Node, error: Error) -> None:
        self.poison = poison = Poison(node.index, error, inherit(error))
        self._resume_at = None
        failing = [self.nodes.pop() for _ in range(self.nodes[-1].index - node.index + 1)]
        for each in reversed(failing):
            self._fail_one(each, error if each is node else poison.inherited)
        if not self.nodes:
            if self._job is not None:
                self._trace(node, self.since)
            self._stop_waiting(error)
        if self.on_failure is not None:
            self.on_failure(node.index, error)
        self._wake_syncs()

    def _guard(self, node: Node, timeout: float | None, scope: Scope | None) -> None:
        if scope is not None and scope.error is not None:
            self.fail(node, scope.error)
        else:
            cancel = functools.partial(self.fail, node)
            node.guard = Guard(self._scheduler, node.label(), timeout, scope, cancel)

    def _advance_soon(self) -> None:
        if not self._advance_due:
            self._advance_due = True
            self._scheduler.soon(self._advance_now)

    def _advance_now(self) -> None:
        self._advance_due = False
        self._advance()
        self._wake_syncs()

    def _advance(self) -> None:
        until = 0.0
        for _ in range(_NODES_PER_TURN):
            if not self.nodes or self._threads or self._job is not None:
                return
            node = self.nodes[0]
            for value in node.inputs:
                if not value.happened:
                    if self.blocker is None:
                        self.since = time.monotonic()
                    self.blocker = value
                    value.listen(self._advance_soon)
                    return
                if value.error is not None:
                    self.fail(node, inherit(value.error))
                    return
            if self.blocker is not None:
                self._end_wait_for_input()
            if node.may_fill_a_turn:
                now = time.monotonic()
                if now > (until := until or now + _SECONDS_PER_TURN):
                    break
            self._start(node)
        self._advance_soon()

    def _start(self, node: Node) -> None:
        if isinstance(node, ComputeNode):
            try:
                if self._scheduler.trace is None:
                    done = node.compute(only_if_cheap=True)
                else:
                    done = self._compute_traced(node, only_if_cheap=True)
            except Exception as failure:
                self.fail(node, as_error(failure))
                return
            if done:
                self._complete(node)
            else:
                self._start_run()
        else:
            assert isinstance(node, JobNode)
            self.since = time.monotonic()
            self._job = Job(node.program(self), functools.partial(self._job_ended, node))
            self._job.advance()

    def _compute_traced(self, node: ComputeNode, only_if_cheap: bool) -> bool:
        began = time.monotonic()
        if done := node.compute(only_if_cheap):
            self._trace(node, began)
        return done

    def _trace(self, node: Node, began: float) -> None:
        if (trace := self._scheduler.trace) is not None:
            trace.span(self.name, describe_node(node), began, {"node": node.index})

    def _end_wait_for_input(self) -> None:
        self.blocker = None
        if (trace := self._scheduler.trace) is not None:
            trace.span(self.name, "waiting for another stream", self.since)

    def _job_ended(self, node: Node, result: Any, error: Error | None) -> None:
        # A job that was cancelled during a commit ends later, when another may be running.
        if node.over:
            return
        self._job = None
        if self._scheduler.trace is not None:
            self._trace(node, self.since)
        if error is not None:
            self.fail(node, error)
        else:
            node.outputs[0].fill(*result)
            self._complete(node)
            self._wake_syncs()
        self._advance_soon()

    def _start_run(self) -> None:
        """Give the thread every node that it can run without coming back to the loop."""
        run: deque[ComputeNode] = deque()
        for node in itertools.islice(self.nodes, _NODES_PER_THREAD_RUN):
            if not isinstance(node, ComputeNode) or not all(map(self._will_be_ready, node.inputs)):
                break
            run.append(node)
        self.since = time.monotonic()
        self.in_thread(functools.partial(self._work_through, run), lambda: None)

    def _will_be_ready(self, value: Value) -> bool:
        return value.error is None and (value.happened or value.stream is self)

    def _work_through(self, run: deque[ComputeNode]) -> None:
        """On the thread. The loop may fail any node meanwhile, which fails all behind it too."""
        previous: Node | None = None
        while run and not (node := run.popleft()).over:
            outputs, error = node.outputs, None
            self.since = time.monotonic()
            try:
                self._compute_traced(node, only_if_cheap=False)
            except Exception as failure:
                if not node.over:
                    error = as_error(failure)
            self._scheduler.post(functools.partial(self._computed, node, outputs, error))
            # Only the loop frees inputs, so large ones would pile up if the thread ran ahead.
            if error is not None or (previous and not previous.over and _is_large(outputs)):
                return
            previous = node

    def _computed(self, node: Node, outputs: Sequence[Value], error: Error | None) -> None:
        if node.over:
            for output in outputs:
                output.data = output.owner = None
        elif error is not None:
            self._fail(node, error)
        else:
            self._complete(node)
            self._wake_syncs()

    def _complete(self, node: Node) -> None:
        self.nodes.popleft()
        self.finished_bytes += node.nbytes
        outputs = node.outputs
        node.release()
        # First, so that a caller who is woken by a value sees its node counted.
        self._on_progress()
        for output in outputs:
            output.set()

    def _fail_one(self, node: Node, error: Error) -> None:
        self.finished_bytes += node.nbytes
        outputs = node.outputs
        node.release()
        self._on_progress()
        for output in outputs:
            output.fail(error)

    def _stop_waiting(self, error: Error) -> None:
        if self.blocker is not None:
            self.blocker.ignore(self._advance_soon)
            self._end_wait_for_input()
        if (job := self._job) is not None:
            self._job = None
            job.cancel(error)

    def _wake_syncs(self) -> None:
        for reached, upto in list(self._syncs.items()):
            if upto <= self.finished:
                reached.set()


def _is_large(outputs: Sequence[Value]) -> bool:
    return any(getattr(output.data, "nbytes", 0) >= _LARGE_BYTES for output in outputs)
