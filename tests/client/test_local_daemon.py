"""The life of the private daemon behind `connect("local")`."""

import os
import signal
import sys
from pathlib import Path

import pytest

import execsvc
from support.processes import Child
from support.waiting import eventually, in_background


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_others_may_join_but_only_the_creators_close_ends_it():
    with execsvc.connect("local") as svc:
        pid = svc.pid
        with execsvc.connect(svc.target) as guest:
            guest.queue("q").enqueue("hello")
        assert svc.queue("q").dequeue(timeout=0) == "hello"
    assert not is_running(pid)
    assert not os.path.exists(svc.target.removeprefix("unix:"))


@pytest.mark.slow
def test_settings_reach_it_but_not_its_command_line():
    with execsvc.connect("local", max_memory="12MiB", auth="open sesame") as svc:
        assert svc.stats()["memory"]["limit"] == 12 * 2**20
        command = Path(f"/proc/{svc.pid}/cmdline").read_text()
        assert "sesame" not in command
        assert "12MiB" not in command


@pytest.mark.sampled
@pytest.mark.parametrize("setting", [{"max_memroy": 1}, {"max_memory": "plenty"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(execsvc.InvalidArgumentError, match=next(iter(setting))):
        execsvc.connect("local", **setting)


@pytest.mark.slow
def test_it_outlives_the_thread_that_started_it():
    with in_background(execsvc.connect, "local").result() as svc:
        assert svc.stream().run("ones", (1_000_000,)).result().all()


def test_it_ends_when_its_creator_exits_without_closing():
    def create():
        global svc
        svc = execsvc.connect("local")
        print(svc.pid)

    with Child(create) as creator:
        pid = int(creator.line())
        creator.finish()
        eventually(lambda: not is_running(pid))
        assert creator.stderr == ""


def test_it_ends_when_its_creator_is_killed_though_a_forked_child_lives():
    def create():
        svc = execsvc.connect("local")
        if os.fork() == 0:
            print(svc.stats()["pid"], svc.target)
        signal.pause()

    with Child(create) as creator:
        pid, target = creator.line().split()
        creator.kill()
        eventually(lambda: not is_running(pid))
        assert not os.path.exists(target.removeprefix("unix:"))


@pytest.mark.slow
def test_a_forked_childs_close_and_exit_spare_it():
    def create():
        with execsvc.connect("local") as svc:
            q = svc.queue("q")
            if os.fork() == 0:
                q.enqueue("from the child")
                sys.exit()
            assert os.wait()[1] == 0
            print(q.dequeue(timeout=0))

    with Child(create) as creator:
        creator.expect("from the child")
        creator.finish()


@pytest.mark.slow
def test_ctrl_c_at_the_terminal_spares_it():
    def create():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with execsvc.connect("local") as svc:
            q = svc.queue("q")
            try:
                print(svc.pid)
                q.dequeue()
            except KeyboardInterrupt:
                q.enqueue("still here")
                print(q.dequeue())

    with Child(create) as creator:
        assert os.getpgid(int(creator.line())) != creator.pid
        os.killpg(creator.pid, signal.SIGINT)
        creator.expect("still here")
        creator.finish()


@pytest.mark.slow
def test_once_killed_it_is_unavailable_and_closing_still_works():
    with execsvc.connect("local") as svc:
        os.kill(svc.pid, signal.SIGKILL)
        eventually(lambda: not is_running(svc.pid))
        for _ in range(2):
            with pytest.raises(execsvc.UnavailableError):
                svc.ping()
