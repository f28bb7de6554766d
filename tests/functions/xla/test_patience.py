"""A compilation that does not end is given up, and none overlap."""

import threading
from concurrent.futures import ThreadPoolExecutor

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
        assert patience.is_compiling()
        with pytest.raises(UnimplementedError, match="still busy"):
            patience.within_time_limit(lambda: 1)
    finally:
        release.set()
    threads[0].join(30)
    assert patience.within_time_limit(lambda: 1) == 1
    assert not patience.is_compiling()


def test_compilations_take_turns():
    inside, both = threading.Semaphore(1), threading.Barrier(2)

    def is_alone():
        alone = inside.acquire(blocking=False)
        with pytest.raises(threading.BrokenBarrierError):
            both.wait(0.2)
        inside.release()
        return alone

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(patience.within_time_limit, [is_alone] * 2)) == [True, True]
