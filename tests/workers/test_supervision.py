import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

import execsvc
from support.waiting import eventually, in_background, wait_for_stats


def rows(*values):
    return {"x": np.array(values, np.float32)}


def pid_of(model):
    return int(model.infer({"do": "out['pid'] = os.getpid()"})["pid"])


def pid_at(gate):
    entered = gate.with_suffix(".entered")
    eventually(entered.exists)
    return int(entered.read_text())


@pytest.mark.slow
def test_a_worker_killed_in_mid_call_is_replaced(load, gate, is_reaped):
    model = load(parameters={"gate": str(gate)})
    running, waiting = model.submit(rows(-4)), model.submit(rows(5))
    os.kill(pid := pid_at(gate), signal.SIGKILL)
    with pytest.raises(execsvc.UnavailableError, match="killed by SIGKILL"):
        running.result()
    assert waiting.result()["y"].tolist() == [10]
    assert is_reaped(pid) and pid_of(model) != pid


@pytest.mark.slow
def test_the_rest_of_a_batch_survives_a_request_that_ends_its_worker(load):
    code = """
        import sys
        class Model:
            def __init__(self, config): pass
            def __call__(self, inputs):
                return sys.exit(7) if 0 in inputs["x"] else inputs
    """
    model = load(code, max_batch_size=3, max_delay=10)
    first, fatal, last = (model.submit(rows(n)) for n in (1, 0, 2))
    with pytest.raises(execsvc.UnavailableError, match="exited with status 7"):
        fatal.result()
    assert (first.result()["x"].tolist(), last.result()["x"].tolist()) == ([1], [2])


@pytest.mark.slow
def test_a_call_past_run_timeout_kills_the_worker(load, is_reaped):
    model = load(run_timeout=0.5)
    pid = pid_of(model)
    with pytest.raises(execsvc.UnavailableError, match=r"run_timeout of 0.5 s"):
        model.infer({"do": "while True: pass"})
    eventually(lambda: is_reaped(pid))
    assert pid_of(model) != pid


@pytest.mark.slow
def test_failed_restarts_back_off_and_readiness_is_truthful(load, daemon):
    model = load()
    pid, code, logged = pid_of(model), daemon.scratch.read_text(), len(daemon.log)

    def pauses():
        return re.findall(r"replaces an instance in ([\d.]+) s", daemon.log[logged:])

    daemon.scratch.write_text("raise OSError('disk gone')")
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: len(pauses()) >= 3)
    assert pauses()[:3] == ["0", "0.1", "0.2"]
    assert model.stats()["state"] == "restarting"
    with pytest.raises(execsvc.UnavailableError, match="disk gone"):
        model.infer(rows(1))
    daemon.scratch.write_text(code)
    wait_for_stats(model, state="ready")
    assert model.infer(rows(1))["y"].tolist() == [2]


@pytest.mark.slow
def test_instances_run_side_by_side_and_end_with_an_unload(svc, load, gate, is_reaped):
    model = load(instances=2, parameters={"gate": str(gate)})
    running = model.submit(rows(-4))
    pids = {pid_at(gate), pid_of(model)}
    gate.touch()
    running.result()
    assert len(pids) == 2
    svc.unload_model("scratch")
    eventually(lambda: all(map(is_reaped, pids)))


def test_what_a_worker_started_ends_with_it(load, is_running):
    model = load()
    code = "import subprocess; out['pid'] = subprocess.Popen(['sleep', '60']).pid"
    child = int(model.infer({"do": code})["pid"])
    os.kill(pid_of(model), signal.SIGKILL)
    eventually(lambda: not is_running(child))


@pytest.mark.slow
def test_a_worker_that_holds_the_gil_ends_with_a_killed_daemon(
    start_daemon, lab_file, gate, is_running
):
    daemon = start_daemon(f"--model=lab={lab_file}", env={"EXECSVC_AUTH": "open-sesame"})
    with execsvc.connect(daemon.unix, auth="open-sesame") as svc:
        code = f"mark('{gate}.entered', str(os.getpid())); sum(range(10**12))"
        call = in_background(svc.model("lab").infer, {"do": code})
        pid = pid_at(gate)
        assert b"open-sesame" not in Path(f"/proc/{pid}/cmdline").read_bytes()
        daemon.kill()
        eventually(lambda: not is_running(pid))
        assert isinstance(call.exception(), execsvc.UnavailableError)


@pytest.mark.slow
def test_ctrl_c_reaches_only_the_daemon_which_ends_its_workers(
    start_daemon, lab_file, gate, is_reaped
):
    daemon = start_daemon(f"--model=lab={lab_file}", start_new_session=True)
    with execsvc.connect(daemon.unix) as svc:
        lab = svc.model("lab")
        lab.infer({"do": f"import atexit; atexit.register(mark, '{gate}')"})
        pid = pid_of(lab)
    os.killpg(daemon.pid, signal.SIGINT)
    assert daemon.process.wait(20) == 0
    assert is_reaped(pid) and gate.exists()
    assert "KeyboardInterrupt" not in daemon.log
