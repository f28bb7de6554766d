"""The checker's own tools: its plan, items, history files, proxy and totals."""

import contextlib
import os
import signal
import socket
import time

import numpy as np
import pytest

import execsvc
from scripts.faults import leaks
from scripts.faults.history import DAEMON, HUNG, KILLED, OK, Fault, History, QueuePlan
from scripts.faults.items import WORDS, is_intact, make_item
from scripts.faults.journal import Journal, read_calls
from scripts.faults.plan import plan_rounds
from scripts.faults.proxy import Proxy
from scripts.faults.report import Totals
from scripts.faults.rules.verdict import judge
from scripts.processes.children import fork
from scripts.processes.daemon import Daemon

# Other tests leave threads behind, which the forked helpers here do not need.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def test_a_seed_decides_the_plan():
    assert list(plan_rounds(1, 250)) == list(plan_rounds(1, 250)) != list(plan_rounds(2, 250))


def test_a_plan_has_as_many_faults_as_asked_and_of_every_kind():
    faults = [fault for plan in plan_rounds(1, 1001) for fault in plan.faults]
    assert len(faults) == 1001
    on_daemon = {fault.kind for fault in faults if fault.target == DAEMON}
    on_clients = {fault.kind for fault in faults if fault.target != DAEMON}
    assert on_daemon == {"kill", "terminate", "freeze"}
    assert on_clients == {"kill", "freeze", "interrupt", "close", "cut", "stall"}


@pytest.mark.parametrize("words", WORDS)
def test_an_item_shows_damage_but_allows_padding(words):
    item = make_item(5, words)
    assert is_intact(np.pad(item, (0, 3)), 5)
    assert not is_intact(item[:-1], 5)
    assert not is_intact(make_item(6, words), 5)
    item[-1] = make_item(6, words)[-1]
    assert not is_intact(item, 5)


def test_a_call_that_a_kill_ended_is_on_record(tmp_path):
    def die_in_second_call():
        journal = Journal(tmp_path / "1.jsonl", "worker", "q")
        journal.call("dequeue", lambda: 7, lambda key: {"keys": [key]})
        journal.call("enqueue", lambda: os.kill(os.getpid(), signal.SIGKILL), keys=[8])

    fork(die_in_second_call, tmp_path / "log").join(30)
    with (tmp_path / "1.jsonl").open("a") as file:
        file.write('{"end": 1')
    calls = read_calls(tmp_path, [Fault("kill", "worker", 0, 1e12)])
    assert [(call.keys, call.outcome) for call in calls] == [([7], OK), ([8], KILLED)]
    assert read_calls(tmp_path, [])[1].outcome == HUNG


@pytest.fixture
def relayed(tmp_path):
    """A proxy, and the two ends of a connection through it."""
    with (
        contextlib.closing(Proxy(["worker"], tmp_path / "log")) as proxy,
        socket.create_server(("127.0.0.1", 0)) as server,
    ):
        server.settimeout(30)
        proxy.lead_to(server.getsockname()[1])
        host, port = proxy.targets["worker"].split(":")
        with socket.create_connection((host, port), 30) as client, server.accept()[0] as daemon:
            daemon.settimeout(30)
            yield proxy, client, daemon


def test_a_stall_holds_bytes_back_and_loses_none(relayed):
    proxy, client, daemon = relayed
    proxy.stall("worker")
    client.sendall(b"held")
    client.close()
    daemon.settimeout(0.1)
    with pytest.raises(TimeoutError):
        daemon.recv(9)
    daemon.settimeout(30)
    proxy.resume("worker")
    assert (daemon.recv(9), daemon.recv(9)) == (b"held", b"")


def test_a_delay_makes_bytes_late_and_loses_none(relayed):
    proxy, client, daemon = relayed
    proxy.delay("worker", 0.05)
    sent = time.monotonic()
    client.sendall(b"late")
    assert daemon.recv(9) == b"late"
    assert time.monotonic() >= sent + 0.05


def test_a_cut_drops_what_was_on_its_way(relayed):
    proxy, client, daemon = relayed
    client.sendall(b"before")
    assert daemon.recv(9) == b"before"
    proxy.stall("worker")
    client.sendall(b"dropped")
    proxy.cut("worker")
    assert daemon.recv(9) == b""


def test_a_run_in_which_nothing_moved_is_too_idle():
    history, totals = History({"q": QueuePlan("q")}, [], [Fault("kill", DAEMON, 0, 1)]), Totals()
    totals.add(history, judge(history))
    assert {"no forward succeeded", "q delivered 0 items, of 1 needed"} <= set(totals.idleness())


def test_one_more_descriptor_is_a_leak_and_a_longer_log_is_not():
    before = {"descriptors": 9, "bytes on disk": 0}
    [leak] = leaks.excess(before, {"descriptors": 10, "bytes on disk": 2**20})
    assert leak.what == "descriptors: 9 before, and 10 once drained"


def test_the_ids_that_a_drained_queue_remembers_are_no_leak(tmp_path):
    with (
        contextlib.closing(Daemon(tmp_path)) as daemon,
        execsvc.connect(f"127.0.0.1:{daemon.start()}") as svc,
    ):
        queue, before = svc.queue("q"), leaks.measure(svc, daemon)
        queue.enqueue_batch(np.arange(1000), ids=list(range(1000)))
        queue.dequeue_batch(1000)
        assert leaks.find_leaks(svc, daemon, before) == []
        assert svc.stats()["memory"]["ids"] > 0
