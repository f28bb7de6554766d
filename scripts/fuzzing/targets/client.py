"""The client against a garbled daemon: it raises one of our errors, and then connects again."""

import asyncio
import contextlib
import logging
import threading
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any

import trio

import execsvc
from execsvc.errors import Error, UnavailableError
from scripts.fuzzing.mock_daemon import MockDaemon
from scripts.fuzzing.mutation import pick
from scripts.fuzzing.target import Broken, Target
from scripts.fuzzing.uses import USES, done, entered

_FACES = ("blocking", "blocking", "asyncio", "trio")
_RECONNECTIONS = 3


class Replies(Target):
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(folder, cleanup)
        self._mock = MockDaemon(folder, cleanup)
        self._thread_failures: list[Any] = []
        threading.excepthook = self._thread_failures.append
        logging.disable()  # A served model logs each garbled task.
        self._frames = {use: self._count_frames(use) for use in USES}

    def generate(self, random: Random) -> tuple[str, str, int, int]:
        use = pick(random, list(USES))
        # The handshake's two frames are the same for every use, so they need fewer turns.
        number = random.randrange(0 if random.random() < 0.4 else 2, self._frames[use])
        return use, pick(random, _FACES), number, random.getrandbits(32)

    def run(self, case: tuple[str, str, int, int]) -> None:
        use, face, number, seed = case
        self._mock.garble(number, seed)
        try:
            self._run_on(face, use)
        except Exception as error:
            error.add_note(f"the mock sent {self._mock.garbled!r:.500}")
            raise
        finally:
            if self._thread_failures:
                raise Broken("a thread failed") from self._thread_failures.pop().exc_value

    def _count_frames(self, use: str) -> int:
        """This also shows that the mock's own answers are good enough for every face."""
        for face in ("trio", "asyncio", "blocking"):
            self._run_on(face, use)
        return self._used

    def _run_on(self, face: str, use: str) -> None:
        if face == "trio":
            trio.run(self._use, execsvc.aconnect, use)
        elif face == "asyncio":
            asyncio.run(self._use(execsvc.aconnect, use))
        else:
            with contextlib.suppress(StopIteration):
                self._use(execsvc.connect, use).send(None)

    async def _use(self, connect: Any, use: str) -> None:
        async with entered(connect(self._mock.target, auth="secret", keep_alive=None)) as svc:
            try:
                await USES[use](svc)
            finally:
                self._used = self._mock.sent
                self._mock.behave()
                await _require_service(svc)
        self._mock.behave()


async def _require_service(svc: Any) -> None:
    """The garbled connection may not have ended yet, and then takes a call with it."""
    for _ in range(_RECONNECTIONS):
        try:
            await done(svc.ping())
            return
        except UnavailableError:
            continue
        except Error as error:
            raise Broken("the client is unusable afterwards") from error
    raise Broken("the client did not connect again")
