"""A worker's process. When it ends, so does whatever it started, and it is reaped."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable

from execsvc_server.logs.relay import output_for
from execsvc_server.runtime.reactor import Reactor

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)
# The secrets, the files that hold them, and the daemon's line to its service manager.
_WITHHELD_VARIABLES = re.compile(r"EXECSVC_.*(AUTH|TLS).*|NOTIFY_SOCKET", re.IGNORECASE)


class WorkerProcess:
    def __init__(
        self,
        reactor: Reactor,
        label: str,
        sock: socket.socket,
        threads: int,
        on_exit: Callable[[], None],
    ) -> None:
        self._reactor = reactor
        self._on_exit = on_exit
        self._exited = threading.Event()
        theirs, self._lifeline = os.pipe()
        try:
            with output_for(label) as output:
                self._process = _start(sock.fileno(), theirs, output, threads)
        except BaseException:
            os.close(self._lifeline)
            raise
        finally:
            os.close(theirs)
        threading.Thread(target=self._watch, name="execsvc worker watch", daemon=True).start()

    @property
    def ending(self) -> str | None:
        """How it ended, once it has."""
        status = self._process.returncode
        if status is None:
            return None
        if status >= 0:
            return f"exited with status {status}"
        names = {each.value: each.name for each in signal.Signals}
        return f"was killed by {names.get(-status, f'signal {-status}')}"

    def kill(self) -> None:
        # Once it is reaped, its id may be another's.
        if self._process.returncode is None:
            self._kill_group()

    def end_within(self, seconds: float) -> None:
        """Blocks, and so is only for a daemon that is stopping."""
        self._exited.wait(seconds)
        self.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _watch(self) -> None:
        if hasattr(os, "waitid"):
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT)
        else:
            self._process.wait()
            self._kill_group()  # At once, since its id is reserved only while the group lives.
        self._exited.set()
        self._reactor.post(self._reap)

    def _reap(self) -> None:
        self.kill()
        self._process.wait()
        os.close(self._lifeline)
        self._on_exit()


def _start(sock: int, lifeline: int, output: int, threads: int) -> "subprocess.Popen[bytes]":
    inherited = {
        name: value for name, value in os.environ.items() if not _WITHHELD_VARIABLES.fullmatch(name)
    }
    return subprocess.Popen(
        # -P keeps a queue.py or random.py in the working folder from being imported.
        [sys.executable, "-P", "-m", "execsvc_server.workers.main", str(sock), str(lifeline)],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        pass_fds=[sock, lifeline],
        env=inherited | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
        # Out of reach of a terminal's Ctrl-C, which is for the daemon to act on.
        start_new_session=True,
    )
