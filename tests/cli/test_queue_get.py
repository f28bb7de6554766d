"""`execsvc queue get` never loses an item, and spares its attempts where it can."""

import io
import os
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support.commands import EXECSVC, run_command, started
from support.waiting import eventually

LARGE = np.arange(100_000)


@pytest.fixture
def queue(client, name):
    return client.queue(name)


@pytest.fixture
def get(daemon, name):
    """The command, for tests that need a process."""
    return (*EXECSVC, "queue", "get", name, "--target", daemon.unix)


def attempts(queue):
    eventually(lambda: queue.size() == 1)
    return queue.peek()[0].attempts


def test_several_items_go_to_numbered_files(cli, queue, name):
    for number in range(3):
        queue.enqueue(np.array(number), id=number)
    written = cli("get", name, "-n", 2, "{n}.npy", "--json").json
    assert [(facts["file"], facts["id"]) for facts in written] == [
        ("000000.npy", 0),
        ("000001.npy", 1),
    ]
    assert [np.load(path) for path in sorted(os.listdir())] == [0, 1]
    assert (queue.size(), queue.stats()["leased"]) == (1, 0)


@pytest.mark.parametrize("closed", [False, True])
def test_all_stops_at_an_empty_queue(cli, queue, name, closed):
    queue.enqueue({"a": float("nan")})
    queue.enqueue("\x1b")
    if closed:
        queue.close()
    assert cli("get", name, "-", "--all").text == '{"a": {"$float": "nan"}}\n"\\u001b"\n'


def test_arrays_follow_each_other_on_standard_output(cli, queue, name):
    queue.enqueue_batch(np.eye(2))
    stream = io.BytesIO(cli("get", name, "-", "--all", "--format", "npy").output)
    assert [np.load(stream).tolist() for _ in range(2)] == [[1, 0], [0, 1]]


def test_running_out_of_time_still_reports_what_was_written(cli, queue, name):
    queue.enqueue(1)
    outcome = cli("get", name, "{n}.json", "-n", 2, "--timeout", 0.01, "--json")
    assert "after writing 1 item" in outcome.error and b"000000.json" in outcome.output
    assert os.listdir() == ["000000.json"]


def test_the_error_of_a_closed_queue_is_shown_escaped(cli, queue, name):
    queue.close(error="bad \x1b[2J")
    assert r"bad \x1b[2J" in cli("get", name, "-", "--all").error


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["taken.npy"], "exists"),
        (["folder.npy", "--force"], "not a plain file"),
        (["absent/a.npy"], "folder does not exist"),
        (["taken.npy/a.npy"], "Not a directory"),
        (["new/", "--format", "npy"], "does not name a file"),
        (["a" * 300 + ".npy"], "too long"),
        (["a.txt"], "--format"),
        (["a.npy", "--format", "json"], "contradicts"),
        (["a.npy", "-n", 2], "{n}"),
        (["-", "--all", "--format", "npz"], "one item"),
        (["-", "--json", "--format", "npy"], "name a file"),
    ],
)
def test_a_bad_destination_costs_no_attempt(cli, queue, name, words, reason):
    Path("taken.npy").write_text("precious")
    Path("folder.npy").mkdir()
    queue.enqueue(np.ones(1))
    assert reason in cli("get", name, *words).error
    assert attempts(queue) == 0
    assert sorted(os.listdir()) == ["folder.npy", "taken.npy"]
    assert Path("taken.npy").read_text() == "precious"


@pytest.mark.parametrize(
    ("path", "item"),
    [
        ("a.npy", {"x": np.ones(1)}),
        ("a.npy", np.ones(1, ml_dtypes.bfloat16)),
        ("a.npy", np.array(["a"], np.dtypes.StringDType())),
        ("a.json", [np.float64(1)]),
        ("-", np.ones(1)),
    ],
)
def test_an_item_that_does_not_fit_costs_no_attempt(cli, queue, name, path, item):
    queue.enqueue(item)
    assert "an .npz file holds any item" in cli("get", name, path).error
    assert (attempts(queue), os.listdir()) == (0, [])


@pytest.mark.parametrize(("item", "reason"), [(np.ones(1), "exists"), ("text", "one array")])
def test_a_surprise_during_the_wait_puts_the_item_back(cli, queue, name, item, reason):
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(cli, "get", name, "a.npy", "--timeout", 30)
        eventually(lambda: queue.stats()["waiting_dequeues"])
        Path("a.npy").write_text("precious")
        queue.enqueue(item)
    assert reason in outcome.result().error
    assert attempts(queue) == 1
    assert (os.listdir(), Path("a.npy").read_text()) == (["a.npy"], "precious")


def test_a_write_that_fails_half_way_keeps_the_item_and_the_old_file(get, queue, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    queue.enqueue(LARGE)
    path = tmp_path / "a.npy"
    path.write_text("precious")
    # Python does not notice that the limit cut a .pyc file short, and later imports would fail.
    no_bytecode = {"PYTHONDONTWRITEBYTECODE": "1"}
    result = run_command(*get, path, "--force", preexec_fn=limit_file_size, env=no_bytecode)
    assert (result.returncode, result.stderr) == (
        1,
        f"execsvc: cannot write {path}: File too large\n",
    )
    assert attempts(queue) == 1
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "precious")


def test_a_reader_that_has_left_costs_no_attempt(get, queue):
    queue.enqueue(1)
    read_end, write_end = os.pipe()
    os.close(read_end)
    with started(*get, "-", stdout=write_end) as process:
        os.close(write_end)
        assert process.wait(60) == 141
    assert attempts(queue) == 0


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_during_the_write_keeps_the_item(get, queue, signal_number):
    queue.enqueue(LARGE)
    with started(*get, "-", "--format", "npy", stdout=subprocess.PIPE) as process:
        assert os.read(process.stdout.fileno(), 1)  # The rest is more than a pipe holds.
        process.send_signal(signal_number)
        assert process.wait(60) != 0
    np.testing.assert_array_equal(queue.dequeue(timeout=30), LARGE)
