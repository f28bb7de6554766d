"""Variables, queues and models stay on their worker, even where another has the same names."""

import pickle

import numpy as np
import pytest

import execsvc

ELSEWHERE = "is on worker 'worker-0', and this stream on 'worker-1'"


@pytest.fixture
def svc(cluster):
    with execsvc.connect(cluster.leader.unix) as client:
        yield client


@pytest.fixture
def other(svc):
    return svc.worker("worker-1")


@pytest.fixture
def ones(svc, name):
    return svc.variable(name, np.ones(2))


@pytest.fixture
def zeros(other, name):
    return other.variable(name, np.zeros(2))


def test_a_handle_shows_its_worker(svc, other):
    here = svc.stream().tensor(np.ones(2))
    assert " on worker-0/cpu:0, " in repr(here)
    assert " on worker-1/cpu:0, " in repr(other.stream().run("negative", here))


def test_a_variable_does_not_stand_for_its_namesake(other, ones, zeros):
    there = other.stream()
    for use in (
        lambda: there.read(ones),
        lambda: there.read(pickle.loads(pickle.dumps(ones))),
        lambda: there.assign(ones, 5.0),
        lambda: there.assign_add(ones, 5.0),
        lambda: there.save("data/a.npz", [ones]),
        lambda: there.restore("data/a.npz", [ones]),
    ):
        with pytest.raises(execsvc.InvalidArgumentError, match=ELSEWHERE):
            use()
    assert there.read(zeros).result().tolist() == [0, 0]


def test_any_client_of_its_worker_may_use_a_variable(cluster, zeros):
    with execsvc.connect(cluster["worker-1"].tcp) as client:
        assert client.stream().read(zeros).result().tolist() == [0, 0]


@pytest.mark.usefixtures("zeros")
def test_a_function_runs_only_where_its_variables_are(svc, other, ones, name):
    here, there = svc.stream(), other.stream()
    add = svc.function(lambda x: x + here.read(ones), name=name)
    with pytest.raises(execsvc.InvalidArgumentError, match=ELSEWHERE):
        there.run(add, np.ones(2))
    assert here.run(add, np.ones(2)).result().tolist() == [2, 2]
    with pytest.raises(execsvc.InvalidArgumentError, match=ELSEWHERE):
        there.run(svc.get_function(name), np.ones(2))
    with there.tape(), pytest.raises(execsvc.InvalidArgumentError, match=ELSEWHERE):
        there.run(add, np.ones(2))
    device = svc.parallel_device(["cpu:0", "worker-1/cpu:0"])
    with pytest.raises(execsvc.InvalidArgumentError, match=ELSEWHERE):
        device.run(add, device.broadcast(np.ones(2)))


def test_a_function_may_be_given_each_workers_own_variable(svc, other, ones, zeros):
    here, there = svc.stream(), other.stream()
    add = svc.function(lambda variable: here.read(variable) + 1)
    assert here.run(add, ones).result().tolist() == [2, 2]
    assert there.run(add, zeros).result().tolist() == [1, 1]


def test_a_queue_node_names_the_queues_worker(svc, other, name):
    queue, there = svc.queue(name), other.stream()
    for use in (lambda: there.enqueue(queue, 1), lambda: there.dequeue(queue)):
        with pytest.raises(execsvc.InvalidArgumentError, match=ELSEWHERE):
            use()


@pytest.mark.slow
def test_a_model_does_not_stand_for_its_namesake_unless_it_is_spread(start_cluster, tmp_path):
    (path := tmp_path / "model.py").write_text(
        "class Model:\n"
        "    def __init__(self, config): pass\n"
        "    def __call__(self, inputs): return inputs\n"
    )
    svc = start_cluster(2, "--model", f"echo={path}").connect()
    other, inputs = svc.worker("worker-1"), {"x": np.ones(1)}
    with pytest.raises(execsvc.InvalidArgumentError, match=ELSEWHERE):
        other.stream().infer(svc.model("echo"), inputs)
    with pytest.raises(execsvc.InvalidArgumentError, match="is on worker 'worker-1'"):
        svc.stream().infer(other.model("echo"), inputs)
    assert other.stream().infer(svc.model("echo", spread=True), inputs)["x"].result() == 1


def test_a_device_of_another_worker_points_to_its_streams(svc):
    with pytest.raises(execsvc.InvalidArgumentError, match=r"svc.worker\('worker-1'\).stream"):
        svc.stream().tensor([1]).to_device("worker-1/cpu:0")


@pytest.mark.parametrize(
    ("given", "awaited"),
    [({}, "'worker-1' with no step"), ({"source": "worker-0", "step": 3}, "'worker-0' in step 3")],
)
def test_a_receive_that_times_out_says_what_it_waited_for(other, given, awaited):
    with pytest.raises(execsvc.DeadlineExceededError, match=f"key 'unsent' from {awaited}"):
        other.stream().recv("unsent", timeout=0.2, **given).result()
