"""Runs one async test under both Trio and asyncio."""

import asyncio
import functools

import pytest
import trio

from support.waiting import PATIENCE


class _Loop:
    async def eventually(self, predicate):
        while not predicate():
            await self.sleep(0.001)

    async def wait_for_stats(self, source, **expected):
        while not expected.items() <= (await source.stats()).items():
            await self.sleep(0.001)


class Trio(_Loop):
    sleep = staticmethod(trio.sleep)

    @staticmethod
    def run(test):
        async def limited():
            with trio.fail_after(PATIENCE):
                await test()

        trio.run(limited)

    @staticmethod
    async def within(seconds, awaitable):
        """Return the result, or None if the loop's own cancellation came first."""
        with trio.move_on_after(seconds):
            return await awaitable

    @staticmethod
    async def together(*awaitables):
        async def finish(awaitable):
            await awaitable

        async with trio.open_nursery() as nursery:
            for awaitable in awaitables:
                nursery.start_soon(finish, awaitable)


class Asyncio(_Loop):
    sleep = staticmethod(asyncio.sleep)
    together = staticmethod(asyncio.gather)

    @staticmethod
    def run(test):
        asyncio.run(asyncio.wait_for(test(), PATIENCE))

    @staticmethod
    async def within(seconds, awaitable):
        try:
            async with asyncio.timeout(seconds) as limit:
                return await awaitable
        except TimeoutError:
            if not limit.expired():
                raise


def on_both_loops(test):
    """Parametrise an async test by its argument `loop`, which hides the libraries' differences."""

    @pytest.mark.parametrize("loop", [Trio(), Asyncio()], ids=["trio", "asyncio"])
    @functools.wraps(test)
    def run(**arguments):
        arguments["loop"].run(lambda: test(**arguments))

    return run
