"""Starting, guarding and stopping the front."""

import os
import stat

import numpy as np
import pytest
import tritonclient.grpc as triton

import execsvc
from grpc_front.helpers import filled, grpc_address, refused, stream_of, submit, tensors
from support.commands import EXECSVC, importing_from, run_command
from support.daemons import DaemonProcess
from support.onnx_models import FOR_EVER, write_counter
from support.waiting import PATIENCE, wait_for_stats

SECRET = "a secret for this test"
BEARER = {"authorization": f"Bearer {SECRET}"}


@pytest.fixture(scope="module")
def guarded():
    with (
        DaemonProcess("--grpc=0", "--max-memory=1MiB", env={"EXECSVC_AUTH": SECRET}) as daemon,
        triton.InferenceServerClient(grpc_address(daemon)) as client,
    ):
        yield client


def error_of_serving(folder, *flags, **options):
    result = run_command(*EXECSVC, "serve", f"--listen=unix:{folder}/d.sock", *flags, **options)
    assert result.returncode == 1
    [line] = [line for line in result.stderr.splitlines() if " INFO " not in line]
    return line


def test_all_but_the_health_probes_need_the_secret(guarded):
    assert guarded.is_server_live() and guarded.is_server_ready()
    assert guarded.get_server_metadata(BEARER).name == "execsvc"
    for headers in (None, {"authorization": "Bearer wrong"}, {"authorization": SECRET}):
        with refused("UNAUTHENTICATED", "(?i)bearer"):
            guarded.get_model_repository_index(headers)
        with refused("UNAUTHENTICATED"):
            guarded.infer("any", filled(1), headers=headers)
        with stream_of(guarded, headers=headers) as receive:
            assert receive().status() == "StatusCode.UNAUTHENTICATED"


def test_model_control_is_off_by_default(guarded):
    for change in (guarded.load_model, guarded.unload_model):
        with refused("PERMISSION_DENIED", "--model-control"):
            change("any", headers=BEARER)


def test_a_request_must_fit_in_max_memory(guarded):
    with refused("RESOURCE_EXHAUSTED", "max_memory"):
        guarded.infer("any", tensors(x=np.zeros(2**21, "u1")), headers=BEARER)


@pytest.mark.slow
def test_a_port_that_another_daemon_has_is_an_error(daemon, socket_folder):
    address = grpc_address(daemon)
    assert f"{address}: Address already in use" in error_of_serving(
        socket_folder, "--grpc", address
    )


@pytest.mark.slow
def test_beyond_loopback_needs_a_secret(socket_folder):
    assert "shared secret" in error_of_serving(socket_folder, "--grpc=0.0.0.0:0")


@pytest.mark.slow
def test_a_missing_extra_gives_the_install_command(socket_folder, tmp_path):
    (tmp_path / "grpc.py").write_text("raise ModuleNotFoundError('no grpc here')")
    line = error_of_serving(socket_folder, "--grpc=0", env=importing_from(tmp_path))
    assert "pip install '.[grpc]'" in line


@pytest.mark.slow
def test_stopping_answers_open_calls_and_removes_the_socket(start_daemon, socket_folder, tmp_path):
    path = f"{socket_folder}/grpc.sock"
    daemon = start_daemon(
        f"--grpc=unix:{path}", f"--model=slow={write_counter(tmp_path)}", "--grace=0.1"
    )
    with (
        triton.InferenceServerClient(grpc_address(daemon)) as client,
        stream_of(client) as receive,
        execsvc.connect(daemon.unix) as svc,
    ):
        assert list(svc.stats()["grpc"]) == [f"unix:{path}"]
        assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
        model = svc.model("slow")
        running = submit(client, "slow", tensors(**FOR_EVER))
        wait_for_stats(model, running=1)
        assert daemon.stop() == 0
        assert running.exception(PATIENCE).status() == "StatusCode.UNAVAILABLE"
        assert receive().status() == "StatusCode.UNAVAILABLE"
    assert not os.path.exists(path)
    [warning] = [line for line in daemon.log.splitlines() if " INFO " not in line]
    assert "the grace of 0.1 s ran out" in warning
