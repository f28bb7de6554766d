"""Targets, waiting for a daemon, and who may connect."""

import contextlib
import os
import re
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

import execsvc
from support.commands import EXECSVC, run_command, started
from support.gates import new_queue
from support.waiting import blocked, eventually, in_background


def serving(*flags):
    return started(*EXECSVC, "serve", *flags, stderr=subprocess.DEVNULL)


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture
def vacant(socket_folder):
    return f"unix:{socket_folder}/vacant.sock"


@pytest.fixture
def silent():
    """An address that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def test_a_client_knows_its_daemon_and_how_others_reach_it(svc, daemon):
    assert svc.pid == svc.stats()["pid"] == daemon.pid
    assert svc.ping() > 0
    with execsvc.connect(svc.target) as other:
        assert other.incarnation == svc.incarnation == svc.stats()["incarnation"]


def test_the_environment_names_the_target_unless_the_caller_does(daemon, vacant, monkeypatch):
    for variable, given in [(daemon.tcp, None), (vacant, daemon.unix)]:
        monkeypatch.setenv("EXECSVC_TARGET", variable)
        with execsvc.connect(given) as svc:
            assert svc.pid == daemon.pid


def test_with_no_daemon_the_error_says_how_to_start_one(socket_folder, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", socket_folder)
    with pytest.raises(execsvc.UnavailableError, match="execsvc serve") as caught:
        execsvc.connect()
    assert not caught.value.outcome_unknown


@pytest.mark.slow
def test_the_default_socket_is_the_users_own(socket_folder, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", socket_folder)
    with serving() as process, execsvc.connect(wait=30) as svc:
        path = Path(svc.target.removeprefix("unix:"))
        assert svc.pid == process.pid
        assert path.is_relative_to(socket_folder)
        assert (mode_of(path), mode_of(path.parent)) == (0o600, 0o700)


def test_a_named_socket_is_the_users_own(daemon):
    assert mode_of(daemon.unix.removeprefix("unix:")) == 0o600


def test_a_relative_target_still_works_from_another_folder(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(daemon.unix.removeprefix("unix:")).parent)
    with execsvc.connect("unix:./daemon.sock") as svc:
        monkeypatch.chdir(tmp_path)
        with execsvc.connect(svc.target) as other:
            assert other.pid == daemon.pid


@pytest.mark.slow
def test_wait_retries_until_the_daemon_is_there(vacant):
    connecting = in_background(execsvc.connect, vacant, wait=30)
    with serving("--listen", vacant) as process, connecting.result() as svc:
        assert svc.pid == process.pid


def test_wait_gives_up_after_its_time(vacant):
    start = time.monotonic()
    with pytest.raises(execsvc.UnavailableError, match=r"vacant\.sock"):
        execsvc.connect(vacant, wait=0.2)
    assert time.monotonic() - start >= 0.2


def test_a_timeout_or_a_token_ends_the_wait(daemon, vacant):
    with pytest.raises(execsvc.DeadlineExceededError):
        execsvc.connect(vacant, wait=60, timeout=0.05)
    with execsvc.connect(daemon.unix) as svc:
        token = svc.cancel_token()
        connecting = in_background(execsvc.connect, vacant, wait=60, cancel=token)
        token.cancel()
        assert isinstance(connecting.exception(), execsvc.CancelledError)


def test_a_list_uses_the_first_target_that_answers(daemon, vacant, silent):
    targets = ",".join([vacant, silent, daemon.tcp, daemon.unix])
    with execsvc.connect(targets, keep_alive=0.5) as svc:
        assert svc.target == daemon.tcp


def test_a_list_without_a_daemon_names_every_target(vacant, silent):
    with pytest.raises(execsvc.UnavailableError) as caught:
        execsvc.connect(f"{vacant},{silent}", keep_alive=0.1)
    assert vacant in str(caught.value)
    assert silent in str(caught.value)


@pytest.mark.parametrize(
    "arguments",
    [{"target": "unix:"}, {"target": 7400}, {"wait": -1}, {"keep_alive": 0}, {"max_memory": 1}],
)
def test_bad_arguments_are_refused(vacant, arguments):
    with pytest.raises(execsvc.InvalidArgumentError):
        execsvc.connect(**{"target": vacant, **arguments})


@pytest.mark.slow
def test_only_the_right_secret_is_admitted(start_daemon, monkeypatch):
    daemon = start_daemon(env={"EXECSVC_AUTH": "open sesame"})
    for secret in (None, "open barley"):
        with pytest.raises(execsvc.UnauthenticatedError):
            execsvc.connect(daemon.tcp, auth=secret, wait=60)
    with execsvc.connect(daemon.tcp, auth="open sesame") as svc:
        assert "sesame" not in f"{svc!r} {svc.target} {svc.stats()} {daemon.log}"
    monkeypatch.setenv("EXECSVC_AUTH", "open sesame")
    with execsvc.connect(daemon.tcp) as svc:
        assert svc.pid == daemon.pid


def test_closing_ends_waiting_calls_and_refuses_new_ones(svc):
    q = new_queue(svc)
    call = blocked(q, q.dequeue)
    svc.close()
    assert isinstance(call.exception(), execsvc.Error)
    for refused in (svc.ping, q.size, svc.stream, svc.cancel_token):
        with pytest.raises(execsvc.FailedPreconditionError, match="closed"):
            refused()
    svc.close()


def test_closed_clients_leave_no_descriptors_or_threads(target):
    def resources():
        return {
            (kind, each) for kind in ("fd", "task") for each in os.listdir(f"/proc/self/{kind}")
        }

    before = resources()
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(execsvc.connect(target)).ping()
    eventually(lambda: len(resources() - before) < 5, describe=lambda: resources() - before)


@pytest.mark.slow
def test_a_bare_port_listens_on_loopback():
    with started(*EXECSVC, "serve", "--listen", "0", stderr=subprocess.PIPE) as process:
        line = in_background(process.stderr.readline).result()
        assert re.search(r"listening on 127\.0\.0\.1:\d+$", line)


@pytest.mark.slow
def test_listening_beyond_loopback_needs_a_secret():
    result = run_command(*EXECSVC, "serve", "--listen", "0.0.0.0:0", timeout=10)
    assert result.returncode > 0
    assert "auth" in result.stderr
