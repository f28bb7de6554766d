"""Peers that never shake hands, descriptors that run out, and sockets that are taken."""

import contextlib
import errno
import os
import resource
import signal
import socket

import pytest

import execsvc
from support.commands import EXECSVC, run_command
from support.waiting import PATIENCE, eventually


def open_socket(stack, target):
    host, port = target.removeprefix("tls://").split(":")
    return stack.enter_context(socket.create_connection((host, int(port)), PATIENCE))


def read_to_end(sock):
    return b"".join(iter(lambda: sock.recv(4096), b""))


@pytest.mark.slow
def test_idle_strangers_make_room_for_a_client_and_little_log(start_daemon):
    daemon = start_daemon("--max-connections", "8")
    with contextlib.ExitStack() as stack:
        strangers = [open_socket(stack, daemon.tcp) for _ in range(150)]
        with execsvc.connect(daemon.tcp) as svc:
            assert svc.pid == daemon.pid
        assert b"this was the oldest" in read_to_end(strangers[0])
    daemon.stop()
    assert 0 < daemon.log.count("refused a client") <= 20


def test_a_stalled_tls_handshake_holds_nobody_up_and_is_ended(svc, tls_daemon):
    with contextlib.ExitStack() as stack:
        stalled = open_socket(stack, tls_daemon.tcp)
        stalled.sendall(b"\x16\x03\x01")
        svc.ping()
        read_to_end(stalled)
    tls_daemon.wait_for_log("no handshake in 5 s")


@pytest.mark.slow
def test_a_connection_limit_reaches_the_caller_under_tls(start_daemon, certificates):
    daemon = start_daemon("--max-connections", "1", *certificates.daemon_flags())
    with (
        execsvc.connect(daemon.tcp, tls_ca=certificates.ca),
        pytest.raises(execsvc.ResourceExhaustedError, match=r"max_\w*connections"),
    ):
        execsvc.connect(daemon.tcp, tls_ca=certificates.ca)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
def test_a_daemon_out_of_descriptors_says_so_and_recovers(start_daemon, certificates):
    daemon = start_daemon(*certificates.daemon_flags())
    with execsvc.connect(daemon.tcp, tls_ca=certificates.ca) as svc:
        limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
        used = set(map(int, os.listdir(f"/proc/{daemon.pid}/fd")))
        first_free = min(set(range(len(used) + 1)) - used)
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))
        for target in (daemon.tcp, daemon.unix) * 3:
            with pytest.raises(execsvc.ResourceExhaustedError, match="file descriptors"):
                execsvc.connect(target, tls_ca=certificates.ca)
        svc.ping()
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
        execsvc.connect(daemon.tcp, tls_ca=certificates.ca).close()


@pytest.mark.slow
def test_a_live_socket_is_never_taken_over_and_a_stale_one_is(start_daemon):
    def is_left_alone():
        result = run_command(*EXECSVC, "serve", "--listen", daemon.unix, timeout=PATIENCE)
        return "already listening" in result.stderr

    def knock():
        with socket.socket(socket.AF_UNIX) as sock:
            sock.setblocking(False)
            return sock.connect_ex(daemon.unix.removeprefix("unix:"))

    daemon = start_daemon()
    os.kill(daemon.pid, signal.SIGSTOP)
    assert is_left_alone()
    assert errno.EAGAIN in (knock() for _ in range(5000))  # The backlog is now full.
    assert is_left_alone()
    os.kill(daemon.pid, signal.SIGCONT)
    eventually(lambda: knock() == 0)
    daemon.restart()
    with execsvc.connect(daemon.unix) as svc:
        assert svc.pid == daemon.pid
