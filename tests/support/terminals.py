"""Runs a command on a real pseudo-terminal, and keeps the screen that a user would see."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import termios

import pyte

from support.waiting import PATIENCE, eventually

_TAKE_THE_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
_OTHER_SCREEN = 1049 << 5  # As pyte records a private mode.


class OnTerminal:
    def __init__(self, *command, columns=120, rows=40, env=None):
        self._ours, self._theirs = os.openpty()
        self.screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self.output = b""
        self.resize(columns, rows)
        self._first_modes = termios.tcgetattr(self._theirs)
        usual = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": ""}
        self.process = subprocess.Popen(
            [sys.executable, "-Sc", _TAKE_THE_TERMINAL, *map(str, command)],
            stdin=self._theirs,
            env={**os.environ, **usual, **(env or {})},
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait(PATIENCE)
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def text(self):
        self._catch_up()
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def is_as_it_was(self):
        self._catch_up()
        same_modes = termios.tcgetattr(self._theirs) == self._first_modes
        same_screen = (
            _OTHER_SCREEN not in self.screen.mode and pyte.modes.DECAWM in self.screen.mode
        )
        return same_modes and same_screen and not self.screen.cursor.hidden

    def wait_until(self, condition):
        """Return the screen's text, once `condition` holds of it."""
        return eventually(lambda: condition(text := self.text) and text, describe=lambda: self.text)

    def wait_for(self, *pieces):
        return self.wait_until(lambda text: all(piece in text for piece in pieces))

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        termios.tcsetwinsize(self._ours, (rows, columns))

    def exit_status(self):
        self.wait_until(lambda _text: self.process.poll() is not None)
        return self.process.returncode

    def _catch_up(self):
        while select.select([self._ours], [], [], 0)[0]:
            self._stream.feed(data := os.read(self._ours, 65536))
            self.output += data
