"""Waiting for something to become true, and making calls that block."""

import threading
import time
from concurrent.futures import Future

PATIENCE = 40
"""Seconds to wait for what is sure to happen, on a machine that may be busy."""


def eventually(predicate, timeout=PATIENCE, *, describe=None):
    """Poll until `predicate()` is truthy, and return that value. A failure shows `describe()`."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := predicate()):
        if time.monotonic() > deadline:
            state = "" if describe is None else f": {describe()}"
            raise AssertionError(f"still {value!r} after {timeout} s{state}")
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return value


def wait_for_stats(source, **expected):
    """Wait until `source.stats()` shows these values, as in `wait_for_stats(q, leased=0)`."""
    eventually(lambda: expected.items() <= source.stats().items(), describe=source.stats)


class _Outcome(Future):
    def result(self, timeout=PATIENCE):
        return super().result(timeout)

    def exception(self, timeout=PATIENCE):
        return super().exception(timeout)


def in_background(function, *args, **kwargs):
    """Call `function` in a thread. Return a future whose waits give up after PATIENCE."""
    outcome = _Outcome()

    def call():
        try:
            outcome.set_result(function(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return outcome


def blocked(queue, function, *args, **kwargs):
    """Like `in_background`, but return only once the call waits in the daemon, on `queue`."""

    def waiters():
        stats = queue.stats()
        return stats["waiting_enqueues"] + stats["waiting_dequeues"]

    before = waiters()
    outcome = in_background(function, *args, **kwargs)
    eventually(lambda: outcome.done() or waiters() > before, describe=queue.stats)
    assert not outcome.done(), f"it did not wait: {outcome.exception() or outcome.result()!r}"
    return outcome
