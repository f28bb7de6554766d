"""Small ops travel together, which a program cannot tell."""

import numpy as np
import pytest

import execsvc
from support.gates import new_queue
from support.waiting import eventually


@pytest.mark.parametrize("in_flight", [1, 5, 256])
def test_every_output_that_is_kept_has_its_value(face, daemon, in_flight):
    with face.connect(daemon.unix) as svc:
        s = svc.stream(in_flight=in_flight)
        total, kept = s.tensor(np.zeros(3)), {}
        for count in range(1, 300):
            total = s.run("add", total, 1)
            if count % 7 == 0:
                kept[count] = total
        assert {count: each.result()[0] for count, each in kept.items()} == {n: n for n in kept}


def test_ops_on_two_streams_may_feed_each_other(svc):
    first, second = svc.stream(), svc.stream()
    total = first.tensor(0)
    for _ in range(50):
        total = first.run("add", second.run("add", total, 1) * 1, 1)
    assert total.result() == 100


def test_ops_go_ahead_of_a_later_node(svc):
    s, out = svc.stream(), new_queue(svc)
    s.enqueue(out, (s.tensor(2) + 1) * 3 - 1)
    assert out.dequeue(timeout=20) == 8


def test_ops_run_although_the_program_does_nothing_more(start_daemon):
    address = start_daemon().unix
    with execsvc.connect(address) as svc, execsvc.connect(address) as observer:
        x = svc.stream().tensor(1)
        kept = [x + count for count in range(10)]
        eventually(lambda: observer.stats()["handles"] == 1 + len(kept))


def test_an_integer_that_cannot_be_sent_fails_only_its_own_call(svc):
    x = svc.stream().tensor(1.0) + 1
    with pytest.raises(execsvc.InvalidArgumentError):
        x + 2**70
    assert (x + 1).result() == 3


def test_an_op_whose_output_was_dropped_still_fails_its_stream(svc):
    s = svc.stream()
    x = s.tensor(np.arange(3)) + 1
    x ** (x - 5)
    behind = x + 1
    with pytest.raises(execsvc.InvalidArgumentError, match="negative"):
        s.sync()
    with pytest.raises(execsvc.Error):
        behind.result()
    assert x.result().tolist() == [1, 2, 3]
