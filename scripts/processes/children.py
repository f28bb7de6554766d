"""Child processes that cannot outlive the checker, even if it is killed."""

import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def die_with(parent: int) -> None:
    """Call this in the child. Its own session keeps a terminal's Ctrl-C for the checker alone."""
    os.setsid()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def fork(main: Callable[[], None], log: Path) -> BaseProcess:
    """A fork replaces a killed worker within milliseconds. It starts with all signals blocked."""
    parent = os.getpid()

    def child() -> None:
        die_with(parent)
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
        main()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return process
