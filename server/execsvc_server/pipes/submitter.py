"""Gives a pipe's items to its stage.

A model that is away or overloaded is waited for, since that is not the item's fault.
"""

import functools
from collections import deque
from typing import TYPE_CHECKING

from execsvc.errors import DeadlineExceededError, Error, ResourceExhaustedError, UnavailableError
from execsvc_server.memory.budget import OverBudget
from execsvc_server.models.instance import InstanceLost
from execsvc_server.pipes.function_stage import FunctionStage
from execsvc_server.pipes.hand import Hand, Work
from execsvc_server.pipes.route import Route
from execsvc_server.pipes.stages import ModelStage, Result, Stage
from execsvc_server.runtime.jobs import Steps, as_error

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

_MOST_LOST_INSTANCES = 3


class Submitter:
    def __init__(self, daemon: "Daemon", route: Route, hand: Hand) -> None:
        self.waiting: deque[Work] = deque()
        self._stage = _stage_of(daemon, route)
        self._is_function = route.is_function
        self._hand = hand

    def run(self) -> Steps[None]:
        while True:
            if not self.waiting:
                yield self._hand.changed
                continue
            if self._hand.waiting_for is not None:
                yield from self._hand.pause()
            self._submit_waiting()

    def abandon_all(self) -> None:
        self.waiting.clear()
        for work in self._hand.works:
            abandon, work.abandon = work.abandon, None
            if abandon is not None:
                abandon()

    def _submit_waiting(self) -> None:
        hand = self._hand
        try:
            window = self._stage.prepare()
        except Error as error:
            hand.waiting_for = str(error)
            hand.on_standstill()
            return
        if hand.waiting_for is not None:  # Those that came back go ahead of those that are new.
            self.waiting = deque(filter(_is_idle, hand.works))
        hand.waiting_for = None
        if window != hand.window:
            hand.window = window
            hand.announce()
        while self.waiting:
            work = self.waiting[0]
            try:
                reply = functools.partial(self._on_reply, work)
                work.abandon = self._stage.submit(work.payload.decode(), reply)
            except (ResourceExhaustedError, UnavailableError) as error:
                hand.waiting_for = str(error)
                return
            except Error as error:
                work.outcome = as_error(error)
                hand.announce()
            del self.waiting[0]

    def _on_reply(self, work: Work, outcome: Result | Error) -> None:
        work.abandon = None
        work.losses += isinstance(outcome, InstanceLost)
        passing = isinstance(outcome, UnavailableError | DeadlineExceededError | OverBudget)
        if passing and work.losses < _MOST_LOST_INSTANCES:
            self.waiting.append(work)
            self._hand.waiting_for = str(outcome)
            if self._is_function:
                self._hand.on_standstill()
        else:
            work.outcome = outcome
        self._hand.announce()


def _stage_of(daemon: "Daemon", route: Route) -> Stage:
    if route.model_worker is not None:
        from execsvc_server.pipes.remote_stage import RemoteModelStage

        return RemoteModelStage(daemon.cluster, route)
    return FunctionStage(daemon, route) if route.is_function else ModelStage(daemon.models, route)


def _is_idle(work: Work) -> bool:
    return work.outcome is None and work.abandon is None
