"""The key-value store, through the leader and through its workers."""

import signal

import numpy as np
import pytest

import execsvc
from support.clusters import waiters, waiting
from support.processes import Child
from support.waiting import PATIENCE, eventually, in_background

through_either = pytest.mark.parametrize("at", [0, 1], ids=["leader", "worker"])


@pytest.mark.parametrize("value", [b"\x00\xff", "größe", b"", "", b"x" * 2**20], ids=len)
def test_a_key_set_through_one_worker_is_read_through_all(three, name, value):
    three[1].kv.set(name, value)
    assert [svc.kv.get(name) for svc in three] == [value] * 3
    three[2].kv.delete(name)


@through_either
def test_a_key_is_set_once_until_it_is_deleted(three, name, at):
    kv = three[at].kv
    kv.set(name, b"first")
    with pytest.raises(execsvc.AlreadyExistsError, match=name):
        kv.set(name, b"first")
    kv.delete(name)
    kv.delete(name)
    kv.set(name, b"second")
    assert three[2].kv.get(name) == b"second"


def test_of_many_who_set_one_key_exactly_one_wins(three, name):
    tries = [in_background(three[n % 3].kv.set, name, str(n)) for n in range(9)]
    (winner,) = [n for n, each in enumerate(tries) if each.exception() is None]
    assert sum(isinstance(each.exception(), execsvc.AlreadyExistsError) for each in tries) == 8
    assert three[0].kv.get(name) == str(winner)


def test_every_waiting_get_is_woken_and_holds_up_no_other_call(three, name):
    gets = [waiting(three[0], svc.kv.get, name) for svc in three]
    three[1].kv.set(name, b"go")
    assert [each.result() for each in gets] == [b"go"] * 3


@through_either
@pytest.mark.parametrize("timeout", [0, 0.05])
def test_a_get_times_out_naming_its_key(three, name, at, timeout):
    with pytest.raises(execsvc.DeadlineExceededError, match=name):
        three[at].kv.get(name, timeout=timeout)
    three[at].kv.set(name, "there", timeout=timeout)
    assert three[at].kv.get(name, timeout=timeout) == "there"


@through_either
def test_a_token_ends_a_get_and_frees_its_place_on_the_leader(three, name, at):
    token, before = three[at].cancel_token(), waiters(three[0])
    get = waiting(three[0], three[at].kv.get, name, cancel=token)
    token.cancel()
    assert isinstance(get.exception(), execsvc.CancelledError)
    eventually(lambda: waiters(three[0]) == before)


@through_either
@pytest.mark.parametrize("count", [3, 300])
def test_keys_are_listed_by_prefix_in_order(cluster, face, name, at, count):
    keys = [f"{name}/{n:03}" for n in range(count)]
    with execsvc.connect(cluster.leader.unix) as leader:
        for key in (*reversed(keys), f"{name}-other"):
            leader.kv.set(key, b"")
    kv = face.connect(cluster[f"worker-{at}"].tcp).kv
    assert kv.list(f"{name}/") == keys
    assert set(keys) < set(kv.list())
    assert kv.list(f"{name}/none") == []


def test_large_values_and_arrays_are_pointed_to_queues(three, name):
    with pytest.raises(execsvc.ResourceExhaustedError, match=r"1048577 bytes.*queue"):
        three[1].kv.set(name, bytes(2**20 + 1))
    with pytest.raises(execsvc.InvalidArgumentError, match=r"ndarray.*queue"):
        three[1].kv.set(name, np.zeros(3))
    assert three[1].kv.list(name) == []


@pytest.mark.parametrize(
    "key", ["", b"bytes", None, "k" * 1025, "\ud800"], ids=lambda k: f"{k!a:.9}"
)
def test_a_bad_key_is_refused_and_the_client_goes_on(three, key):
    for call in (three[1].kv.get, three[1].kv.delete, lambda key: three[1].kv.set(key, b"")):
        with pytest.raises(execsvc.InvalidArgumentError):
            call(key)
    three[1].ping()


def test_a_daemon_with_no_name_has_keys_and_barriers_too(svc, name):
    svc.kv.set(name, b"1")
    svc.barrier(name, 1)
    assert (svc.kv.get(name), svc.name, svc.workers()) == (b"1", "solo", ["solo"])


def test_ctrl_c_withdraws_a_get_from_the_leader(cluster, name):
    def wait(target, key):
        with execsvc.connect(target) as svc:
            try:
                svc.kv.get(key)
            except KeyboardInterrupt:
                print("interrupted")
            input()
            print(svc.kv.get(key))

    with execsvc.connect(cluster.leader.tcp) as leader:
        eventually(lambda: waiters(leader) == 0)
        with Child(wait, cluster["worker-1"].tcp, name) as child:
            eventually(lambda: waiters(leader) == 1)
            child.process.send_signal(signal.SIGINT)
            child.expect("interrupted")
            eventually(lambda: waiters(leader) == 0)
            child.tell()
            leader.kv.set(name, "later", timeout=PATIENCE)
            child.expect("later")
