import contextlib
import io
import itertools
import json
import signal
import subprocess

import numpy as np
import pytest

from execsvc_server.tracing.chrome import TraceFile
from support.commands import EXECSVC, run_command, started
from support.gates import new_queue
from support.waiting import PATIENCE, blocked, eventually


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def command(daemon, path, seconds):
    return (*EXECSVC, "trace", "--target", daemon.unix, "--seconds", seconds, "-o", path)


@contextlib.contextmanager
def tracing(daemon, path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with started(*command(daemon, path, 600), **pipes) as process:
        assert "recording" in process.stderr.readline()
        yield process


def interrupt(process):
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 0, process.stderr.read()
    return process.stdout.read()


def spans_in(events):
    """Each as "track: name"."""
    titles = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    return {
        each["name"] if each["ph"] == "b" else f"{titles[each['tid']]}: {each['name']}"
        for each in events
        if each["ph"] in "bX"
    }


def test_ctrl_c_leaves_a_timeline_of_everything_that_happened(svc, daemon, path, name):
    source, sink, kept, stuck = (new_queue(svc) for _ in range(4))
    kept.enqueue(1)
    pipe = svc.pipe(name, source=source, through=svc.model("gated"), sink=sink)
    with tracing(daemon, path) as process:
        result = blocked(sink, sink.dequeue)
        with svc.stream() as s:
            s.enqueue(source, {"x": -s.tensor(np.ones(2))})
        assert result.result()["y"].tolist() == [-2, -2]
        blocked(stuck, stuck.dequeue)
        assert str(path) in interrupt(process)
    pipe.cancel()
    events = json.loads(path.read_text())["traceEvents"]
    spans = spans_in(events)
    for part in (
        ": node.run",
        f" waits: dequeue on queue {sink.name!r}",
        "): negative",
        f"): enqueue on queue {source.name!r}",
        "model 'gated' version 1 instance 1: batch",
        f"pipe {name!r} sink: forward to queue {sink.name!r}",
        f" still waits: dequeue on queue {stuck.name!r}",
    ):
        assert any(span.endswith(part) for span in spans), (part, spans)
    counters = [each["args"] for each in events if each["name"] == f"queue {kept.name!r}"]
    assert counters == [{"items": 1, "leased": 0}]


@pytest.mark.slow
def test_there_is_one_trace_at_a_time_and_it_ends_with_its_client(daemon, path, tmp_path):
    other = tmp_path / "other.json"
    with tracing(daemon, path) as process:
        refused = run_command(*command(daemon, other, 0))
        assert refused.returncode == 1 and f"pid {process.pid}" in refused.stderr
        assert not other.exists()
        process.kill()
    eventually(lambda: run_command(*command(daemon, other, "10ms")).returncode == 0)
    assert json.loads(other.read_text())["otherData"]["dropped"] == 0
    assert "--force" in run_command(*command(daemon, other, 0)).stderr


@pytest.mark.slow
def test_the_file_is_whole_even_if_the_daemon_dies(start_daemon, path):
    daemon = start_daemon()
    with tracing(daemon, path) as process:
        daemon.kill()
        assert process.wait(PATIENCE) == 1
    assert json.loads(path.read_text())["traceEvents"]


@pytest.mark.slow
def test_events_that_a_stopped_reader_misses_are_counted(svc, daemon, path):
    with tracing(daemon, path) as process:
        process.send_signal(signal.SIGSTOP)
        with svc.stream() as s:
            x = s.tensor(np.ones(1))
            for _ in range(110_000):
                x = -x
        process.send_signal(signal.SIGCONT)
        assert "dropped" in interrupt(process)
    assert json.loads(path.read_text())["otherData"]["dropped"] >= 10_000


def test_spans_that_overlap_go_on_async_tracks():
    text = io.StringIO()
    file = TraceFile(text, pid=7)
    for began, ended in [(0, 1), (1, 3), (2, 4), (0, 5)]:
        file.add(("waits", f"from {began} to {ended}", began, ended, None))
    file.finish()
    events = json.loads(text.getvalue())["traceEvents"]
    on_thread = [each for each in events if each["ph"] == "X"]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(on_thread))
    pairs = [(each["ph"], each["id2"]["local"], each["ts"]) for each in events if "id2" in each]
    assert pairs == [("b", "0x1", 2e6), ("e", "0x1", 4e6), ("b", "0x2", 0), ("e", "0x2", 5e6)]
