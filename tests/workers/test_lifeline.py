import os
import signal

import pytest

import execsvc
from support.waiting import eventually

START_CHILD = "import subprocess; out['pid'] = subprocess.Popen(['sleep', '60']).pid"


def pid_from(model, code="out['pid'] = os.getpid()"):
    return int(model.infer({"do": code}, timeout=20)["pid"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_worker_outlasts_a_signal_that_is_meant_for_the_daemon(lab, number):
    pid = pid_from(lab)
    os.kill(pid, number)
    assert pid_from(lab) == pid


def test_a_model_can_still_terminate_its_own_children(lab):
    code = """
import multiprocessing, subprocess
forked = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
forked.start(), forked.terminate(), forked.join(10)
started = subprocess.Popen(["sleep", "60"])
started.terminate()
out["statuses"] = np.array([forked.exitcode, started.wait(10)])
"""
    assert lab.infer({"do": code})["statuses"].tolist() == [-signal.SIGTERM] * 2


def test_a_worker_gets_no_secret_and_its_children_end_with_a_killed_daemon(
    start_daemon, lab_file, is_running
):
    secrets = {"EXECSVC_AUTH": "open-sesame", "EXECSVC_INFERENCE_AUTH": "only-sesame"}
    daemon = start_daemon(f"--model=lab={lab_file}", env=secrets | {"SPICE": "cumin"})
    with execsvc.connect(daemon.unix, auth="open-sesame") as svc:
        lab = svc.model("lab")
        environment = str(lab.infer({"do": "out['text'] = repr(os.environ)"})["text"])
        assert "cumin" in environment and "sesame" not in environment
        child = pid_from(lab, START_CHILD)
        daemon.kill()
        eventually(lambda: not is_running(child))
