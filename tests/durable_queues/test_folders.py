"""Folders that a daemon opens, and folders that it refuses."""

import contextlib
import shutil
import sqlite3

import numpy as np
import pytest

import execsvc
from execsvc_server.storage.schema import FORMAT_VERSION, PAGE_BYTES
from support.commands import ROOT
from support.durable import ROOMY, drain, put_all, refusal_to_serve
from support.stored_rows import overwrite


@pytest.fixture
def version_1(folder):
    return shutil.copytree(ROOT / "tests/data/folder-v1", folder)


def test_each_format_version_has_a_folder_to_test():
    for version in range(1, FORMAT_VERSION + 1):
        assert (ROOT / f"tests/data/folder-v{version}/queues.db").is_file()


def test_a_folder_of_version_2_keeps_the_batch_in_doubt_for_its_pipe(folder):
    shutil.copytree(ROOT / "tests/data/folder-v2", folder)
    with execsvc.connect("local", data_dir=str(folder)) as svc:
        assert svc.stats()["pipes"]["across"]["sink_worker"] == "worker-1"
        source = svc.queue("source")
        assert (source.dequeue(timeout=0), source.stats()["leased"]) == ("free", 1)


def test_a_folder_of_version_1_opens_whole(version_1):
    with execsvc.connect("local", data_dir=str(version_1)) as svc:
        assert sorted(svc.queues()) == ["ended", "jobs", "jobs.dead", "urgent"]
        jobs, dead = svc.queue("jobs"), svc.queue("jobs.dead")
        assert (jobs.capacity, jobs.max_attempts, jobs.dedupe_window) == (50, 2, 10)
        assert (jobs.size(), jobs.stats()["delayed"]) == (3, 1)
        jobs.enqueue("again", id="acked")
        with jobs.lease(timeout=0) as lease:
            assert (lease.id, lease.attempt, lease.error) == (4, 2, "once")
            assert lease.item == {"text": "é", "rest": [None, b"raw"]}
        assert np.array_equal(jobs.dequeue(timeout=0), np.arange(10_000, dtype="float32"))
        assert jobs.size() == 1
        (letter,) = dead.peek(9)
        assert (letter.item, letter.id, letter.attempts, letter.error) == ("bad", "b", 2, "twice")

        urgent = svc.queue("urgent", order="priority", spec=execsvc.Spec("int64", (None,)))
        assert urgent.dequeue_batch(3, timeout=0).tolist() == [[1], [0], [2]]

        ended = svc.queue("ended", writers=2)
        assert ended.stats()["writers_finished"] == 1
        assert ended.dequeue(timeout=0) == "last"
        with pytest.raises(execsvc.AbortedError, match="called off"):
            ended.dequeue(timeout=0)


@pytest.mark.slow
def test_a_newer_format_is_refused_by_name(version_1):
    with contextlib.closing(sqlite3.connect(version_1 / "queues.db")) as database:
        database.execute("PRAGMA user_version = 99")
    output = refusal_to_serve(version_1)
    assert "version 99" in output
    assert f"version {FORMAT_VERSION}" in output


@pytest.mark.slow
def test_a_damaged_database_stops_the_start_and_is_not_overwritten(version_1):
    database = version_1 / "queues.db"
    overwrite(database, database.stat().st_size - PAGE_BYTES, bytes(PAGE_BYTES))
    before = database.read_bytes()
    assert "backup" in refusal_to_serve(version_1)
    with pytest.raises(execsvc.DataLossError, match="backup"):
        execsvc.connect("local", data_dir=str(version_1))
    assert database.read_bytes() == before


@pytest.mark.slow
def test_damage_met_while_serving_stops_the_daemon(start_daemon, folder):
    daemon = start_daemon("--data-dir", folder)
    with execsvc.connect(daemon.unix) as svc:
        q = svc.queue("jobs", **ROOMY)
        put_all(q, range(400), 10_000)
        daemon.stop()
        daemon.restart()
        database = folder / "queues.db"
        overwrite(database, 200 * PAGE_BYTES, bytes(20 * PAGE_BYTES))
        with pytest.raises((execsvc.DataLossError, execsvc.UnavailableError)):
            drain(q)
    assert daemon.process.wait(20) > 0
    daemon.wait_for_log("is damaged")
    assert "is damaged" in refusal_to_serve(folder)


@pytest.mark.slow
def test_two_daemons_cannot_share_a_folder(small_daemon, shared_folder, tmp_path):
    (tmp_path / "alias").symlink_to(shared_folder)
    assert f"pid {small_daemon.pid}" in refusal_to_serve(tmp_path / "alias")


def test_a_durable_queue_needs_a_folder(daemon, name):
    with execsvc.connect(daemon.unix) as svc:
        with pytest.raises(execsvc.FailedPreconditionError, match=r"data.dir"):
            svc.queue(name, durable=True)
        assert name not in svc.queues()
