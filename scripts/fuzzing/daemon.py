"""A real daemon in the worker's own folder, under the worker's cap on memory."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from scripts.fuzzing.target import Broken, require

SECRET = "a secret for the fuzzer"

_FLAGS = ("--max-memory", "64MiB", "--max-shared-memory", "32MiB", "--grace", "1")


class Daemon:
    def __init__(self, folder: Path, cleanup: ExitStack, *flags: str) -> None:
        self.path = folder / "daemon.sock"
        self._folder = folder
        self._flags = ("--listen", f"unix:{self.path}", *_FLAGS, *flags)
        self._output = cleanup.enter_context((folder / "log").open("ab"))
        self._log = cleanup.enter_context((folder / "log").open(errors="replace"))
        self._start()
        cleanup.callback(self._stop)

    def check(self) -> None:
        """Fail if it has died or logged a traceback since the last check."""
        logged = self._log.read()
        if (status := self._process.poll()) is not None:
            self._start()
            raise Broken(f"the daemon died with status {status}:\n{logged}")
        require("Traceback (most recent call last)" not in logged, f"the daemon logged:\n{logged}")

    def _start(self) -> None:
        variables = {key: value for key, value in os.environ.items() if "EXECSVC" not in key}
        self._process = subprocess.Popen(
            [sys.executable, "-m", "execsvc_server", "serve", *self._flags],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            cwd=self._folder,
            env=variables | {"EXECSVC_AUTH": SECRET},
        )
        logged = ""
        while f"listening on unix:{self.path}" not in logged:
            require(self._process.poll() is None, f"the daemon did not start:\n{logged}")
            time.sleep(0.02)
            logged += self._log.read()

    def _stop(self) -> None:
        self._process.terminate()
        self._process.wait()


def connect_to(path: Path) -> socket.socket:
    with ExitStack() as on_failure:
        sock = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        sock.connect(str(path))
        on_failure.pop_all()
        return sock
