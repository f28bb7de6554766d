"""Threads, tasks and forked children, and the async face."""

import threading

import numpy as np
import pytest

import execsvc
from support.event_loops import on_both_loops
from support.functions import Counted, listed
from support.processes import Child
from support.waiting import PATIENCE, in_background

X = np.arange(3.0)


def test_threads_share_one_trace_and_are_not_drawn_into_it(svc, s):
    tracing, go_on = threading.Event(), threading.Event()

    def python(x):
        tracing.set()
        go_on.wait(PATIENCE)
        return x + 1

    counted = Counted(python)
    f = svc.function(counted)
    callers = [in_background(lambda k=k: listed(f(X * k))) for k in range(6)]
    tracing.wait(PATIENCE)
    assert listed(s.tensor(X) * 2) == [0, 2, 4]
    go_on.set()
    assert [each.result() for each in callers] == [[1, k + 1, 2 * k + 1] for k in range(6)]
    assert counted.traces == 1


def fork_while_a_thread_traces(target, name):
    import os

    svc, parent = execsvc.connect(target), os.getpid()
    v = svc.variable(name, np.zeros(2))
    tracing, forked = threading.Event(), threading.Event()

    def python(x):
        if x.shape == (1,) and os.getpid() == parent:
            tracing.set()
            forked.wait()
        return x + svc.stream().read(v)

    f = svc.function(python)
    f(np.ones(2)).result()
    thread = threading.Thread(target=f, args=(np.ones(1),))
    thread.start()
    tracing.wait()
    if not (child := os.fork()):
        print(f(np.ones(2)).result(), f(np.ones(1)).result())
        os._exit(0)
    forked.set()
    os.waitpid(child, 0)
    thread.join()
    print(f(np.ones(2)).result())


def test_forked_child_calls_and_traces_by_itself(daemon, name):
    with Child(fork_while_a_thread_traces, daemon.unix, name) as child:
        assert child.remaining_lines() == ["[1. 1.] [1. 1.]", "[1. 1.]"], child.stderr


@on_both_loops
async def test_tasks_share_functions_and_variables(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        v, s = await svc.variable(name, np.zeros(2**15)), svc.stream()
        python = Counted(lambda item: s.assign_add(v, item["x"]) or {"y": item["x"][:2] * 2})
        f = svc.function(python, name=name)

        async def work():
            async with svc.stream(in_flight=2) as own:
                results = [own.run(f, {"x": np.ones(2**15)}) for _ in range(5)]
            assert (await results[-1]["y"].result()).tolist() == [2, 2]

        await loop.together(*(work() for _ in range(4)))
        assert (await s.read(v)[0].result(), python.traces) == (20, 1)
        assert (await svc.cache_stats())["functions"][name][0]["calls"] == 20
        await v.delete()
        assert name not in await svc.variables()


@on_both_loops
async def test_library_on_the_async_face(loop, daemon, name):
    async with execsvc.aconnect(daemon.unix) as svc:
        x = svc.stream().tensor(X)
        f = await svc.function(lambda y: y + x[1], name=name).trace(execsvc.Spec("f8", (2,)))
        copy, positive = await svc.get_function(name), x[x > 0]
        with pytest.raises(TypeError, match=r"handle\.wait"):
            copy(positive)
        await positive.wait()
        context = await svc.clear_caches()
        assert (await copy(positive).result()).tolist() == [2, 3]
        assert (await svc.cache_stats())["context_id"] == context
        with pytest.raises(execsvc.InvalidArgumentError, match="cannot branch"):
            svc.function(lambda y: y[0] and y)(x)
        await f.delete()
        assert name not in await svc.functions()
