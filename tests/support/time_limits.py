"""A time limit for async tests that fails only the test that passes it.

pytest-timeout is the backstop, but it has to end the whole run: its signal would leave
Trio unable to run the tests that follow.
"""

import contextlib
import functools
import inspect
import threading

import pytest_timeout
import trio
import trio.testing

# Of the test's pytest-timeout limit, so that this one strikes first.
SHARE_OF_BACKSTOP = 0.75


def _backstop_seconds(item):
    marker = item.get_closest_marker("timeout")
    return float(marker.args[0] if marker and marker.args else item.config.getini("timeout"))


@contextlib.contextmanager
def backstop(item):
    """Start pytest-timeout's clock anew."""
    settings = pytest_timeout.get_env_settings(item.config)
    settings = settings._replace(timeout=_backstop_seconds(item))
    item.config.hook.pytest_timeout_set_timer(item=item, settings=settings)
    try:
        yield
    finally:
        item.config.hook.pytest_timeout_cancel_timer(item=item)


def limit_if_async(item):
    """Put a collected test under the limit, if it is an async one."""
    seconds = _backstop_seconds(item) * SHARE_OF_BACKSTOP
    test = getattr(item, "obj", None)
    if hasattr(test, "hypothesis"):
        if inspect.iscoroutinefunction(test.hypothesis.inner_test):
            test.hypothesis.inner_test = with_time_limit(test.hypothesis.inner_test, seconds)
    elif inspect.iscoroutinefunction(test):
        item.obj = with_time_limit(test, seconds)


def with_time_limit(test, seconds):
    @functools.wraps(test)
    async def limited(*args, **kwargs):
        if isinstance(trio.lowlevel.current_clock(), trio.testing.MockClock):
            return await _in_real_time(seconds, test(*args, **kwargs))
        with trio.fail_after(seconds):
            return await test(*args, **kwargs)

    return limited


async def _in_real_time(seconds, coroutine):
    # A virtual clock would jump straight to fail_after's deadline, or never reach it.
    scope = trio.CancelScope()
    run_in_trio = trio.lowlevel.current_trio_token().run_sync_soon
    timer = threading.Timer(seconds, run_in_trio, [scope.cancel])
    timer.start()
    try:
        with scope:
            return await coroutine
    finally:
        timer.cancel()
    raise trio.TooSlowError(f"the test took more than {seconds} s of real time")
