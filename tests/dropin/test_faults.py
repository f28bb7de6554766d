"""Ctrl-C, a signal handler, SIGKILL or a pause, at one step after another of put and get."""

import itertools
import multiprocessing
import os
import signal
import sys
from queue import Empty, Full

import pytest

import execsvc
from support.waiting import PATIENCE, in_background

SMALL, MEDIUM, LARGE = 10, 131_000, 200_000
# Three medium items fill a page, so behind the backlog each round sends one away and loads one.
ROUND = (MEDIUM, LARGE, MEDIUM, SMALL, MEDIUM, MEDIUM)
BACKLOG = 8 * ROUND


class Traffic:
    """Numbered items, with a record of them that forked children add to."""

    def __init__(self, sizes):
        self.q = execsvc.ProcessQueue()
        self._numbers = multiprocessing.RawValue("q")
        self._confirmed = multiprocessing.RawArray("b", 10**5)
        self._got = multiprocessing.RawArray("q", 10**5)
        self._gets = multiprocessing.RawValue("q")
        for size in sizes:
            self.put(size)

    def put(self, size):
        self._numbers.value = number = self._numbers.value + 1
        self.q.put((number, bytes([number % 256]) * size), timeout=PATIENCE)
        self._confirmed[number] = 1

    def get(self):
        number, filling = self.q.get(timeout=PATIENCE)
        assert filling[0] == filling[-1] == number % 256
        self._got[self._gets.value] = number
        self._gets.value += 1

    def puts(self):
        for size in ROUND:
            self.put(size)

    def gets(self):
        for _ in ROUND:
            self.get()

    def restore_backlog(self):
        while self.q.qsize() < len(BACKLOG):
            self.puts()
        while self.q.qsize() > len(BACKLOG):
            self.get()

    def finish(self):
        """Return the numbers in their order of arrival, and how many confirmed ones are missing."""
        for _ in range(self.q.qsize()):
            self.get()
        with pytest.raises(Empty):
            self.q.get_nowait()
        got = self._got[: self._gets.value]
        return got, sum(self._confirmed) - sum(self._confirmed[number] for number in set(got))


def as_a_signal(step, action, work):
    """Run `action` at one of the places where a handler can run. Returns whether it came to it.

    Outside the `dropin` package only every ninth place counts, to save time.
    """
    steps, inside = itertools.count(), itertools.count()

    def watch(frame, event, _):
        ours = "/dropin/" in frame.f_code.co_filename and "/tests/" not in frame.f_code.co_filename
        counts = event in ("call", "c_return") and (ours or next(inside) % 9 == step % 9)
        if counts and next(steps) == step:
            action()

    sys.setprofile(watch)
    try:
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(steps) > step


def signal_at_a_line(step, number, work):
    """The process sends itself the signal before one of the lines that change shared state."""
    steps = itertools.count()

    def watch(frame, event, _):
        if not frame.f_code.co_filename.endswith(("dropin/ring.py", "dropin/depot.py")):
            return None
        if event == "line" and next(steps) == step:
            os.kill(os.getpid(), number)
        return watch

    sys.settrace(watch)
    work()


def press_ctrl_c():
    raise KeyboardInterrupt


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("call", ["puts", "gets"])
def test_ctrl_c_costs_at_most_that_calls_item(call):
    traffic = Traffic(BACKLOG)
    for step in itertools.count():
        traffic.restore_backlog()
        if not as_a_signal(step, press_ctrl_c, getattr(traffic, call)):
            break
    got, missing = traffic.finish()
    assert step > 50
    assert got == sorted(set(got))
    assert missing <= (step if call == "gets" else 0)


@pytest.mark.slow
@pytest.mark.parametrize("size", [MEDIUM, LARGE])
@pytest.mark.parametrize("call", ["puts", "gets"])
def test_a_signal_handler_may_put_at_any_step(call, size):
    def handler():
        extra.append(traffic._numbers.value + 1)
        traffic.put(size)

    traffic, extra = Traffic(BACKLOG), []
    for step in itertools.count():
        traffic.restore_backlog()
        if not as_a_signal(step, handler, getattr(traffic, call)):
            break
    got, missing = traffic.finish()
    assert step > 50
    assert (missing, len(got)) == (0, len(set(got)))
    for from_handler in (True, False):
        numbers = [number for number in got if (number in set(extra)) == from_handler]
        assert numbers == sorted(numbers)


@pytest.mark.slow
@pytest.mark.parametrize("call", ["puts", "gets"])
def test_sigkill_at_any_line_costs_at_most_that_calls_item(start, call):
    traffic = Traffic(BACKLOG)
    for step in itertools.count():
        traffic.restore_backlog()
        child = start(signal_at_a_line, step, signal.SIGKILL, getattr(traffic, call))
        child.join(PATIENCE)
        if child.exitcode != -signal.SIGKILL:
            break
    got, missing = traffic.finish()
    assert (child.exitcode, step > 50) == (0, True)
    assert got == sorted(set(got))
    assert missing <= (step if call == "gets" else 0)


@pytest.mark.slow
@pytest.mark.parametrize("call", ["put", "get"])
def test_sigkill_around_a_large_item_neither_doubles_it_nor_keeps_its_place(start, call):
    q = execsvc.ProcessQueue(2)
    work = q.get if call == "get" else lambda: q.put(bytes(LARGE))
    for step in itertools.count():
        if call == "get":
            q.put_nowait(bytes(LARGE))
        child = start(signal_at_a_line, step, signal.SIGKILL, work)
        child.join(PATIENCE)
        q.put_nowait(b"\1" * LARGE)
        assert [q.get_nowait()[0] for _ in range(q.qsize())] in ([1], [0, 1])
        if child.exitcode != -signal.SIGKILL:
            break
    assert (child.exitcode, step > 20) == (0, True)


def test_a_producer_that_was_frozen_inside_put_keeps_its_order(start):
    def freeze_once_the_daemon_has_it():
        def watch(frame, event, _):
            if event == "return" and frame.f_code.co_name == "deposit":
                os.kill(os.getpid(), signal.SIGSTOP)

        sys.setprofile(watch)
        q.put(bytes(LARGE))
        q.put(None)

    q = execsvc.ProcessQueue()
    producer = start(freeze_once_the_daemon_has_it)
    os.waitid(os.P_PID, producer.pid, os.WSTOPPED | os.WNOWAIT)
    held_up = in_background(q.put_nowait, "held up")
    with pytest.raises(Empty):
        q.get(timeout=1)
    with pytest.raises(Full):
        held_up.result()
    os.kill(producer.pid, signal.SIGCONT)
    assert [q.get(timeout=PATIENCE) for _ in range(2)] == [bytes(LARGE), None]
