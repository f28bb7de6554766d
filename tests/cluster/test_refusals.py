"""Who may join and ask: secrets, names, versions, TLS and limits."""

import socket
import sys

import numpy as np
import pytest

import execsvc
from execsvc.wire.cluster_messages import CLUSTER_MESSAGES
from execsvc.wire.limits import PROTOCOL_VERSION
from execsvc_server.net.access import NOT_FOR_INFERENCE
from support.certificates import Certificates
from support.clusters import ClusterProcesses, waiters, waiting
from support.commands import EXECSVC, run_command
from support.waiting import eventually

SECRETS = ("--auth", "the full secret", "--inference-auth", "only inference")
OF_ANOTHER_VERSION = (
    "import runpy, execsvc.wire.limits as limits; limits.PROTOCOL_VERSION += 1;"
    "runpy.run_module('execsvc_server', run_name='__main__')"
)


def refusal(leader, *flags, name="newcomer", command=EXECSVC):
    """Return the last words of a daemon that must not get in."""
    flags = ("--listen", "127.0.0.1:0", "--name", name, "--join", leader, *flags)
    result = run_command(*command, "serve", *flags)
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


@pytest.fixture(scope="module")
def guarded():
    with ClusterProcesses(*SECRETS) as cluster:
        cluster.add()
        cluster.add()
        yield cluster
        assert cluster.connect(auth=SECRETS[1]).workers() == ["worker-0", "worker-1"]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def mutual(certificates):
    with ClusterProcesses(*certificates.daemon_flags(mutual=True)) as cluster:
        cluster.add()
        yield cluster


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--auth", "a wrong guess"), "the shared secret (auth) is wrong"),
        ((), "needs its shared secret"),
        (("--auth", SECRETS[3]), "grants inference only"),
    ],
)
@pytest.mark.sampled
def test_a_worker_without_the_secret_is_refused(guarded, flags, complaint):
    words = refusal(guarded.leader.tcp, *flags)
    assert "worker 'newcomer' cannot join" in words
    assert complaint in words


def test_a_worker_whose_secret_the_leader_lacks_is_refused(cluster):
    assert "needs its shared secret" in refusal(cluster.leader.tcp, *SECRETS)


@pytest.mark.parametrize("taken", ["worker-0", "worker-1"])
def test_a_name_that_is_taken_is_refused_and_its_holder_stays(cluster, taken):
    with execsvc.connect(cluster.leader.tcp) as svc:
        before = svc.cluster_view()
        words = refusal(cluster.leader.tcp, name=taken)
        assert f"named '{taken}' already, at {cluster[taken].tcp}" in words
        assert svc.cluster_view() == before


@pytest.mark.slow
def test_a_worker_that_the_leader_cannot_dial_keeps_its_name(start_cluster):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        cluster = start_cluster(1, "--keep-alive", "4")
        cluster.add("--advertise", f"127.0.0.1:{deaf.getsockname()[1]}")
        cluster.leader.wait_for_log("cannot reach worker 'worker-1'.*--advertise")
        assert "already" in refusal(cluster.leader.tcp, name="worker-1")


def test_another_protocol_version_is_refused(cluster):
    words = refusal(cluster.leader.tcp, command=(sys.executable, "-c", OF_ANOTHER_VERSION))
    assert f"protocol version {PROTOCOL_VERSION + 1}" in words
    assert f"speaks {PROTOCOL_VERSION}" in words


def test_only_a_named_leader_can_be_joined(cluster, daemon):
    assert f"not the leader; use --join {cluster.leader.tcp}" in refusal(cluster["worker-1"].tcp)
    assert "has no --name" in refusal(daemon.tcp)


def test_an_advertised_address_of_another_daemon_is_refused(cluster):
    words = refusal(cluster.leader.tcp, "--advertise", cluster["worker-1"].tcp)
    assert "leads to another daemon; correct --advertise" in words


@pytest.mark.parametrize("at", ["worker-0", "worker-1"])
def test_the_secret_for_inference_reaches_nothing_of_the_cluster(guarded, face, at):
    svc = face.connect(guarded[at].tcp, auth=SECRETS[3])
    for call in (
        *(lambda: svc.kv.set("k", b""), lambda: svc.kv.get("k"), lambda: svc.kv.delete("k")),
        *(svc.kv.list, svc.workers, svc.cluster_view, svc.update_cluster, svc.reset_rendezvous),
        *(lambda: svc.barrier("b", 1), lambda: svc.abort_step(1)),
        *(lambda: svc.check_alive("worker-0"), lambda: svc.worker("worker-0")),
        lambda: svc.stream().send(1, "k", to="worker-0").result(),
        lambda: svc.stream().recv("k").result(),
    ):
        with pytest.raises(execsvc.PermissionDeniedError, match="inference only"):
            call()
    assert "cluster" not in svc.stats()


def test_every_cluster_message_but_a_node_is_barred_from_inference():
    allowed = {each.name for each in CLUSTER_MESSAGES} - NOT_FOR_INFERENCE
    assert allowed == {"node.send", "node.recv"}


def test_a_stopping_worker_takes_no_tensor_that_would_die_with_it(start_cluster):
    cluster = start_cluster(2, "--grace", "1h")
    leader, worker = cluster.connect(), cluster.connect("worker-1")
    leader.stream().send(0, "opens the link", to="worker-1").result()
    handle = leader.stream().tensor(np.ones(3))
    holder = cluster.connect("worker-1")
    holder.queue("jobs").enqueue(1)
    with holder.queue("jobs").lease(3600):
        cluster["worker-1"].process.terminate()
        eventually(lambda: worker.stats()["stopping"])
        for call in (
            leader.stream().send(1, "k", to="worker-1").result,
            lambda: worker.stream().run("add", handle, 1).result(),
            lambda: worker.kv.get("never"),
            lambda: worker.barrier("b", 2),
        ):
            with pytest.raises(execsvc.UnavailableError, match="shutting down"):
                call()
        holder.kv.set("a lease's holder may finish its job", b"")


@pytest.mark.parametrize("is_mutual", [False, True], ids=["tls", "mutual"])
@pytest.mark.sampled
def test_daemons_talk_over_tls(start_cluster, certificates, face, is_mutual):
    trust = () if is_mutual else ("--tls-ca", certificates.ca)
    cluster = start_cluster(2, *SECRETS, *certificates.daemon_flags(is_mutual), *trust)
    options = certificates.client_options(is_mutual)
    leader = face.connect(cluster.leader.tcp, auth=SECRETS[1], **options)
    worker, array = leader.worker("worker-1"), np.arange(2**20)
    assert all(each.address.startswith("tls://") for each in worker.cluster_view().workers.values())
    worker.kv.set("key", bytes(2**20))
    assert worker.kv.get("key") == bytes(2**20)
    for sender, receiver in ((leader, worker), (worker, leader)):
        sender.stream().send(array, "k", to=receiver.name).result()
        got = receiver.stream().recv("k", source=sender.name).result()
        np.testing.assert_array_equal(got, array)


@pytest.mark.slow
def test_a_worker_must_trust_the_leader_and_be_trusted(mutual, certificates, tmp_path):
    other, door = Certificates(tmp_path), mutual.leader.tcp
    assert "cannot trust the certificate" in refusal(door, *other.daemon_flags(mutual=True))
    trust = ("--tls-ca", certificates.ca)
    assert "refused the client certificate" in refusal(door, *other.daemon_flags(), *trust)
    assert "needs a client certificate" in refusal(door, *trust)


def test_a_worker_whose_certificate_lacks_its_address_is_refused(mutual, certificates):
    flags = certificates.daemon_flags(mutual=True, identity=certificates.issue("other.example"))
    assert "a name that the certificate lists" in refusal(mutual.leader.tcp, *flags)


@pytest.mark.slow
def test_tls_and_plain_daemons_do_not_mix(mutual, cluster, certificates):
    assert "speaks only TLS" in refusal(mutual.leader.tcp.removeprefix("tls://"))
    assert "would travel in the clear" in refusal(mutual.leader.unix)
    flags = certificates.daemon_flags()
    assert "does not speak TLS" in refusal("tls://" + cluster.leader.tcp, *flags)
    assert "has TLS settings, so write tls://" in refusal(cluster.leader.tcp, *flags)


def test_a_worker_counts_against_the_leaders_max_connections(start_cluster):
    cluster = start_cluster(1, "--max-connections", "1")
    cluster.connect()
    assert "max_connections" in refusal(cluster.leader.tcp)


def test_a_daemon_meets_the_limits_of_a_client(start_cluster):
    cluster = start_cluster(0)
    small = ("--max-client-memory", "1MiB", "--max-frame-bytes", "64KiB", "--max-nesting", "2")
    cluster.add(*small, "--max-client-calls", "4")
    cluster.add()
    leader, worker = cluster.connect(), cluster.connect("worker-1")
    with pytest.raises(execsvc.ResourceExhaustedError, match="max_client_memory"):
        worker.stream().send(np.zeros(2**18), "k", to="worker-0").result()
    with pytest.raises(execsvc.Error, match="max_nesting"):
        worker.stream().send([[[[1]]]], "k", to="worker-0").result()
    with pytest.raises(execsvc.ResourceExhaustedError, match="max_frame_bytes"):
        worker.kv.set("key", bytes(2**17))
    worker.stream().send(np.ones(2**15), "k", to="worker-0").result()
    assert leader.stream().recv("k", source="worker-1").result().sum() == 2**15

    # The fourth is the worker's own wait for the next view.
    gets = [waiting(leader, worker.kv.get, "key") for _ in range(3)]
    with pytest.raises(execsvc.ResourceExhaustedError, match="max_client_calls"):
        worker.kv.get("key")
    leader.update_cluster()
    assert waiters(leader) == 3
    leader.kv.set("key", "value")
    assert [each.result() for each in gets] == ["value"] * 3
