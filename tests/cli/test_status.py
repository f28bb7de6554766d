import json
import os

import pytest

import execsvc
from execsvc_server.cli.status import describe
from support.commands import EXECSVC, output_of, run_command, started

QUEUE = {
    "size": 4,
    "bytes": 3 * 2**20,
    "capacity": 4,
    "max_bytes": 2**30,
    "leased": 1,
    "enqueued": 1200,
    "dequeued": 1195,
    "waiting_enqueues": 2,
    "waiting_dequeues": 0,
    "closed": False,
    "order": "fifo",
    "on_full": "block",
    **dict.fromkeys(("durable", "exclusive"), False),
    **dict.fromkeys(("error", "writers", "dead_letter"), None),
    **dict.fromkeys(("delayed", "dropped", "expired", "duplicates", "dead_lettered", "damaged"), 0),
}
MODEL = {
    "state": "ready",
    "error": "version 3 is broken",
    "versions": [1, 2],
    "instances": 2,
    "running": 0,
    "waiting": 5,
    "generating": 0,
    "restarts": 1,
    "requests": 12,
    "failures": 1,
    "batches": 4,
    "batch_sizes": {"1": 1, "3": 3},
    "run_seconds": 1.5,
}
PIPE = {
    "state": "running",
    "error": None,
    "waiting_for": None,
    "source": "frames",
    "through": "minilm",
    "sink": "out",
    "in_flight": 2,
    "forwarded": 1000,
    "failed": 0,
}
STATS = {
    "version": "1.2.3",
    "pid": 42,
    "incarnation": 7,
    "uptime": 3725.5,
    "clients": 3,
    "streams": 1,
    "handles": 6,
    "tokens": 0,
    "messages": 51234,
    "memory": {"used": 512, "limit": 2**33},
    "shared_memory": {"used": 2**20, "resident": 2**21, "limit": 2**32},
    "queues": {"frames": QUEUE},
    "cells": {"weights": {"version": 1234, "bytes": 2048}},
    "data_dir": "/srv/queues",
    "models": {"minilm": MODEL},
    "pipes": {"embed": PIPE},
    "cluster": {"name": None},
    "http": [],
    "grpc": ["127.0.0.1:8001"],
}


def test_the_report_reads_as_tables():
    assert describe(STATS, "unix:/d.sock").splitlines() == [
        "execsvc 1.2.3 at unix:/d.sock, pid 42, up 1h 2m",
        "",
        "memory         512 B of 8.0 GiB",
        "shared memory  1.0 MiB of 4.0 GiB, 2.0 MiB resident",
        "data folder    /srv/queues",
        "grpc           127.0.0.1:8001",
        "clients        3",
        "streams        1",
        "handles        6",
        "tokens         0",
        "messages       51,234",
        "",
        "QUEUE   KIND  ITEMS   BYTES               LEASED  ENQUEUED  DEQUEUED  STATE",
        "frames  fifo  4 of 4  3.0 MiB of 1.0 GiB  1       1,200     1,195     "
        "open, 2 waiting to enqueue",
        "",
        "CELL     VERSION  BYTES",
        "weights  1234     2.0 KiB",
        "",
        "MODEL   VERSIONS  INSTANCES  REQUESTS  FAILURES  MEAN BATCH  RUN TIME  STATE",
        "minilm  1,2       2          12        1         2.5         1.50s     "
        "ready, 5 waiting, 1 restart, error: version 3 is broken",
        "",
        "PIPE   SOURCE  THROUGH  SINK  IN FLIGHT  FORWARDED  FAILED  STATE",
        "embed  frames  minilm   out   2          1,000      0       running",
    ]


def test_control_characters_in_names_are_escaped():
    name = "é\x1b[2J\n\u202e"
    report = describe(STATS | {"queues": {name: QUEUE}, "models": {name: MODEL}}, "a:1")
    assert report.count(r"é\x1b[2J\n\u202e") == 2


@pytest.mark.slow
def test_status_shows_a_live_daemons_queue(target, svc, name):
    svc.queue(name, capacity=5).enqueue(1)
    report = output_of(*EXECSVC, "status", env={"EXECSVC_TARGET": target})
    [row] = [line for line in report.splitlines() if line.startswith(name)]
    assert "1 of 5" in row

    stats = json.loads(output_of(*EXECSVC, "status", "--json", "--target", target))
    assert (stats["pid"], stats["version"]) == (svc.pid, execsvc.__version__)
    assert stats["queues"][name]["size"] == 1


@pytest.mark.slow
def test_status_shows_what_a_queue_gave_up_and_why_it_closed(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path)
    with execsvc.connect(daemon.unix) as svc:
        queue = svc.queue("jobs", durable=True, capacity=1, on_full="drop_oldest", max_attempts=1)
        for job in ("a", "b", "b"):
            queue.enqueue(job, id=job)
        queue.lease().nack("no")
        queue.close(error="bad\ninput")
        svc.latest("weights").set(1)
    report = output_of(*EXECSVC, "status", "--target", daemon.unix)
    [row] = [line for line in report.splitlines() if line.startswith("jobs ")]
    assert "fifo, durable, drop_oldest" in row
    assert row.endswith(r"closed, 1 dropped, 1 deduplicated, 1 dead-lettered, error: bad\ninput")
    assert str(tmp_path) in report and "\nweights " in report


@pytest.mark.slow
def test_status_takes_the_secret_from_the_environment(start_daemon):
    secret = {"EXECSVC_AUTH": "a secret for this test"}
    status = (*EXECSVC, "status", "--target", start_daemon(env=secret).tcp)
    assert "no queues" in output_of(*status, env=secret)
    assert run_command(*status).returncode == 1


def test_status_without_a_daemon_says_how_to_start_one(socket_folder):
    result = run_command(*EXECSVC, "status", env={"XDG_RUNTIME_DIR": socket_folder})
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "execsvc serve" in line


def test_a_reader_that_has_left_causes_no_traceback(daemon, capfd):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with started(*EXECSVC, "status", "--target", daemon.unix, stdout=write_end) as process:
        os.close(write_end)
        assert process.wait(60) == 141
    assert capfd.readouterr().err == ""
