"""Client processes for tests to talk to, freeze and kill."""

import contextlib
import inspect
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading

from support.waiting import PATIENCE

_PROGRAM = """\
import itertools, os, pickle, signal, sys, threading, time
import numpy as np
import execsvc
{source}
{name}(*pickle.loads({arguments!r}))
"""


class Child:
    """Runs `function(*arguments)` in a new interpreter, until its `with` block ends.

    Only the function's source travels. It may use `execsvc`, `np`, `itertools`, `os`, `pickle`,
    `signal`, `sys`, `threading` and `time`, and must import anything else. The arguments are
    pickled, so they may be queues. It speaks with `print()`, and waits for `tell` with `input()`.
    """

    def __init__(self, function, *arguments, env=None):
        program = _PROGRAM.format(
            source=textwrap.dedent(inspect.getsource(function)),
            name=function.__name__,
            arguments=pickle.dumps(arguments),
        )
        self._errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._lines = queue.SimpleQueue()
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **(env or {})},
            start_new_session=True,
        )
        self.pid = self.process.pid
        threading.Thread(target=self._read_lines, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        # The whole group, since it may have forked.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait(PATIENCE)
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        self._errors.close()

    @property
    def stderr(self):
        self._errors.seek(0)
        return self._errors.read()

    def line(self):
        """Return the next line that it, or a process that it forked, prints."""
        line = self._next_line()
        assert line is not None, f"the child ended without another line:\n{self.stderr}"
        return line

    def expect(self, text):
        line = self.line()
        assert line == text, f"the child printed {line!r}, not {text!r}:\n{self.stderr}"

    def remaining_lines(self):
        """Return all that it prints from here to its end."""
        return list(iter(self._next_line, None))

    def tell(self, text=""):
        print(text, file=self.process.stdin, flush=True)

    def freeze(self):
        """Stop it in its tracks, and wait until it has stopped."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        """End it as a crash would, sparing what it forked, and wait until it is gone."""
        self.process.kill()
        self.process.wait(PATIENCE)

    def finish(self):
        """Wait for it to exit, and require that it succeeded."""
        status = self.process.wait(PATIENCE)
        assert status == 0, f"the child exited with {status}:\n{self.stderr}"

    def _next_line(self):
        try:
            return self._lines.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"the child is silent:\n{self.stderr}") from None

    def _read_lines(self):
        with self.process.stdout as pipe:
            for line in pipe:
                self._lines.put(line.rstrip("\n"))
        self._lines.put(None)
