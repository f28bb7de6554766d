"""Ties a worker's life to the daemon's: it ends with the daemon, and no sooner."""

import fcntl
import os
import select
import signal
import threading

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def die_with_daemon(lifeline: int) -> None:
    """Kill this process group at the end of a pipe that only the daemon can write to."""
    os.set_inheritable(lifeline, False)
    if hasattr(fcntl, "F_SETSIG"):
        # Only the kernel can end a call that holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        poller = select.poll()
        poller.register(lifeline)
        if poller.poll(0):
            _kill_group_at_end_of(lifeline)
    else:
        threading.Thread(target=_kill_group_at_end_of, args=(lifeline,), daemon=True).start()


def outlast_stop_signals() -> None:
    """A service manager may signal every process at once, and the daemon's drain needs this one.

    A handler, since a program that the model starts would inherit SIG_IGN.
    """
    originals = {number: signal.signal(number, lambda *_: None) for number in _STOP_SIGNALS}
    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    forking = threading.local()

    def block() -> None:
        # Or a child that is terminated straight after its fork would miss the signal.
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def restore() -> None:
        for number, original in originals.items():
            if signal.getsignal(number) is handlers[number]:
                signal.signal(number, original)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore)


def _kill_group_at_end_of(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(os.getpgrp(), signal.SIGKILL)
