import io
import os
import re
import signal
import subprocess
import sys

import pytest

from execsvc.errors import AbortedError, DeadlineExceededError
from execsvc_server.cli.demo.crew import Crew
from execsvc_server.cli.demo.progress import ProgressBar
from support.commands import EXECSVC, output_of, started

WAITS_FOR_EVER = "signal.pause()"


def member(work):
    script = f"import os, signal, sys; os.write(1, b'.'); sys.stdin.read(); {work}"
    return [sys.executable, "-c", script]


def test_the_demo_checks_its_results_and_prints_rates(tmp_path):
    report = output_of(*EXECSVC, "demo", "--frames", "20", cwd=tmp_path)
    for expected in ("20/20 frames", "frames/s", "ops/s", "cancelled in", "were correct"):
        assert expected in report
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def streaming_demo():
    """A demo that is in the middle of its video, and its daemon's pid."""
    controller, terminal = os.openpty()
    command = (*EXECSVC, "demo", "--frames", "1000000")
    options = {"stdout": terminal, "stderr": subprocess.PIPE, "env": {"TERM": "xterm"}}
    with open(controller, "rb", buffering=0) as screen, started(*command, **options) as demo:
        os.close(terminal)
        shown = b""
        while b"/1000000 frames" not in shown:
            shown += screen.read(4096)
        yield demo, int(re.search(rb"pid (\d+)", shown)[1])


def test_ctrl_c_ends_the_demo_and_its_daemon(streaming_demo):
    demo, daemon_pid = streaming_demo
    os.killpg(demo.pid, signal.SIGINT)
    assert demo.communicate(timeout=30)[1] == "execsvc: interrupted\n"
    assert demo.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(daemon_pid, 0)


def test_a_killed_daemon_ends_the_demo_with_one_line(streaming_demo):
    demo, daemon_pid = streaming_demo
    os.kill(daemon_pid, signal.SIGKILL)
    [line] = demo.communicate(timeout=30)[1].splitlines()
    assert line.startswith("execsvc: ")
    assert demo.returncode == 1


def test_a_crew_counts_the_steps_of_its_members():
    steps = []
    with Crew() as crew:
        crew.start("quiet", member("pass"))
        crew.start("busy", member("os.write(1, b'...')"))
        crew.wait_until_ready()
        crew.work(steps.append)
    assert steps[-1] == 3


@pytest.mark.parametrize(
    ("work", "message"),
    [
        ("sys.exit('no film')", "producer failed: no film"),
        ("os.kill(os.getpid(), 9)", "producer was killed by signal 9"),
    ],
)
def test_a_member_that_dies_ends_the_others(work, message):
    with pytest.raises(AbortedError, match=message), Crew() as crew:
        crew.start("producer", member(work))
        crew.start("consumer", member(WAITS_FOR_EVER))
        crew.wait_until_ready()
        crew.work(lambda steps: None)


def test_a_stalled_crew_is_given_up():
    with pytest.raises(DeadlineExceededError), Crew(stall_seconds=0.1) as crew:
        crew.start("producer", member(WAITS_FOR_EVER))
        crew.work(lambda steps: None)


def draw_progress(output):
    with ProgressBar(100, "frames", output) as bar:
        for done in range(101):
            bar.show(done)
    return output.getvalue()


def test_progress_in_a_log_is_a_few_plain_lines():
    shown = draw_progress(io.StringIO())
    assert "\r" not in shown
    assert re.findall(r"(\d+)/100 frames\n", shown) == ["25", "50", "75", "100"]


def test_progress_on_a_terminal_redraws_one_line_that_fits(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "30")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    shown = draw_progress(terminal)
    assert shown.count("\n") == 1
    assert shown.endswith("#] 100/100 frames\n")
    assert max(map(len, shown.splitlines())) < 30
