"""A compilation that does not end is given up."""

import threading

import pytest

from execsvc.errors import UnimplementedError
from execsvc_server.functions.xla import patience


def test_an_overdue_compilation_is_refused_and_so_are_others_until_it_ends(monkeypatch):
    release, threads = threading.Event(), []

    def endless():
        threads.append(threading.current_thread())
        release.wait(60)

    try:
        with monkeypatch.context() as patch:
            patch.setattr(patience, "MAX_SECONDS", 0.01)
            with pytest.raises(UnimplementedError, match="had not compiled it"):
                patience.within_time_limit(endless)
        with pytest.raises(UnimplementedError, match="still busy"):
            patience.within_time_limit(lambda: 1)
    finally:
        release.set()
    threads[0].join(30)
    assert patience.within_time_limit(lambda: 1) == 1
