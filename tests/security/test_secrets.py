"""The two secrets: where they come from, what they grant, and where they never show."""

import pickle
import socket
from pathlib import Path

import numpy as np
import pytest

import execsvc
from support.commands import EXECSVC, output_of
from support.daemons import DaemonProcess
from support.waiting import in_background

FULL, INFERENCE, WRONG = "full-3f9a1c77", "inference-5be2d410", "wrong-90c4e6aa"


@pytest.fixture(scope="module")
def guarded():
    secrets = {"EXECSVC_AUTH": FULL, "EXECSVC_INFERENCE_AUTH": INFERENCE}
    with DaemonProcess("--log-level", "DEBUG", "--max-frame-bytes", "64KiB", env=secrets) as daemon:
        yield daemon


@pytest.fixture
def secret_file(tmp_path):
    path = tmp_path / "secret"
    path.write_text(f"{FULL}\r\n", encoding="utf-8-sig")
    return path


def arenas():
    return Path("/proc/self/maps").read_text().count("/memfd:")


def test_a_file_holds_the_secret_and_a_pickle_only_its_path(guarded, secret_file, monkeypatch):
    monkeypatch.chdir(secret_file.parent)
    with execsvc.connect(guarded.tcp, auth_file="secret") as svc:
        pickled = pickle.dumps(svc.queue("from-file"))
    monkeypatch.chdir("/")
    assert FULL.encode() not in pickled
    assert pickle.loads(pickled).stats()["size"] == 0


def test_a_variable_or_a_flag_names_the_file(guarded, secret_file, monkeypatch):
    assert output_of(*EXECSVC, "status", "--target", guarded.tcp, "--auth-file", secret_file)
    monkeypatch.setenv("EXECSVC_AUTH_FILE", str(secret_file))
    with execsvc.connect(guarded.tcp) as svc:
        assert svc.pid == guarded.pid


@pytest.mark.slow
def test_a_local_daemon_takes_the_file_too(secret_file):
    with execsvc.connect("local", auth_file=secret_file) as svc:
        assert FULL.encode() not in pickle.dumps(svc)
        with pytest.raises(execsvc.UnauthenticatedError):
            execsvc.connect(svc.target)


def test_a_missing_file_or_two_sources_are_refused(guarded, secret_file):
    with pytest.raises(execsvc.InvalidArgumentError, match="bad auth_file: cannot read"):
        execsvc.connect(guarded.tcp, auth_file=secret_file.with_name("missing"))
    with pytest.raises(execsvc.InvalidArgumentError, match="not both"):
        execsvc.connect(guarded.tcp, auth=FULL, auth_file=secret_file)


def test_the_second_secret_grants_inference_only_and_no_shared_memory(guarded):
    before = arenas()
    with execsvc.connect(guarded.unix, auth=INFERENCE) as svc:
        assert arenas() <= before
        assert svc.models() == []
        for call in (svc.queues, svc.inspect, lambda: svc.load_model("any")):
            with pytest.raises(execsvc.PermissionDeniedError, match="inference only"):
                call()


def test_no_secret_shows_in_logs_errors_or_reprs(guarded):
    with pytest.raises(execsvc.UnauthenticatedError) as refusal:
        execsvc.connect(guarded.tcp, auth=WRONG)
    guarded.wait_for_log("refused a client.*is wrong")
    with execsvc.connect(guarded.tcp, auth=FULL) as svc:
        things = [refusal.value, svc, svc.queue("shown"), svc.stream(), svc.stats(), svc.inspect()]
        shown = repr([*things, svc.__reduce__()]) + guarded.log
    assert not any(secret in shown for secret in (FULL, INFERENCE, WRONG))


def test_the_secret_does_not_cross_the_socket(guarded):
    host, port = guarded.tcp.split(":")
    sent = bytearray()

    def copy(source, sink):
        while data := source.recv(4096):
            sent.extend(data)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    def relay():
        with listener.accept()[0] as client, socket.create_connection((host, int(port))) as daemon:
            back = in_background(copy, daemon, client)
            copy(client, daemon)
            back.result()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        relaying = in_background(relay)
        execsvc.connect(f"127.0.0.1:{listener.getsockname()[1]}", auth=FULL).close()
        relaying.result()
    assert b"proof" in sent
    assert FULL.encode() not in sent


def test_a_frame_over_the_daemons_limit_fails_that_call_alone(guarded, name):
    with execsvc.connect(guarded.tcp, auth=FULL) as svc:
        q, s = svc.queue(name), svc.stream()
        kept = s.tensor(np.arange(3))
        with pytest.raises(execsvc.ResourceExhaustedError, match="max_frame_bytes"):
            q.enqueue({f"a long key, number {number}": number for number in range(5000)})
        assert kept.result().tolist() == [0, 1, 2]
