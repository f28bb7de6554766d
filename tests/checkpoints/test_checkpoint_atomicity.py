"""A save replaces its file whole or not at all, and variables move together."""

import contextlib
import os
import resource
import subprocess
import sys
import threading

import numpy as np
import pytest

import execsvc
from support.waiting import eventually, in_background

OLD = {"old": np.arange(3)}


def start_endless_save(s, path):
    """A tebibyte of zeros takes no memory as a view, and little disk when it is deflated."""
    huge = s.xp.broadcast_to(s.tensor(np.zeros(1, np.uint8)), (2**14, 2**14))
    return s.save(path, {f"w{n}": huge for n in range(2**12)}, compress=True)


@pytest.fixture
def old(folder):
    np.savez(folder / "a.npz", **OLD)
    return (folder / "a.npz").read_bytes()


def wait_until_writing(folder):
    eventually(lambda: any(each.stat().st_size for each in folder.top.glob(".execsvc-*/*")))


def test_a_cancelled_save_stops_and_leaves_the_old_file(svc, s, folder, old):
    saving = start_endless_save(s, folder("a.npz"))
    wait_until_writing(folder)
    assert f"save of {folder('a.npz')!r}" in [row["head"] for row in svc.inspect()["streams"]]
    s.cancel()
    with pytest.raises(execsvc.CancelledError):
        saving.result()
    with pytest.raises(execsvc.CancelledError):
        s.sync()
    assert list(s.load(folder("a.npz")).result()) == ["old"]
    assert (folder / "a.npz").read_bytes() == old
    assert not folder.staged()


@pytest.mark.slow
def test_a_killed_client_leaves_the_old_file(rooted, folder, old):
    program = f"""
import execsvc, numpy as np
s = execsvc.connect({rooted.unix!r}).stream()
huge = s.xp.zeros(2**26, dtype=np.uint8)
s.save({folder("a.npz")!r}, dict.fromkeys(map(str, range(9999)), huge), compress=True).result()
"""
    with subprocess.Popen([sys.executable, "-c", program]) as client:
        try:
            wait_until_writing(folder)
        finally:
            client.kill()
    eventually(lambda: not folder.staged())
    assert (folder / "a.npz").read_bytes() == old


@pytest.mark.slow
def test_a_killed_daemon_leaves_the_old_file(start_daemon, folder, old):
    daemon = start_daemon("--root", f"data={folder.top}")
    with contextlib.suppress(execsvc.UnavailableError), execsvc.connect(daemon.unix) as svc:
        s = svc.stream()
        start_endless_save(s, folder("a.npz"))
        wait_until_writing(folder)
        daemon.kill()
    assert (folder / "a.npz").read_bytes() == old
    daemon.restart()
    eventually(lambda: not folder.staged())


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
def test_a_save_that_runs_out_of_room_leaves_the_old_file(start_daemon, folder, old):
    daemon = start_daemon("--root", f"data={folder.top}")
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (2**20, 2**20))
    with execsvc.connect(daemon.tcp) as svc:
        s = svc.stream()
        s.save(folder("a.npz"), {"w": s.xp.ones(2**19)})
        with pytest.raises(execsvc.ResourceExhaustedError, match="too large"):
            s.sync()
    assert (folder / "a.npz").read_bytes() == old
    assert not folder.staged()


def test_a_save_that_races_its_deadline_did_what_it_reports(s, folder):
    last, timeout = -1, 0.002
    s.save(folder("a.npy"), np.array(last))
    for number in range(40):
        s.save(folder("a.npy"), np.array(number), timeout=timeout)
        try:
            s.sync()
        except execsvc.DeadlineExceededError:
            timeout *= 1.5
        else:
            last, timeout = number, timeout / 1.5
        assert s.load(folder("a.npy")).result() == last


def test_a_load_that_is_cancelled_frees_its_stream_and_memory(svc, s, folder):
    np.lib.format.open_memmap(folder / "a.npy", "w+", np.uint8, (2**28,))
    s.load(folder("a.npy"), timeout=0.005)
    with pytest.raises(execsvc.DeadlineExceededError):
        s.sync()
    assert s.tensor(1).result() == 1
    eventually(lambda: svc.stats()["memory"]["used"] < 2**28)
    os.unlink(folder / "a.npy")


def test_variables_are_saved_as_they_were_at_one_instant(rooted, svc, s, folder, name):
    pair = {key: svc.variable(name + key, np.zeros(2**16)) for key in "ab"}
    stop = threading.Event()

    def train():
        with execsvc.connect(rooted.unix) as other, other.stream() as stream:
            variables = [other.variable(name + key) for key in "ab"]
            step = other.function(lambda: [stream.assign_add(v, 1.0) for v in variables])
            while not stop.is_set():
                stream.run(step)
                stream.sync()

    def sees_a_new_step():
        s.save(folder("a.safetensors"), pair)
        saved = s.load(folder("a.safetensors")).result()
        assert len(np.unique([saved["a"], saved["b"]])) == 1
        steps.add(saved["a"][0])
        return len(steps) >= 10 or training.done()

    steps, training = set(), in_background(train)
    try:
        eventually(sees_a_new_step)
    finally:
        stop.set()
    training.result()


@pytest.mark.parametrize("file", ["a.safetensors", "a.npz"])
def test_variables_are_restored_all_or_none(svc, s, folder, name, file):
    a, b = svc.variable(name + "a", np.ones(2)), svc.variable(name + "b", np.ones(3, ">i4"))
    s.save(folder(file), [a, b])
    s.assign(a, np.zeros(2))
    s.assign(b, np.zeros(3, ">i4"))
    wrong = svc.variable(name + "c", np.ones(4))
    for variables, error, why in (
        ({a.name: a, "absent": b}, execsvc.NotFoundError, "no array named 'absent'"),
        ({a.name: a, b.name: wrong}, execsvc.InvalidArgumentError, r"holds float64\[4\]"),
        ({a.name: a, b.name: a}, execsvc.InvalidArgumentError, "twice"),
    ):
        s.restore(folder(file), variables)
        with pytest.raises(error, match=why):
            s.sync()
        assert not s.read(a).result().any()
    s.restore(folder(file), [a, b])
    assert (s.read(a).result().tolist(), s.read(b).result().tolist()) == ([1, 1], [1, 1, 1])


def test_one_variable_fits_an_npy_file(svc, s, folder, name):
    variable = svc.variable(name, np.float32(3))
    s.save(folder("a.npy"), variable)
    s.assign_add(variable, 1.0)
    s.restore(folder("a.npy"), variable)
    assert s.read(variable).result() == 3


@pytest.mark.parametrize("stream_is_kept", [True, False])
def test_closing_the_client_waits_for_a_save_but_not_for_nodes_behind_it(
    rooted, svc, folder, name, stream_is_kept
):
    gate, never = svc.queue(name), svc.queue(f"{name}-never")
    client = execsvc.connect(rooted.unix)
    s = client.stream()
    s.save(folder("last.npy"), s.dequeue(gate))
    s.dequeue(never)
    if not stream_is_kept:
        del s
    closing = in_background(client.close)
    eventually(lambda: "'sync'" in str(svc.inspect()))
    gate.enqueue(np.arange(3))
    closing.result(timeout=20)
    assert np.load(folder / "last.npy").tolist() == [0, 1, 2]


@pytest.mark.parametrize("is_finished", [False, True])
def test_closing_the_client_warns_of_a_save_that_died_with_the_daemon(
    start_daemon, tmp_path, caplog, is_finished
):
    daemon = start_daemon("--root", f"data={tmp_path}")
    with execsvc.connect(daemon.unix) as client:
        s, never = client.stream(), client.queue("never")
        if is_finished:
            s.save("data/last.npy", np.arange(3)).result()
        last = s.dequeue(never) if is_finished else s.save("data/last.npy", s.dequeue(never))
        daemon.kill()
        eventually(last.ready)
    assert ("save may be lost: lost the daemon" in caplog.text) != is_finished


def test_a_lost_save_is_warned_of_once_even_after_a_second_loss(start_daemon, tmp_path, caplog):
    daemon = start_daemon("--root", f"data={tmp_path}")
    with execsvc.connect(daemon.unix) as client:
        for saves in (True, False):
            s = client.stream()
            last = s.dequeue(client.queue("never"))
            last = s.save("data/last.npy", last) if saves else last
            daemon.kill()
            eventually(last.ready)
            daemon.restart()
    client.close()
    assert caplog.text.count("save may be lost: lost the daemon") == 1


@pytest.mark.parametrize("state", ["pending", "failed", "dropped", "reported", "saved"])
def test_closing_the_client_warns_of_a_save_that_failed_unheard(rooted, folder, caplog, state):
    with execsvc.connect(rooted.unix) as client:
        s = client.stream()
        save = s.save(folder("last.npy" if state == "saved" else "last.txt"), np.arange(3))
        if state != "pending":
            eventually(save.ready)
        if state == "reported":
            with pytest.raises(execsvc.InvalidArgumentError):
                s.sync()
        elif state == "saved":
            eventually(s.load(folder("none.npy")).ready)
        elif state == "dropped":
            del s, save
    assert ("must end in .safetensors" in caplog.text) == (state not in ("reported", "saved"))
    assert len(caplog.records) == (state not in ("reported", "saved"))
