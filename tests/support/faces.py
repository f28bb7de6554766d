"""Runs one blocking test against both faces of the client."""

import contextlib
import inspect
import threading
from concurrent.futures import Future

import trio

import execsvc
from support.waiting import PATIENCE


class AsyncFace(contextlib.ExitStack):
    """Connects async clients on a Trio thread, and hands out stand-ins that block."""

    def __init__(self):
        super().__init__()
        started = Future()

        async def main():
            over = trio.Event()
            started.set_result((trio.lowlevel.current_trio_token(), over))
            await over.wait()

        thread = threading.Thread(target=trio.run, args=(main,), daemon=True)
        thread.start()
        self._token, over = started.result(PATIENCE)
        self.callback(thread.join, PATIENCE)
        self.callback(self.call, over.set)

    def connect(self, target, **options):
        opening = execsvc.aconnect(target, **options)
        client = self.call(opening.__aenter__)
        self.callback(self.call, opening.__aexit__, None, None, None)
        return client

    def call(self, function, *args, **kwargs):
        async def run():
            result = function(*map(_inner, args), **{k: _inner(v) for k, v in kwargs.items()})
            return await result if inspect.isawaitable(result) else result

        return self.wrap(trio.from_thread.run(run, trio_token=self._token))

    def wrap(self, value):
        if type(value) in (list, tuple):
            return type(value)(map(self.wrap, value))
        return _StandIn(self, value) if type(value).__name__.startswith("Async") else value


class BlockingFace(contextlib.ExitStack):
    def connect(self, target, **options):
        return self.enter_context(execsvc.connect(target, **options))


class _StandIn:
    def __init__(self, face, inner):
        self._face, self._inner = face, inner

    def __getattr__(self, name):
        value = getattr(self._inner, name)
        if inspect.ismethod(value):
            return lambda *args, **kwargs: self._face.call(value, *args, **kwargs)
        return self._face.wrap(value)

    def __enter__(self):
        return self._face.call(self._inner.__aenter__)

    def __exit__(self, *exception):
        return self._face.call(self._inner.__aexit__, *exception)

    def __iter__(self):
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield self._face.call(self._inner.__anext__)

    def __getitem__(self, key):
        return self._face.call(self._inner.__getitem__, key)


def _inner(value):
    if type(value) in (list, tuple):
        return type(value)(map(_inner, value))
    return value._inner if isinstance(value, _StandIn) else value
