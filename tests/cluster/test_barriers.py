"""Barriers whose parties come through different workers."""

import pytest

import execsvc
from support.clusters import wait_for_view, waiters, waiting
from support.processes import Child
from support.waiting import eventually, in_background

NAMES = ["worker-0", "worker-1", "worker-2"]


@pytest.mark.parametrize("parties", [3, NAMES], ids=["count", "names"])
def test_nobody_passes_before_the_last_arrives_and_the_name_is_then_free(three, name, parties):
    for _ in range(2):
        early = [waiting(three[0], svc.barrier, name, parties) for svc in three[:2]]
        assert not any(each.done() for each in early)
        three[2].barrier(name, parties)
        assert [each.result() for each in early] == [None, None]


def test_nobody_gets_a_round_ahead(three, name):
    reached = [0, 0, 0]

    def loop(n):
        for round in range(1, 31):
            reached[n] = round
            three[n].barrier(name, 3)
            assert min(reached) >= round

    for each in [in_background(loop, n) for n in range(3)]:
        each.result()


def test_one_timeout_fails_every_party_and_names_who_is_missing(three, name):
    patient = waiting(three[0], three[0].barrier, name, NAMES)
    with pytest.raises(execsvc.DeadlineExceededError, match="for worker-1; worker-2 had not") as e:
        three[1].barrier(name, NAMES, timeout=0.05)
    assert (type(patient.exception()), str(patient.exception())) == (e.type, str(e.value))


def test_a_timeout_among_counted_parties_names_who_came(three, name):
    with pytest.raises(execsvc.DeadlineExceededError, match="1 of 2 had arrived: rank-0"):
        three[1].barrier(name, 2, party="rank-0", timeout=0)


def test_a_cancelled_party_fails_the_round_even_for_a_latecomer(three, name):
    token = three[1].cancel_token()
    patient = waiting(three[0], three[0].barrier, name, NAMES)
    quitter = waiting(three[0], three[1].barrier, name, NAMES, cancel=token)
    token.cancel()
    assert isinstance(quitter.exception(), execsvc.CancelledError)
    for party in (patient.result, lambda: three[2].barrier(name, NAMES)):
        with pytest.raises(execsvc.AbortedError, match="worker-1 died or gave up"):
            party()
    for each in [in_background(svc.barrier, name, NAMES) for svc in three]:
        each.result()


def test_a_killed_party_is_named_by_its_process(cluster, name):
    def arrive(target, name):
        execsvc.connect(target).barrier(name, 3)

    with execsvc.connect(cluster.leader.tcp) as svc:
        survivor = waiting(svc, svc.barrier, name, 3)
        before = waiters(svc)
        with Child(arrive, cluster["worker-1"].tcp, name) as child:
            eventually(lambda: waiters(svc) > before)
            child.kill()
            with pytest.raises(execsvc.AbortedError, match=f"pid {child.pid}.* of worker-1 died"):
                survivor.result()


def test_a_dead_worker_fails_the_barriers_that_have_it_or_need_it(start_cluster):
    cluster, pair = start_cluster(2), NAMES[:2]
    leader, worker = cluster.connect(), cluster.connect("worker-1")
    waiting(leader, worker.barrier, "has it", 3, party="rank-1")
    has_it = waiting(leader, leader.barrier, "has it", 3)
    needs_it = waiting(leader, leader.barrier, "needs it", pair)
    cluster["worker-1"].kill()
    with pytest.raises(execsvc.AbortedError, match="rank-1 died"):
        has_it.result()
    with pytest.raises(execsvc.AbortedError, match="worker-1 is gone"):
        needs_it.result()
    wait_for_view(leader, lambda view: not view.workers["worker-1"].alive)
    with pytest.raises(execsvc.AbortedError, match="worker-1 is gone"):
        in_background(leader.barrier, "begun after its death", pair).result()

    cluster.restart("worker-1")
    successor = waiting(leader, cluster.connect("worker-1").barrier, "needs it", pair)
    leader.barrier("needs it", pair)
    successor.result()


@pytest.mark.slow
def test_a_stopping_worker_cannot_tell_its_party_whether_the_others_passed(start_cluster):
    cluster = start_cluster(2)
    party = waiting(cluster.connect(), cluster.connect("worker-1").barrier, "b", 2)
    cluster["worker-1"].stop()
    assert isinstance(party.exception(), execsvc.UnavailableError)
    assert party.exception().outcome_unknown


def test_a_wrong_arrival_is_refused_and_leaves_the_round_alone(three, name):
    first = waiting(three[0], three[1].barrier, name, ["a", "b"], party="a")
    with pytest.raises(execsvc.InvalidArgumentError, match="waiting with parties"):
        three[2].barrier(name, 2)
    with pytest.raises(execsvc.InvalidArgumentError, match=r"worker-2 is not among.*party="):
        three[2].barrier(name, ["a", "b"])
    with pytest.raises(execsvc.AlreadyExistsError, match="a is waiting"):
        three[2].barrier(name, ["a", "b"], party="a")
    three[2].barrier(name, {"b", "a"}, party="b")
    first.result()


def test_bad_parties_are_refused(three, name):
    for parties in (0, -1, True, 1.5, "ab", None, [], ["a", "a"], [1], 2**16 + 1):
        with pytest.raises(execsvc.InvalidArgumentError, match="part"):
            three[1].barrier(name, parties)
