"""A pipe between durable queues, when its daemon dies."""

import contextlib

import pytest

import execsvc
from support.durable import ROOMY
from support.pipes import KEEP, example, poison, put, take, take_all
from support.waiting import eventually, in_background, wait_for_stats


@pytest.fixture
def daemon(start_daemon, model_flags, tmp_path):
    return start_daemon(model_flags[0], "--data-dir", tmp_path / "data")


@contextlib.contextmanager
def queues(daemon):
    with execsvc.connect(daemon.unix) as svc:
        yield svc, *(svc.queue(name, **ROOMY) for name in ("in", "out", "errors"))


def open_pipe(svc, source, sink, errors=None, name="squares"):
    m = svc.model("squarer")
    return svc.pipe(name, source=source, through=m, sink=sink, keep=KEEP, errors=errors)


def wait_for_progress(sink):
    before = sink.size()
    eventually(lambda: sink.size() > before or sink.is_closed())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kills", "length"),
    [
        (3, 2),
        pytest.param(15, 2, marks=pytest.mark.slow),
        pytest.param(5, 5000, marks=pytest.mark.slow),
    ],
)
def test_kill_after_kill_neither_loses_nor_doubles_a_result(daemon, kills, length):
    each = 1000 if length == 2 else 300
    numbers = range(kills * each)
    bad = numbers[50::97]
    with queues(daemon) as (svc, source, sink, errors):
        put(source, (poison(n) if n in bad else example(n, length) for n in numbers))
        source.close()
        open_pipe(svc, source, sink, errors)
    done = []
    for _ in range(kills):
        with queues(daemon) as (svc, source, sink, errors):
            wait_for_progress(sink)
            done.append(sink.size())
            daemon.restart()
    assert len(set(done)) > 1, "the kills came too late to prove anything"
    with queues(daemon) as (svc, source, sink, errors):
        assert take_all(sink) == [n for n in numbers if n not in bad]
        assert [letter.item["number"] for letter in errors.peek(1000)] == list(bad)
        assert source.size() == 0


@pytest.mark.slow
@pytest.mark.parametrize("end", ["kill", "stop"])
def test_an_idle_pipe_resumes_by_itself(daemon, end):
    with queues(daemon) as (svc, source, sink, _):
        waiting = in_background(open_pipe(svc, source, sink).wait)
        svc.ping()
        getattr(daemon, end)()
        # Not CancelledError, which would say that the pipe is over.
        assert isinstance(waiting.exception(), execsvc.UnavailableError)
    daemon.restart()
    with queues(daemon) as (svc, source, sink, _):
        assert svc.pipes() == ["squares"]
        source.enqueue(example(1))
        assert take(sink, 1) == [1]


@pytest.mark.slow
def test_only_pipes_that_were_running_between_durable_queues_resume(daemon):
    with queues(daemon) as (svc, source, sink, other):
        open_pipe(svc, source, sink, name="cancelled").cancel()
        open_pipe(svc, source, svc.queue("fleeting"), name="not-durable")
        open_pipe(svc, source, other, name="no-sink")
        other.delete()
        ended = svc.queue("ended", **ROOMY)
        ended.close()
        open_pipe(svc, ended, sink, name="finished").wait(timeout=20)
    daemon.restart()
    with queues(daemon) as (svc, _, sink, _):
        assert svc.pipes() == []
        assert sink.is_closed()


def test_a_failed_item_is_still_there_after_a_restart(daemon):
    with queues(daemon) as (svc, source, sink, _):
        put(source, [example(0), poison(1), example(2)])
        with pytest.raises(execsvc.InvalidArgumentError):
            open_pipe(svc, source, sink).wait(timeout=20)
    daemon.restart()
    with queues(daemon) as (svc, source, sink, _):
        wait_for_stats(svc.pipe("squares"), state="failed")
        assert [each.item["number"] for each in source.peek(5)] == [1, 2]
        assert (sink.size(), take(sink, 1)) == (1, [0])
