"""Starts and stops the daemon behind `connect("local")`, or that of a process tree.

`json` and `subprocess` are imported late, since they would add a tenth to every client's import.
"""

import contextlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from execsvc.address import Address, parse_address
from execsvc.errors import InvalidArgumentError, UnavailableError, error_from_wire

_STOP_SECONDS = 2.0

RUNNING: set["PrivateDaemon"] = set()
"""A daemon ends with `close()` or with this process, not when its client is collected."""


class PrivateDaemon:
    def __init__(self, settings: Mapping[str, Any], for_tree: bool = False) -> None:
        """A tree's daemon is not our child, and after `stop` stays until it has no clients."""
        import json
        import subprocess

        fields = {"pid": os.getpid(), "settings": settings, "for_tree": for_tree}
        try:
            request = json.dumps(fields, default=_to_json)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(
                f"a setting of the local daemon is unusable: {error}"
            ) from None
        try:
            # -P keeps a user's queue.py or random.py in the working folder from being imported.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "execsvc_server.private"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise UnavailableError(f"cannot start a local daemon: {error}") from None
        RUNNING.add(self)
        self._write(request.encode() + b"\n")

    def wait_until_ready(self) -> tuple[Address, str | None]:
        """Return its address and its secret."""
        import json

        assert self._process.stdout is not None
        with self._process.stdout as lines:
            # A sitecustomize module, say, may have printed first.
            answer = next((json.loads(line) for line in lines if line.startswith(b'{"')), None)
        if answer is None:
            raise UnavailableError(
                f"the local daemon ended with status {self._process.wait()} before it was ready; "
                "its messages are on standard error"
            )
        if "error" in answer:
            raise error_from_wire(answer["error"])
        return parse_address(answer["target"]), answer["auth"]

    def wait(self) -> int:
        """Return its status, once it has ended."""
        return self._process.wait()

    def ask_to_stop(self) -> None:
        # A byte rather than end-of-file, which a child's copy of the pipe would hide.
        self._write(b"\n")

    def stop(self) -> None:
        import subprocess

        self.ask_to_stop()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._close_pipes()

    def leave_to_parent(self) -> None:
        self._process.returncode = 0  # It is not this process's child to wait for.
        self._close_pipes()

    def _write(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):
            if self._process.poll() is None:
                self._process.stdin.write(data)

    def _close_pipes(self) -> None:
        RUNNING.discard(self)
        for pipe in (self._process.stdin, self._process.stdout):
            if pipe is not None:
                pipe.close()


def _to_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__index__"):
        return int(value)
    raise TypeError(f"{type(value).__name__} is not text, a number, a path, a list or a dict")
