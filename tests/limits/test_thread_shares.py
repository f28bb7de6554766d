"""The line for a share of threads, driven by hand."""

from types import SimpleNamespace

from execsvc.errors import CancelledError
from execsvc_server.limits.threads import ThreadShare
from execsvc_server.runtime.jobs import spawn


def test_work_that_is_cancelled_in_line_never_starts_and_holds_nobody_up():
    threads, ran = [], []
    share = ThreadShare(SimpleNamespace(now=None, in_thread=lambda *both: threads.append(both)), 1)
    jobs = [spawn(share.run(lambda number=number: ran.append(number))) for number in range(4)]
    for job in jobs[:2]:
        job.cancel(CancelledError())
    while threads:
        assert len(threads) == 1
        for step in threads.pop():
            step()
    assert ran == [0, 2, 3]
