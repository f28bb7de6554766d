"""The few things that the async face needs from Trio or asyncio."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any, Protocol

from execsvc.errors import FailedPreconditionError


class Nap(Protocol):
    def end(self) -> None:
        """Call this on the loop's own thread."""

    async def take(self, seconds: float | None, descriptor: int | None, writing: bool) -> None:
        """Sleep until ended, for at most `seconds`, or until the descriptor is ready."""


class Loop(Protocol):
    def new_nap(self) -> Nap: ...

    def call_from_any_thread(self, callback: Callable[[], object]) -> None: ...

    async def check_cancelled(self) -> None: ...

    async def let_others_run(self) -> None: ...

    def shielded(self) -> contextlib.AbstractContextManager[object]:
        """Inside this, a task that was cancelled can still wait."""


def current_loop() -> Loop:
    # Never import either library here: the one that is running is loaded already.
    if (asyncio := sys.modules.get("asyncio")) is not None:
        with contextlib.suppress(RuntimeError):
            if asyncio.current_task() is not None:
                return _AsyncioLoop(asyncio)
    if (trio := sys.modules.get("trio")) is not None:
        with contextlib.suppress(RuntimeError):
            return _TrioLoop(trio)
    if asyncio is not None:
        with contextlib.suppress(RuntimeError):
            return _AsyncioLoop(asyncio)
    raise FailedPreconditionError("the async client must run under Trio or asyncio")


class _TrioLoop:
    def __init__(self, trio: Any) -> None:
        self._trio = trio
        self._token = trio.lowlevel.current_trio_token()

    def new_nap(self) -> Nap:
        return _TrioNap(self._trio)

    def call_from_any_thread(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(self._trio.RunFinishedError):
            self._token.run_sync_soon(callback)

    async def check_cancelled(self) -> None:
        await self._trio.lowlevel.checkpoint_if_cancelled()

    async def let_others_run(self) -> None:
        await self._trio.lowlevel.checkpoint()

    def shielded(self) -> Any:
        return self._trio.CancelScope(shield=True)


class _TrioNap:
    def __init__(self, trio: Any) -> None:
        self._trio = trio
        self._scope = trio.CancelScope()

    def end(self) -> None:
        self._scope.cancel()

    async def take(self, seconds: float | None, descriptor: int | None, writing: bool) -> None:
        trio = self._trio
        if seconds is not None:
            self._scope.deadline = trio.current_time() + seconds
        with self._scope:
            if descriptor is None:
                await trio.sleep_forever()
            elif not writing:
                await trio.lowlevel.wait_readable(descriptor)
            else:
                await self._wait_for_either(descriptor)

    async def _wait_for_either(self, descriptor: int) -> None:
        lowlevel = self._trio.lowlevel

        async def end_when_readable() -> None:
            await lowlevel.wait_readable(descriptor)
            self.end()

        try:
            async with self._trio.open_nursery() as nursery:
                nursery.start_soon(end_when_readable)
                await lowlevel.wait_writable(descriptor)
                nursery.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            # Callers must see Ctrl-C as itself, not inside a group.
            interrupts = group.subgroup(KeyboardInterrupt)
            raise (group if interrupts is None else interrupts.exceptions[0]) from None


class _AsyncioLoop:
    def __init__(self, asyncio: Any) -> None:
        self._asyncio = asyncio
        self._loop = asyncio.get_running_loop()

    def new_nap(self) -> Nap:
        return _AsyncioNap(self._loop)

    def call_from_any_thread(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)

    async def check_cancelled(self) -> None:
        """asyncio delivers a cancellation only where a task sleeps."""

    async def let_others_run(self) -> None:
        await self._asyncio.sleep(0)

    def shielded(self) -> Any:
        return contextlib.nullcontext()  # asyncio delivers each cancellation only once.


class _AsyncioNap:
    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._future = loop.create_future()

    def end(self) -> None:
        if not self._future.done():
            self._future.set_result(None)

    async def take(self, seconds: float | None, descriptor: int | None, writing: bool) -> None:
        loop = self._loop
        timer = None if seconds is None else loop.call_later(seconds, self.end)
        try:
            if descriptor is not None:
                loop.add_reader(descriptor, self.end)
                if writing:
                    loop.add_writer(descriptor, self.end)
            await self._future
        finally:
            if timer is not None:
                timer.cancel()
            if descriptor is not None:
                loop.remove_reader(descriptor)
                if writing:
                    loop.remove_writer(descriptor)
