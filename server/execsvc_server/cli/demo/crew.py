"""Runs the demo's processes, and notices at once when one of them fails."""

import contextlib
import os
import selectors
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO, Self

from execsvc.errors import AbortedError, DeadlineExceededError


@dataclass
class _Member:
    name: str
    process: "subprocess.Popen[bytes]"
    stderr: IO[bytes]
    is_ready: bool = False


class Crew:
    """Processes that start together, and never outlive the `with` block.

    Each writes one byte when it is ready, waits for the end of its input, and then writes one
    byte for each step that it wants counted.
    """

    def __init__(self, stall_seconds: float = 30.0) -> None:
        self._stall_seconds = stall_seconds
        self._cleanup = contextlib.ExitStack()
        self._selector = self._cleanup.enter_context(selectors.DefaultSelector())
        self._members: list[_Member] = []
        self._steps = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def start(self, name: str, command: Sequence[str]) -> None:
        stderr = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            process_group=0,  # Ctrl-C is for the parent alone, which then ends them.
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        self._members.append(member := _Member(name, process, stderr))
        assert process.stdout is not None
        self._selector.register(process.stdout, selectors.EVENT_READ, member)

    def wait_until_ready(self) -> None:
        while not all(member.is_ready for member in self._members):
            self._wait_for_news()

    def work(self, show_steps: Callable[[int], None]) -> None:
        """Let them go, and return once all have ended well."""
        for member in self._members:
            assert member.process.stdin is not None
            member.process.stdin.close()
        while self._selector.get_map():
            self._wait_for_news()
            show_steps(self._steps)

    def _wait_for_news(self) -> None:
        events = self._selector.select(self._stall_seconds)
        if not events:
            raise DeadlineExceededError(f"the demo made no progress for {self._stall_seconds:g} s")
        for key, _ in events:
            member: _Member = key.data
            if ticks := len(os.read(key.fd, 4096)):
                self._steps += ticks if member.is_ready else ticks - 1
                member.is_ready = True
            else:
                self._selector.unregister(key.fileobj)
                _check_ending(member)


def _check_ending(member: _Member) -> None:
    status = member.process.wait()
    if status < 0:
        raise AbortedError(f"the demo's {member.name} was killed by signal {-status}")
    if status > 0 or not member.is_ready:
        member.stderr.seek(0)
        lines = member.stderr.read().decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else f"exit status {status}"
        raise AbortedError(f"the demo's {member.name} failed: {cause}")
