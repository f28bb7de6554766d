"""Functions by name, and the daemon's caches."""

import numpy as np
import pytest

import execsvc
from execsvc import InvalidArgumentError, NotFoundError, Spec
from support.functions import calls_of, listed
from support.gates import Gate
from support.waiting import eventually

X = np.arange(3.0)


def test_name_is_listed_once_its_first_call_is_synced(svc, s, other, name):
    f = svc.function(lambda x: x + 1, name=name)
    assert name not in other.functions()
    with pytest.raises(NotFoundError, match="no function named"):
        other.get_function(name)
    s.run(f, X)
    s.sync()
    assert name in other.functions()


def test_function_outlives_its_author(daemon, other, name):
    weights = np.arange(2.0**15)
    with execsvc.connect(daemon.unix) as author:
        bias = author.stream().tensor(weights) + 1
        f = author.function(lambda x, k: {"y": x * weights + bias * k}, name=name)
        f.trace(Spec("f8", ()), 2).trace(Spec("f4", ()), 3)
    copy = other.get_function(name)
    assert copy.signatures == f.signatures
    np.testing.assert_array_equal(copy(np.float64(5), 2)["y"].result(), 7 * weights + 2)
    assert [each["calls"] for each in other.cache_stats()["functions"][name]] == [0, 1]
    with pytest.raises(InvalidArgumentError, match="only its author"):
        copy(np.float64(5), 4)


def test_redefinition_takes_the_name_and_spares_those_who_hold_the_old(svc, other, name):
    old = svc.function(lambda x: x + 1, name=name).trace(X).trace(X[:1])
    copy = other.get_function(name)
    svc.function(lambda x: x + 2, name=name).trace(X)
    assert listed(old(X)) == listed(copy(X)) == [1, 2, 3]
    new = other.get_function(name)
    assert (listed(new(X)), len(new.signatures)) == ([2, 3, 4], 1)
    old.trace(X)
    assert listed(other.get_function(name)(X)) == [1, 2, 3]


def test_name_goes_to_the_function_sent_last_whichever_is_checked_first(svc, s, name):
    gate, late = Gate(svc, s), s.tensor(X)
    first = svc.function(lambda x: x + late, name=name)(X)
    svc.function(lambda x: x * 10, name=name).trace(X)
    gate.open()
    assert (listed(first), listed(svc.get_function(name)(X))) == ([0, 2, 4], [0, 10, 20])


def test_delete_takes_the_name_away_even_from_a_definition_on_its_way(svc, name):
    f = svc.function(lambda x: sum(x + k for k in range(500)), name=name)
    result = f(X)
    f.delete()
    assert listed(result)[0] == sum(range(500))
    assert (name in svc.functions(), f.signatures) == (False, [])
    f(X).result()
    assert name in svc.functions()


@pytest.mark.slow
def test_cache_stats_count_entries_and_waiting_streams(start_daemon):
    with execsvc.connect(start_daemon().unix) as svc:
        f, s = svc.function(lambda x: x * 2 + 1, name="f"), svc.stream()
        for x in (X, X, X[:1]):
            f(x).result()
        waiting = svc.stream().run("abs", Gate(svc, s).node)
        stats = svc.cache_stats()
        assert type(stats["functions"]["f"]) is list
        assert [
            (each["signature"], each["nodes"], each["calls"], each["compilations"])
            for each in stats["functions"]["f"]
        ] == [("(float64[1])", 2, 1, 1), ("(float64[3])", 2, 2, 1)]
        assert (stats["devices"], stats["programs"]["size"]) == ({"cpu:0": 2}, 2)
        assert 0 < stats["kernels"]["size"] <= stats["kernels"]["limit"]
        assert (stats["rendezvous"], waiting.ready()) == (1, False)


def test_clearing_changes_the_context_id_and_functions_go_on(svc, other, name):
    f = svc.function(lambda x: x + 1, name=name)
    f(X).result()
    before = svc.cache_stats()["context_id"]
    after = other.clear_caches()
    stats = svc.cache_stats()
    assert stats["context_id"] == after != before
    assert (stats["programs"]["size"], stats["kernels"]["size"], stats["devices"]) == (0, 0, {})
    assert (listed(f(X)), calls_of(svc, name)) == ([1, 2, 3], 2)
    assert svc.cache_stats()["functions"][name][0]["compilations"] == 2


@pytest.mark.slow
def test_caches_are_bounded(svc, s):
    limits = svc.cache_stats()
    count = limits["programs"]["limit"] + 10
    functions = [svc.function(lambda x: (x + x) * x - x / 2) for _ in range(count)]
    for size, f in enumerate(functions, 1):
        s.run(f, np.ones(size))
    s.sync()
    stats = svc.cache_stats()
    assert all(stats[kind]["size"] == limits[kind]["limit"] for kind in ("programs", "kernels"))
    assert listed(functions[0](np.ones(1))) == [1.5]
    del functions, f
    eventually(lambda: "<lambda>" not in svc.cache_stats()["functions"])
