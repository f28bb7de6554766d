"""Holds a blocking context manager open for async code."""

import contextlib
import copy
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from execsvc_client.aio.loops import current_loop
from execsvc_client.core.limits import Limits

T = TypeVar("T")


@contextlib.asynccontextmanager
async def held_on_a_thread(
    manager: Callable[[Limits], contextlib.AbstractContextManager[T]], limits: Limits
) -> AsyncIterator[T]:
    """One thread lasts for the whole block: Ray's processes die with the one that started them."""
    entered: Future[T] = Future()
    exited: Future[None] = Future()
    leave = threading.Event()
    limits = copy.copy(limits)

    def hold() -> None:
        try:
            with manager(limits) as value:
                entered.set_result(value)
                leave.wait()
        except BaseException as error:
            (exited if entered.done() else entered).set_exception(error)
        if not exited.done():
            exited.set_result(None)

    thread = threading.Thread(target=hold, name="execsvc-ray", daemon=True)
    thread.start()
    try:
        await _until_done(entered)
        yield entered.result()
    finally:
        # A start that is still under way gives up, as if its time had run out.
        limits.timeout, limits.deadline = 0, time.monotonic()
        leave.set()
        await _until_done_whatever_happens(exited)
        exited.result()


async def _until_done(future: Future[Any]) -> None:
    loop = current_loop()
    nap = loop.new_nap()
    future.add_done_callback(lambda _: loop.call_from_any_thread(nap.end))
    await nap.take(None, None, False)


async def _until_done_whatever_happens(future: Future[Any]) -> None:
    """A task that is cancelled must not leave daemons behind."""
    with current_loop().shielded():
        await _until_done(future)
