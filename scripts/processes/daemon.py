"""The daemon under test, restarted on the same socket and data folder."""

import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from scripts.processes.children import die_with

_PATIENCE = 60


class DaemonError(Exception):
    """It would not start or stop, or it ended by itself."""


def forget_settings() -> None:
    """The user's own settings are not for this daemon, nor for its clients."""
    for variable in [name for name in os.environ if name.startswith("EXECSVC_")]:
        del os.environ[variable]


class Daemon:
    def __init__(self, folder: Path, *flags: str, secret: str | None = None) -> None:
        self.target = f"unix:{folder}/daemon.sock"
        self.data = folder / "data"
        self.log = folder / "daemon.log"
        self._flags = flags
        self._variables = {"EXECSVC_AUTH": secret} if secret else {}
        self._log_offset = 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        return self._running().pid

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> int:
        """Return its TCP port, once it serves."""
        command = [sys.executable, "-P", "-m", "execsvc_server", "serve"]
        flags = ["--listen", self.target, "--listen", "127.0.0.1:0", "--data-dir", str(self.data)]
        with self.log.open("ab") as log:
            self._log_offset = log.tell()
            self._process = subprocess.Popen(
                [*command, *flags, *self._flags],
                env=os.environ | self._variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=partial(die_with, os.getpid()),
            )
        return int(self.wait_for_log(rb"listening on 127.0.0.1:(\d+)\s", "start")[1])

    def wait_for_log(self, pattern: bytes, verb: str) -> re.Match[bytes]:
        """Only what it has logged since it last started counts."""
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            self._running()
            if found := re.search(pattern, self.log.read_bytes()[self._log_offset :]):
                return found
            time.sleep(0.01)
        raise DaemonError(f"the daemon did not {verb} within {_PATIENCE} s")

    def signal(self, number: int) -> None:
        self._running().send_signal(number)

    def kill(self) -> None:
        self._running()
        self.close()

    def terminate(self) -> None:
        process = self._running()
        process.terminate()
        process.send_signal(signal.SIGCONT)
        try:
            status = process.wait(_PATIENCE)
        except subprocess.TimeoutExpired:
            raise DaemonError(f"the daemon ignored SIGTERM for {_PATIENCE} s") from None
        if status:
            raise DaemonError(f"the daemon answered SIGTERM with exit status {status}")

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _running(self) -> subprocess.Popen[bytes]:
        assert self._process is not None
        if (status := self._process.poll()) is not None:
            raise DaemonError(f"the daemon ended by itself, with status {status}")
        return self._process
