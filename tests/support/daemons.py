"""Real daemons in subprocesses, for tests to talk to and to kill."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading

import pytest

PATIENCE = 30
"""Seconds to wait for a daemon to start, log or stop, on a machine that may be busy."""


def make_socket_folder():
    # pytest's own temporary folders can be too long for a socket's path.
    return tempfile.mkdtemp(prefix="execsvc-test-", dir="/tmp")


class DaemonProcess:
    """`execsvc serve` with `flags`, listening at the targets `.unix` and `.tcp`.

    It is ready when the constructor returns. Leaving its `with` block stops it, and fails
    the test if it logged a traceback. `env` adds variables; other keywords go to Popen.
    """

    def __init__(self, *flags, env=None, **popen_options):
        self._flags = [str(flag) for flag in flags]
        self._popen_options = {"env": {**os.environ, **(env or {})}, **popen_options}
        self._folder = make_socket_folder()
        self._lines = []
        self._lines_checked = 0
        self._log_changed = threading.Condition()
        self.unix = f"unix:{self._folder}/daemon.sock"
        self.tcp = "127.0.0.1:0"
        try:
            self._start()
        except BaseException:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        try:
            self.stop()
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
        self.check_log()

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """All that it has printed so far, across restarts."""
        return "".join(self._lines)

    def kill(self):
        """End it as a crash would, and wait until it is gone."""
        self.process.kill()
        self._reap()

    def stop(self, signal_number=signal.SIGTERM):
        """Ask it to end, and return its exit status."""
        self.process.send_signal(signal_number)
        self.process.send_signal(signal.SIGCONT)  # The test may have frozen it.
        try:
            self._reap()
        except subprocess.TimeoutExpired:
            self.kill()
            pytest.fail(f"the daemon ignored signal {signal_number}:\n{self.log}")
        return self.process.returncode

    def restart(self):
        """Kill it if it still runs, and start another at the same two addresses."""
        self.kill()
        self._start()

    def wait_for_log(self, pattern):
        """Wait until the running daemon has logged `pattern`, and return the match."""

        def search():
            return re.search(pattern, "".join(self._lines[self._first_line :]))

        with self._log_changed:
            self._log_changed.wait_for(lambda: search() or self._log_ended, PATIENCE)
        return search() or pytest.fail(f"the daemon never logged {pattern!r}:\n{self.log}")

    def check_log(self):
        """Fail if a traceback was logged since the last check."""
        lines = self._lines[self._lines_checked :]
        self._lines_checked += len(lines)
        if any("Traceback (most recent call last)" in line for line in lines):
            pytest.fail("the daemon logged a traceback:\n" + "".join(lines), pytrace=False)

    def _start(self):
        self._first_line = len(self._lines)
        self._log_ended = False
        listen = ["--listen", self.unix, "--listen", self.tcp]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "execsvc_server", "serve", *listen, *self._flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="backslashreplace",
            **self._popen_options,
        )
        self._log_reader = threading.Thread(target=self._read_log, daemon=True)
        self._log_reader.start()
        try:
            self.wait_for_log("listening on " + re.escape(self.unix))
            self.tcp = self.wait_for_log(r"listening on ((?:tls://)?127\.0\.0\.1:\d+)")[1]
        except BaseException:
            self.kill()
            raise

    def _read_log(self):
        with self.process.stdout as pipe:
            for line in pipe:
                with self._log_changed:
                    self._lines.append(line)
                    self._log_changed.notify_all()
        with self._log_changed:
            self._log_ended = True
            self._log_changed.notify_all()

    def _reap(self):
        self.process.wait(PATIENCE)
        self._log_reader.join(PATIENCE)
