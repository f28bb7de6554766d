"""Batches, deadlines and overload, as a gRPC client meets them."""

import subprocess
import sys
import time
from concurrent.futures import wait

import numpy as np
import pytest

from grpc_front.helpers import filled, grpc_address, refused, submit, tensors, wanted
from grpc_front.served import Puppet
from support.commands import ROOT, started
from support.waiting import PATIENCE, eventually, wait_for_stats


def output(future, name):
    return future.result(PATIENCE).as_numpy(name)


def run_number(client):
    return client.infer("puppet", filled(0)).as_numpy("run")[0]


def test_s29_a_malformed_request_and_a_failing_one_fail_alone(client, puppet, busy):
    with busy():
        good = [submit(client, "puppet", filled(value)) for value in range(6)]
        raising = submit(client, "puppet", filled(Puppet.RAISE))
        with refused("INVALID_ARGUMENT", "input 'x'"):
            client.infer("puppet", tensors(x=np.zeros((1, 3), "i4")))
        wait_for_stats(puppet, waiting=7)
    assert "told to raise" in str(raising.exception(PATIENCE))
    assert [output(each, "sum")[0] for each in good] == [0, 3, 6, 9, 12, 15]
    with busy():
        later = [submit(client, "puppet", filled(1)) for _ in range(4)]
        wait_for_stats(puppet, waiting=4)
    assert [output(each, "rows")[0] for each in later] == [4] * 4


def test_s30_no_batch_exceeds_the_limit(client, puppet, busy):
    with busy():
        futures = [submit(client, "puppet", filled(1, rows)) for rows in (5, 5, 5, 20)]
        wait_for_stats(puppet, waiting=4)
    sizes = [output(each, "rows") for each in futures]
    assert list(map(len, sizes)) == [5, 5, 5, 20]
    assert max(map(max, sizes)) == 8


def test_s31_each_reply_is_the_one_it_would_get_alone(client, puppet, busy):
    asks = [(1, 3, "doubled"), (2, 5, "sum"), (3, 3, "sum"), (4, 5, "doubled")]
    with busy():
        futures = [
            submit(client, "puppet", filled(value, 1, width), outputs=wanted(name))
            for value, width, name in asks
        ]
        wait_for_stats(puppet, waiting=4)
    for future, (value, width, name) in zip(futures, asks, strict=True):
        alone = client.infer("puppet", filled(value, 1, width), outputs=wanted(name))
        assert future.result(PATIENCE).get_response() == alone.get_response()


def test_s32_a_missing_row_is_an_error_with_both_counts(client):
    with refused("INTERNAL", "3 rows.*4 rows"):
        client.infer("puppet", filled(Puppet.DROP_A_ROW, rows=4))


@pytest.mark.slow
def test_s33_abandoned_requests_never_run(client, puppet, busy):
    with busy() as holder:
        for _ in range(20):
            futures = [submit(client, "puppet", filled(1)) for _ in range(10)]
            wait_for_stats(puppet, waiting=10)
            for future in futures:
                future.call.cancel()
            wait_for_stats(puppet, waiting=0)
    first = output(holder, "run")[0] + 1
    assert [run_number(client) for _ in range(20)] == list(range(first, first + 20))


@pytest.mark.slow
def test_s33_a_killed_clients_request_is_dropped(daemon, puppet, busy):
    script = (
        "from grpc_front.helpers import *; "
        f"triton.InferenceServerClient({grpc_address(daemon)!r}).infer('puppet', filled(1))"
    )
    with busy():
        with started(sys.executable, "-c", script, cwd=ROOT / "tests", stderr=subprocess.DEVNULL):
            wait_for_stats(puppet, waiting=1)
        wait_for_stats(puppet, waiting=0)


@pytest.mark.parametrize("limit", [{"client_timeout": 0.1}, {"timeout": 100_000}])
def test_s34_a_request_fails_at_its_deadline_and_never_runs(client, puppet, busy, limit):
    timeouts = puppet.stats()["errors"].get("DEADLINE_EXCEEDED", 0)
    with busy() as holder:
        began = time.monotonic()
        with refused("DEADLINE_EXCEEDED"):
            client.infer("puppet", filled(1), **limit)
        assert 0.09 < time.monotonic() - began < 1
        wait_for_stats(puppet, waiting=0)
    assert run_number(client) == output(holder, "run")[0] + 1
    assert puppet.stats()["errors"]["DEADLINE_EXCEEDED"] == timeouts + 1


@pytest.mark.slow
def test_s35_the_excess_is_refused_at_once_and_only_the_queue_is_charged(client, svc, busy):
    inputs, each = filled(1, columns=2**12), 2**14
    with busy():
        futures = [submit(client, "puppet", inputs) for _ in range(200)]
        eventually(lambda: sum(future.done() for future in futures) == 190)
        errors = [future.exception() for future in futures if future.done()]
        assert {error.status() for error in errors} == {"StatusCode.RESOURCE_EXHAUSTED"}
        assert "max_queue" in errors[0].message()
        assert client.is_server_live() and client.is_model_ready("puppet")
        assert 10 * each < svc.stats()["memory"]["used"] < 12 * each
    wait(futures, PATIENCE)
    assert sum(future.exception(0) is None for future in futures) == 10


def test_priority_level_1_goes_first(client, puppet, busy):
    with busy():
        futures = {}
        for level in (2, 3, 1):
            futures[level] = submit(client, "puppet", filled(1, rows=8), priority=level)
            wait_for_stats(puppet, waiting=len(futures))
    assert sorted(futures, key=lambda level: output(futures[level], "run")[0]) == [1, 2, 3]
