"""Starts a thread in one step, as far as Ctrl-C can tell."""

import _thread
import threading
from collections.abc import Callable


def start_thread(work: Callable[[], object], name: str) -> None:
    """`Thread.start` waits on a lock that Ctrl-C can leave broken, so another thread calls it."""
    thread = threading.Thread(target=work, name=name, daemon=True)

    def start() -> None:
        try:
            thread.start()
        except RuntimeError:  # No more threads are to be had, and this one will do.
            work()

    _thread.start_new_thread(start, ())
