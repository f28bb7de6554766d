"""Why is a cluster stuck? What snapshots, `top` and the metrics say of it."""

import re
import socket
import urllib.request

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import execsvc
from execsvc_server.inspection.findings import BLOCKED_AFTER, with_findings
from support.clusters import waiting
from support.commands import EXECSVC, output_of
from support.gates import Gate
from support.waiting import eventually, in_background


@pytest.fixture
def clients(cluster):
    leader, worker = (execsvc.connect(cluster[name].unix) for name in ("worker-0", "worker-1"))
    with leader, worker:
        yield leader, worker


def row(svc, section="waits", **wanted):
    def rows():
        return svc.inspect()[section]

    def first():
        return next((each for each in rows() if wanted.items() <= each.items()), None)

    return eventually(first, describe=rows)


def level_in_the_end(svc, name):
    snapshot = svc.inspect()
    snapshot["waits"] = [wait | {"seconds": BLOCKED_AFTER} for wait in snapshot["waits"]]
    [finding] = [each for each in with_findings(snapshot)["findings"] if each["name"] == name]
    return finding["level"]


def test_a_wait_for_a_key_shows_on_its_worker_and_on_the_leader(clients, name):
    leader, worker = clients
    value = waiting(leader, worker.kv.get, name)
    for svc in clients:
        assert row(svc, kind="key", name=name)["reason"] == "nobody has set the key"
    assert level_in_the_end(worker, name) == "blocked"
    leader.kv.set(name, "set")
    assert value.result() == "set"
    assert name not in [wait["name"] for wait in worker.inspect()["waits"]]


@pytest.mark.parametrize(
    ("parties", "progress"),
    [(["early", "late"], "late had not arrived"), (2, "1 of 2 had arrived: early")],
)
def test_every_daemon_at_a_barrier_says_who_is_missing(clients, name, parties, progress):
    leader, worker = clients
    early = waiting(leader, worker.barrier, name, parties, party="early")
    for svc in clients:
        row(svc, kind="barrier", name=name, reason=f"so far, {progress}")
    leader.barrier(name, parties, party="late")
    early.result()


def test_a_receive_names_its_sender_and_what_came_under_another_step(clients, name):
    leader, worker = clients
    with leader.stream() as sending, worker.stream() as receiving:
        received = receiving.recv(name, source="worker-0", step=7)
        node = f"recv of key {name!r} of step 7 from 'worker-0'"
        wait = row(worker, kind="worker", name="worker-0")
        assert wait["what"].startswith(node)
        assert wait["reason"].startswith("'worker-0' has not sent it")
        assert row(worker, "streams", head=node)["reason"] == wait["reason"]

        for _ in range(2):
            sending.send(np.zeros(5000, "u1"), name, to="worker-1", step=6).result()
        wait = row(worker, cause="mismatched")
        assert wait["reason"].endswith(f"received key {name!r} of step 6 from 'worker-0'")
        assert level_in_the_end(worker, "worker-0") == "blocked"
        held = row(worker, "unclaimed", key=name, sender="worker-0", step=6, tensors=2)
        limit = row(worker, "limits", setting="max_rendezvous_bytes")
        assert 10_000 <= held["bytes"] <= limit["used"]
        text = output_of(*EXECSVC, "top", "--target", worker.target, "--interval=0.1")
        assert re.search(r"^worker-0 +\S+ +6 +2 +\d", text, re.MULTILINE)
        assert re.search(r"^worker-0, the leader +alive +127.0.0.1:", text, re.MULTILINE)
        assert re.search(r"^worker-1, here +alive", text, re.MULTILINE)

        sending.send(1, name, to="worker-1", step=7)
        assert received.result() == 1
        for _ in range(2):
            receiving.recv(name, source="worker-0", step=6)
    assert name not in [each["key"] for each in worker.inspect()["unclaimed"]]


def test_a_handle_that_another_worker_has_yet_to_compute_shows_on_both(clients):
    leader, _ = clients
    worker = leader.worker("worker-1")
    with worker.stream() as there, leader.stream() as here:
        gate = Gate(worker, there)
        here.run("add", there.tensor(1), 1)
        row(leader, what="copying a handle of worker 'worker-1'", cause="computing")
        row(worker, what="waiting for a result that another worker needs", cause="computing")
        gate.open()


def test_a_worker_that_has_not_joined_says_so(start_daemon):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{nobody.getsockname()[1]}"
        daemon = start_daemon("--name=early", f"--join={address}")
        with execsvc.connect(daemon.unix) as svc:
            in_background(svc.kv.get, "key"), in_background(svc.workers)
            for what in ("waiting for key 'key'", "waiting for the cluster's view"):
                reason = row(svc, what=what, cause="no_leader")["reason"]
                assert reason == f"this worker has not yet joined its leader, at {address}"
            snapshot = svc.inspect()
            assert "no leader" in output_of(*EXECSVC, "status", "--target", daemon.unix)
    assert (snapshot["cluster"]["leader"], snapshot["cluster"]["connected"]) == (None, False)
    assert [(each["state"], each["leads"]) for each in snapshot["workers"]] == [("joining", False)]


def scrape(daemon):
    url = "http://" + daemon.wait_for_log(r"serving HTTP on (\S+)")[1] + "/metrics"
    with urllib.request.urlopen(url) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {
        " ".join((sample.name.removeprefix("execsvc_"), *sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.mark.slow
def test_frozen_and_lost_daemons_show_in_snapshots_and_metrics(start_cluster):
    cluster = start_cluster(3, "--http=127.0.0.1:0", "--keep-alive=60")
    leader, worker = cluster.connect(), cluster.connect("worker-1")
    assert leader.inspect()["waits"] == ()  # Though each worker waits for the next view.
    leader.kv.set("key", "value")
    worker.stream().send(np.zeros(5000, "u1"), "spare", to="worker-0").result()
    waiting(leader, worker.barrier, "both", 2)

    cluster.freeze("worker-2")
    worker.stream().send(1, "key", to="worker-2")
    wait = row(worker, kind="worker", name="worker-2", cause="peer")
    assert wait["what"].startswith("send of key 'key' to 'worker-2'")
    cluster["worker-2"].kill()
    eventually(lambda: leader.inspect()["workers"][0]["state"] == "lost")
    metrics = scrape(cluster.leader)
    expected = {
        "cluster_worker_alive worker-1": 1,
        "cluster_worker_alive worker-2": 0,
        "cluster_workers": 2,
        "cluster_lost": 1,
        "cluster_connected": 1,
        "cluster_keys": 1,
        "cluster_barriers": 1,
        "cluster_waiting": 1,
        "rendezvous_unclaimed": 1,
    }
    assert expected.items() <= metrics.items()
    assert 5000 <= metrics["rendezvous_used_bytes"] < metrics["rendezvous_limit_bytes"]

    cluster.freeze("worker-0")
    assert row(worker, name="both")["reason"] == "the leader, 'worker-0', has given no verdict"
    cluster.leader.kill()
    row(worker, "workers", name="worker-0", state="unreachable")
    assert scrape(cluster["worker-1"])["cluster_connected"] == 0


def test_a_daemon_that_is_in_no_cluster_lists_no_workers(daemon):
    with execsvc.connect(daemon.unix) as svc:
        snapshot = svc.inspect()
    assert (snapshot["workers"], snapshot["cluster"]["name"]) == ((), None)
