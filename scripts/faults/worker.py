"""What producers and consumers share: connecting, recovering from errors, and signals."""

import contextlib
import itertools
import random
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import execsvc
from scripts.faults.history import KEEP_ALIVE, QueuePlan
from scripts.faults.interrupts import Interrupts
from scripts.faults.items import KEYS_PER_PROCESS, WORD_WEIGHTS, WORDS
from scripts.faults.journal import Fields, Journal
from scripts.faults.plan import WorkerPlan

T = TypeVar("T")

CLOSE_SIGNAL = signal.SIGUSR1
_RETRY_SECONDS = 0.08
_TIMEOUTS = (None, None, 0, 0.002, 0.05, 0.5)
_LEAVE_CLIENT_USABLE = (execsvc.DeadlineExceededError, execsvc.CancelledError, KeyboardInterrupt)


def open_queue(svc: execsvc.Client, plan: QueuePlan) -> execsvc.Queue:
    return svc.queue(
        plan.name,
        capacity=plan.capacity,
        durable=plan.durable,
        order="priority" if plan.ranked else "fifo",
        max_attempts=plan.max_attempts,
    )


class Worker:
    """One life of a worker: `number` tells it from those that were killed before it."""

    svc: execsvc.Client
    queue: execsvc.Queue

    def __init__(
        self,
        plan: WorkerPlan,
        queues: dict[str, QueuePlan],
        target: str,
        journal: Path,
        seed: str,
        number: int,
    ) -> None:
        self.plan = plan
        self.queues = queues
        self.random = random.Random(f"{seed}/{number}")
        self.numbers = itertools.count(number * KEYS_PER_PROCESS)
        """For keys and sessions, unique in the round."""
        who = (plan.name, plan.queue.name)
        expose = Interrupts(f"{seed}/{number}").expose
        self.journal = Journal(journal, *who, expose)
        self._closer_journal = Journal(journal.with_suffix(".closer.jsonl"), *who)
        self.finished = False
        self._closing = threading.Lock()
        self._target = target

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "finished", True))
        threading.Thread(target=self._close_when_told, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, {CLOSE_SIGNAL})
        while not self.finished:
            with contextlib.suppress(execsvc.Error, KeyboardInterrupt):
                self._use_one_client()
            time.sleep(_RETRY_SECONDS)
        self._closing.acquire()  # For good: an exit during a close would look like a hang.

    def attach(self) -> None:
        self.queue = self.open(self.plan.queue)
        self.prepare()

    def prepare(self) -> None:
        """Get ready to act on a new client."""

    def act(self) -> None:
        raise NotImplementedError

    def open(self, plan: QueuePlan) -> execsvc.Queue:
        # Dead-letter queues come into being with their source.
        self.journal.call(
            "open", partial(open_queue, self.svc, self.queues[plan.dead_letters_of or plan.name])
        )
        return self.journal.call("open", partial(self.svc.queue, plan.name, create=False))

    def call_with_limit(
        self,
        op: str,
        method: Callable[..., T],
        describe: Callable[[T], Fields] = lambda _: {},
        **fields: Any,
    ) -> T:
        """Call it under a random timeout, or a token with one, or neither."""
        timeout = self.random.choice(_TIMEOUTS)
        if timeout and self.random.random() < 0.2:
            step = partial(method, cancel=self.svc.cancel_token(timeout=timeout))
        else:
            step = partial(method, timeout=timeout)
        return self.journal.call(op, step, describe, timeout=timeout, **fields)

    def draw_words(self) -> int:
        return self.random.choices(WORDS, WORD_WEIGHTS)[0]

    def _use_one_client(self) -> None:
        connect = partial(execsvc.connect, self._target, keep_alive=KEEP_ALIVE)
        with self.journal.call("connect", connect) as self.svc:
            self.attach()
            while not self.finished:
                with contextlib.suppress(*_LEAVE_CLIENT_USABLE):
                    self.act()

    def _close_when_told(self) -> None:
        while True:
            signal.sigwait({CLOSE_SIGNAL})
            if hasattr(self, "svc"):
                with self._closing:
                    self._closer_journal.call("client.close", self.svc.close)
