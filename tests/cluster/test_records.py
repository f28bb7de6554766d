"""The leader's death and restart, with and without a data folder."""

import contextlib
import shutil
import sqlite3

import pytest

import execsvc
from support.clusters import receiving, wait_for_view, waiting
from support.commands import EXECSVC, ROOT, run_command
from support.waiting import eventually

FIXTURE = ROOT / "tests" / "data" / "cluster-v1.db"


def rejoined(worker):
    eventually(lambda: worker.stats()["cluster"]["connected"])


def test_keys_and_members_survive_a_crash_and_work_goes_on_meanwhile(start_cluster, tmp_path):
    cluster = start_cluster(0)
    cluster.add("--data-dir", tmp_path)
    cluster.add("--keep-alive", "4")
    cluster.add()
    leader, one, two = map(cluster.connect, cluster.daemons)
    for key, value in {"bytes": b"\0", "text": "é", "deleted": b""}.items():
        one.kv.set(key, value)
    one.kv.delete("deleted")
    before = one.cluster_view()
    waits = [waiting(leader, one.kv.get, "never"), waiting(leader, two.barrier, "b", 2)]

    cluster.leader.kill()
    for each in waits:
        with pytest.raises(execsvc.UnavailableError, match="the leader"):
            each.result()
    with pytest.raises(execsvc.UnavailableError, match="the leader, 'worker-0', is down"):
        one.kv.get("bytes")
    with pytest.raises(execsvc.UnavailableError, match="cannot ask the leader"):
        one.worker("unheard-of")
    assert (one.check_alive("worker-0"), one.check_alive("worker-2")) == (False, True)
    receive = receiving(two, "k", source="worker-1")
    one.stream().send("without a leader", "k", to="worker-2").result()
    assert receive.result() == "without a leader"
    one.stream().send("across the restart", "k", to="worker-2").result()

    cluster.restart("worker-0")
    rejoined(one)
    rejoined(two)
    assert {key: two.kv.get(key) for key in two.kv.list()} == {"bytes": b"\0", "text": "é"}
    with pytest.raises(execsvc.AlreadyExistsError):
        one.kv.set("text", "again")
    after = one.cluster_view()
    assert after.version > before.version
    assert [name for name in after.workers if after.workers[name] != before.workers[name]] == [
        "worker-0"
    ]
    assert two.stream().recv("k", source="worker-1").result() == "across the restart"


def test_without_a_data_dir_keys_are_lost_but_versions_still_rise(start_cluster):
    cluster = start_cluster(2)
    worker = cluster.connect("worker-1")
    worker.kv.set("key", b"")
    before = [worker.update_cluster() for _ in range(5)][-1]
    cluster.restart("worker-0")
    wait_for_view(cluster.connect(), lambda view: "worker-1" in view.workers)
    assert worker.kv.list() == []
    assert worker.cluster_view().version > before.version


@pytest.mark.slow
def test_a_reset_lasts_and_a_worker_that_stays_away_is_lost(start_cluster, tmp_path):
    cluster = start_cluster(0)
    cluster.add("--data-dir", tmp_path, "--keep-alive", "2")
    cluster.add()
    leader = cluster.connect()
    leader.kv.set("cleared", b"")
    leader.update_cluster(reset=True)
    cluster.leader.kill()
    cluster["worker-1"].kill()
    cluster.restart("worker-0")
    leader = cluster.connect()
    view = wait_for_view(leader, lambda view: not view.workers["worker-1"].alive)
    assert (view.resets, leader.kv.list()) == (1, [])


@pytest.mark.slow
def test_nobody_hears_of_a_view_before_the_disk_has_it(start_cluster, tmp_path):
    cluster = start_cluster(0)
    cluster.add("--data-dir", tmp_path)
    cluster.add()
    leader = cluster.connect()
    before = leader.cluster_view().version
    with contextlib.closing(sqlite3.connect(tmp_path / "cluster.db")) as database:
        database.execute("BEGIN EXCLUSIVE")
        cluster["worker-1"].kill()
        eventually(lambda: leader.stats()["cluster"]["version"] > before)
        with pytest.raises(execsvc.DeadlineExceededError):
            leader.cluster_view(timeout=0.1)
        database.rollback()
        heard = leader.cluster_view().version
        assert database.execute("SELECT json_extract(json, '$.version') FROM view").fetchall() == [
            (heard,)
        ]


def test_a_file_of_format_version_1_opens(start_daemon, tmp_path):
    shutil.copy(FIXTURE, tmp_path / "cluster.db")
    with execsvc.connect(start_daemon("--name", "worker-0", "--data-dir", tmp_path).tcp) as svc:
        keys = {key: svc.kv.get(key) for key in svc.kv.list()}
        assert keys == {"job/rate": "0.01", "job/seed": b"\x00\xff", "größe": "", "empty": b""}
        view = svc.cluster_view()
        assert (view.version, view.resets) == (6, 1)
        lost = execsvc.Worker("worker-1", "127.0.0.1:44115", 4002164909843978274, False)
        assert view.workers["worker-1"] == lost
        svc.kv.set("new", b"")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("PRAGMA user_version = 2", "format version 2, and this execsvc reads version 1"),
        ("UPDATE view SET json = '{}'", "cluster.db in data_dir is damaged"),
        (None, "cluster.db in data_dir is damaged"),
    ],
)
@pytest.mark.sampled
def test_a_newer_or_damaged_file_stops_the_start_and_is_left_alone(
    tmp_path, socket_folder, change, complaint
):
    path = tmp_path / "cluster.db"
    path.write_bytes(FIXTURE.read_bytes() if change else b"not a database" * 100)
    if change:
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.execute(change)
    before = path.read_bytes()
    flags = ("--name", "w", "--data-dir", tmp_path, "--listen", f"unix:{socket_folder}/s")
    result = run_command(*EXECSVC, "serve", *flags)
    assert (result.returncode, path.read_bytes()) == (1, before)
    assert complaint in result.stderr
    assert "Traceback" not in result.stderr
