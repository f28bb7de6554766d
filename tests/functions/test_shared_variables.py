"""Variables, and the atomicity of their updates."""

import contextlib
import pickle

import numpy as np
import pytest

import execsvc
from execsvc import AlreadyExistsError, InvalidArgumentError, NotFoundError
from support.commands import EXECSVC, run_command
from support.functions import listed
from support.processes import Child
from support.waiting import in_background

X = np.arange(3.0)
sizes = pytest.mark.parametrize("size", [4, 2**18], ids=["small", "large"])


def test_variable_is_shared_and_a_read_keeps_its_value(svc, s, other, name):
    v = svc.variable(name, s.tensor(X) + 1)
    before = s.read(v)
    s.sync()
    with other.stream() as theirs:
        theirs.assign_add(other.variable(name, X * 0), 10)
    assert (listed(before), listed(s.read(v))) == ([1, 2, 3], [11, 12, 13])
    s.assign(pickle.loads(pickle.dumps(v)), X)
    assert listed(s.read(svc.variable(name))) == [0, 1, 2]
    assert (v.shape, v.dtype, name in other.variables()) == ((3,), "f8", True)


def test_dtype_and_shape_are_kept(svc, s, name):
    v = svc.variable(name, np.zeros(3, "i4"))
    with pytest.raises(AlreadyExistsError, match="holds int32"):
        svc.variable(name, X)
    for wrong in (X, np.zeros(2, "i4"), 0.5):
        with pytest.raises(InvalidArgumentError, match="casts nothing"):
            s.assign(v, wrong)


def test_deleted_variable_is_not_found_even_if_its_name_is_used_again(svc, s, name):
    v = svc.variable(name, X)
    f = svc.function(lambda: s.read(v) + 1)
    assert listed(f()) == [1, 2, 3]
    v.delete()
    for use in (lambda: f().result(), s.sync, lambda: svc.variable(name)):
        with pytest.raises(NotFoundError, match="no variable named"):
            use()
    svc.variable(name, X[:1])
    with pytest.raises(NotFoundError, match="is gone"):
        f().result()


def test_function_reads_at_each_call_and_sees_its_own_updates(svc, s, name):
    def python(v, x):
        before = s.read(v)
        s.assign_add(v, x)
        between = s.read(v)
        s.assign(v, between * 2)
        s.assign_add(v, 1)
        return before, between, s.read(v)

    f, v, one = svc.function(python), svc.variable(name, np.float64(0)), np.float64(1)
    assert list(map(listed, s.run(f, v, one))) == [0, 1, 3]
    assert list(map(listed, s.run(f, v, one))) == [3, 4, 9]
    assert (listed(s.read(v)), len(f.signatures)) == (9, 1)


def add_from_threads(target, v, count, rounds):
    svc = execsvc.connect(target)

    def add(by_function):
        with svc.stream() as s:
            ones = s.tensor(np.ones(v.shape, v.dtype))

            def step(x):
                s.assign_add(v, x)
                s.assign_add(count, 1)

            for _ in range(rounds):
                (svc.function(step) if by_function else step)(ones)

    threads = [threading.Thread(target=add, args=(each,)) for each in (False, True)]  # noqa: F821
    print("ready")
    input()
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]


@pytest.mark.slow
@sizes
def test_no_addition_is_lost_among_processes_and_threads(daemon, svc, s, name, size):
    v, count = svc.variable(name, np.zeros(size)), svc.variable(f"{name}-count", np.int64(0))
    with contextlib.ExitStack() as stack:
        targets = (daemon.unix, daemon.unix, daemon.tcp)
        children = [stack.enter_context(Child(add_from_threads, t, v, count, 40)) for t in targets]
        [child.expect("ready") for child in children]
        [child.tell() for child in children]
        [child.finish() for child in children]
    assert (set(listed(s.read(v))), listed(s.read(count))) == ({240}, 240)


@sizes
def test_updates_of_one_call_are_seen_together(svc, s, name, size):
    a, b = (svc.variable(f"{name}-{side}", np.zeros(size)) for side in "ab")
    move = svc.function(lambda: (s.assign_add(a, 1), s.assign_add(b, -1)))
    total = svc.function(lambda: s.read(a)[-1] + s.read(b)[0])

    def keep_moving():
        with svc.stream() as own:
            for _ in range(60):
                own.run(move)

    movers = [in_background(keep_moving) for _ in range(3)]
    while not all(mover.done() for mover in movers):
        assert listed(total()) == 0
    [mover.result() for mover in movers]
    assert listed(s.read(a)[0]) == 180


def test_call_that_fails_updates_nothing(svc, s, name):
    a, b = (svc.variable(f"{name}-{side}", X) for side in "ab")
    f = svc.function(lambda x: (s.assign_add(a, x), s.assign(b, x[x > 0])))
    s.run(f, X)
    with pytest.raises(InvalidArgumentError, match="casts nothing"):
        s.sync()
    b.delete()
    s.run(f, X + 1)
    with pytest.raises(NotFoundError):
        s.sync()
    assert listed(s.read(a)) == [0, 1, 2]


@pytest.mark.slow
def test_variables_show_in_the_statistics(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.tcp) as svc:
        v = svc.variable("weights", np.zeros((512, 256)))
        expected = {"dtype": "float64", "shape": (512, 256), "bytes": 2**20}
        assert svc.stats()["variables"] == {"weights": expected}
        report = svc.inspect()
        assert min(report["memory"]["used"], report["clients"][0]["memory"]) >= 2**20
        status = run_command(*EXECSVC, "status", "--target", daemon.unix)
        assert "weights" in status.stdout, status.stderr
        v.delete()
        assert (svc.stats()["variables"], svc.stats()["memory"]["used"]) == ({}, 0)
